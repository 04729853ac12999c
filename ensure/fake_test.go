package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
)

func TestEveryCallWorksOnTheFakeClient(t *testing.T) {
	t.Parallel()
	tryEveryCall(t, fake.NewClientBuilder().WithObjects(&corev1.Namespace{ObjectMeta: named("", "ns")}).Build())
}

// tryEveryCall takes a fake that has the Namespace "ns".
func tryEveryCall(t *testing.T, c client.Client) {
	w, rbac := &world{T: t, ctx: t.Context()}, newEnsurer(c, mergeSelector())
	for _, desired := range []client.Object{
		account("ns", "x", "registry"), role("ns", "x", rule("get", "pods")), clusterRole("x"), binding("ns", "x", "view", user("a")),
		clusterBinding("x", "view"), configMap("ns", "x", strs{"k": "v"}), secret("ns", "x", strs{"k": "v"}), service("ns", nil),
	} {
		w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired, ensure.DryRun()))
		for range 2 { // versions start again after a delete
			w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired))
			w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, desired))
			w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(desired, strs{"a/b": "1"}), ensure.PruneStale()))
			assert.Empty(t, w.expect(ensure.Patched)(rbac.Ensure(w.ctx, desired, ensure.PruneStale())).Object().GetLabels())
			w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, desired))
		}
	}
	w.expect(ensure.Patched)(rbac.EnsureMetadata(w.ctx, labelled(&corev1.Namespace{ObjectMeta: named("", "ns")}, strs{"a": "1"})))
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, binding("ns", "x", "view", user("a"))))
	w.expectError(ensure.ErrImmutable)(rbac.Ensure(w.ctx, binding("ns", "x", "edit")))
	w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, binding("ns", "x", "edit", users("a", "b")...), ensure.Recreate()))
	left := w.expect(ensure.Patched)(rbac.RemoveSubjects(w.ctx, binding("ns", "x", "edit"), users("a"))).Object()
	assert.Equal(t, users("b"), left.(*rbacv1.RoleBinding).Subjects)
}

func TestASetWorksOnTheFakeClient(t *testing.T) {
	t.Parallel()
	owner := configMap("ns", "owner", nil)
	c := ensuretest.Record(fake.NewClientBuilder().WithObjects(owner).Build())
	w, rbac := &world{T: t, ctx: t.Context()}, newEnsurer(c)
	ensuretest.AssertIdempotent(t, c, func() error {
		return errorOf(rbac.For(owner).Add(account("ns", "x")).Add(role("a", "x")).Add(clusterRole("x")).Sync(w.ctx))
	})
	assert.Equal(t, []ensure.Operation{ensure.Unchanged, ensure.Deleted, ensure.Deleted}, operations(w.sync(rbac.For(owner).Add(role("a", "x")))))

	require.NoError(t, c.Delete(w.ctx, owner))
	require.NoError(t, c.Get(w.ctx, client.ObjectKeyFromObject(owner), owner))
	assert.Equal(t, []ensure.Operation{ensure.Deleted}, operations(w.sync(rbac.For(owner).Add(role("a", "x")))))
	assert.True(t, apierrors.IsNotFound(c.Get(w.ctx, client.ObjectKeyFromObject(owner), owner)))
}

func TestAnUnstructuredOwnerWorksOnTheFakeClient(t *testing.T) {
	t.Parallel()
	scheme := runtime.NewScheme()
	require.NoError(t, clientgoscheme.AddToScheme(scheme))
	owner := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Backup", "metadata": map[string]any{"namespace": "ns", "name": "owner"},
	}}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(owner).Build()
	w, rbac, far := &world{T: t, ctx: t.Context()}, newEnsurer(c), account("far", "x")
	finalizers := func() []string {
		require.NoError(t, c.Get(w.ctx, client.ObjectKeyFromObject(owner), owner))
		return owner.GetFinalizers()
	}
	require.Empty(t, finalizers())

	w.sync(rbac.For(owner).Add(far))
	assert.Len(t, finalizers(), 1)
	w.finalize(rbac, owner)
	assert.Empty(t, finalizers())
	assert.True(t, apierrors.IsNotFound(c.Get(w.ctx, client.ObjectKeyFromObject(far), far)))
}
