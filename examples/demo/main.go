// Demo shows rbackit at work on a real API server, and what each call costs.
//
//	go run ./examples/demo                            # the story
//	go run ./examples/demo -f rbac.yaml               # ensure a manifest, twice
//	go run ./examples/demo -f rbac.yaml --dry-run     # only print the diff
//
// It starts a throwaway control plane on loopback, and touches another cluster
// only when given --kubeconfig. It exits 1 if anything failed, and 2 on bad usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	silenceLogs()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// silenceLogs keeps the libraries' logs out of the story. Errors are returned, and printed.
func silenceLogs() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	opts, err := parseOptions(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return exitUsage
	}
	switch err := perform(ctx, opts, stdin, stdout, stderr); {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(stderr, "demo: interrupted")
		return exitInterrupted
	default:
		_, _ = fmt.Fprintln(stderr, "demo:", err)
		return exitFailed
	}
}

func perform(ctx context.Context, opts options, stdin io.Reader, stdout, stderr io.Writer) (err error) {
	// A bad file is reported before anything starts, and before anything is written.
	objects, err := readManifests(ctx, opts.files, stdin)
	if err != nil {
		return err
	}
	target, err := openCluster(ctx, opts, stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.close()) }()

	s, err := newStage(ctx, target, stdout)
	if err != nil {
		return err
	}
	defer s.close()

	switch {
	case len(opts.files) > 0:
		if target.own == nil && !opts.dryRun {
			_, _ = fmt.Fprintln(stderr, "The objects will stay there, and workloads will run. --dry-run stores nothing.")
		}
		return applyManifest(ctx, s, objects, opts)
	case opts.dryRun:
		return previewDrift(ctx, s)
	default:
		return tell(ctx, s, story())
	}
}
