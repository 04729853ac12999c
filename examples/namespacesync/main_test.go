package main_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/namespacesync/controller"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

func TestTheProgramRunsAsItsDeploymentStartsIt(t *testing.T) {
	controlplane.SkipIfShort(t)
	ctx, dir := t.Context(), t.TempDir()
	program := filepath.Join(dir, "namespacesync")
	built, err := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", built)

	refusal, err := exec.CommandContext(ctx, program, "--workers=0", "--kubeconfig", filepath.Join(dir, "none")).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(refusal), "--workers must be at least 1")

	plane, err := controlplane.Start(ctx, controlplane.Options{CRDPaths: []string{"config/crd"}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	_, err = exampletest.Install(ctx, plane, "config")
	require.NoError(t, err)
	admin, err := client.New(plane.Config(), client.Options{Scheme: controller.ManagerOptions().Scheme})
	require.NoError(t, err)
	require.NoError(t, admin.Create(ctx, &v1alpha1.NamespaceSync{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.Name}}))

	key := client.ObjectKey{Namespace: "namespacesync-system", Name: "namespacesync"}
	shipped := accesstest.Shipped(t, key, "config/rbac/role.yaml", "config/rbac/role_binding.yaml")
	missing := access.In("", exampletest.Rule("", "secrets", "watch"))
	lacking := exampletest.KubeconfigAs(t, plane, exampletest.UserWith(t, plane, shipped.Beyond(missing)))
	bounded, cancel := context.WithTimeout(ctx, time.Minute) // without the check, the program would run on
	defer cancel()
	refusal, err = exec.CommandContext(bounded, program, "--kubeconfig", lacking, "--health-probe-bind-address=0").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(refusal), missing.String())

	var deployment appsv1.Deployment
	require.NoError(t, admin.Get(ctx, key, &deployment))
	pod := deployment.Spec.Template.Spec
	kubeconfig := exampletest.KubeconfigAs(t, plane, "system:serviceaccount:"+key.Namespace+":"+pod.ServiceAccountName)

	metrics, probes := freeAddress(t), freeAddress(t)
	onLoopback := strings.NewReplacer("$(POD_NAMESPACE)", key.Namespace, ":8080", metrics, ":8081", probes)
	cmd := exec.CommandContext(ctx, program, "--kubeconfig", kubeconfig)
	for _, arg := range pod.Containers[0].Args {
		cmd.Args = append(cmd.Args, onLoopback.Replace(arg))
	}
	var logged bytes.Buffer
	cmd.Stderr = &logged
	require.NoError(t, cmd.Start())

	exampletest.Eventually(t, func(c *assert.CollectT) {
		var config v1alpha1.NamespaceSync
		require.NoError(c, admin.Get(ctx, client.ObjectKey{Name: v1alpha1.Name}, &config))
		assert.EqualValues(c, 1, config.Status.SyncedNamespaces, "default alone: not kube-*, and not its own")
	})
	assert.NoError(t, admin.Get(ctx, client.ObjectKey{Namespace: "default", Name: "pipeline"}, &corev1.ServiceAccount{}))
	assert.NoError(t, admin.Get(ctx, key, &coordinationv1.Lease{}))
	assert.Equal(t, "ok", fetch(t, probes+pod.Containers[0].LivenessProbe.HTTPGet.Path))
	assert.Equal(t, "ok", fetch(t, probes+pod.Containers[0].ReadinessProbe.HTTPGet.Path))
	assert.Contains(t, fetch(t, metrics+"/metrics"), `rbackit_operations_total{kind="ServiceAccount",operation="created"} 1`)

	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, cmd.Wait())
	assert.NotContains(t, logged.String(), "forbidden")
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func fetch(t *testing.T, address string) string {
	response, err := http.Get("http://" + address)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}
