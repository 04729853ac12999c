package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/metrics"
	"github.com/rbackit/rbackit/ownership"
)

// managerName is part of every claim in the cluster, so it must never change.
const managerName = "namespacesync"

// DefaultWorkers is high because workers mostly wait, and those that wait on the shared binding share one write.
const DefaultWorkers = 32

// Options configure [Setup]. The zero value is usable.
type Options struct {
	// Workers is how many namespaces are synced at once: DefaultWorkers if zero.
	Workers int
	// OwnNamespace is where the controller runs. It is never synced: with edit there, a pipeline could act as the
	// controller.
	OwnNamespace string
	// BatchDelay is how long changes are gathered before work that spans all namespaces, which is writing the status and
	// checking the cluster-scoped objects: a second if zero.
	BatchDelay time.Duration
}

// syncer holds what the three reconcilers share.
type syncer struct {
	Options
	client   client.Client
	recorder events.EventRecorder
	ledger   *ledger
	rbac     *ensure.Ensurer
	// sets is rbac for Sync and Finalize, which find their objects by claims.
	sets *ensure.Ensurer
	// outdatedVersion is the last version of the configuration that the status reconciler, which has one worker, knows to
	// be replaced. The cache may still hold it.
	outdatedVersion string
}

// Setup adds the controller to mgr, which was made with [ManagerOptions] and has not started.
func Setup(ctx context.Context, mgr manager.Manager, opts Options) error {
	if opts.Workers < 0 || opts.BatchDelay < 0 {
		return fmt.Errorf("workers (%d) and batch delay (%s) must not be negative", opts.Workers, opts.BatchDelay)
	}
	opts.Workers, opts.BatchDelay = cmp.Or(opts.Workers, DefaultWorkers), cmp.Or(opts.BatchDelay, time.Second)

	measured, err := metrics.Register(ctrlmetrics.Registry)
	if err != nil {
		return err
	}
	s := &syncer{Options: opts, client: mgr.GetClient(), recorder: mgr.GetEventRecorder(managerName), ledger: newLedger()}
	s.rbac = newEnsurer(mgr).With(measured)
	// Every tenant can read the configuration's UID off their own objects, and so forge a claim that passes for real. On an
	// object that the controller may not delete, it would keep the configuration from ever being deleted.
	s.sets = s.rbac.With(ensure.Trust(func(_ ownership.Ref, obj client.Object) bool { return hasManagedName(obj) }))
	if err := s.rbac.Index(ctx, mgr.GetFieldIndexer()); err != nil {
		return err
	}
	return errors.Join(s.watchNamespaces(mgr), s.watchCluster(mgr), s.watchStatus(mgr))
}

func newEnsurer(mgr manager.Manager) *ensure.Ensurer {
	return ensure.New(mgr.GetClient(), managerName,
		ensure.Manages(&corev1.ServiceAccount{}, &corev1.ConfigMap{}, &rbacv1.Role{}, &rbacv1.RoleBinding{},
			&rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{}),
		ensure.WhenForeign(ensure.Skip), ensure.Recreate(),
		ensure.Reader(mgr.GetAPIReader()), ensure.Events(mgr.GetEventRecorder(managerName)))
}
