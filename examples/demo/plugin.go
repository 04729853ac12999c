package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const pluginPackage = "github.com/rbackit/rbackit/cmd/kubectl-rbackit"

// runPlugin builds the kubectl plugin, runs it on the demo's own control plane, and prints its output.
func (s *stage) runPlugin(ctx context.Context, args ...string) error {
	s.say("  $ kubectl rbackit %s", strings.Join(args, " "))
	// A demo that was built, and then run elsewhere, has no source to build the plugin from. It can still tell the rest.
	if err := exec.CommandContext(ctx, "go", "list", "-find", pluginPackage).Run(); err != nil {
		s.say("  Skipped: to build the plugin, the demo must run in rbackit's checkout, with go on PATH.")
		return ctx.Err()
	}

	dir, err := os.MkdirTemp("", "rbackit-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(kubeconfig, s.cluster.own.Kubeconfig(), 0o600); err != nil {
		return err
	}

	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"run", pluginPackage, "--kubeconfig", kubeconfig}, args)...)
	cmd.Env = append(os.Environ(), "GOTMPDIR="+dir) // an interrupted build leaves its files behind
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Minute // killing go does not kill the plugin, which holds the pipes
	output, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("run the plugin: %w: %s", err, strings.TrimSpace(stderr.String()))
	}
	for line := range strings.Lines(string(output)) {
		s.say("  %s", strings.TrimSuffix(line, "\n"))
	}
	return nil
}
