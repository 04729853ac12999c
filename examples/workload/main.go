// Command workload is an operator for the Workload custom resource. README.md is its manual.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/rbackit/rbackit/examples/workload/controller"
)

func main() {
	// The process ends with the manager, so the next leader need not wait for the lease to run out.
	options := ctrl.Options{LeaderElectionReleaseOnCancel: true}
	var logging zap.Options
	// controller-runtime adds --kubeconfig.
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Work only while holding the lease, so that several replicas can run.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Where to serve metrics over HTTP, such as :8080, or 0 for nowhere.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "Where to serve /healthz and /readyz, or 0 for nowhere.")
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	if err := run(ctrl.SetupSignalHandler(), options); err != nil {
		fmt.Fprintln(os.Stderr, "workload:", err) // not the log, whose JSON would put the missing rules on one line
		os.Exit(1)
	}
}

func run(ctx context.Context, options ctrl.Options) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := controller.NewManager(ctx, config, options)
	if err != nil {
		return err
	}
	if err := controller.CheckPermissions(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
