package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

func (in installer) fromCondaForge(ctx context.Context, dir string) error {
	in.say("Installing Kubernetes %s and etcd from conda-forge into %s. This happens once.", in.version, dir)
	return micromambaCreate(ctx, dir, "kubernetes-server="+in.version, "etcd")
}

func micromambaCreate(ctx context.Context, dir string, packages ...string) error {
	var output bytes.Buffer
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	err := runLeashed(ctx, &output, "micromamba", append(args, packages...)...)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return withTail(fmt.Errorf("micromamba: %w", err), output.Bytes())
	}
	return nil
}

func (in installer) fromEnvtest(ctx context.Context, dir string) error {
	// envtest does not publish every patch release, so ask for the newest of the series.
	series := in.version[:strings.LastIndex(in.version, ".")]
	in.say("Downloading envtest's Kubernetes %s and etcd into %s. This happens once.", series, dir)
	in.say("It has no kube-controller-manager: for that, put micromamba on PATH.")

	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	// The download cannot be cancelled. In a folder of its own, an abandoned one harms no later one.
	staging, err := os.MkdirTemp(dir, "download-")
	if err != nil {
		return err
	}
	// envtest downloads only as the first step of Start. An etcd that prints its
	// version and exits ends Start before any server runs.
	etcd := &envtest.Etcd{DataDir: staging}
	etcd.Configure().Enable("version")
	env := &envtest.Environment{
		UseExistingCluster:           ptr.To(false),
		DownloadBinaryAssets:         true,
		DownloadBinaryAssetsVersion:  series,
		DownloadBinaryAssetsIndexURL: in.indexURL,
		BinaryAssetsDirectory:        staging,
		ControlPlane:                 envtest.ControlPlane{Etcd: etcd},
	}
	done := make(chan error, 1)
	go func() {
		_, err := env.Start()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err = <-done:
	}
	if etcd.Path == "" { // set only by a download that finished
		return fmt.Errorf("envtest's download: %w", err)
	}
	return os.Rename(filepath.Dir(etcd.Path), filepath.Join(dir, "bin"))
}
