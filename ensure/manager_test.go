package ensure_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
	"github.com/rbackit/rbackit/ownership"
)

// runManager runs a manager until the test ends.
func (w *world) runManager(setUp func(ctrl.Manager) error) {
	mgr, err := ctrl.NewManager(server.Config(), exampletest.ManagerOptions())
	require.NoError(w, err)
	require.NoError(w, setUp(mgr))
	exampletest.Run(w.T, mgr)
}

func TestAManagerEnqueuesOwnersWhenTheirDependentsAreTouched(t *testing.T) {
	w := newWorld(t)
	far, wide := binding(w.namespace(), "x", "view", user("a")), clusterBinding(w.ns, "view")
	w.runManager(func(mgr ctrl.Manager) error {
		rbac := newEnsurer(mgr.GetClient(), ensure.WhenForeign(ensure.Adopt))
		owners := ownership.EnqueueOwners(mgr.GetScheme(), &corev1.ConfigMap{}, ownership.Trusting(func(owner ownership.Ref, _ client.Object) bool {
			return owner.Namespace == w.ns
		}))
		here := predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetNamespace() == w.ns })
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}, builder.WithPredicates(here)).
			Watches(&rbacv1.RoleBinding{}, owners).Watches(&rbacv1.ClusterRoleBinding{}, owners).
			Complete(reconcile.AsReconciler(mgr.GetClient(), ownerReconciler(func(ctx context.Context, owner *corev1.ConfigMap) error {
				set := rbac.For(owner).Add(clusterBinding(w.ns, "view", user(owner.Name)), ensure.Shared())
				if owner.Name == "a" {
					set.Add(far)
				}
				return errorOf(set.Sync(ctx))
			})))
	})
	w.owner(w.ns, "a")
	w.owner(w.ns, "b")

	inOrder := func() bool {
		return w.exists(far) && len(stored(w, far).Subjects) == 1 && len(w.claims(far)) == 1 &&
			w.exists(wide) && len(stored(w, wide).Subjects) == 2 && len(w.claims(wide)) == 2
	}
	w.eventually("the first reconcile", inOrder)
	for _, obj := range []client.Object{far, wide} {
		for what, patch := range map[string]string{"edited": `{"subjects":null}`, "stripped": `{"metadata":{"annotations":null,"labels":null}}`} {
			require.NoError(t, server.admin.Patch(w.ctx, clone(obj), client.RawPatch("application/merge-patch+json", []byte(patch))))
			w.eventually(what, inOrder)
		}
		w.delete(obj)
		w.eventually("deleted", inOrder)
	}
}

type ownerReconciler func(context.Context, *corev1.ConfigMap) error

func (r ownerReconciler) Reconcile(ctx context.Context, owner *corev1.ConfigMap) (reconcile.Result, error) {
	return reconcile.Result{}, r(ctx, owner)
}

func TestAManagerRunsTheCollectorOnTheLeader(t *testing.T) {
	w := newWorld(t)
	w.orphan(clusterRole(w.ns))
	w.runManager(func(mgr ctrl.Manager) error {
		collector := w.collector(newEnsurer(mgr.GetClient(), ensure.Reader(mgr.GetAPIReader())))
		assert.True(t, collector.NeedLeaderElection())
		return mgr.Add(collector)
	})
	w.eventually("the orphan is collected", func() bool { return !w.exists(clusterRole(w.ns)) })
}
