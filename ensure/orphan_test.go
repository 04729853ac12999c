package ensure_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// deleteOrphaning deletes owner as kubectl delete --cascade=orphan does, and returns it as the server has then stored it.
func (w *world) deleteOrphaning(owner client.Object) client.Object {
	w.Helper()
	require.NoError(w, server.admin.Delete(w.ctx, owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	return w.reread(owner)
}

func (w *world) awaitOrphaning(owner client.Object) client.Object {
	w.eventually("the garbage collector has stripped the references", func() bool {
		return !slices.Contains(w.metadata(owner).Finalizers, metav1.FinalizerOrphanDependents)
	})
	return w.reread(owner)
}

func TestOrphanDeletionLeavesWhatIsInTheOwnersNamespaceWhoeverComesFirst(t *testing.T) {
	t.Parallel()
	for first, deleteOwner := range map[string]func(w *world, owner client.Object) client.Object{
		"the garbage collector": func(w *world, owner client.Object) client.Object { return w.awaitOrphaning(w.deleteOrphaning(owner)) },
		// The references stay, as if the garbage collector had yet to get to them.
		"the operator": func(w *world, owner client.Object) client.Object {
			w.delete(owner)
			return with(w.reread(owner), func(o client.Object) { o.SetFinalizers(append(o.GetFinalizers(), metav1.FinalizerOrphanDependents)) })
		},
	} {
		t.Run(first, func(t *testing.T) {
			w := newApplyWorld(t)
			server.RequireControllers(t)
			rbac, far := w.byDefault(ensure.Manages(&appsv1.Deployment{}), ensure.ServerSideApply(), anywhere()), w.namespace()
			r := role(w.ns, "reader", rule("get", "pods"))
			stay := []client.Object{w.deployment(), secret(w.ns, "key", strs{"key": "1"}), r, bindingOf(r, users("alice", "bob")...)}
			gone := []client.Object{binding(far, "x", "view", user("alice")), secret(far, "copy", nil), clusterBinding(w.ns, "view", user("alice"))}
			set := rbac.For(w.parent).Add(binding(w.ns, "shared", "view", user("alice")), ensure.Shared())
			for _, obj := range slices.Concat(stay, gone) {
				set.Add(obj)
			}
			w.sync(set)

			w.finalize(rbac, deleteOwner(w.world, w.parent))
			w.eventually("the owner has gone", func() bool { return !w.exists(w.parent) })
			w.awaitGarbageCollector()
			for _, obj := range stay {
				require.True(t, w.exists(obj), "%T", obj)
				assert.Empty(t, w.claims(obj))
			}
			for _, obj := range append(gone, binding(w.ns, "shared", "")) {
				assert.False(t, w.exists(obj), "%T", obj)
			}

			w.sync(rbac.For(w.owner(w.ns, w.parent.Name)).Add(r).Add(bindingOf(r, user("alice"))))
			assert.Equal(t, []string{"alice"}, w.boundBy(bindingOf(r)), "the owner that takes it back can revoke")
		})
	}
}

func TestAClusterScopedOwnerKeepsNoGrantByOrphanDeletion(t *testing.T) {
	w := newWorld(t)
	server.RequireControllers(t)
	rbac := w.byDefault()
	owner := create(w, with(clusterRole(uniqueName("owner")), func(r *rbacv1.ClusterRole) { r.Finalizers = []string{rbac.FinalizerName()} }))
	data := secret(w.ns, "key", nil)
	w.sync(granting(rbac.For(owner), w.ns).Add(data))

	w.finalize(rbac, w.awaitOrphaning(w.deleteOrphaning(owner)))
	assert.True(t, w.exists(data))
	assert.False(t, w.exists(role(w.ns, "reader")) || w.exists(binding(w.ns, "reader", "")))
}

func TestAMissingReferenceIsNoSignOfOrphaningUnlessThisOwnerHadOne(t *testing.T) {
	w := newWorld(t)
	rbac, owner := w.byDefault(), create(w, held(configMap(w.ns, "owner", nil)))
	restored, byHand := secret(w.ns, "restored", nil), binding(w.ns, "by-hand", "view", user("alice"))
	w.sync(rbac.For(with(owner, func(o *corev1.ConfigMap) { o.UID = "before-the-restore" })).Add(restored, ensure.Shared(), ensure.WithoutFinalizer()))
	w.editMetadata(restored, func(m *metav1.PartialObjectMetadata) {
		key := keysWith(m.Annotations, "owner.")[0]
		m.Annotations[key] = strings.Replace(m.Annotations[key], "Shared", "Exclusive", 1)
	})
	require.NoError(t, ownership.Set(byHand, ownership.Claim{Manager: manager, Owner: w.ref(owner)}))
	create(w, byHand)

	w.delete(owner)
	w.finalize(rbac, stored(w, owner))
	assert.False(t, w.exists(restored) || w.exists(byHand))
}

func TestASyncWithACopyFromBeforeOrphanDeletionPutsNoReferenceBack(t *testing.T) {
	w := newWorld(t)
	server.RequireControllers(t)
	rbac, owner, key := w.byDefault(), create(w, held(configMap(w.ns, "owner", nil))), secret(w.ns, "key", nil)
	w.sync(rbac.For(owner).Add(key))
	edit(w, key, func(s *corev1.Secret) { s.OwnerReferences = nil })
	w.expect(ensure.Patched)(w.syncOfOne(rbac.For(owner).Add(key)))

	w.awaitOrphaning(w.deleteOrphaning(owner))
	assert.ErrorIs(t, errorOf(rbac.For(owner).Add(key).Sync(w.ctx)), ensure.ErrTerminating)
	assert.Empty(t, w.referencedBy(key))
}
