package controlplane

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// TB is the part of testing.TB that this package needs.
type TB interface {
	Helper()
	Skip(args ...any)
	Fatal(args ...any)
}

// HasControllers reports whether kube-controller-manager runs. Without it
// nothing is garbage collected or aggregated, namespaces get no default
// ServiceAccount, and a deleted namespace stays terminating.
func (p *ControlPlane) HasControllers() bool {
	return p.programs.controllerManager != ""
}

// RequireControllers skips a test if kube-controller-manager does not run. When
// CI is set it fails the test instead, so that a green build has run them all.
func (p *ControlPlane) RequireControllers(t TB) {
	t.Helper()
	if p.HasControllers() {
		return
	}
	why := "this test needs kube-controller-manager, which is not in " + filepath.Dir(p.programs.apiServer) +
		": put micromamba on PATH and unset " + assetsVariable + ", or add the program to that folder"
	if os.Getenv("CI") != "" {
		t.Fatal(why)
		return
	}
	t.Skip(why)
}

// controllerManager is a running kube-controller-manager, which envtest does not offer.
type controllerManager struct {
	kill   context.CancelFunc
	exited chan struct{}
}

func (p *ControlPlane) startControllers(ctx context.Context, opts Options) error {
	controllers := "garbagecollector,namespace,clusterrole-aggregation"
	if !opts.NoDefaultAccounts {
		controllers += ",serviceaccount"
	}
	if opts.Workloads {
		controllers += ",deployment,replicaset"
	}
	kubeconfig := filepath.Join(p.dir, "kubeconfig")
	if err := os.WriteFile(kubeconfig, p.kubeconfig, 0o600); err != nil {
		return err
	}
	running, kill := context.WithCancel(context.WithoutCancel(ctx))
	p.controllers = &controllerManager{kill: kill, exited: make(chan struct{})}

	starting, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	go func() {
		defer close(p.controllers.exited)
		err := runLeashed(running, p.log, p.programs.controllerManager,
			"--kubeconfig="+kubeconfig,
			"--secure-port=0",
			"--leader-elect=false",
			"--controllers="+controllers,
			// At the default 20 requests a second, emptying one namespace takes seconds.
			"--kube-api-qps=2000",
			"--kube-api-burst=4000")
		if err != nil {
			abort(fmt.Errorf("kube-controller-manager exited: %w", err))
		}
	}()
	return awaitControllers(starting, p.Config(), !opts.NoDefaultAccounts)
}

func (m *controllerManager) stop() {
	m.kill()
	<-m.exited
}
