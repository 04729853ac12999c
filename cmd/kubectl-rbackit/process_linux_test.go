package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// openTerminal returns the two ends of a pseudo-terminal.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	return screen, terminal
}

func TestATerminalShowsProgressAndCtrlCClearsIt(t *testing.T) {
	w := newWorld(t)
	w.claimSecrets(2)
	args := releaseArgs("bk/lost", "--kubeconfig", w.kubeconfig, "--confirm", w.plan("bk/lost").Digest)
	screen, terminal := openTerminal(t)
	reached := make(chan struct{})
	w.before(http.MethodDelete, "/secret-1", func() {
		close(reached)
		<-t.Context().Done()
	})
	var stdout strings.Builder
	cmd := exec.CommandContext(t.Context(), filepath.Join(w.install(), "kubectl-rbackit"), args...)
	cmd.Stdout, cmd.Stderr = &stdout, terminal
	require.NoError(t, cmd.Start())
	require.NoError(t, terminal.Close())
	go func() {
		select {
		case <-reached:
			_ = cmd.Process.Signal(os.Interrupt)
		case <-t.Context().Done():
		}
	}()

	shown, _ := io.ReadAll(screen) // it ends in an error once the plugin has
	_ = cmd.Wait()

	assert.Equal(t, exitInterrupted, cmd.ProcessState.ExitCode())
	assert.Regexp(t, `^\rListing kind 1 of \d+: 0 objects so far\r.*\rReleased 1 of 2 objects *\r\r +\rerror: interrupted\r\n$`, string(shown))
	assert.NotContains(t, stdout.String(), "\r")
}
