package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/internal/manifest"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
	"github.com/rbackit/rbackit/internal/testing/kubelet"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// The names of the sample Backup's objects. Clusters hold them, so they must never change.
const (
	objectName  = "backup.default.nightly"
	sampleAgent = "default-nightly-agent-25ee8645b7993f23dbed"
)

// An operator sees every Backup, so the tests that run one take turns on one control plane.
var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	if controlplane.Short() {
		return // these tests need a server
	}
	controlplane.TuneTests()
	ctrl.SetLogger(logr.Discard())
	var err error
	options := controlplane.Options{CRDPaths: []string{"config/minimal.rbackit.example_backups.yaml"}, Workloads: true}
	if plane, err = controlplane.Start(context.Background(), options); err == nil {
		m.Run()
		err = plane.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func shipped(t *testing.T) access.Permissions {
	return accesstest.Shipped(t, client.ObjectKey{Namespace: "backup-system", Name: "backup-operator"}, "config/role.yaml", "config/account.yaml")
}

// cluster is one test's turn on the control plane.
type cluster struct {
	t     *testing.T
	admin client.Client
	// account is the ServiceAccount of the sample Backup.
	account  client.Client
	sent     requestlog.Log
	recorder *accesstest.Recorder
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t}
	c.admin, c.account = c.clientOf(""), c.clientOf("system:serviceaccount:default:"+objectName)
	return c
}

// clientOf returns a client for user, or with "" for an administrator.
func (c *cluster) clientOf(user string) client.Client {
	scheme, err := newScheme()
	require.NoError(c.t, err)
	made, err := client.New(plane.ConfigAs(user), client.Options{Scheme: scheme})
	require.NoError(c.t, err)
	return made
}

// startOperator runs it with the account and role in config/, and no other permission, and creates the sample Backup.
func (c *cluster) startOperator() {
	c.apply("config/role.yaml")
	c.apply("config/account.yaml")
	config := plane.ConfigAs("system:serviceaccount:backup-system:backup-operator")
	require.NoError(c.t, exampletest.AwaitPermissions(c.t.Context(), config, shipped(c.t)))
	config, c.recorder = accesstest.Record(c.sent.Wrap(config))
	mgr, err := newManager(c.t.Context(), config, exampletest.ManagerOptions())
	require.NoError(c.t, err)
	c.consent("kube-public", "default")
	exampletest.Run(c.t, mgr)
	c.apply("config/sample.yaml")
}

// startKubelet reports the sample's pods as ready, until it is stopped or the test ends.
func (c *cluster) startKubelet() (stop func()) {
	return exampletest.Run(c.t, manager.RunnableFunc(func(ctx context.Context) error {
		return kubelet.Run(ctx, c.admin, client.InNamespace("default"))
	}))
}

// deleteSample waits for the operator to clean up.
func (c *cluster) deleteSample() {
	c.t.Helper()
	backup := &Backup{ObjectMeta: named("default", "nightly")}
	require.NoError(c.t, c.admin.Delete(c.t.Context(), backup))
	c.awaitExists(backup, false)
}

func (c *cluster) apply(path string) {
	c.t.Helper()
	objects, err := manifest.ReadFile(path)
	require.NoError(c.t, err)
	for _, obj := range objects {
		require.NoError(c.t, client.IgnoreAlreadyExists(c.admin.Create(c.t.Context(), obj, client.FieldValidation("Strict"))))
	}
}

func (c *cluster) create(obj client.Object) {
	c.t.Helper()
	require.NoError(c.t, c.admin.Create(c.t.Context(), obj, client.FieldValidation("Strict")))
}

// namespace makes one with a new name.
func (c *cluster) namespace() string {
	c.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	c.create(namespace)
	return namespace.Name
}

// consent labels a namespace for the Backups in from, or with "" takes the label off.
func (c *cluster) consent(namespace, from string) {
	c.t.Helper()
	value := "null"
	if from != "" {
		value = strconv.Quote(from)
	}
	patch := mergePatch(`{"metadata": {"labels": {"minimal.rbackit.example/backup-from": ` + value + `}}}`)
	require.NoError(c.t, c.admin.Patch(c.t.Context(), &corev1.Namespace{ObjectMeta: named("", namespace)}, patch))
}

func (c *cluster) setNamespaces(names ...string) {
	c.t.Helper()
	require.NoError(c.t, c.admin.Patch(c.t.Context(), &Backup{ObjectMeta: named("default", "nightly")}, namespacesPatch(names...)))
}

func namespacesPatch(names ...string) client.Patch {
	return mergePatch(`{"spec": {"namespaces": ["` + strings.Join(names, `", "`) + `"]}}`)
}

func mergePatch(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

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
