//go:build unix

package controlplane

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALeashStillKillsAfterItsGroupWasAskedToStop(t *testing.T) {
	l, err := newLeash(t.TempDir(), "/bin/sh")
	require.NoError(t, err)
	stubborn := l.command(t.Context(), "-c", "trap '' TERM; echo; read -r line")
	input, err := stubborn.StdinPipe()
	require.NoError(t, err)
	output, err := stubborn.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, stubborn.Start())
	// Only a fault reaches this limit: the program then ends by itself, and not by a signal.
	defer time.AfterFunc(time.Minute, func() { _ = input.Close() }).Stop()
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err)

	require.NoError(t, syscall.Kill(-stubborn.Process.Pid, syscall.SIGTERM))
	l.cut()

	assert.EqualError(t, stubborn.Wait(), "signal: killed")
}

// closeDroppedFiles returns when the runtime has closed the files that nothing refers to.
func closeDroppedFiles(t *testing.T) {
	t.Helper()
	// The first canary may be closed before the other files of its round.
	for range 2 {
		canary, _, err := os.Pipe()
		require.NoError(t, err)
		runtime.GC()
		_, err = canary.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		require.NoError(t, canary.Close())
	}
}

func TestALeashThatNothingRefersToIsNotCut(t *testing.T) {
	dir := t.TempDir()
	_, err := newLeash(dir, "/bin/sh")
	require.NoError(t, err)

	closeDroppedFiles(t)

	watcher, err := syscall.Open(filepath.Join(dir, "leash"), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	require.NoError(t, err)
	defer func() { assert.NoError(t, syscall.Close(watcher)) }()
	_, err = syscall.Read(watcher, make([]byte, 1))
	assert.ErrorIs(t, err, syscall.EAGAIN, "a watcher would have read the end of the pipe")
}

func TestCuttingALeashAgainClosesNoOtherFile(t *testing.T) {
	l, err := newLeash(t.TempDir(), "/bin/sh")
	require.NoError(t, err)
	l.cut()
	heir, err := os.Open(os.DevNull) // gets the lowest free descriptor, which was the leash's
	require.NoError(t, err)

	l.cut()

	assert.NoError(t, heir.Close())
}

func TestAServerThatIsGoneBeforeEnvtestSignalsItIsNoError(t *testing.T) {
	for _, gone := range []error{os.ErrProcessDone, syscall.ESRCH} {
		assert.NoError(t, unlessGone(fmt.Errorf("unable to signal: %w", gone)))
	}
	assert.Error(t, unlessGone(syscall.EINVAL))
}
