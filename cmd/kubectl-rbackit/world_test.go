package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// world is one test's share of the server. The plugin reaches that through a proxy on loopback, which logs its requests.
type world struct {
	testing.TB
	// ctx outlasts the test, for its clean-ups.
	ctx context.Context
	// ns has the owners, and is the kubeconfig's namespace. far has dependents that garbage collection cannot reach.
	ns, far    string
	kubeconfig string
	log        requestlog.Log
	hook       atomic.Pointer[hook]
}

// hook sees each request of the plugin first. It may change it, or answer it and return true.
type hook func(http.ResponseWriter, *http.Request) (answered bool)

// newWorld runs the test in parallel with others.
func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return newSoleWorld(t)
}

// newSoleWorld is for a test that changes the server's kinds, which every scan would see, or that measures memory.
func newSoleWorld(t *testing.T) *world {
	t.Helper()
	controlplane.SkipIfShort(t)
	w := &world{TB: t, ctx: context.WithoutCancel(t.Context()), ns: fmt.Sprintf("test-%d", server.serial.Add(1))}
	w.far = w.ns + "-far"
	w.create(&corev1.Namespace{ObjectMeta: named("", w.ns)}, &corev1.Namespace{ObjectMeta: named("", w.far)})

	address := w.startProxy()
	w.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: address}},
		Contexts:       map[string]*clientcmdapi.Context{"near": {Cluster: "test", Namespace: w.ns}, "far": {Cluster: "test", Namespace: w.far}},
		CurrentContext: "near",
	}, w.kubeconfig))
	return w
}

func (w *world) startProxy() (address string) {
	config := w.log.Wrap(server.Config())
	target, err := url.Parse(config.Host)
	require.NoError(w, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(config)
	require.NoError(w, err)
	forward.ErrorHandler = func(to http.ResponseWriter, _ *http.Request, _ error) { to.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the log reads a delete's dry run from it
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		r.Body, _ = r.GetBody()
		if h := w.hook.Load(); h == nil || !(*h)(to, r) {
			forward.ServeHTTP(to, r)
		}
	}))
	w.Cleanup(proxy.Close)
	return proxy.URL
}

func (w *world) intercept(h hook) { w.hook.Store(&h) }

// before runs change once, ahead of the first request with this method whose path ends so.
func (w *world) before(method, pathSuffix string, change func()) {
	var once sync.Once
	w.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == method && strings.HasSuffix(r.URL.Path, pathSuffix) {
			once.Do(change)
		}
		return false
	})
}

// fail answers the requests whose path ends so with err.
func (w *world) fail(pathSuffix string, err *apierrors.StatusError) {
	w.intercept(func(to http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, pathSuffix) && answer(to, err)
	})
}

func answer(to http.ResponseWriter, err *apierrors.StatusError) (answered bool) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	to.Header().Set("Content-Type", "application/json")
	to.WriteHeader(int(status.Code))
	_ = json.NewEncoder(to).Encode(status)
	return true
}

// result is one run of the plugin.
type result struct {
	code           int
	stdout, stderr string
	requests       requestlog.Requests
}

func (w *world) run(args ...string) result {
	var stdout, stderr strings.Builder
	w.log.Take()
	code := run(w.ctx, append([]string{"--kubeconfig", w.kubeconfig}, args...), &stdout, &stderr)
	return result{code: code, stdout: stdout.String(), stderr: stderr.String(), requests: w.log.Take()}
}

func (w *world) mustRun(args ...string) result {
	w.Helper()
	r := w.run(args...)
	require.Zero(w, r.code, r.stderr)
	assert.Empty(w, r.stderr)
	return r
}

// expectRefusal runs the plugin, which must fail with these words, and write nothing.
func (w *world) expectRefusal(words string, args ...string) {
	w.Helper()
	r := w.run(args...)
	assert.Equal(w, exitFailed, r.code)
	assert.Contains(w, r.stderr, words)
	assert.Empty(w, r.stdout)
	assert.Empty(w, r.requests.Writes())
}

func decode[Report any](w *world, r result) (report Report) {
	w.Helper()
	require.NoError(w, json.Unmarshal([]byte(r.stdout), &report), r.stderr)
	return report
}

// plain returns text with NS in place of the test's namespace, and with " | " between columns.
func (w *world) plain(text string) string {
	return regexp.MustCompile(`(\S) {3,}`).ReplaceAllString(strings.ReplaceAll(text, w.ns, "NS"), "$1 | ")
}

// install returns a folder in which the test binary is the plugin.
func (w *world) install() (folder string) {
	self, err := os.Executable()
	require.NoError(w, err)
	folder = w.TempDir()
	require.NoError(w, os.Symlink(self, filepath.Join(folder, "kubectl-rbackit")))
	return folder
}
