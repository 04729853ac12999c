// Namespacesync keeps every user namespace ready to run pipelines: an account, its bindings, its CA bundles and its
// registry Secrets. README.md is its manual.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/rbackit/rbackit/examples/namespacesync/controller"
)

func main() {
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "namespacesync:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	managerOptions := controller.ManagerOptions()
	var options controller.Options
	var logging zap.Options
	// controller-runtime adds --kubeconfig.
	flag.StringVar(&managerOptions.Metrics.BindAddress, "metrics-bind-address", "0", "where to serve /metrics over HTTP, or 0 for nowhere")
	flag.StringVar(&managerOptions.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz, or 0 for nowhere")
	flag.BoolVar(&managerOptions.LeaderElection, "leader-elect", false, "work only while holding the lease, so that several replicas can run")
	flag.IntVar(&options.Workers, "workers", controller.DefaultWorkers, "how many namespaces to sync at once")
	flag.StringVar(&options.OwnNamespace, "own-namespace", "namespacesync-system", "the controller's namespace, which holds the lease and is never synced")
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see --help", flag.Arg(0))
	}
	if options.Workers < 1 {
		return errors.New("--workers must be at least 1")
	}
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	managerOptions.LeaderElectionID = "namespacesync"
	managerOptions.LeaderElectionNamespace = options.OwnNamespace
	managerOptions.LeaderElectionReleaseOnCancel = true // safe, since the process ends with the manager
	restConfig, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(restConfig, managerOptions)
	if err != nil {
		return err
	}
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
		controller.Setup(ctx, mgr, options),
	); err != nil {
		return err
	}
	if err := controller.CheckPermissions(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
