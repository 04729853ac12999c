package ensure_test

import (
	"slices"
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
			rbac, far := w.byDefault(ensure.Manages(&appsv1.Deployment{}), anywhere()), w.namespace()
			r := role(w.ns, "reader", rule("get", "pods"))
			stay := []client.Object{w.deployment(), secret(w.ns, "key", strs{"key": "1"}), r, bindingOf(r, users("alice", "bob")...), binding(w.ns, "wide", "edit", user("bob"))}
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

			w.sync(rbac.For(w.owner(w.ns, w.parent.Name)).Add(r).Add(bindingOf(r, user("alice"))).Add(binding(w.ns, "wide", "view"), ensure.Recreate()))
			assert.Equal(t, []string{"alice"}, w.boundBy(bindingOf(r)), "the owner that takes it back can revoke")
			assert.Empty(t, w.boundBy(binding(w.ns, "wide", "")))
		})
	}
}

func TestAClusterScopedOwnerKeepsNoGrantByOrphanDeletion(t *testing.T) {
	w := newWorld(t)
	server.RequireControllers(t)
	rbac, owner, data := w.byDefault(), w.clusterOwner(), secret(w.ns, "key", nil)
	w.sync(granting(rbac.For(owner), w.ns).Add(data))

	w.finalize(rbac, w.awaitOrphaning(w.deleteOrphaning(owner)))
	assert.True(t, w.exists(data))
	assert.False(t, w.exists(role(w.ns, "reader")) || w.exists(binding(w.ns, "reader", "")))
}

func TestAMissingReferenceIsNoSignOfOrphaningUnlessThisOwnerHadOne(t *testing.T) {
	t.Parallel()
	restore := func(w *world, owner *corev1.ConfigMap, b *rbacv1.RoleBinding) {
		create(w, b)
		w.editMetadata(b, func(m *metav1.PartialObjectMetadata) {
			claimed := forge(w, controlledBy(b, owner), owner, "before-the-restore")
			m.Labels, m.Annotations = claimed.Labels, claimed.Annotations
		})
	}
	for name, prepare := range map[string]func(w *world, owner *corev1.ConfigMap, b *rbacv1.RoleBinding){
		"restored": restore,
		"restored, and given a label": func(w *world, owner *corev1.ConfigMap, b *rbacv1.RoleBinding) {
			restore(w, owner, b)
			w.sync(w.rbac.For(owner).Add(labelled(b, strs{"a": "b"}), ensure.MetadataOnly()))
		},
		"claimed by hand": func(w *world, owner *corev1.ConfigMap, b *rbacv1.RoleBinding) {
			create(w, forge(w, b, owner, owner.UID))
		},
		"a former owner's, from another namespace": func(w *world, _ *corev1.ConfigMap, b *rbacv1.RoleBinding) {
			former := w.owner(w.namespace(), "former")
			w.sync(w.byDefault(anywhere()).For(former).Add(b))
			w.rbac = w.rbac.With(ensure.Succeeds(ownership.Claim{Owner: w.ref(former)}))
		},
		"taken over from such a one while it was kept": func(w *world, owner *corev1.ConfigMap, b *rbacv1.RoleBinding) {
			former := w.owner(w.namespace(), "former")
			w.sync(w.byDefault(anywhere()).For(former).Add(b))
			w.settle()
			w.sync(w.rbac.For(owner, ensure.Succeeds(ownership.Claim{Owner: w.ref(former)})).Keep(b))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "restored")
			w.rbac = w.byDefault()
			owner, b := create(w, held(configMap(w.ns, "owner", nil))), binding(w.ns, "x", "view", user("alice"))
			prepare(w, owner, b)
			w.delete(owner)
			w.finalize(w.rbac, stored(w, owner))
			assert.False(t, w.exists(b))
		})
	}
}

func TestACallWithACopyFromBeforeOrphanDeletionPutsNoReferenceBack(t *testing.T) {
	w := newApplyWorld(t)
	server.RequireControllers(t)
	rbac := w.byDefault(ensure.Manages(&appsv1.Deployment{}))
	owner, members := create(w.world, held(configMap(w.ns, "owner", nil))), []client.Object{secret(w.ns, "key", nil), w.deployment()}
	set := rbac.For(owner).Add(members[0]).Add(members[1])
	w.sync(set)
	for _, obj := range members {
		w.editMetadata(obj, func(m *metav1.PartialObjectMetadata) { m.OwnerReferences = nil })
	}
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Patched}, operations(w.sync(set)))

	w.awaitOrphaning(w.deleteOrphaning(owner))
	results, err := set.Sync(w.ctx)
	assert.ErrorIs(t, err, ensure.ErrTerminating)
	for i, result := range results {
		assert.ErrorIs(t, result.Err, ensure.ErrTerminating)
		w.expectError(ensure.ErrTerminating)(rbac.Ensure(w.ctx, members[i], ensure.OwnedBy(owner)))
		assert.Empty(t, w.referencedBy(members[i]))
	}
}
