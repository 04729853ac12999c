//go:build unix

package controlplane

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fillPrefix is the body of a micromamba that works.
const fillPrefix = `mkdir -p "$prefix/bin"
for p in etcd kube-apiserver kube-controller-manager; do touch "$prefix/bin/$p"; chmod +x "$prefix/bin/$p"; done
`

// machine is a computer with an empty cache, no micromamba, and a stand-in for envtest's releases.
type machine struct {
	t         *testing.T
	bin       string
	indexURL  string
	offline   atomic.Bool
	downloads atomic.Int32
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{t: t, bin: t.TempDir()}
	home := filepath.Join(t.TempDir(), "it's a home")
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	t.Setenv(assetsVariable, "")
	t.Setenv(versionVariable, "")
	for _, tool := range []string{"mkdir", "touch", "chmod", "rm", "sleep"} {
		writeProgram(t, m.bin, tool, "PATH="+shellQuote(os.Getenv("PATH"))+" exec "+tool+` "$@"`)
	}
	t.Setenv("PATH", m.bin)

	archive := envtestArchive(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case m.offline.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/archive":
			m.downloads.Add(1)
			_, _ = w.Write(archive)
		default:
			// Like the real index, it lacks most patch releases.
			_, _ = fmt.Fprintf(w, `releases: {v1.34.1: {envtest-v1.34.1-%s-%s.tar.gz: {hash: "%x", selfLink: "%s/archive"}}}`,
				runtime.GOOS, runtime.GOARCH, sha512.Sum512(archive), m.indexURL)
		}
	}))
	t.Cleanup(server.Close)
	m.indexURL = server.URL
	return m
}

func envtestArchive(t *testing.T) []byte {
	t.Helper()
	const script = `#!/bin/sh
case "$*" in *--help* | *--version*) ;; *) touch "$0.ran" ;; esac
`
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipper)
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		require.NoError(t, files.WriteHeader(&tar.Header{Name: "envtest/" + name, Mode: 0o755, Size: int64(len(script))}))
		_, err := io.WriteString(files, script)
		require.NoError(t, err)
	}
	require.NoError(t, files.Close())
	require.NoError(t, zipper.Close())
	return archive.Bytes()
}

func writeProgram(t *testing.T, dir, name, body string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
}

func (m *machine) addMicromamba(body string) {
	writeProgram(m.t, m.bin, "micromamba", `echo "$*" >> "$0.calls"
while [ "$1" != --prefix ]; do shift; done
prefix=$2
`+body)
}

func (m *machine) micromambaCalls() []string {
	calls, _ := os.ReadFile(filepath.Join(m.bin, "micromamba.calls"))
	return strings.FieldsFunc(string(calls), func(r rune) bool { return r == '\n' })
}

func (m *machine) find(ctx context.Context) (found programs, said string, err error) {
	var log strings.Builder
	in := newInstaller(&log)
	in.indexURL = m.indexURL
	found, err = in.find(ctx)
	return found, log.String(), err
}

func (m *machine) mustFind() (found programs, said string) {
	m.t.Helper()
	found, said, err := m.find(m.t.Context())
	require.NoError(m.t, err)
	return found, said
}

func TestAssetsComeBeforeTheCacheUnlessTheyAreIncomplete(t *testing.T) {
	m, assets := newMachine(t), t.TempDir()
	m.addMicromamba(fillPrefix)
	t.Setenv(assetsVariable, assets)
	writeProgram(t, assets, "etcd", "")

	_, said := m.mustFind()
	assert.Contains(t, said, "Ignoring KUBEBUILDER_ASSETS: "+assets+" has no program kube-apiserver")

	writeProgram(t, assets, "kube-apiserver", "")
	found, _ := m.mustFind()
	assert.Equal(t, programs{etcd: filepath.Join(assets, "etcd"), apiServer: filepath.Join(assets, "kube-apiserver")}, found)
}

func TestEachVersionIsInstalledOnceInItsOwnFolder(t *testing.T) {
	m := newMachine(t)
	m.addMicromamba(fillPrefix)

	first, said := m.mustFind()
	assert.Contains(t, said, "Installing Kubernetes 1.34.3")
	again, said := m.mustFind()
	assert.Empty(t, said)
	assert.Equal(t, first, again)

	t.Setenv(versionVariable, "v1.29.4")
	older, _ := m.mustFind()
	assert.Contains(t, older.controllerManager, "/rbackit/1.29.4/")
	calls := m.micromambaCalls()
	require.Len(t, calls, 2)
	assert.Contains(t, calls[1], "conda-forge kubernetes-server=1.29.4 etcd")
}

