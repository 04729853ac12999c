package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

const (
	sample         = "testdata/rbac.yaml"
	operatorSample = "testdata/operator.yaml"
)

// usersCluster plays the cluster that a user names with --kubeconfig.
var usersCluster *controlplane.ControlPlane

func TestMain(m *testing.M) {
	if controlplane.Short() {
		return // these tests need a server
	}
	controlplane.TuneTests()
	silenceLogs()
	var err error
	if usersCluster, err = controlplane.Start(context.Background(), controlplane.Options{}); err == nil {
		m.Run()
		err = usersCluster.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type outcome struct {
	code           int
	stdout, stderr string
}

func demo(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	code := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	t.Logf("demo %s\n%s%s", strings.Join(args, " "), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func demoOnUsersCluster(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	return demo(t, stdin, append(args, "--kubeconfig", kubeconfig(t, func(*api.Config) {}))...)
}

// kubeconfig writes the admin's kubeconfig for usersCluster, after edit.
func kubeconfig(t *testing.T, edit func(*api.Config)) string {
	t.Helper()
	config, err := clientcmd.Load(usersCluster.Kubeconfig())
	require.NoError(t, err)
	edit(config)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}

func admin(t *testing.T) client.Client {
	t.Helper()
	c, err := client.New(usersCluster.Config(), client.Options{})
	require.NoError(t, err)
	return c
}

func createNamespaces(t *testing.T, names ...string) {
	t.Helper()
	c := admin(t)
	for _, name := range names {
		require.NoError(t, client.IgnoreAlreadyExists(c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})))
	}
}

func newNamespace(t *testing.T) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	require.NoError(t, admin(t).Create(t.Context(), namespace))
	return namespace.Name
}

// assertLines checks that lines match the patterns, in this order, with any others between.
func assertLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	assert.Regexp(t, "(?m)"+strings.Join(patterns, `.*\n(?s:.*)`), output)
}

func TestWithoutTheFlagTheDemoUsesOnlyItsOwnClusterAndStoresWhatADryRunNeeds(t *testing.T) {
	var contacted atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { contacted.Store(true) }))
	defer other.Close()
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	t.Setenv("KUBECONFIG", kubeconfig(t, func(config *api.Config) {
		for _, cluster := range config.Clusters {
			*cluster = api.Cluster{Server: other.URL}
		}
	}))

	got := demo(t, "", "-f", sample, "-f", operatorSample, "-n", "brand-new", "--dry-run")

	assert.Zero(t, got.code)
	assertLines(t, got.stdout,
		`Namespace reports created \(dry run\).*\[1 request: patch\]`,
		`ServiceAccount brand-new/reporter created`,
		`Report reports/weekly created \(dry run\).*\[1 request: patch\]`) // checked by the server, although its CRD and Namespace are new
	assert.NotContains(t, got.stderr, "will stay")
	assert.False(t, contacted.Load())
}

func TestBadInvocationsAreExplainedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	noContext := kubeconfig(t, func(config *api.Config) { config.CurrentContext = "" })
	cases := map[string]struct {
		args  []string
		stdin string
		code  int
		want  string
	}{
		"help":               {args: []string{"-h"}, want: "-kubeconfig file"},
		"unknown flag":       {args: []string{"--force"}, code: exitUsage, want: "not defined: -force"},
		"file without -f":    {args: []string{"-f", sample, "more.yaml"}, code: exitUsage, want: "put -f before each file"},
		"-n without -f":      {args: []string{"-n", "a"}, code: exitUsage, want: "-n needs -f"},
		"bad namespace":      {args: []string{"-f", sample, "-n", "Team A"}, code: exitUsage, want: `-n "Team A"`},
		"missing file":       {args: []string{"-f", "missing.yaml"}, code: exitFailed, want: "missing.yaml"},
		"empty file":         {args: []string{"-f", "-"}, stdin: "# nothing\n---\n", code: exitFailed, want: "holds no objects"},
		"broken second file": {args: []string{"-f", sample, "-f", "-"}, stdin: "kind: Role", code: exitFailed, want: "standard input: document 1"},
		"missing kubeconfig": {args: []string{"--kubeconfig", "missing"}, code: exitFailed, want: "--kubeconfig missing"},
		"no current context": {args: []string{"--kubeconfig", noContext}, code: exitFailed, want: "current-context"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			got := demo(t, tc.stdin, tc.args...)
			assert.Equal(t, tc.code, got.code)
			assert.Contains(t, got.stderr, tc.want)
			assert.NotContains(t, got.stderr, "Starting")
			assert.Empty(t, got.stdout)
		})
	}
}

// interrupter is output that presses Ctrl-C at its first line.
type interrupter struct{ cancel context.CancelFunc }

func (i interrupter) Write([]byte) (int, error) {
	i.cancel()
	return 0, errors.ErrUnsupported
}

func TestAnInterruptedRunDoesNotPassForASuccess(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stderr strings.Builder
	args := []string{"-f", sample, "-n", newNamespace(t), "--kubeconfig", kubeconfig(t, func(*api.Config) {})}

	assert.Equal(t, exitInterrupted, run(ctx, args, nil, interrupter{cancel}, &stderr))
	assert.Contains(t, stderr.String(), "interrupted")
}
