package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

func (s *syncer) watchNamespaces(mgr manager.Manager) error {
	// By name, not by claim: when a user's object goes, the controller's own can take its place.
	managed := builder.WithPredicates(predicate.NewPredicateFuncs(hasManagedName))
	itsNamespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		return []reconcile.Request{request(obj.GetNamespace())}
	})
	allNamespaces := handler.EnqueueRequestsFromMapFunc(s.allNamespaces)
	return newController(mgr, "namespace", s.Workers).
		For(&corev1.Namespace{}).
		Watches(&corev1.ServiceAccount{}, itsNamespace, managed).
		Watches(&corev1.ConfigMap{}, itsNamespace, managed).
		Watches(&rbacv1.Role{}, itsNamespace, managed).
		Watches(&rbacv1.RoleBinding{}, itsNamespace, managed).
		WatchesMetadata(&corev1.Secret{}, itsNamespace, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&v1alpha1.NamespaceSync{}, allNamespaces, builder.WithPredicates(specChanged())).
		Watches(&rbacv1.ClusterRole{}, allNamespaces, builder.WithPredicates(sccClusterRoleChangedHands())).
		Complete(reconcile.Func(s.reconcileNamespace))
}

func (s *syncer) watchCluster(mgr manager.Manager) error {
	managed := builder.WithPredicates(predicate.NewPredicateFuncs(hasManagedName))
	return newController(mgr, "cluster", 1).
		For(&v1alpha1.NamespaceSync{}, builder.WithPredicates(specChanged())).
		Watches(&rbacv1.ClusterRole{}, s.batched(), managed).
		Watches(&rbacv1.ClusterRoleBinding{}, s.batched(), managed).
		Complete(reconcile.Func(s.reconcileCluster))
}

func (s *syncer) watchStatus(mgr manager.Manager) error {
	return newController(mgr, "status", 1).
		Watches(&v1alpha1.NamespaceSync{}, s.batched()).
		WatchesRawSource(source.Channel(s.ledger.changed, s.batched())).
		Complete(reconcile.Func(s.reconcileStatus))
}

func newController(mgr manager.Manager, name string, workers int) *builder.Builder {
	options := controller.Options{
		MaxConcurrentReconciles: workers,
		// Names are otherwise unique for the life of the process, which may run several managers in turn.
		SkipNameValidation: ptr.To(true),
		// The priority queue of controller-runtime v0.23 can deadlock when it is shut down while busy.
		UsePriorityQueue: ptr.To(false),
	}
	return builder.ControllerManagedBy(mgr).Named(managerName + "-" + name).WithOptions(options)
}

func (s *syncer) allNamespaces(ctx context.Context, _ client.Object) []reconcile.Request {
	var namespaces corev1.NamespaceList
	if err := s.client.List(ctx, &namespaces, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list namespaces")
	}
	requests := make([]reconcile.Request, len(namespaces.Items))
	for i := range namespaces.Items {
		requests[i] = request(namespaces.Items[i].Name)
	}
	return requests
}

// batched makes one reconcile of all events within BatchDelay of the first.
func (s *syncer) batched() handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	add := func(q queue) { q.AddAfter(request(v1alpha1.Name), s.BatchDelay) }
	return handler.Funcs{
		CreateFunc:  func(_ context.Context, _ event.CreateEvent, q queue) { add(q) },
		UpdateFunc:  func(_ context.Context, _ event.UpdateEvent, q queue) { add(q) },
		DeleteFunc:  func(_ context.Context, _ event.DeleteEvent, q queue) { add(q) },
		GenericFunc: func(_ context.Context, _ event.GenericEvent, q queue) { add(q) },
	}
}

// specChanged also passes the start of a deletion, which raises the generation.
func specChanged() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return revisionOf(e.ObjectOld) != revisionOf(e.ObjectNew) }}
}

// sccClusterRoleChangedHands passes the rare events that decide whether namespaces may be bound to that role.
func sccClusterRoleChangedHands() predicate.Predicate {
	foreign := func(role client.Object) bool { return role.GetName() == sccClusterRoleName && !isOurs(role) }
	changed := predicate.NewPredicateFuncs(foreign)
	changed.UpdateFunc = func(e event.UpdateEvent) bool { return foreign(e.ObjectOld) != foreign(e.ObjectNew) }
	return changed
}

func request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}
