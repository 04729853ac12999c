// Package controlplane runs a throwaway Kubernetes control plane on loopback,
// for tests and the demo: etcd, kube-apiserver and, where it is installed,
// kube-controller-manager.
//
// The programs come from the folder that KUBEBUILDER_ASSETS names, else from
// the user's cache folder, where they are installed on first use.
// RBACKIT_KUBERNETES_VERSION picks the version for the cache.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// patience bounds each wait. It is long because test packages start their
// servers all at once, sometimes on two cores.
const patience = 3 * time.Minute

// Options configure Start. The zero value is usable.
type Options struct {
	// CRDPaths are files or folders of CustomResourceDefinitions. They are
	// installed before the garbage collector starts, so it knows them at once.
	CRDPaths []string
	// Log receives the progress of an install. Nil is os.Stderr.
	Log io.Writer
	// NoDefaultAccounts leaves namespaces without the ServiceAccount
	// "default", for tests that make many and list accounts in all of them.
	NoDefaultAccounts bool
	// NoControllers does without kube-controller-manager, even where it is
	// installed. See [ControlPlane.HasControllers] for what is then missing.
	NoControllers bool
	// Workloads also runs the Deployment and ReplicaSet controllers. There
	// is no node, so their pods stay pending: see package kubelet.
	Workloads bool
	// Untuned keeps the servers' defaults, for benchmarks. Otherwise they do
	// without fsync, priority and fairness, compression and client
	// certificates, and use more memory, to save time.
	Untuned bool
}

// ControlPlane is a running control plane. It is safe for concurrent use.
type ControlPlane struct {
	programs   programs
	tuning     tuning
	dir        string
	log        *os.File
	config     *rest.Config
	kubeconfig []byte

	mu          sync.Mutex
	stopped     bool
	env         *envtest.Environment
	etcd        *leash
	apiServer   *leash
	controllers *controllerManager
}

// Start starts a control plane, and returns once its controllers work. It
// never uses an existing cluster. ctx bounds the start-up only.
//
// The servers run until Stop, or until this process ends in any way: Ctrl-C,
// SIGTERM, a panic or SIGKILL, during start-up or after it.
func Start(ctx context.Context, opts Options) (*ControlPlane, error) {
	found, err := newInstaller(opts.Log).find(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "rbackit-controlplane-")
	if err != nil {
		return nil, fmt.Errorf("start the control plane: %w", err)
	}
	if opts.NoControllers {
		found.controllerManager = ""
	}
	p := &ControlPlane{programs: found, dir: dir}
	if !opts.Untuned {
		p.tuning = newTuning()
	}
	if err := p.start(ctx, opts); err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		} else {
			err = p.withLogTail(err)
		}
		return nil, errors.Join(fmt.Errorf("start the control plane: %w", err), p.Stop())
	}
	return p, nil
}

func (p *ControlPlane) start(ctx context.Context, opts Options) error {
	if err := p.configure(opts.CRDPaths); err != nil {
		return err
	}
	// envtest takes no context, but gives up when its servers die.
	disarm := context.AfterFunc(ctx, func() {
		p.apiServer.cut()
		p.etcd.cut()
	})
	_, err := p.env.Start()
	// envtest makes webhook certificates unasked, in a folder that no leash clears.
	err = errors.Join(err, p.env.WebhookInstallOptions.Cleanup())
	if !disarm() {
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	if p.kubeconfig, err = p.tuning.kubeconfig(p.env.KubeConfig); err != nil {
		return err
	}
	if p.config, err = clientcmd.RESTConfigFromKubeConfig(p.kubeconfig); err != nil {
		return err
	}
	p.config.QPS, p.config.Burst = -1, 0

	if err := awaitAPIServer(ctx, p.Config()); err != nil {
		return err
	}
	if !p.HasControllers() {
		return nil
	}
	return p.startControllers(ctx, opts)
}

func (p *ControlPlane) configure(crdPaths []string) (err error) {
	if p.log, err = os.Create(filepath.Join(p.dir, "servers.log")); err != nil {
		return err
	}
	// etcd lives longest, so its leash is the one that clears the whole folder.
	if p.etcd, err = newLeash(p.dir, p.programs.etcd, p.tuning.env...); err != nil {
		return err
	}
	if p.apiServer, err = p.leashInSubfolder(p.programs.apiServer); err != nil {
		return err
	}
	// envtest keeps certificates over a restart only in a folder that is not its own.
	certDir := filepath.Join(p.dir, "certs")
	if err := os.Mkdir(certDir, 0o700); err != nil {
		return err
	}

	etcd := &envtest.Etcd{Path: p.etcd.path, DataDir: filepath.Join(p.dir, "data"), Out: p.log, Err: p.log}
	etcd.Configure().Set("log-level", "error")
	apiServer := &envtest.APIServer{Path: p.apiServer.path, CertDir: certDir, Out: p.log, Err: p.log}
	apiServer.Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none"). // the reconciler refuses a loopback address
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	if err := p.tuning.configure(p.dir, etcd, apiServer); err != nil {
		return err
	}

	p.env = &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{Etcd: etcd, APIServer: apiServer},
		UseExistingCluster:       ptr.To(false),
		CRDDirectoryPaths:        crdPaths,
		ErrorIfCRDPathMissing:    true,
		ControlPlaneStartTimeout: patience,
		ControlPlaneStopTimeout:  patience,
	}
	return nil
}

