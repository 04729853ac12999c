package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// It needs GNU time.
func TestSlowTenThousandObjectsTakeUnder100MB(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	const objects = 10_000
	w := newSoleWorld(t)
	plugin := filepath.Join(t.TempDir(), "kubectl-rbackit")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", plugin, ".").CombinedOutput()
	require.NoError(t, err, string(built))
	require.NoError(t, os.WriteFile(w.kubeconfig, server.Kubeconfig(), 0o600))

	// It is the worst mix for release: Finalize holds every binding if there is another kind to release too.
	set := operator(manager).For(w.backup("nightly"), ensure.WithoutFinalizer(), ensure.Concurrency(8)).
		Add(&corev1.ServiceAccount{ObjectMeta: named(w.far, "backup")})
	for i := range objects - 1 {
		set.Add(binding(w.far, fmt.Sprint("backup-reader-", i), "alice"))
	}
	w.sync(set)
	w.delete(custom("example.com/v1", "Backup", w.ns, "nightly"))

	// The rusage of a child of this process would start at this process's own size.
	measure := func(args ...string) string {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), "time", append([]string{"-f", "%M", plugin, "--kubeconfig", w.kubeconfig, "-n", w.ns}, args...)...)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		require.NoError(t, cmd.Run(), stderr.String())
		kibibytes, err := strconv.Atoi(strings.TrimSpace(stderr.String()))
		require.NoError(t, err)
		t.Logf("%3d MB: %s", kibibytes*1024/1e6, strings.Join(args, " "))
		assert.Less(t, kibibytes*1024, 100_000_000, args)
		assert.Equal(t, objects-1, strings.Count(stdout.String(), "backup-reader-"), args)
		return stdout.String()
	}
	for _, args := range [][]string{{"tree", "bk/nightly"}, {"orphans", "-A"}, releaseArgs("bk/nightly")} {
		for _, output := range []string{"", "json", "yaml"} {
			measure(append(args, "--output="+output)...)
		}
	}
	digest := regexp.MustCompile(`--confirm (\w+)`).FindStringSubmatch(measure(releaseArgs("bk/nightly")...))[1]
	assert.Contains(t, measure(releaseArgs("bk/nightly", "--confirm", digest, "-oyaml")...), fmt.Sprint("released: ", objects))
}
