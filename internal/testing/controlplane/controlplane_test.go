package controlplane_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

const (
	limit = 2 * time.Minute
	tick  = 20 * time.Millisecond
)

// The subtests share one control plane, and run in the order of its life.
func TestSlowAControlPlaneFromStartToStop(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	ctx, scratch := t.Context(), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	t.Setenv("KUBECONFIG", filepath.Join(scratch, "missing"))

	plane, err := controlplane.Start(ctx, controlplane.Options{CRDPaths: []string{"testdata"}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	admin := kubernetes.NewForConfigOrDie(plane.Config())
	configMaps := admin.CoreV1().ConfigMaps("default")

	t.Run("the controllers have done their first work", func(t *testing.T) {
		plane.RequireControllers(t)
		_, err := admin.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		require.NoError(t, err)
		top, err := admin.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
		require.NoError(t, err)
		bottom, err := admin.RbacV1().ClusterRoles().Get(ctx, "system:aggregate-to-view", metav1.GetOptions{})
		require.NoError(t, err)
		_, missing := validation.Covers(top.Rules, bottom.Rules)
		assert.Empty(t, missing)
	})

	t.Run("dependents of a custom resource are collected", func(t *testing.T) {
		plane.RequireControllers(t)
		c, err := client.New(plane.Config(), client.Options{})
		require.NoError(t, err)
		owner := &unstructured.Unstructured{}
		owner.SetAPIVersion("example.com/v1")
		owner.SetKind("Widget")
		owner.SetName("owner")
		require.NoError(t, c.Create(ctx, owner))
		dependent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: "dependent",
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())},
		}}
		require.NoError(t, c.Create(ctx, dependent))
		require.NoError(t, c.Delete(ctx, owner))
		assert.Eventually(t, func() bool {
			_, err := configMaps.Get(ctx, "dependent", metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		}, limit, tick)
	})

	t.Run("Config is a copy with no rate limit", func(t *testing.T) {
		plane.Config().Host = "changed"
		assert.NotEqual(t, "changed", plane.Config().Host)
		assert.Negative(t, plane.Config().QPS)
	})

	t.Run("ConfigAs has the permissions of its user and groups", func(t *testing.T) {
		_, err := kubernetes.NewForConfigOrDie(plane.ConfigAs("jane")).CoreV1().Secrets("default").List(ctx, metav1.ListOptions{})
		assert.True(t, apierrors.IsForbidden(err), "got %v", err)
		_, err = kubernetes.NewForConfigOrDie(plane.ConfigAs("jane", "system:masters")).CoreV1().Secrets("default").List(ctx, metav1.ListOptions{})
		assert.NoError(t, err)
	})

	t.Run("Kubeconfig reaches the server", func(t *testing.T) {
		config, err := clientcmd.RESTConfigFromKubeConfig(plane.Kubeconfig())
		require.NoError(t, err)
		_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("default").List(ctx, metav1.ListOptions{})
		assert.NoError(t, err)
	})

	t.Run("a restart ends watches and keeps data and clients", func(t *testing.T) {
		kept, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{})
		require.NoError(t, err)
		watch, err := configMaps.Watch(ctx, metav1.ListOptions{ResourceVersion: kept.ResourceVersion})
		require.NoError(t, err)
		defer watch.Stop()

		require.NoError(t, plane.RestartAPIServer())

		assert.Eventually(t, func() bool {
			_, open := <-watch.ResultChan()
			return !open
		}, limit, tick)
		after, err := configMaps.Get(ctx, "kept", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, kept.UID, after.UID)
	})

	t.Run("Stop leaves nothing and can be repeated", func(t *testing.T) {
		require.NoError(t, plane.Stop())
		require.NoError(t, plane.Stop())
		_, err := configMaps.Get(ctx, "kept", metav1.GetOptions{})
		require.Error(t, err)
		left, err := os.ReadDir(scratch)
		require.NoError(t, err)
		assert.Empty(t, left)
		assert.ErrorContains(t, plane.RestartAPIServer(), "stopped")
	})
}
