package ownership_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/rbackit/rbackit/ownership"
)

func dependent() *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: "team-b", Name: "reader"}}
}

func claimOf(name string, mode ownership.Mode) ownership.Claim {
	return ownership.Claim{Owner: ownership.Ref{Kind: "ConfigMap", Namespace: "team-a", Name: name, UID: "1"}, Manager: "m", Scope: "s", Mode: mode}
}

func TestClaimsAreSetReadSelectedAndRemovedOneByOne(t *testing.T) {
	obj, theirs := dependent(), map[string]string{"theirs": "1"}
	obj.Labels = theirs
	claims := []ownership.Claim{claimOf("a", ownership.Exclusive), claimOf(strings.Repeat("b", 253), ownership.Shared), claimOf("c", ownership.Contributor)}
	for _, c := range claims {
		require.NoError(t, ownership.Set(obj, c))
	}
	assert.Len(t, theirs, 1, "a map that the object shared is not written to")

	for len(claims) > 0 {
		got, err := ownership.Claims(obj)
		require.NoError(t, err)
		assert.ElementsMatch(t, claims, got)
		assert.Equal(t, "true", obj.Labels["rbackit/owned"])

		restored := claims[0].Owner
		restored.UID = "2"
		assert.False(t, ownership.Selector("other", restored).Matches(labels.Set(obj.Labels)))
		assert.False(t, ownership.Remove(obj, "other", restored))
		assert.True(t, ownership.Selector("m", restored).Matches(labels.Set(obj.Labels)))
		assert.True(t, ownership.Remove(obj, "m", restored))
		claims = claims[1:]
	}
	assert.Equal(t, theirs, obj.Labels)
	assert.Empty(t, obj.Annotations)
}

func TestACopiedClaimIsVoid(t *testing.T) {
	for _, move := range []func(*rbacv1.Role){func(r *rbacv1.Role) { r.Name = "other" }, func(r *rbacv1.Role) { r.Namespace = "other" }} {
		obj := dependent()
		require.NoError(t, ownership.Set(obj, claimOf("a", ownership.Exclusive)))
		move(obj)
		claims, err := ownership.Claims(obj)
		require.NoError(t, err)
		assert.Empty(t, claims)
	}
}

func TestAClaimSurvivesTheServerDroppingAStrayNamespace(t *testing.T) {
	obj := &rbacv1.ClusterRole{ObjectMeta: dependent().ObjectMeta}
	require.NoError(t, ownership.Set(obj, claimOf("a", ownership.Exclusive)))
	obj.Namespace = ""
	claims, _ := ownership.Claims(obj)
	assert.Len(t, claims, 1)
}

func TestAnUnreadableClaimIsReportedAndNeverRemoved(t *testing.T) {
	obj, newer, readable := dependent(), claimOf("a", ownership.Shared), claimOf("b", ownership.Shared)
	require.NoError(t, ownership.Set(obj, newer))
	for key := range obj.Annotations {
		obj.Annotations[key] = `{"format":3,"owner":[]}`
	}
	require.NoError(t, ownership.Set(obj, readable))
	before := maps.Clone(obj.Annotations)

	claims, err := ownership.Claims(obj)
	assert.ErrorContains(t, err, "format 3")
	assert.Equal(t, []ownership.Claim{readable}, claims)
	assert.False(t, ownership.Remove(obj, newer.Manager, newer.Owner))
	assert.Error(t, ownership.Set(obj, newer))
	assert.Equal(t, before, obj.Annotations)
}

func TestBadArgumentsGetErrors(t *testing.T) {
	var none *rbacv1.Role
	good := claimOf("a", ownership.Exclusive)
	assert.Error(t, ownership.Set(none, good))
	assert.Error(t, ownership.Set(&rbacv1.Role{}, good))
	assert.Error(t, ownership.Set(dependent(), ownership.Claim{Owner: good.Owner}))
	assert.Error(t, ownership.Set(dependent(), claimOf("", ownership.Exclusive)))
	assert.Error(t, ownership.Set(dependent(), claimOf("a", 7)))
	assert.False(t, ownership.Remove(none, "m", good.Owner))
	_, err := ownership.Claims(nil)
	assert.Error(t, err)
}

func TestRefOfPrefersTypeMetaToTheScheme(t *testing.T) {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "a", UID: "1"}}
	ref, err := ownership.RefOf(owner, scheme.Scheme)
	require.NoError(t, err)
	assert.Equal(t, claimOf("a", 0).Owner, ref)
	for _, unknowing := range []*runtime.Scheme{nil, runtime.NewScheme()} {
		_, err = ownership.RefOf(owner, unknowing)
		assert.ErrorContains(t, err, "add its type to the scheme")
	}

	owner.APIVersion, owner.Kind = "example.com/v1", "Backup"
	ref, err = ownership.RefOf(owner, nil)
	require.NoError(t, err)
	assert.Equal(t, "example.com Backup team-a/a", ref.Group+" "+ref.String())
}

func FuzzClaims(f *testing.F) {
	valid := dependent()
	require.NoError(f, ownership.Set(valid, claimOf("a", ownership.Shared)))
	for key, text := range valid.Annotations {
		for _, seed := range []string{text, text[:30], "", "null", `{"format":"1"}`, strings.Replace(text, "reader", "other", 1)} {
			f.Add(key, seed)
		}
	}
	f.Fuzz(func(t *testing.T, key, text string) {
		obj := dependent()
		obj.Annotations = map[string]string{key: text}
		claims, err := ownership.Claims(obj)
		if len(claims) == 0 {
			return
		}
		// What is read as a claim is one that could have been written, under that very key.
		require.NoError(t, err)
		rewritten := dependent()
		require.NoError(t, ownership.Set(rewritten, claims[0]))
		require.Contains(t, rewritten.Annotations, key)
		again, _ := ownership.Claims(rewritten)
		require.Equal(t, claims, again)
	})
}
