package main

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

func TestABackupIsReadyOnlyOnceItsPodIsAndRollsForNewDataAndThenRests(t *testing.T) {
	plane.RequireControllers(t)
	c := newCluster(t)
	c.startOperator()

	t.Log("The pod is pending, so the Backup is not ready. Its access does not wait for that.")
	c.awaitReady("Progressing")
	c.awaitAccess("kube-public", true)
	stopKubelet := c.startKubelet()
	assert.True(t, meta.IsStatusConditionTrue(c.awaitReady("Ready").Status.Conditions, "Ready"))
	stopKubelet()
	first := c.awaitOnePod()

	t.Log("New data rolls the pod. The old one is still available, but that is not enough.")
	c.setNamespaces("default")
	c.awaitReady("Progressing")
	config := &corev1.ConfigMap{ObjectMeta: named("default", sampleAgent)}
	c.awaitExists(config, true)
	assert.Equal(t, map[string]string{"NAMESPACES": "default"}, config.Data)
	c.startKubelet()
	c.awaitReady("Ready")
	assert.NotEqual(t, first.Name, c.awaitOnePod().Name)

	t.Log("Once its cache has caught up, a reconcile makes no request.")
	exampletest.Eventually(t, func(collect *assert.CollectT) {
		c.sent.Take()
		c.reconcileAgain(t.Context(), collect) // may be one that had already begun
		c.reconcileAgain(t.Context(), collect)
		assert.Empty(collect, c.sent.Take())
	})
	c.deleteSample()
	c.awaitExists(&appsv1.Deployment{ObjectMeta: named("default", sampleAgent)}, false)
}

func TestABackupFromBeforeTheAgentKeepsItsObjectsAndGainsOne(t *testing.T) {
	c := newCluster(t)
	backup := backupOf("default", "kube-public")
	c.create(backup)
	backup.Status.Conditions = []metav1.Condition{{
		Type: "Ready", Status: metav1.ConditionTrue, Reason: "Ensured", ObservedGeneration: 1, LastTransitionTime: metav1.Now(),
	}}
	require.NoError(t, c.admin.Status().Update(t.Context(), backup))
	stored := []client.Object{
		&corev1.ServiceAccount{ObjectMeta: named("default", "backup.default.nightly")},
		&rbacv1.Role{ObjectMeta: named("kube-public", "backup.default.nightly"), Rules: []rbacv1.PolicyRule{exampletest.Rule("", "configmaps", "get", "list")}},
		&rbacv1.RoleBinding{
			ObjectMeta: named("kube-public", "backup.default.nightly"),
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: "backup.default.nightly"},
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: "backup.default.nightly"}},
		},
	}
	earlier := ensure.New(c.admin, "backup-operator", ensure.Manages(stored...), ensure.Allow(access.Anywhere()))
	_, err := earlier.For(backup).Add(stored[0]).Add(stored[1]).Add(stored[2]).Sync(t.Context())
	require.NoError(t, err)

	c.startOperator()
	c.awaitReady("Progressing")

	exampletest.AssertUntouched(t, c.admin, c.sent.Take(), stored...)
	c.awaitExists(&appsv1.Deployment{ObjectMeta: named("default", sampleAgent)}, true)
	c.deleteSample()
}

func TestAnAuthorHasNoSayInThePodWhichIsRestrictedAndHasNoToken(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	home := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "test-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	c.create(home)
	plain, decorated := backupOf(home.Name), backupOf(home.Name, "kube-public")
	plain.Name, decorated.Name = strings.Repeat("n", 150), strings.Repeat("n", 150) // too long for a label
	decorated.Labels, decorated.Annotations = map[string]string{"app": "shop"}, map[string]string{"example.com/inject": "true"}
	assert.Equal(t, deployment(plain), deployment(decorated))

	template := deployment(plain).Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = home.Name, "agent"
	c.create(account(plain))
	c.create(pod)
	assert.Equal(t, ptr.To(false), pod.Spec.AutomountServiceAccountToken)
	assert.Empty(t, pod.Spec.Volumes)
}

// awaitOnePod returns the sample's pod, once those that it replaces have gone.
func (c *cluster) awaitOnePod() corev1.Pod {
	c.t.Helper()
	var pods corev1.PodList
	exampletest.Eventually(c.t, func(t *assert.CollectT) {
		require.NoError(t, c.admin.List(c.t.Context(), &pods, client.MatchingLabels{"minimal.rbackit.example/agent": sampleAgent}))
		assert.Len(t, pods.Items, 1)
	})
	return pods.Items[0]
}

// reconcileAgain annotates the sample Backup, and waits for a reconcile to end.
func (c *cluster) reconcileAgain(ctx context.Context, t require.TestingT) {
	const metric = "controller_runtime_reconcile_total"
	before := total(t, metric)
	patch := mergePatch(`{"metadata": {"annotations": {"example.com/poke": "` + strconv.Itoa(int(before)) + `"}}}`)
	require.NoError(t, c.admin.Patch(ctx, backupOf("default"), patch))
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Greater(t, total(t, metric), before) }, time.Minute, 5*time.Millisecond)
}
