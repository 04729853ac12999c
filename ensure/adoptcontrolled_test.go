package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rbackit/rbackit/ensure"
)

func TestAdoptControlledPrunesWhatTheOldReleaseMadeAndNothingElse(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]ensure.Option{
		"cached":             nil,
		"uncached":           {ensure.Uncached(&rbacv1.Role{})},
		"listed as metadata": {ensure.Uncached(&rbacv1.Role{}), ensure.Reader(server.admin)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner, other := w.owner(w.ns, "owner"), w.owner(w.ns, "other")
			old := func(name string) *rbacv1.Role { return labelled(role(w.ns, name), strs{"app": "the-same-for-all"}) }
			wanted, unwanted := create(w, controlledBy(old("wanted"), owner)), create(w, controlledBy(old("unwanted"), owner))
			spared := []client.Object{
				create(w, old("strangers")),
				create(w, controlledBy(old("others"), other)),
				create(w, with(old("only-owned"), func(r *rbacv1.Role) { r.OwnerReferences = []metav1.OwnerReference{referenceTo(owner)} })),
				create(w, controlledBy(account(w.ns, "other-kind"), owner)),
				create(w, controlledBy(old("kept"), owner)),
				role(w.ns, "single-call"),
			}
			w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, role(w.ns, "single-call"), ensure.OwnedBy(owner)))
			w.settle()
			rbac := w.rbac.With(opts...)
			set := func(owner client.Object, opts ...ensure.Option) *ensure.Set {
				return rbac.For(owner, append(opts, ensure.AdoptControlled(&rbacv1.Role{}))...).Add(old("wanted")).Keep(old("kept"))
			}

			want := []ensure.Operation{ensure.Patched, ensure.Deleted}
			assert.Equal(t, want, operations(w.sync(set(owner, ensure.DryRun()))))
			require.True(t, w.exists(unwanted))
			assert.Equal(t, want, operations(w.sync(set(owner))))
			assert.False(t, w.exists(unwanted))
			assert.Equal(t, wanted.UID, stored(w, wanted).UID)
			for _, obj := range spared {
				assert.True(t, w.exists(obj), obj.GetName())
			}
			w.settle()
			w.sync(set(owner))
			if name == "cached" {
				assert.Empty(t, w.verbs())
			}
		})
	}
}

func TestAClusterScopedOwnerAdoptsWhatItControlsEverywhere(t *testing.T) {
	w := newWorld(t)
	owner := create(w, clusterRole(w.ns))
	leftovers := []client.Object{role(w.ns, "x"), role(w.namespace(), "x"), clusterBinding(w.ns, "view")}
	for _, obj := range leftovers {
		require.NoError(t, controllerutil.SetControllerReference(owner, obj, server.admin.Scheme()))
		create(w, obj)
	}
	w.sync(newEnsurer(w.uncached()).For(owner, ensure.AdoptControlled(&rbacv1.Role{}, &rbacv1.ClusterRoleBinding{})))
	for _, obj := range leftovers {
		assert.False(t, w.exists(obj), obj.GetNamespace())
	}
}

func TestAStaleCopyOfAnOwnerAdoptsNothingOfItsSuccessors(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	r := create(w, controlledBy(role(w.ns, "x"), owner))
	stale := with(owner, func(o *corev1.ConfigMap) { o.UID = "an earlier one" })
	w.sync(newEnsurer(w.uncached()).For(stale, ensure.AdoptControlled(r)))
	assert.True(t, w.exists(r))
}
