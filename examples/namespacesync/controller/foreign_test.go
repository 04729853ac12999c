package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/ownership"
)

// takeOver makes the stored role a user's own, as kubectl replace would.
func (f *fixture) takeOver(role client.Object) {
	require.NoError(f.t, f.admin.Update(f.ctx, role))
	f.t.Cleanup(func() { _ = f.admin.Delete(f.ctx, role, client.Preconditions{UID: ptr.To(role.GetUID())}) })
}

func TestAUsersObjectOfAManagedNameIsNeitherChangedNorDeleted(t *testing.T) {
	f := newFixture(t)
	ns := f.namespace("a")
	own := &rbacv1.RoleBinding{ObjectMeta: named(ns, editBinding), RoleRef: roleRef("ClusterRole", "view"), Subjects: []rbacv1.Subject{alice()}}
	bundle := trustedBundle(ns)
	f.create(own, bundle)
	f.configure(v1alpha1.Spec{})
	f.start()

	status := f.awaitStatus("SyncFailed", 0, 1)
	assert.Contains(t, status.Failures[0].Message, "RoleBinding "+ns+"/"+editBinding)
	assert.Contains(t, status.Failures[0].Message, "ConfigMap "+ns+"/config-trusted-cabundle")
	get(t, f, binding(ns, sccBinding))

	f.patch(config(), `{"spec": {"createEditRoleBinding": false, "createCABundles": false}}`)
	f.awaitSynced(1)
	f.patch(namespaceNamed(ns), deselect)
	f.awaitSynced(0)
	f.unconfigure()
	f.assertUntouched(own, bundle)
}

func TestWhenAUsersObjectGoesTheControllersTakesItsPlace(t *testing.T) {
	f := newFixture(t)
	ns := f.namespace("a")
	f.create(serviceBundle(ns))
	f.configure(v1alpha1.Spec{})
	f.start()
	f.awaitStatus("SyncFailed", 0, 1)

	f.delete(serviceBundle(ns))

	f.awaitSynced(1)
	get(t, f, serviceBundle(ns))
}

func TestNoServiceAccountStaysBoundToAUsersSCCRole(t *testing.T) {
	f, ns := running(t, allowing("anyuid"))
	f.askForSCC(ns, "anyuid")
	f.awaitOwnSCC(ns, "anyuid")

	own := &rbacv1.Role{ObjectMeta: sccRole(ns).ObjectMeta, Rules: readSecrets()}
	f.takeOver(own)

	f.awaitGone(binding(ns, sccBinding))
	f.awaitStatus("SyncFailed", 0, 1)
	f.assertUntouched(own)
}

func TestNoServiceAccountStaysBoundToAUsersSCCClusterRole(t *testing.T) {
	f, ns := running(t, v1alpha1.Spec{})

	own := &rbacv1.ClusterRole{ObjectMeta: named("", sccClusterRole), Rules: readSecrets()}
	f.takeOver(own)

	f.awaitGone(binding(ns, sccBinding))
	f.awaitStatus("SyncFailed", 0, 1)
	f.assertUntouched(own)

	f.delete(own)
	f.awaitSynced(1)
	get(t, f, binding(ns, sccBinding))
}

func TestNoServiceAccountStaysBoundToAUsersInterceptorsRole(t *testing.T) {
	f, first := running(t, v1alpha1.Spec{})

	own := &rbacv1.ClusterRole{ObjectMeta: named("", interceptors), Rules: readSecrets()}
	f.takeOver(own)

	f.awaitGone(sharedBinding())
	f.take()
	second := f.namespace("b")
	status := f.awaitStatus("SyncFailed", 2, 0)
	assert.Contains(t, status.Failures[0].Message, "ClusterRole "+interceptors)
	assert.NotContains(t, f.take().Writes().String(), "clusterrolebindings")
	f.assertUntouched(own)

	f.delete(own)
	f.awaitShared(first, second)
}

func TestAUsersClusterRoleBindingOfTheSharedNameIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	f.namespace("a")
	own := sharedBinding()
	own.RoleRef, own.Subjects = roleRef("ClusterRole", interceptors), []rbacv1.Subject{pipeline("not-selected")}
	f.create(own)
	f.configure(v1alpha1.Spec{})
	f.start()

	status := f.awaitStatus("SyncFailed", 1, 0)
	assert.Empty(t, status.Failures[0].Namespace)
	assert.Contains(t, status.Failures[0].Message, "ClusterRoleBinding "+interceptors)

	f.delete(config())
	f.awaitGone(config())
	f.assertUntouched(own)
	f.delete(own)
}

func TestARoleThatLostItsClaimIsStillTheControllers(t *testing.T) {
	f, ns := running(t, v1alpha1.Spec{})

	f.patch(clusterRole(sccClusterRole), `{"metadata": {"labels": null, "annotations": null}}`)

	f.eventually(func(c *assert.CollectT) { assert.NotEmpty(c, get(c, f, clusterRole(sccClusterRole)).Annotations) })
	f.namespace("b")
	f.awaitSynced(2)
	f.assertUntouched(binding(ns, sccBinding))
}

func TestAClaimOnAnObjectOfAnotherNameDoesNotBlockDeletingTheConfiguration(t *testing.T) {
	f, ns := running(t, v1alpha1.Spec{})
	claims, err := ownership.Claims(get(t, f, account(ns)))
	require.NoError(t, err)
	notes := &corev1.ConfigMap{ObjectMeta: named(ns, "notes")}
	require.NoError(t, ownership.Set(notes, claims[0]))
	f.create(notes)

	f.unconfigure()

	f.assertUntouched(notes)
}

func TestAClaimOnAnObjectOfAnotherNameDoesNotFailItsNamespaceAfterARestart(t *testing.T) {
	f, ns := running(t, v1alpha1.Spec{})
	claims, err := ownership.Claims(get(t, f, trustedBundle(ns)))
	require.NoError(t, err)
	forged := []client.Object{&corev1.ConfigMap{ObjectMeta: named(ns, "notes")}, &corev1.ServiceAccount{ObjectMeta: named(ns, "builder")}}
	for _, obj := range forged {
		require.NoError(t, ownership.Set(obj, claims[0]))
	}
	f.stop()
	f.create(forged...)
	f.patch(config(), `{"spec": {"createEditRoleBinding": false}}`)

	f.expectRefusals = true // each is read once, by its name
	f.start()

	f.awaitSynced(1)
	f.assertUntouched(forged...)
	for _, obj := range forged {
		require.NoError(t, f.admin.Delete(f.ctx, obj))
	}
}

func TestARoleThatLostItsOwnerReferenceIsStillTheControllers(t *testing.T) {
	f, ns := running(t, v1alpha1.Spec{})

	f.patch(clusterRole(sccClusterRole), `{"metadata": {"ownerReferences": null}}`)

	f.eventually(func(c *assert.CollectT) { assert.NotEmpty(c, get(c, f, clusterRole(sccClusterRole)).OwnerReferences) })
	f.namespace("b")
	f.awaitSynced(2)
	f.assertUntouched(binding(ns, sccBinding))
}
