package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

func TestTheManagedServiceAccountFollowsTheWorkloadAndKeepsWhatOthersAdd(t *testing.T) {
	f := newFixture(t)
	f.workload.Spec.ImagePullSecrets = pullSecrets("registry")
	f.workload.Spec.ServiceAccountAnnotations = map[string]string{"example.com/role": "app"}
	f.run()

	account := get(f, f.account(managedName))
	assert.Equal(t, pullSecrets("registry"), account.ImagePullSecrets)
	assert.Equal(t, "app", account.Annotations["example.com/role"])
	pod := get(f, f.deployment("web")).Spec.Template.Spec
	assert.Equal(t, managedName, pod.ServiceAccountName)
	assert.Empty(t, pod.ImagePullSecrets, "a pod that lists some inherits none")

	edit(f, account, func(a *corev1.ServiceAccount) {
		a.ImagePullSecrets, a.Annotations["example.com/platform"] = pullSecrets("registry", "platform"), "yes"
	})
	f.respec(func(s *v1alpha1.WorkloadSpec) { s.ImagePullSecrets, s.ServiceAccountAnnotations = nil, nil })
	account = get(f, account)
	assert.Equal(t, pullSecrets("platform"), account.ImagePullSecrets)
	assert.NotContains(t, account.Annotations, "example.com/role")
	assert.Contains(t, account.Annotations, "example.com/platform")
}

func TestTheManagedServiceAccountMayReadItsWorkloadAndCredentialsOnly(t *testing.T) {
	f := newFixture(t)
	f.offer()
	f.run()
	exampletest.Eventually(t, func(c *assert.CollectT) {
		assert.True(c, f.mayGet(c, "", "secrets", "key"))
		assert.True(c, f.mayGet(c, v1alpha1.Group, "workloads", "app"))
	})
	assert.False(t, f.mayGet(t, "", "secrets", "other"))
	assert.False(t, f.mayGet(t, v1alpha1.Group, "workloads", "other"))

	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Credentials = nil })
	exampletest.Eventually(t, func(c *assert.CollectT) { assert.False(c, f.mayGet(c, "", "secrets", "key")) })
}

func TestDeletedDependentsComeBack(t *testing.T) {
	f := newFixture(t)
	target := f.accepting()
	f.offer(target)
	f.run()
	for _, dependent := range []client.Object{
		&rbacv1.RoleBinding{ObjectMeta: f.named(managedName)}, &rbacv1.Role{ObjectMeta: f.named(managedName)},
		f.account(managedName), f.deployment("web"), f.copyIn(target),
	} {
		f.delete(dependent)
		exampletest.Eventually(t, func(c *assert.CollectT) { assert.True(c, f.exists(c, dependent), "%T", dependent) })
	}
}

func TestASubjectAddedToTheBindingIsRemoved(t *testing.T) {
	f := newFixture(t)
	f.run()
	binding := get(f, &rbacv1.RoleBinding{ObjectMeta: f.named(managedName)})
	edit(f, binding, func(b *rbacv1.RoleBinding) {
		b.Subjects = append(b.Subjects, rbacv1.Subject{Kind: "User", Name: "alice"})
	})
	await(f, binding, func(c *assert.CollectT, b *rbacv1.RoleBinding) { assert.Equal(c, binding.Subjects, b.Subjects) })
}

func TestAUsersBindingOfTheManagedNameIsNeitherChangedNorDeleted(t *testing.T) {
	f := newFixture(t)
	f.offer(f.accepting()) // for the finalizer, so that the operator sees the deletion through
	theirs := &rbacv1.RoleBinding{ObjectMeta: f.named(managedName), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}}
	f.create(theirs)
	op := f.run()
	assert.Contains(t, f.awaitCondition(v1alpha1.Synced, "NameTaken").Message, "RoleBinding "+f.home+"/"+managedName)

	f.delete(f.workload)
	f.awaitGone(f.workload)
	f.assertUntouched(op, theirs)
}

func TestAUsersServiceAccountOfTheManagedNameIsNeitherChangedNorBound(t *testing.T) {
	f := newFixture(t)
	f.workload.Spec.ImagePullSecrets = pullSecrets("registry")
	theirs := f.account(managedName)
	f.create(theirs)
	op := f.run()
	f.awaitCondition(v1alpha1.Synced, "NameTaken")
	f.assertUntouched(op, theirs)
	assert.False(t, f.exists(t, &rbacv1.RoleBinding{ObjectMeta: f.named(managedName)}))
	assert.False(t, f.exists(t, f.deployment("web")), "no pod runs as it")
}

func TestASuppliedServiceAccountIsNeitherChangedNorBoundAndItsPodsGetThePullSecrets(t *testing.T) {
	f := newFixture(t)
	f.useEverything()
	own := get(f, f.account("own"))
	op := f.run()

	pod := get(f, f.deployment("web")).Spec.Template.Spec
	assert.Equal(t, "own", pod.ServiceAccountName)
	assert.Equal(t, pullSecrets("registry", "own-registry"), pod.ImagePullSecrets)
	assert.Equal(t, managedName, get(f, f.deployment("jobs")).Spec.Template.Spec.ServiceAccountName)
	f.assertUntouched(op, own)
	assert.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: f.home, Name: managedName}},
		get(f, &rbacv1.RoleBinding{ObjectMeta: f.named(managedName)}).Subjects)

	edit(f, own, func(a *corev1.ServiceAccount) { a.ImagePullSecrets = nil })
	exampletest.Eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, pullSecrets("registry"), get(f, f.deployment("web")).Spec.Template.Spec.ImagePullSecrets)
	})
}

func TestAMissingSuppliedServiceAccountIsAConditionThatClearsWhenItAppears(t *testing.T) {
	f := newFixture(t)
	op := f.run()
	before := get(f, f.deployment("web"))

	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Components[0].ServiceAccountName = "own" })
	assert.Equal(t, "component web waits for ServiceAccount own", f.awaitCondition(v1alpha1.ServiceAccountsFound, "ServiceAccountMissing").Message)
	f.awaitCondition(v1alpha1.Synced, "ServiceAccountMissing")
	assert.False(t, f.exists(t, f.account("own")))
	f.assertUntouched(op, before) // the pods that run go on running

	f.create(f.account("own"))
	f.awaitCondition(v1alpha1.ServiceAccountsFound, asExpected)
	assert.Equal(t, "own", get(f, before).Spec.Template.Spec.ServiceAccountName)

	f.delete(f.account("own"))
	f.awaitCondition(v1alpha1.ServiceAccountsFound, "ServiceAccountMissing")
}
