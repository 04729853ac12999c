// Command minimal is a whole operator. It gives each Backup an agent, whose ServiceAccount may read the ConfigMaps of the
// namespaces that the Backup names, if they consent. Start reading at reconciler.go.
package main

import (
	"context"
	"flag"
	"log"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

//go:generate controller-gen object crd rbac:roleName=backup-operator paths=. output:crd:dir=config output:rbac:dir=config

func main() {
	flag.Parse() // --kubeconfig
	ctrl.SetLogger(zap.New())
	ctx := ctrl.SetupSignalHandler()
	mgr, err := newManager(ctx, ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err == nil {
		err = mgr.Start(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func newManager(ctx context.Context, config *rest.Config, options ctrl.Options) (mgr ctrl.Manager, err error) {
	if options.Scheme, err = newScheme(); err != nil {
		return nil, err
	}
	if mgr, err = ctrl.NewManager(config, options); err != nil {
		return nil, err
	}
	r := newReconciler(mgr.GetClient())
	if err := r.checkPermissions(ctx); err != nil {
		return nil, err
	}
	return mgr, r.watch(mgr)
}
