package controlplane

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
)

// runLeashed runs a program until it exits, ctx ends or this process dies.
func runLeashed(ctx context.Context, output io.Writer, program string, args ...string) error {
	dir, err := os.MkdirTemp("", "rbackit-run-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // the leash tries too
	l, err := newLeash(dir, program)
	if err != nil {
		return err
	}
	defer l.cut()

	cmd := l.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = output, output
	return cmd.Run()
}

// withTail appends the last lines of a program's output to err.
func withTail(err error, output []byte) error {
	const keep = 10
	text := strings.TrimSpace(string(output))
	if text == "" {
		return err
	}
	lines := strings.Split(text, "\n")
	return fmt.Errorf("%w; last output:\n\t%s", err, strings.Join(lines[max(0, len(lines)-keep):], "\n\t"))
}
