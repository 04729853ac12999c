package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

func TestANewNamespaceIsProvisioned(t *testing.T) {
	created := counter(t, "rbackit_operations_total", "created")
	f, first := running(t, v1alpha1.Spec{})

	ns := f.namespace("b")

	f.awaitSynced(2)
	get(t, f, account(ns))
	for name, role := range map[string]string{editBinding: "edit", sccBinding: sccClusterRole} {
		stored := get(t, f, binding(ns, name))
		assert.Equal(t, roleRef("ClusterRole", role), stored.RoleRef)
		assert.Equal(t, []rbacv1.Subject{pipeline(ns)}, stored.Subjects)
	}
	assert.Equal(t, "true", get(t, f, trustedBundle(ns)).Labels["config.openshift.io/inject-trusted-cabundle"])
	assert.Equal(t, "true", get(t, f, serviceBundle(ns)).Annotations["service.beta.openshift.io/inject-cabundle"])
	assert.Equal(t, useSCC("pipelines-scc"), get(t, f, clusterRole(sccClusterRole)).Rules)
	assert.Equal(t, []rbacv1.PolicyRule{{
		APIGroups: []string{"triggers.tekton.dev"}, Resources: []string{"clusterinterceptors"}, Verbs: []string{"get", "list", "watch"},
	}}, get(t, f, clusterRole(interceptors)).Rules)
	assert.Equal(t, roleRef("ClusterRole", interceptors), get(t, f, sharedBinding()).RoleRef)
	f.awaitShared(first, ns)

	assert.Equal(t, 2*5+3, int(counter(t, "rbackit_operations_total", "created")-created))
	f.awaitEvent(corev1.EventTypeNormal, v1alpha1.Name, "ServiceAccount "+ns+"/pipeline created")
}

func TestIgnoredNamespacesAndTheControllersOwnAreNotSynced(t *testing.T) {
	f := newFixture(t)
	f.options.OwnNamespace = f.namespace("own")
	system, user := f.namespace("openshift"), f.namespace("my-openshift")
	f.configure(v1alpha1.Spec{})
	f.start()

	f.awaitSynced(1)
	f.awaitShared(user)

	f.patch(config(), `{"spec": {"ignoreNamespaces": ""}}`)
	f.awaitShared(user, system)

	f.patch(config(), `{"spec": {"ignoreNamespaces": "^my-"}}`)
	f.awaitShared(system)
	f.awaitGone(append(provisions(user), provisions(f.options.OwnNamespace)...)...)
}

func TestWithoutASelectorEveryUserNamespaceIsSynced(t *testing.T) {
	f := newFixture(t)
	ns := "unlabelled-" + f.id
	f.create(namespaceNamed(ns), config())
	f.patch(config(), `{"spec": {"ignoreNamespaces": "^(kube-|n[0-9]|[a-z]-)"}}`) // other tests leave many
	f.start()

	f.eventually(func(c *assert.CollectT) { get(c, f, account(ns)) })
}

func TestADeletedObjectComesBack(t *testing.T) {
	f, ns := running(t, v1alpha1.Spec{})

	for _, obj := range append(provisions(ns), clusterRole(sccClusterRole), clusterRole(interceptors)) {
		f.delete(obj)
		f.eventually(func(c *assert.CollectT) { get(c, f, obj) })
	}
}

func TestAnEditIsPutRightAndOthersAdditionsStay(t *testing.T) {
	f, ns := running(t, v1alpha1.Spec{})

	f.patch(binding(ns, editBinding), `{"metadata": {"labels": {"team": "a"}}, "subjects": [{"kind": "User", "name": "alice"}]}`)
	f.patch(trustedBundle(ns), `{"metadata": {"labels": {"config.openshift.io/inject-trusted-cabundle": null}}, "data": {"ca-bundle.crt": "injected"}}`)
	f.patch(clusterRole(sccClusterRole), `{"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}`)

	f.eventually(func(c *assert.CollectT) {
		edit, bundle := get(c, f, binding(ns, editBinding)), get(c, f, trustedBundle(ns))
		assert.Equal(c, []rbacv1.Subject{alice(), pipeline(ns)}, edit.Subjects)
		assert.Equal(c, "a", edit.Labels["team"])
		assert.Equal(c, "true", bundle.Labels["config.openshift.io/inject-trusted-cabundle"])
		assert.Equal(c, map[string]string{"ca-bundle.crt": "injected"}, bundle.Data)
		assert.Equal(c, useSCC("pipelines-scc"), get(c, f, clusterRole(sccClusterRole)).Rules)
	})
}

func TestANamespaceThatStopsMatchingLosesWhatWasMadeThere(t *testing.T) {
	f, stays := running(t, v1alpha1.Spec{})
	ns := f.namespace("b")
	f.awaitSynced(2)

	f.patch(namespaceNamed(ns), deselect)

	f.awaitGone(provisions(ns)...)
	f.awaitShared(stays)
	f.awaitSynced(1)
	f.assertUntouched(account(stays))
}

func TestAFlagTurnedOffRemovesItsObjectsAlone(t *testing.T) {
	f, ns := running(t, v1alpha1.Spec{})

	for flag, made := range map[string][]client.Object{
		"createPipelineSA":      {account(ns)},
		"createSCCRoleBinding":  {binding(ns, sccBinding), clusterRole(sccClusterRole)},
		"createEditRoleBinding": {binding(ns, editBinding)},
		"createCABundles":       {trustedBundle(ns), serviceBundle(ns)},
	} {
		f.take()
		f.patch(config(), `{"spec": {"`+flag+`": false}}`)
		f.awaitGone(made...)
		f.awaitSynced(1)
		if flag == "createPipelineSA" {
			f.awaitShared()
		}
		var deleted, want []string
		for _, r := range f.take() {
			if r.Verb == "delete" {
				deleted = append(deleted, r.Name)
			}
		}
		for _, obj := range made {
			want = append(want, obj.GetName())
		}
		assert.ElementsMatch(t, want, deleted, flag)

		f.patch(config(), `{"spec": {"`+flag+`": null}}`)
		f.awaitSynced(1)
		f.awaitShared(ns)
	}
}

func TestAServiceAccountThatCannotBeMadeIsGrantedNothingAndBlocksNothingElse(t *testing.T) {
	f := newFixture(t)
	f.expectRefusals = true
	ns, healthy := f.namespace("a"), f.namespace("b")
	none := corev1.ResourceList{"count/serviceaccounts": resource.MustParse("0")}
	quota := &corev1.ResourceQuota{ObjectMeta: named(ns, "no-accounts"), Spec: corev1.ResourceQuotaSpec{Hard: none}}
	f.create(quota)
	quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none} // no quota controller runs
	require.NoError(t, f.admin.Status().Update(f.ctx, quota))
	f.eventually(func(c *assert.CollectT) {
		assert.True(c, apierrors.IsForbidden(f.admin.Create(f.ctx, account(ns), client.DryRunAll)))
	})
	f.configure(v1alpha1.Spec{})
	f.start()

	status := f.awaitStatus("SyncFailed", 1, 1)
	assert.Contains(t, status.Failures[0].Message, "exceeded quota")
	get(t, f, trustedBundle(ns))
	f.awaitGone(binding(ns, editBinding), binding(ns, sccBinding))
	f.awaitShared(healthy)

	f.delete(quota)
	f.awaitSynced(2)
}
