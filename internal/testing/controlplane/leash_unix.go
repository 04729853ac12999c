//go:build unix

package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A leash ties a program's life to this process.
//
// envtest gives each server its own process group, which Ctrl-C does not reach,
// and no signal handler could cover a panic or a test's timeout. So programs
// start through a script that leaves a watcher reading from a pipe. Only this
// process holds the other end, and the kernel closes it however the process
// ends. The watcher then kills the program's group.
type leash struct {
	path string // run this in place of the program, in a new process group
	cut  func() // kills the program, also if it starts later; does not wait
}

// Opening the pipe for writing first keeps the open for reading from blocking
// when the leash is already cut. The watcher is a member of the group that it
// kills, so the group's id cannot have been reused. envtest's --help probe has
// no group of its own, and gets no watcher. The watcher ignores SIGTERM, which
// newer envtest sends to the whole group.
const leashScript = `#!/bin/sh
if [ "$1" != --help ]; then
	exec 3<>%[1]s 4<%[1]s 3>&-
	trap '' TERM
	(read -r line <&4; rm -rf %[2]s; kill -s KILL -- -$$) >/dev/null 2>&1 &
	trap - TERM
	exec 4<&-
fi
%[4]sexec %[3]s "$@"
`

// newLeash takes over dir, which is deleted when the program is killed. The program gets env, as NAME=value, on top of
// this process's environment.
func newLeash(dir, program string, env ...string) (*leash, error) {
	pipePath, path := filepath.Join(dir, "leash"), filepath.Join(dir, filepath.Base(program))
	if err := unix.Mkfifo(pipePath, 0o600); err != nil {
		return nil, fmt.Errorf("make %s: %w", pipePath, err)
	}
	exports := ""
	for _, variable := range env {
		exports += "export " + shellQuote(variable) + "\n"
	}
	// A child forked while the script is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	script := fmt.Appendf(nil, leashScript, shellQuote(pipePath), shellQuote(dir), shellQuote(program), exports)
	err := os.WriteFile(path, script, 0o700)
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	// Not an os.File: the garbage collector closes one that nothing refers to, which would kill the program.
	pipe, err := unix.Open(pipePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", pipePath, err)
	}
	return &leash{path: path, cut: sync.OnceFunc(func() { _ = unix.Close(pipe) })}, nil
}

func (l *leash) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, l.path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		l.cut()
		return nil
	}
	return cmd
}

func shellQuote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
