package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
)

func TestAResultSaysWhetherItsObjectWasReleasedOrKept(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config := func(name string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}}
	}
	type marks struct{ released, kept bool }
	marksOf := func(results []ensure.Result, err error) map[string]marks {
		require.NoError(t, err)
		byName := map[string]marks{}
		for _, r := range results {
			byName[r.Key.Name] = marks{r.Released, r.Kept}
		}
		return byName
	}
	single := func(result ensure.Result, err error) marks {
		require.NoError(t, err)
		return marks{result.Released, result.Kept}
	}
	owner := config("owner")
	rbac := ensure.New(fake.NewClientBuilder().WithObjects(owner).Build(), "test-operator", ensure.Manages(&corev1.ConfigMap{}))
	marksOf(rbac.For(owner).Add(config("kept")).Add(config("pruned")).Sync(ctx))

	assert.Equal(t, map[string]marks{"added": {}, "kept": {kept: true}, "pruned": {released: true}},
		marksOf(rbac.For(owner, ensure.Retain()).Add(config("added")).Keep(config("kept")).Sync(ctx)))
	assert.Equal(t, map[string]marks{"added": {released: true}, "kept": {released: true}}, marksOf(rbac.Finalize(ctx, owner)))

	binding := &rbacv1.RoleBinding{ObjectMeta: config("binding").ObjectMeta}
	assert.Equal(t, marks{released: true}, single(rbac.EnsureAbsent(ctx, binding)))
	assert.Equal(t, marks{}, single(rbac.RemoveSubjects(ctx, binding, []rbacv1.Subject{{Kind: "User", Name: "bob"}})))
}
