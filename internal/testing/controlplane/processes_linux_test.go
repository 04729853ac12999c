package controlplane_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

const hostVariable = "CONTROLPLANE_TEST_HOST"

// TestMain doubles as a program that starts a control plane and never stops it.
func TestMain(m *testing.M) {
	if os.Getenv(hostVariable) == "" {
		os.Exit(m.Run())
	}
	_, err := controlplane.Start(context.Background(), controlplane.Options{})
	fmt.Println("started:", err)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startHost(t *testing.T, scratch string) (host *exec.Cmd, output *bufio.Reader) {
	t.Helper()
	host = exec.CommandContext(t.Context(), os.Args[0])
	host.Env = append(os.Environ(), hostVariable+"=1", "TMPDIR="+scratch)
	_, err := host.StdinPipe()
	require.NoError(t, err)
	stdout, err := host.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, host.Start())
	return host, bufio.NewReader(stdout)
}

// processesUsing returns the /proc folders of processes with an argument that contains text.
func processesUsing(text string) []string {
	all, _ := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(all, func(dir string) bool {
		args, _ := os.ReadFile(dir + "/cmdline")
		return !strings.Contains(string(args), text)
	})
}

// listeners returns the addresses that a process listens on, as /proc spells them.
func listeners(process string) []string {
	var sockets, addresses []string
	fds, _ := filepath.Glob(process + "/fd/*")
	for _, fd := range fds {
		target, _ := os.Readlink(fd)
		sockets = append(sockets, target)
	}
	for _, name := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile(process + "/net/" + name)
		for row := range strings.Lines(string(table)) {
			const listening = "0A"
			if f := strings.Fields(row); f[3] == listening && slices.Contains(sockets, "socket:["+f[9]+"]") {
				addresses = append(addresses, f[1])
			}
		}
	}
	return addresses
}

func requireNothingLeft(t *testing.T, scratch string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Empty(t, processesUsing(scratch))
		data, _ := filepath.Glob(filepath.Join(scratch, "*", "data"))
		assert.Empty(t, data)
	}, limit, tick)
}

func TestSlowServersListenOnLoopbackAndDieWithTheirKilledParent(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	scratch := t.TempDir()
	host, output := startHost(t, scratch)
	line, err := output.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "started: <nil>\n", line)

	// The table of sockets is no snapshot: a read can skip or repeat a row while others come and go.
	// So the count gets another try, and a wrong address does not.
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		var addresses []string
		for _, process := range processesUsing(scratch) {
			addresses = append(addresses, listeners(process)...)
		}
		assert.Len(c, addresses, 3, "etcd's client and peer ports, and the API server's")
		for _, address := range addresses {
			assert.Regexp(t, "^(0100007F|0{24}01000000):", address, "want 127.0.0.1 or ::1")
		}
	}, limit, tick)

	require.NoError(t, host.Process.Kill())
	require.Error(t, host.Wait())
	requireNothingLeft(t, scratch)
	certificates, _ := filepath.Glob(filepath.Join(scratch, "envtest-*"))
	assert.Empty(t, certificates)
}

func TestSlowASignalDuringStartUpEndsTheProgramAndItsServers(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	scratch := t.TempDir()
	host, _ := startHost(t, scratch)
	require.Eventually(t, func() bool { return len(processesUsing("--cert-dir="+scratch)) > 0 }, limit, tick)

	require.NoError(t, host.Process.Signal(syscall.SIGTERM))

	require.ErrorContains(t, host.Wait(), "terminated")
	requireNothingLeft(t, scratch)
}

func TestSlowCancellingStartStopsWhatItHadStarted(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := controlplane.Start(ctx, controlplane.Options{})
		result <- err
	}()
	require.Eventually(t, func() bool { return len(processesUsing("--cert-dir="+scratch)) > 0 }, limit, tick)

	cancel()

	require.ErrorIs(t, <-result, context.Canceled)
	requireNothingLeft(t, scratch)
}
