package ownership_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func ExampleInspect() {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "nightly"}} // your custom resource
	result, _ := ensure.New(fake.NewClientBuilder().Build(), "backup-operator").EnsureRoleBinding(context.Background(),
		&rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "readers"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
			Subjects:   []rbacv1.Subject{{Kind: "User", Name: "alice"}},
		}, ensure.OwnedBy(owner), ensure.Shared(), ensure.WithoutFinalizer())

	for _, holder := range ownership.Inspect(result.Object()) {
		fmt.Println(holder.ClaimState, holder.Claim.Mode, holder.Claim.Owner, "added", holder.Entries)
	}
	// Output: Valid Shared ConfigMap team-a/nightly added [{subject User alice}]
}

func TestInspectTellsTheStateOfAClaimAndOfItsRecord(t *testing.T) {
	mine, claimed := claimOf("a", ownership.Exclusive), dependent()
	require.NoError(t, ownership.Set(claimed, mine))
	id := ownership.Inspect(claimed)[0].ID
	sound := claimed.Annotations["owner.rbackit/"+id]
	const record = `{"format":1,"namespace":"team-b","name":"reader","labels":["tier"]}`
	entries := []ownership.Entry{{Field: "label", Key: "tier"}}
	copied := strings.NewReplacer(`"reader"`, `"original"`).Replace

	for name, c := range map[string]struct {
		claim, record string
		want          ownership.Holder
	}{
		"both":          {sound, record, ownership.Holder{ClaimState: ownership.Valid, Claim: mine, RecordState: ownership.Valid, Entries: entries}},
		"only a claim":  {sound, "", ownership.Holder{ClaimState: ownership.Valid, Claim: mine}},
		"only a record": {"", record, ownership.Holder{RecordState: ownership.Valid, Entries: entries}},
		"copied":        {copied(sound), copied(record), ownership.Holder{ClaimState: ownership.Void, Claim: mine, RecordState: ownership.Void}},
		"not JSON":      {"hunter2", "hunter2", ownership.Holder{ClaimState: ownership.Damaged, RecordState: ownership.Damaged}},
		"incomplete":    {`{"format":1,"manager":"m"}`, `{"format":1}`, ownership.Holder{ClaimState: ownership.Damaged, RecordState: ownership.Damaged}},
		"newer":         {`{"owner":7,"format":99}`, `{"labels":7,"format":99}`, ownership.Holder{ClaimState: ownership.Newer, RecordState: ownership.Newer}},
		"format 2 without retain": {
			strings.Replace(sound, `"format":1`, `"format":2`, 1), "", ownership.Holder{ClaimState: ownership.Damaged},
		},
	} {
		obj := dependent()
		obj.Annotations = map[string]string{"theirs": "1"}
		for key, text := range map[string]string{"owner.rbackit/" + id: c.claim, "record.rbackit/" + id: c.record} {
			if text != "" {
				obj.Annotations[key] = text
			}
		}
		c.want.ID = id
		assert.Equal(t, []ownership.Holder{c.want}, ownership.Inspect(obj), name)
	}
}

func TestInspectSortsByIDAndFindsNothingOnNil(t *testing.T) {
	obj := dependent()
	for i := range 20 {
		require.NoError(t, ownership.Set(obj, claimOf(fmt.Sprint("owner-", i), ownership.Shared)))
	}

	holders := ownership.Inspect(obj)

	assert.Len(t, holders, 20)
	assert.True(t, slices.IsSortedFunc(holders, func(a, b ownership.Holder) int { return strings.Compare(a.ID, b.ID) }))
	assert.Empty(t, ownership.Inspect((*rbacv1.Role)(nil)))
}

func TestInspectSpellsEntriesAsChangesDo(t *testing.T) {
	meta := metav1.ObjectMeta{Namespace: "a", Name: "x", Labels: map[string]string{"l": "1"}, Annotations: map[string]string{"n": "1"}}
	rbac := ensure.New(fake.NewClientBuilder().Build(), "m", ensure.PruneStale())
	for _, obj := range []client.Object{
		&corev1.ServiceAccount{ObjectMeta: meta, Secrets: []corev1.ObjectReference{{Name: "s"}}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "p"}}},
		&corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"password": "hunter2"}},
		&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "r"}, Subjects: []rbacv1.Subject{
			{Kind: "ServiceAccount", Name: "robot"}, {Kind: "User", Name: "sa:alice"}, {Kind: "Group", Name: "system:masters"},
		}},
	} {
		result, err := rbac.Ensure(t.Context(), obj)
		require.NoError(t, err)
		var added []ownership.Entry
		for _, change := range result.Changes {
			if change.Key != "" && change.Field != "roleRef" && change.Field != "type" {
				added = append(added, ownership.Entry{Field: change.Field, Key: change.Key})
			}
		}

		holders := ownership.Inspect(result.Object())

		require.Len(t, holders, 1)
		assert.ElementsMatch(t, added, holders[0].Entries)
	}
}

func TestInspectTellsWhetherAClaimRetains(t *testing.T) {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "owner"}}
	rbac := ensure.New(fake.NewClientBuilder().Build(), "m", ensure.OwnedBy(owner), ensure.PruneStale())
	data := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "data"}, Data: map[string]string{"key": "1"}}
	result, err := rbac.Ensure(t.Context(), data, ensure.Retain())
	require.NoError(t, err)

	holders := ownership.Inspect(result.Object())

	require.Len(t, holders, 1)
	assert.True(t, holders[0].Retain)
	assert.Equal(t, ownership.Valid, holders[0].ClaimState)
	assert.Equal(t, []ownership.Entry{{Field: "data", Key: "key"}}, holders[0].Entries)
}
