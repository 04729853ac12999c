package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestItRunsUnderARealKubectl(t *testing.T) {
	w := newWorld(t)
	kubectl, err := server.Kubectl(w.ctx)
	require.NoError(t, err)
	nightly := w.stuck("nightly", role(w.far, "reader"))
	require.NoError(t, os.WriteFile(w.kubeconfig, server.Kubeconfig(), 0o600)) // with TLS, and without the proxy
	env := []string{"PATH=" + w.install(), "KUBECONFIG=" + w.kubeconfig, "HOME=" + t.TempDir()}
	viaKubectl := func(args ...string) result {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), kubectl, append([]string{"rbackit"}, args...)...)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, &stdout, &stderr
		_ = cmd.Run() // the exit code says it
		return result{code: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
	}

	r := viaKubectl("tree", "bk/nightly")
	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stderr, "Backup.example.com default/nightly does not exist")

	args := releaseArgs("bk/nightly", "-n", w.ns, "-o", "json")
	r = viaKubectl(append(args, "--confirm", decode[releasePlan](w, viaKubectl(args...)).Digest)...)
	assert.Zero(t, r.code)
	assert.Empty(t, r.stderr, "there is no progress without a terminal")
	assert.False(t, w.exists(nightly))
}
