package main

import (
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/manifest"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
	"github.com/rbackit/rbackit/ownership"
)

// objectName is that of all objects of the sample Backup.
const objectName = "backup.default.nightly"

func TestABackupFromCreationToDeletion(t *testing.T) {
	c := startCluster(t)

	t.Log("The sample gets its access.")
	c.apply("config/sample.yaml")
	c.awaitReady("Ensured")
	c.awaitAccess("default", true)
	c.awaitAccess("kube-public", true)
	c.awaitAccess("kube-system", false)

	t.Log("What is deleted comes back.")
	for _, obj := range []client.Object{
		&corev1.ServiceAccount{ObjectMeta: named("default", objectName)},
		&rbacv1.Role{ObjectMeta: named("kube-public", objectName)},
		&rbacv1.RoleBinding{ObjectMeta: named("kube-public", objectName)},
	} {
		require.NoError(t, c.admin.Delete(t.Context(), obj))
		c.awaitExists(obj, true)
	}

	t.Log("A namespace that leaves the list is pruned. A missing one is reported, and the retries leave the status alone.")
	c.setNamespaces(`["default", "later"]`)
	version := c.awaitReady("Missing").ResourceVersion
	c.awaitAccess("kube-public", false)
	c.sent.Take()
	retries := 0
	exampletest.Eventually(t, func(t *assert.CollectT) {
		retries += strings.Count(c.sent.Take().String(), "create roles later/")
		assert.Greater(t, retries, 1)
	})
	assert.Equal(t, version, c.awaitReady("Missing").ResourceVersion)
	c.create(&corev1.Namespace{ObjectMeta: named("", "later")})
	c.awaitReady("Ensured")

	t.Log("A user's Role of that name is not bound, until it goes.")
	usersOwn := &rbacv1.Role{ObjectMeta: named("kube-system", objectName)}
	c.create(usersOwn)
	c.setNamespaces(`["later", "kube-system"]`)
	c.awaitReady("NotOwned")
	c.awaitExists(&rbacv1.RoleBinding{ObjectMeta: named("kube-system", objectName)}, false)
	require.NoError(t, c.admin.Delete(t.Context(), usersOwn))
	backup := c.awaitReady("Ensured")
	c.awaitAccess("kube-system", true)

	t.Log("Everything goes with the Backup, except an object with a forged claim.")
	forged := &rbacv1.Role{ObjectMeta: named("later", "another-name")}
	owner, err := ownership.RefOf(backup, c.admin.Scheme())
	require.NoError(t, err)
	require.NoError(t, ownership.Set(forged, ownership.Claim{Owner: owner, Manager: "backup-operator"}))
	c.create(forged)
	require.NoError(t, c.admin.Delete(t.Context(), backup))
	c.awaitExists(backup, false)
	c.awaitExists(&rbacv1.Role{ObjectMeta: named("later", objectName)}, false)
	c.awaitAccess("kube-system", false)
	c.awaitExists(forged, true)
}

// cluster is a control plane on which the operator runs, with config/role.yaml and no other permission.
type cluster struct {
	t     *testing.T
	admin client.Client
	// account is the ServiceAccount of the sample Backup.
	account client.Client
	sent    requestlog.Log
}

func startCluster(t *testing.T) *cluster {
	controlplane.SkipIfShort(t)
	ctrl.SetLogger(logr.Discard())
	plane, err := controlplane.Start(t.Context(), controlplane.Options{CRDPaths: []string{"config/minimal.rbackit.example_backups.yaml"}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	scheme, err := newScheme()
	require.NoError(t, err)
	c := &cluster{t: t}
	c.admin, err = client.New(plane.Config(), client.Options{Scheme: scheme})
	require.NoError(t, err)
	c.account, err = client.New(plane.ConfigAs("system:serviceaccount:default:"+objectName), client.Options{})
	require.NoError(t, err)

	c.apply("config/role.yaml")
	c.create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: named("", "backup-operator"),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "backup-operator"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "operator"}},
	})
	mgr, err := newManager(c.sent.Wrap(plane.ConfigAs("operator")), exampletest.ManagerOptions())
	require.NoError(t, err)
	exampletest.Run(t, mgr)
	return c
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func (c *cluster) create(obj client.Object) {
	c.t.Helper()
	require.NoError(c.t, c.admin.Create(c.t.Context(), obj, client.FieldValidation("Strict")))
}

func (c *cluster) apply(path string) {
	c.t.Helper()
	objects, err := manifest.ReadFile(path)
	require.NoError(c.t, err)
	for _, obj := range objects {
		c.create(obj)
	}
}

func (c *cluster) setNamespaces(list string) {
	c.t.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"namespaces": `+list+`}}`))
	require.NoError(c.t, c.admin.Patch(c.t.Context(), &Backup{ObjectMeta: named("default", "nightly")}, patch))
}

// awaitReady returns the Backup once its condition has this reason, and is about its current spec.
func (c *cluster) awaitReady(reason string) *Backup {
	c.t.Helper()
	backup := &Backup{}
	exampletest.Eventually(c.t, func(t *assert.CollectT) {
		require.NoError(t, c.admin.Get(c.t.Context(), client.ObjectKey{Namespace: "default", Name: "nightly"}, backup))
		ready := meta.FindStatusCondition(backup.Status.Conditions, "Ready")
		require.NotNil(t, ready)
		assert.Equal(t, reason, ready.Reason, ready.Message)
		assert.Equal(t, backup.Generation, ready.ObservedGeneration)
	})
	return backup
}

func (c *cluster) awaitAccess(namespace string, allowed bool) {
	c.t.Helper()
	exampletest.Eventually(c.t, func(t *assert.CollectT) {
		err := c.account.List(c.t.Context(), &corev1.ConfigMapList{}, client.InNamespace(namespace))
		assert.True(t, allowed && err == nil || !allowed && apierrors.IsForbidden(err), "in %s: %v", namespace, err)
	})
}

func (c *cluster) awaitExists(obj client.Object, exists bool) {
	c.t.Helper()
	exampletest.Eventually(c.t, func(t *assert.CollectT) {
		err := c.admin.Get(c.t.Context(), client.ObjectKeyFromObject(obj), obj)
		assert.True(t, exists && err == nil || !exists && apierrors.IsNotFound(err), "%T: %v", obj, err)
	})
}
