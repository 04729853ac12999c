// Package controller reconciles Workloads. It says what a Workload needs, in one [ensure.Set], and leaves creating,
// merging, retrying, pruning and cleaning up to that.
package controller

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
)

// Name names the operator. It is part of every claim and of the finalizer, so it must never change.
const Name = "workload-operator"

// Reconciler makes the cluster match a Workload.
type Reconciler struct {
	client  client.Client
	ensurer *ensure.Ensurer
}

// NewReconciler returns a Reconciler that works through c. opts are further defaults for its Ensurer.
func NewReconciler(c client.Client, opts ...ensure.Option) *Reconciler {
	return &Reconciler{client: c, ensurer: ensure.New(c, Name,
		ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}, &appsv1.Deployment{}, &corev1.Secret{}),
		ensure.Allow(access.Namespaces(c, mayWriteIn)), ensure.Trust(plausible)).With(opts...)}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	workload := &v1alpha1.Workload{}
	if err := r.client.Get(ctx, req.NamespacedName, workload); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	// First, so that no early return below can block the deletion.
	if workload.DeletionTimestamp != nil {
		results, err := r.ensurer.Finalize(ctx, workload)
		return ctrl.Result{}, errors.Join(err, status.Patch(ctx, r.client, workload, &workload.Status.Conditions, status.Ready(results, err)))
	}

	set, found := r.ensurer.For(workload), &findings{}
	offered, err := r.addCopies(ctx, set, workload, found)
	if err != nil {
		return ctrl.Result{}, err
	}
	account := managedAccount(workload)
	set.Add(account).Add(role(workload, offered)).Add(binding(workload), ensure.Exact())
	unreadErr := r.addDeployments(ctx, set, workload, account, found)

	results, syncErr := set.Sync(ctx)
	statusErr := status.Patch(ctx, r.client, workload, &workload.Status.Conditions, found.conditions(results, syncErr)...)
	return ctrl.Result{}, errors.Join(unreadErr, syncErr, statusErr)
}
