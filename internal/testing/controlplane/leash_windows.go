package controlplane

import (
	"context"
	"os/exec"
)

// A leash holds nothing on Windows, where Ctrl-C reaches every process of the console. It sets no variables either.
type leash struct {
	path string
}

func newLeash(_, program string, _ ...string) (*leash, error) {
	return &leash{path: program}, nil
}

func (*leash) cut() {}

func (l *leash) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, l.path, args...)
}
