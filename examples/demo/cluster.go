package main

import (
	"context"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// cluster is where the demo runs.
type cluster struct {
	config           *rest.Config
	defaultNamespace string
	own              *controlplane.ControlPlane // nil for the user's cluster
}

func openCluster(ctx context.Context, opts options, progress io.Writer) (cluster, error) {
	if opts.kubeconfig != "" {
		target, err := loadKubeconfig(opts.kubeconfig)
		if err != nil {
			return cluster{}, fmt.Errorf("--kubeconfig %s: %w", opts.kubeconfig, err)
		}
		_, _ = fmt.Fprintf(progress, "Using the cluster at %s.\n", target.config.Host)
		return target, nil
	}
	_, _ = fmt.Fprintln(progress, "Starting a throwaway control plane on loopback.")
	// Only the story rolls out a Deployment. With a file, the controllers would change its objects between the two passes.
	plane, err := controlplane.Start(ctx, controlplane.Options{Log: progress, Workloads: len(opts.files) == 0})
	if err != nil {
		return cluster{}, err
	}
	return cluster{config: plane.Config(), defaultNamespace: metav1.NamespaceDefault, own: plane}, nil
}

// loadKubeconfig reads that file alone. The usual loaders fall back to
// KUBECONFIG, or to the cluster that the program runs in.
func loadKubeconfig(path string) (cluster, error) {
	file, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return cluster{}, err
	}
	if err := clientcmd.ResolveLocalPaths(file); err != nil {
		return cluster{}, err
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return cluster{}, fmt.Errorf("current-context is %q, which is none of its contexts", file.CurrentContext)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return cluster{}, err
	}
	config.QPS = -1 // as controller-runtime does: the server sets the pace
	target := cluster{config: config, defaultNamespace: current.Namespace}
	if target.defaultNamespace == "" {
		target.defaultNamespace = metav1.NamespaceDefault
	}
	return target, nil
}

func (c cluster) close() error {
	if c.own == nil {
		return nil
	}
	return c.own.Stop()
}
