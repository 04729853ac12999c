// Kubectl-rbackit is a kubectl plugin that shows the claims of rbackit, and releases those of an operator that was
// uninstalled.
//
//	kubectl rbackit tree backup/nightly -n team-a
//	kubectl rbackit owners rolebinding/reader -n team-b
//	kubectl rbackit orphans -A
//	kubectl rbackit release backup/nightly -n team-a --manager backup-operator
//
// docs/plugin.md is its manual.
//
// The commands tree, orphans and release list one kind after another, 250 objects at a time, with progress on a terminal. An
// aggregated API that is down counts as unlisted. The command orphans reads the metadata of every object, claimed or not. The
// digest of a plan covers the owner, and each object's UID, claim and action. In a plan, ~claim marks the contributor that is to
// delete an object in place of its creator. A release holds every binding in memory until it ends, and the garbage collector still
// follows ownerReferences to what it deletes.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl has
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
	collectSooner()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// silenceLogs stops the libraries from printing a server's words, such as a webhook's warning that quotes a Secret. What
// matters comes back as an error.
func silenceLogs() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
}

// collectSooner trades processor time, of which the plugin needs little, for memory. Finalize holds every binding until it
// ends, and by default Go lets the heap grow to twice what is held.
func collectSooner() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(20)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int) {
	opts, err := parseOptions(args)
	if errors.Is(err, pflag.ErrHelp) {
		_, _ = io.WriteString(stdout, usage)
		return 0
	}
	if err != nil {
		_, _ = fmt.Fprintf(stderr, "error: %s\nSee 'kubectl rbackit --help'.\n", printable(withoutURLCredentials(err.Error())))
		return exitUsage
	}
	switch err := perform(ctx, opts, stdout, newProgress(stderr)); {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(stderr, "error: interrupted")
		return exitInterrupted
	default:
		_, _ = fmt.Fprintln(stderr, "error:", printable(withoutURLCredentials(err.Error())))
		return exitFailed
	}
}

// command returns a report, an error, or both if the report is incomplete.
type command func(context.Context, *cluster, *options) (report, error)

func perform(ctx context.Context, opts *options, stdout io.Writer, progress *progress) error {
	c, err := connect(ctx, opts, progress)
	if err != nil {
		return err
	}
	r, err := opts.command(ctx, c, opts)
	progress.clear()
	if r == nil {
		return err
	}
	if err := write(stdout, opts.output, r); err != nil {
		return fmt.Errorf("cannot write the output: %w", err)
	}
	return err
}
