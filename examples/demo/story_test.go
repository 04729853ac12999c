package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestTheStoryShowsEachResultWithItsCost(t *testing.T) {
	t.Parallel()

	got := demo(t, "")

	require.Zero(t, got.code)
	assertLines(t, got.stdout,
		`ServiceAccount demo/backup created.*\[1 request: create\]`,
		`Role demo/backup created.*\[1 request: create\]`,
		`RoleBinding demo/backup created.*\[1 request: create\]`,
		`ServiceAccount demo/backup unchanged  \[no request\]`,
		`Role demo/backup unchanged  \[no request\]`,
		`RoleBinding demo/backup unchanged  \[no request\]`,
		`backup may not list pods in demo\.`,
		`Role demo/backup patched.*\[1 request: patch\]`,
		`RoleBinding demo/backup unchanged  \[no request\]`,
		`label team=storage, and the subjects ServiceAccount backup and User demo-auditor`,
		`backup may list pods in demo\.`,
		`RoleBinding demo/backup deleted`,

		`RoleBinding demo-c/scanner created.*\[1 request: create\]`,
		`and: list serviceaccounts, list roles, list rolebindings, create selfsubjectaccessreviews, list clusterroles, `+
			`create selfsubjectaccessreviews, list clusterrolebindings, patch configmaps demo/scanner`,
		`scanner may list pods in demo-b`,
		`RoleBinding demo-c/scanner unchanged  \[no request\]\n\nThe owner drops demo-b`,
		`RoleBinding demo-b/scanner deleted`,
		`Role demo-b/scanner deleted`,
		`scanner may list pods in demo-a`,
		`scanner may not list pods in demo-b`,
		`The owner is deleted`,
		`RoleBinding demo-a/scanner deleted`,
		`scanner may not list pods in demo-c`,
		`The owner is gone`,

		`RoleBinding demo-a/auditor created`,
		`Role demo-b/auditor failed: .*namespace demo-b does not consent`,
		`RoleBinding demo-b/auditor failed: it is not allowed`,
		`auditor may list pods in demo-a`,
		`auditor may not list pods in demo-b`,
		`\$ kubectl rbackit tree configmap/auditor -n demo\n  ConfigMap demo/auditor \(Alive\)`,
		`namespace demo-a\n +Role auditor \(Exclusive\)\n +RoleBinding auditor \(Exclusive\)\n\nThe owner is deleted`,
		`The owner is gone`,

		`Deployment demo/web created`,
		`Ready is False \(Progressing\): Deployment demo/web`,

		`create serviceaccounts  \[3 requests\]`,
		`Ready, with 3 namespaces synced`,
		`holds team-a/pipeline, team-b/pipeline, team-c/pipeline\.`,
		`patch serviceaccounts  \[1 request\]\n.*team-a/pipeline has the pull secrets \[registry\]`,
		`patch serviceaccounts  \[1 request\]\n.*team-a/pipeline has the pull secrets \[\]`,
		`create rolebindings  \[1 request\]\n.*team-b/openshift-pipelines-edit is back`,
		`holds team-a/pipeline, team-b/pipeline\.`,
		`The configuration is deleted`,
		`delete clusterrolebindings`,
	)
	if !usersCluster.HasControllers() { // it has the same programs as the demo's own
		assert.Contains(t, got.stdout, "without kube-controller-manager")
		return
	}
	assertLines(t, got.stdout,
		`the demo stands in for the kubelet`,
		`reports 1 new pod as ready`,
		`Deployment demo/web unchanged  \[no request\]\n  Ready is True`,
		`ConfigMap demo/web patched`,
		`Deployment demo/web patched.*\n  Ready is False \(Progressing\)`,
		`reports 1 new pod as ready`,
		`Deployment demo/web unchanged  \[no request\]\n  Ready is True`,
	)
}

func TestOnTheUsersClusterTheStoryAsksForNamespacesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	var namespaces []string
	for _, c := range story() {
		namespaces = append(namespaces, c.namespaces...)
	}

	got := demoOnUsersCluster(t, "")
	require.Equal(t, exitFailed, got.code)
	assert.Empty(t, got.stdout)
	for _, name := range namespaces {
		assert.Contains(t, got.stderr, "kubectl create namespace "+name+"\n")
	}

	createNamespaces(t, namespaces...)
	got = demoOnUsersCluster(t, "")
	require.Zero(t, got.code)
	assert.Contains(t, got.stdout, "Skipped on your cluster")
	assert.Contains(t, got.stdout, "A rollout becomes ready ==\n\nSkipped on your cluster")
	got = demoOnUsersCluster(t, "", "--dry-run")
	require.Zero(t, got.code)
	assert.Contains(t, got.stdout, "RoleBinding demo/backup")

	c := admin(t)
	assert.Error(t, c.Get(t.Context(), client.ObjectKey{Name: "team-a"}, &corev1.Namespace{}))
	for _, name := range namespaces {
		var roles rbacv1.RoleList
		var bindings rbacv1.RoleBindingList
		var accounts corev1.ServiceAccountList
		for _, list := range []client.ObjectList{&roles, &bindings, &accounts} {
			require.NoError(t, c.List(t.Context(), list, client.InNamespace(name)))
		}
		assert.Empty(t, roles.Items)
		assert.Empty(t, bindings.Items)
		for _, account := range accounts.Items {
			assert.Equal(t, "default", account.Name)
		}
	}
}
