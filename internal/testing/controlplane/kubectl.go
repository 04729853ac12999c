package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Kubectl returns the path of a real kubectl, and installs one if there is none beside the servers. Its version may differ
// from theirs. Run it only with [ControlPlane.Kubeconfig], or it may reach another cluster.
func (p *ControlPlane) Kubectl(ctx context.Context) (string, error) {
	return newInstaller(nil).findKubectl(ctx, p.programs)
}

// findKubectl installs into a folder of its own: other processes may be running the servers from theirs.
func (in installer) findKubectl(ctx context.Context, servers programs) (string, error) {
	beside := filepath.Dir(servers.apiServer)
	if path, err := kubectlIn(beside); err == nil {
		return path, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	in.version = defaultVersion // one serves every version of the servers
	path, err := once(ctx, in, filepath.Join(cache, "rbackit", in.version, "kubectl"), in.kubectlFromCondaForge, kubectlIn)
	if err != nil {
		return "", fmt.Errorf("no kubectl to run: put micromamba on PATH, or add the program to %s: %w", beside, err)
	}
	return path, nil
}

func kubectlIn(dir string) (string, error) { return exec.LookPath(filepath.Join(dir, "kubectl")) }

func (in installer) kubectlFromCondaForge(ctx context.Context, dir string) error {
	in.say("Installing kubectl %s from conda-forge into %s. This happens once.", in.version, dir)
	return micromambaCreate(ctx, dir, "kubernetes-client="+in.version)
}
