package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	defaultVersion  = "1.34.3"
	versionVariable = "RBACKIT_KUBERNETES_VERSION"
	assetsVariable  = "KUBEBUILDER_ASSETS"

	// completeMarker is written last. A folder without it is an interrupted install.
	completeMarker = "complete"
)

// programs holds absolute paths. controllerManager may be empty.
type programs struct {
	etcd, apiServer, controllerManager string
}

func programsIn(dir string) (programs, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return programs{}, err
	}
	var found programs
	if found.etcd, err = exec.LookPath(filepath.Join(dir, "etcd")); err != nil {
		return programs{}, fmt.Errorf("%s has no program etcd", dir)
	}
	if found.apiServer, err = exec.LookPath(filepath.Join(dir, "kube-apiserver")); err != nil {
		return programs{}, fmt.Errorf("%s has no program kube-apiserver", dir)
	}
	found.controllerManager, _ = exec.LookPath(filepath.Join(dir, "kube-controller-manager")) // optional
	return found, nil
}

// installer finds the programs, and installs them if it must.
type installer struct {
	log      io.Writer
	version  string
	indexURL string // of envtest's download; empty is envtest's own
}

func newInstaller(log io.Writer) installer {
	if log == nil {
		log = os.Stderr
	}
	return installer{log: log, version: strings.TrimPrefix(cmp.Or(os.Getenv(versionVariable), defaultVersion), "v")}
}

func (in installer) find(ctx context.Context) (programs, error) {
	if dir := os.Getenv(assetsVariable); dir != "" {
		found, err := programsIn(dir)
		if err == nil {
			return found, nil
		}
		in.say("Ignoring %s: %v.", assetsVariable, err)
	}
	if !regexp.MustCompile(`^\d+\.\d+\.\d+$`).MatchString(in.version) {
		return programs{}, fmt.Errorf("%s is %q, want a version such as %s", versionVariable, in.version, defaultVersion)
	}
	found, err := in.findInCache(ctx)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("no Kubernetes %s to run: put micromamba on PATH, or set %s to a folder with "+
			"etcd, kube-apiserver and kube-controller-manager: %w", in.version, assetsVariable, err)
	}
	return found, err
}

// findInCache prefers conda-forge even to a finished download, which has no controller manager.
func (in installer) findInCache(ctx context.Context) (programs, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return programs{}, err
	}
	home := filepath.Join(cache, "rbackit", in.version)
	conda := filepath.Join(home, "conda-forge")
	if found, err := installed(conda, programsIn); err == nil {
		return found, nil
	}

	var condaErr error
	if _, err := exec.LookPath("micromamba"); err == nil {
		found, err := once(ctx, in, conda, in.fromCondaForge, programsIn)
		if err == nil || ctx.Err() != nil {
			return found, err
		}
		in.say("That failed: %v", err)
		condaErr = err
	}
	found, err := once(ctx, in, filepath.Join(home, "envtest"), in.fromEnvtest, programsIn)
	if err != nil {
		return programs{}, errors.Join(condaErr, err)
	}
	return found, nil
}

// installed returns what find makes of dir/bin, if the install there is complete.
func installed[T any](dir string, find func(bin string) (T, error)) (none T, _ error) {
	if _, err := os.Stat(filepath.Join(dir, completeMarker)); err != nil {
		return none, err
	}
	return find(filepath.Join(dir, "bin"))
}

// once has fill put the programs in dir/bin, unless some process has done so.
func once[T any](ctx context.Context, in installer, dir string, fill func(ctx context.Context, dir string) error, find func(bin string) (T, error)) (none T, _ error) {
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return none, err
	}
	held, err := lock(ctx, dir+".lock", func() { in.say("Waiting for another process to install Kubernetes %s.", in.version) })
	if err != nil {
		return none, err
	}
	defer func() { _ = held.Close() }()

	if found, err := installed(dir, find); err == nil {
		return found, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return none, err
	}
	if err := fill(ctx, dir); err != nil {
		return none, err
	}
	found, err := find(filepath.Join(dir, "bin"))
	if err != nil {
		return none, err
	}
	return found, os.WriteFile(filepath.Join(dir, completeMarker), nil, 0o600)
}

func (in installer) say(format string, args ...any) {
	_, _ = fmt.Fprintf(in.log, format+"\n", args...)
}
