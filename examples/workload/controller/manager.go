package controller

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/metrics"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
)

// NewManager returns the whole operator, ready to start. It sets the scheme, the cache's filters, the kind of queue and
// the lease's name in options. opts are further defaults for the Ensurer.
func NewManager(ctx context.Context, config *rest.Config, options ctrl.Options, opts ...ensure.Option) (ctrl.Manager, error) {
	var err error
	options.Scheme, options.LeaderElectionID = runtime.NewScheme(), Name
	// The priority queue of controller-runtime v0.23 can deadlock when it is shut down while busy.
	options.Controller.UsePriorityQueue = ptr.To(false)
	if err := errors.Join(clientgoscheme.AddToScheme(options.Scheme), v1alpha1.AddToScheme(options.Scheme)); err != nil {
		return nil, err
	}
	if options.Cache.ByObject, err = cacheFilters(); err != nil {
		return nil, err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}

	measured, err := metrics.Register(ctrlmetrics.Registry)
	if err != nil {
		return nil, err
	}
	r := reconcilerFor(mgr, append([]ensure.Option{measured}, opts...)...)
	// For the copies of a Workload whose finalizer was removed by force.
	collector, err := r.ensurer.Collector(ensure.CollectorOptions{Owners: []client.Object{&v1alpha1.Workload{}}})
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(
		r.watch(ctx, mgr),
		mgr.Add(collector),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	)
}

func reconcilerFor(mgr ctrl.Manager, opts ...ensure.Option) *Reconciler {
	defaults := []ensure.Option{ensure.Events(mgr.GetEventRecorder(Name)), ensure.Reader(mgr.GetAPIReader())}
	return NewReconciler(mgr.GetClient(), append(defaults, opts...)...)
}

// cacheFilters keeps others' objects out of the operator's memory, their Secrets above all. Accounts and namespaces are
// not filtered, since a Workload may name any.
func cacheFilters() (map[client.Object]cache.ByObject, error) {
	ours, oursErr := labels.Parse(v1alpha1.NameLabel)
	credentials, credentialsErr := labels.Parse(v1alpha1.CredentialsLabel)
	return map[client.Object]cache.ByObject{
		&corev1.Secret{}:      {Label: credentials},
		&appsv1.Deployment{}:  {Label: ours},
		&rbacv1.Role{}:        {Label: ours},
		&rbacv1.RoleBinding{}: {Label: ours},
	}, errors.Join(oursErr, credentialsErr)
}