func (p *ControlPlane) leashInSubfolder(program string) (*leash, error) {
	dir, err := os.MkdirTemp(p.dir, "run-")
	if err != nil {
		return nil, err
	}
	return newLeash(dir, program, p.tuning.env...)
}

// withLogTail adds the servers' last words: envtest calls every failure a timeout.
func (p *ControlPlane) withLogTail(err error) error {
	if p.log == nil {
		return err
	}
	output, _ := os.ReadFile(p.log.Name()) // without it there is still err
	return withTail(err, output)
}

// Config returns a fresh configuration for an administrator, with no
// client-side rate limit.
func (p *ControlPlane) Config() *rest.Config {
	return rest.CopyConfig(p.config)
}

// ConfigAs is like Config, for a user who has only what RBAC grants it.
func (p *ControlPlane) ConfigAs(user string, groups ...string) *rest.Config {
	config := p.Config()
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: slices.Clone(groups)}
	return config
}

// Kubeconfig returns the contents of a kubeconfig file for an administrator.
func (p *ControlPlane) Kubeconfig() []byte {
	return slices.Clone(p.kubeconfig)
}

// RestartAPIServer kills the API server, and returns when a new one is ready at
// the same address, with the same certificates and data.
func (p *ControlPlane) RestartAPIServer() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return errors.New("restart the API server: the control plane is stopped")
	}
	if err := p.restartAPIServer(); err != nil {
		return fmt.Errorf("restart the API server: %w", p.withLogTail(err))
	}
	return nil
}

func (p *ControlPlane) restartAPIServer() error {
	next, err := p.leashInSubfolder(p.programs.apiServer)
	if err != nil {
		return err
	}
	server := p.env.ControlPlane.APIServer
	p.apiServer.cut() // a graceful stop would wait for open watches
	p.apiServer = next
	if err := unlessGone(server.Stop()); err != nil {
		return err
	}
	server.Path = next.path
	if err := server.Start(); err != nil {
		return err
	}
	return awaitAPIServer(context.Background(), p.Config())
}

// Stop kills the servers, waits for them and deletes their data. Later calls
// do nothing.
func (p *ControlPlane) Stop() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return nil
	}
	p.stopped = true

	var errs []error
	if p.controllers != nil {
		p.controllers.stop()
	}
	for _, l := range []*leash{p.apiServer, p.etcd} {
		if l != nil {
			l.cut()
		}
	}
	if p.env != nil {
		errs = append(errs,
			unlessGone(p.env.ControlPlane.APIServer.Stop()),
			unlessGone(p.env.ControlPlane.Etcd.Stop()))
	}
	if p.log != nil {
		errs = append(errs, p.log.Close())
	}
	if err := errors.Join(append(errs, os.RemoveAll(p.dir))...); err != nil {
		return fmt.Errorf("stop the control plane: %w", err)
	}
	return nil
}

// unlessGone drops envtest's complaint that the leash was quicker than its signal.
func unlessGone(err error) error {
	if errors.Is(err, os.ErrProcessDone) || errors.Is(err, syscall.ESRCH) {
		return nil
	}
	return err
}
