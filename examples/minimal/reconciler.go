package main

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
)

type reconciler struct {
	client client.Client
	rbac   *ensure.Ensurer
}

func newReconciler(c client.Client) *reconciler {
	return &reconciler{client: c, rbac: ensure.New(c, "backup-operator",
		ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}, &corev1.ConfigMap{}, &appsv1.Deployment{}),
		// The rules are fixed, but somebody may put a wider Role in place of ours. AtMost then takes the binding away.
		ensure.Allow(access.Namespaces(c, consents), access.AtMost(readConfigMaps())))}
}

func (r *reconciler) watch(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&Backup{}).
		WatchesRawSource(r.rbac.Source(mgr.GetCache(), &Backup{})).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(r.backupsNaming)). // so withdrawn consent revokes at once
		Complete(reconcile.AsReconciler(r.client, r))
}

// Reconcile creates, repairs and prunes. If the Backup is being deleted, Sync deletes all that it holds.
func (r *reconciler) Reconcile(ctx context.Context, backup *Backup) (ctrl.Result, error) {
	results, err := r.setFor(backup).Sync(ctx)
	ready := status.Ready(results, err)
	return ctrl.Result{}, errors.Join(err, status.Patch(ctx, r.client, backup, &backup.Status.Conditions, ready))
}

func (r *reconciler) setFor(backup *Backup) *ensure.Set {
	set := r.rbac.For(backup).Add(account(backup))
	for _, namespace := range backup.Spec.Namespaces {
		set.Add(role(backup, namespace)).Add(binding(backup, namespace))
	}
	return set.Add(settings(backup)).Add(deployment(backup), ensure.RestartOnChange())
}
