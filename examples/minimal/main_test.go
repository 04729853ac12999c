package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
	"github.com/rbackit/rbackit/ownership"
)

// synced is the reason of a Backup that has all its objects. These tests start no pod, so it gets no further.
const synced = "Progressing"

func TestABackupFromCreationToDeletion(t *testing.T) {
	c := newCluster(t)
	c.startOperator()

	t.Log("The sample gets its access.")
	c.awaitReady(synced)
	c.awaitAccess("default", true)
	c.awaitAccess("kube-public", true)
	c.awaitAccess("kube-system", false)

	t.Log("What is deleted comes back.")
	for _, obj := range []client.Object{
		&corev1.ServiceAccount{ObjectMeta: named("default", objectName)},
		&rbacv1.Role{ObjectMeta: named("kube-public", objectName)},
		&rbacv1.RoleBinding{ObjectMeta: named("kube-public", objectName)},
		&corev1.ConfigMap{ObjectMeta: named("default", sampleAgent)},
		&appsv1.Deployment{ObjectMeta: named("default", sampleAgent)},
	} {
		require.NoError(t, c.admin.Delete(t.Context(), obj))
		c.awaitExists(obj, true)
	}

	t.Log("A namespace that leaves the list is pruned. A missing one is denied, and the retries leave the status alone.")
	later := "later-" + rand.String(5)
	c.setNamespaces("default", later)
	version := c.awaitReady("Denied").ResourceVersion
	c.awaitAccess("kube-public", false)
	failed := failedReconciles(t)
	exampletest.Eventually(t, func(t *assert.CollectT) { assert.Greater(t, failedReconciles(t), failed+1) })
	assert.Equal(t, version, c.awaitReady("Denied").ResourceVersion)
	c.create(&corev1.Namespace{ObjectMeta: named("", later)})
	c.consent(later, "default")
	c.awaitReady(synced)

	t.Log("A user's Role of that name is not bound, until it goes.")
	taken := c.namespace()
	c.consent(taken, "default")
	usersOwn := &rbacv1.Role{ObjectMeta: named(taken, objectName)}
	c.create(usersOwn)
	c.setNamespaces(later, taken)
	c.awaitReady("NotOwned")
	c.awaitExists(&rbacv1.RoleBinding{ObjectMeta: named(taken, objectName)}, false)
	require.NoError(t, c.admin.Delete(t.Context(), usersOwn))
	backup := c.awaitReady(synced)
	c.awaitAccess(taken, true)

	t.Log("Everything goes with the Backup, except an account with a forged claim in a namespace that does not consent.")
	forged := &corev1.ServiceAccount{ObjectMeta: named(c.namespace(), "theirs")}
	owner, err := ownership.RefOf(backup, c.admin.Scheme())
	require.NoError(t, err)
	owner.UID = ""
	require.NoError(t, ownership.Set(forged, ownership.Claim{Owner: owner, Manager: "backup-operator"}))
	c.create(forged)
	c.deleteSample()
	c.awaitExists(&rbacv1.Role{ObjectMeta: named(later, objectName)}, false)
	c.awaitAccess(taken, false)
	c.awaitExists(forged, true)

	t.Log("The shipped role has what all this took, and what a conflict would have taken, and no more.")
	needs, err := newReconciler(c.admin).rbac.Needs(&Backup{})
	require.NoError(t, err)
	accesstest.AssertLeastPrivilege(t, shipped(t), c.recorder.Used().With(needs))
}

func TestANamespaceGivesAccessOnlyWhileItConsents(t *testing.T) {
	c := newCluster(t)
	c.startOperator()
	c.awaitReady(synced)
	c.awaitAccess("kube-public", true)

	t.Log("Withdrawing consent revokes. No retry is pending, so only the watch can cause that.")
	c.consent("kube-public", "")
	c.awaitAccess("kube-public", false)
	c.awaitExists(&rbacv1.Role{ObjectMeta: named("kube-public", objectName)}, false)
	c.awaitReady("Denied")
	c.awaitAccess("default", true)

	t.Log("Nothing is written to a namespace without the label, or with that for another's Backups.")
	unlabelled, others := c.namespace(), c.namespace()
	c.consent(others, "kube-system")
	c.sent.Take()
	c.setNamespaces(unlabelled, others)
	c.awaitReady("Denied")
	for _, write := range c.sent.Take().Writes() {
		assert.NotContains(t, []string{unlabelled, others}, write.Namespace, write.String())
	}

	t.Log("Giving consent grants.")
	c.consent(unlabelled, "default")
	c.consent(others, "default")
	c.awaitReady(synced)
	c.awaitAccess(others, true)
	c.deleteSample()
}

func TestTheBindingGoesWhenAWiderRoleTakesThePlaceOfTheOperators(t *testing.T) {
	c := newCluster(t)
	c.startOperator()
	c.awaitReady(synced)

	wider := &rbacv1.Role{ObjectMeta: named("kube-public", objectName), Rules: []rbacv1.PolicyRule{exampletest.Rule("", "secrets", "get")}}
	require.NoError(t, c.admin.Update(t.Context(), wider))

	c.awaitExists(&rbacv1.RoleBinding{ObjectMeta: named("kube-public", objectName)}, false)
	c.deleteSample()
	require.NoError(t, c.admin.Delete(t.Context(), wider), "the Role is not the operator's to delete")
}

func TestTheOperatorDoesNotStartWithoutARuleAndNamesIt(t *testing.T) {
	t.Parallel()
	for name, missing := range map[string]access.Permissions{
		"one verb":       access.In("", exampletest.Rule("", "namespaces", "watch")),
		"the whole role": shipped(t),
	} {
		t.Run(name, func(t *testing.T) {
			user := exampletest.UserWith(t, plane, shipped(t).Beyond(missing))
			_, err := newManager(t.Context(), plane.ConfigAs(user), exampletest.ManagerOptions())
			exampletest.RequireLacks(t, err, missing)
		})
	}
}

func failedReconciles(t require.TestingT) float64 {
	return total(t, "controller_runtime_reconcile_errors_total")
}

// total sums a counter over its labels.
func total(t require.TestingT, name string) (sum float64) {
	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		if family.GetName() == name {
			for _, series := range family.GetMetric() {
				sum += series.GetCounter().GetValue()
			}
		}
	}
	return sum
}
