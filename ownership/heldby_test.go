package ownership_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/ownership"
)

func ExampleHeldBy() {
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: "team-b", Name: "reader"}}
	owner := ownership.Ref{Group: "example.com", Kind: "Backup", Namespace: "team-a", Name: "nightly"} // or from RefOf
	_ = ownership.Set(role, ownership.Claim{Owner: owner, Manager: "backup-operator"})                 // as package ensure does

	for _, manager := range []string{"backup-operator", "another-operator"} {
		claim, held := ownership.HeldBy(role, manager, owner)
		fmt.Println(manager, held && claim.Mode == ownership.Exclusive)
	}
	// Output:
	// backup-operator true
	// another-operator false
}

func TestHeldByFindsTheClaimOfThatManagerAndOwnerWhateverTheUID(t *testing.T) {
	obj, mine := dependent(), claimOf("a", ownership.Contributor)
	require.NoError(t, ownership.Set(obj, mine))
	require.NoError(t, ownership.Set(obj, claimOf("b", ownership.Exclusive)))
	obj.Annotations["owner.rbackit/scribbled"] = "{"
	restored := mine.Owner
	restored.UID = "2"

	got, held := ownership.HeldBy(obj, "m", restored)

	assert.True(t, held)
	assert.Equal(t, mine, got)
	_, held = ownership.HeldBy(obj, "m", claimOf("c", ownership.Exclusive).Owner)
	assert.False(t, held)
}

func TestHeldByIgnoresVoidAndUnreadableClaims(t *testing.T) {
	mine := claimOf("a", ownership.Exclusive)
	copied, damaged := dependent(), dependent()
	require.NoError(t, ownership.Set(copied, mine))
	require.NoError(t, ownership.Set(damaged, mine))
	copied.Name = "copy"
	for key := range damaged.Annotations {
		damaged.Annotations[key] = "{"
	}

	for _, obj := range []*rbacv1.Role{copied, damaged, nil} {
		got, held := ownership.HeldBy(obj, "m", mine.Owner)
		assert.False(t, held)
		assert.Zero(t, got)
	}
}