func TestKubectlIsInstalledOnceAndLeavesTheServersAlone(t *testing.T) {
	m := newMachine(t)
	m.addMicromamba(fillPrefix)
	servers, _ := m.mustFind()
	inUse := filepath.Join(filepath.Dir(servers.etcd), "in-use")
	require.NoError(t, os.WriteFile(inUse, nil, 0o600))

	m.addMicromamba("echo disk full >&2; exit 1")
	_, err := newInstaller(io.Discard).findKubectl(t.Context(), servers)
	assert.ErrorContains(t, err, "put micromamba on PATH")
	assert.ErrorContains(t, err, "disk full")

	m.addMicromamba(`mkdir -p "$prefix/bin"; touch "$prefix/bin/kubectl"; chmod +x "$prefix/bin/kubectl"`)
	for range 2 {
		kubectl, err := newInstaller(io.Discard).findKubectl(t.Context(), servers)
		require.NoError(t, err)
		assert.FileExists(t, kubectl)
	}
	calls := m.micromambaCalls()
	require.Len(t, calls, 3)
	assert.Contains(t, calls[2], "conda-forge kubernetes-client=1.34.3")
	assert.FileExists(t, inUse)
}

func TestEnvtestsDownloadBringsItsOwnKubectl(t *testing.T) {
	servers, _ := newMachine(t).mustFind()

	kubectl, err := newInstaller(io.Discard).findKubectl(t.Context(), servers)

	require.NoError(t, err)
	assert.Equal(t, filepath.Join(filepath.Dir(servers.etcd), "kubectl"), kubectl)
}

func TestAVersionThatIsNoVersionIsRefused(t *testing.T) {
	m := newMachine(t)
	t.Setenv(versionVariable, "../latest")
	_, _, err := m.find(t.Context())
	assert.ErrorContains(t, err, `RBACKIT_KUBERNETES_VERSION is "../latest", want a version such as 1.34.3`)
}

func TestParallelCallersShareOneInstall(t *testing.T) {
	m := newMachine(t)
	m.addMicromamba(fillPrefix)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			_, _, err := m.find(t.Context())
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Len(t, m.micromambaCalls(), 1)
}

func TestAnInterruptedInstallIsDoneAgainFromNothing(t *testing.T) {
	m := newMachine(t)
	m.addMicromamba(fillPrefix + `touch "$prefix/bin/debris" "$0.stuck"; sleep 600`)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	result := make(chan error, 1)
	go func() {
		_, _, err := m.find(ctx)
		result <- err
	}()
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(m.bin, "micromamba.stuck"))
		return err == nil
	}, time.Minute, 10*time.Millisecond)

	impatient, giveUp := context.WithCancel(t.Context())
	giveUp()
	_, said, err := m.find(impatient)
	require.ErrorIs(t, err, context.Canceled)
	assert.Contains(t, said, "Waiting for another process")

	interrupt()
	require.ErrorIs(t, <-result, context.Canceled)
	assert.Zero(t, m.downloads.Load())

	m.addMicromamba(fillPrefix)
	found, _ := m.mustFind()
	assert.Len(t, m.micromambaCalls(), 2)
	assert.NoFileExists(t, filepath.Join(filepath.Dir(found.etcd), "debris"))
}

func TestEnvtestsDownloadServesUntilMicromambaWorks(t *testing.T) {
	m := newMachine(t)

	downloaded, said := m.mustFind()
	assert.Contains(t, said, "Downloading envtest's Kubernetes 1.34")
	assert.Empty(t, downloaded.controllerManager)
	assert.NoFileExists(t, downloaded.etcd+".ran", "downloading must start no server")

	m.addMicromamba("exit 1")
	found, _ := m.mustFind()
	assert.Equal(t, downloaded, found)
	assert.EqualValues(t, 1, m.downloads.Load())

	m.addMicromamba(fillPrefix)
	found, _ = m.mustFind()
	assert.NotEmpty(t, found.controllerManager)
}

func TestWhenNothingWorksTheErrorSaysWhyAndWhatToInstall(t *testing.T) {
	m := newMachine(t)
	m.offline.Store(true)
	m.addMicromamba("echo disk full >&2; exit 1")

	_, _, err := m.find(t.Context())

	for _, want := range []string{"put micromamba on PATH", "KUBEBUILDER_ASSETS", "disk full", "503"} {
		assert.ErrorContains(t, err, want)
	}
}

func TestAServerThatCannotStartIsReportedInItsOwnWords(t *testing.T) {
	assets, scratch := t.TempDir(), t.TempDir()
	t.Setenv(assetsVariable, assets)
	t.Setenv("TMPDIR", scratch)
	writeProgram(t, assets, "etcd", "echo no space for the log >&2; exit 1")
	writeProgram(t, assets, "kube-apiserver", "")

	_, err := Start(t.Context(), Options{})

	require.ErrorContains(t, err, "no space for the log")
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}
