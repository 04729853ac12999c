//go:build unix

package controlplane

import (
	"fmt"
	"os"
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

func TestAServerThatIsGoneBeforeEnvtestSignalsItIsNoError(t *testing.T) {
	for _, gone := range []error{os.ErrProcessDone, syscall.ESRCH} {
		assert.NoError(t, unlessGone(fmt.Errorf("unable to signal: %w", gone)))
	}
	assert.Error(t, unlessGone(syscall.EINVAL))
}
