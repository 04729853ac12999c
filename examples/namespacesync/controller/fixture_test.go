package controller_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/namespacesync/controller"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

const (
	interceptors   = "openshift-pipelines-clusterinterceptors"
	sccClusterRole = "pipelines-scc-clusterrole"
	editBinding    = "openshift-pipelines-edit"
	sccBinding     = "pipelines-scc-rolebinding"

	deselect = `{"metadata": {"labels": {"test": null}}}`
)

// fixture is one test's turn on the cluster. Its configuration selects only the namespaces that it makes.
type fixture struct {
	t     *testing.T
	ctx   context.Context
	admin client.Client
	id    string

	options        controller.Options
	managerOptions func() manager.Options
	requests       requestlog.Log
	history        requestlog.Requests  // all that take has returned
	manager        manager.Manager      // the last that was started
	recorder       *accesstest.Recorder // of that manager
	stop           func()
	// expectRefusals turns off the check that the shipped permissions were enough.
	expectRefusals bool
}

func newFixture(t *testing.T) *fixture {
	admin, err := client.New(plane.Config(), client.Options{Scheme: controller.ManagerOptions().Scheme})
	require.NoError(t, err)
	return &fixture{
		t: t, ctx: context.Background(), admin: admin, id: rand.String(6),
		options: controller.Options{BatchDelay: 20 * time.Millisecond}, managerOptions: controller.ManagerOptions,
	}
}

// running returns a fixture whose controller has synced one namespace.
func running(t *testing.T, spec v1alpha1.Spec) (f *fixture, namespace string) {
	f = newFixture(t)
	namespace = f.namespace("a")
	f.configure(spec)
	f.start()
	f.awaitSynced(1)
	return f, namespace
}

func (f *fixture) start() {
	recorded, recorder := accesstest.Record(operator)
	mgr, err := manager.New(f.requests.Wrap(recorded), f.managerOptions())
	require.NoError(f.t, err)
	f.manager, f.recorder = mgr, recorder
	require.NoError(f.t, controller.Setup(f.ctx, mgr, f.options))
	f.stop = exampletest.Run(f.t, mgr)
	// Clean-ups run last first, so the controller is still there for this one.
	f.t.Cleanup(func() {
		f.unconfigure()
		f.take()
	})
}

// take returns the requests since the last call, but for events.
func (f *fixture) take() requestlog.Requests {
	requests := f.requests.Take()
	for _, r := range requests {
		assert.True(f.t, f.expectRefusals || r.Status != http.StatusForbidden, "the shipped RBAC refuses %s", r)
	}
	requests = slices.DeleteFunc(requests, func(r requestlog.Request) bool { return r.Resource == "events" })
	f.history = append(f.history, requests...)
	return requests
}

func config() *v1alpha1.NamespaceSync {
	return &v1alpha1.NamespaceSync{ObjectMeta: named("", v1alpha1.Name)}
}

func (f *fixture) configure(spec v1alpha1.Spec) {
	c := config()
	c.Spec = spec
	c.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"test": f.id}}
	f.create(c)
}

func (f *fixture) unconfigure() {
	f.t.Helper()
	require.NoError(f.t, client.IgnoreNotFound(f.admin.Delete(f.ctx, config())))
	f.awaitGone(config(), sharedBinding())
}

// namespace makes a namespace that the configuration selects. Names sort as their prefixes do.
func (f *fixture) namespace(prefix string) string {
	ns := namespaceNamed(prefix + "-" + f.id)
	ns.Labels = map[string]string{"test": f.id}
	f.create(ns)
	return ns.Name
}

func (f *fixture) namespaces(n int) (names []string) {
	for i := range n {
		names = append(names, f.namespace(fmt.Sprintf("n%04d", i)))
	}
	return names
}

func (f *fixture) create(objects ...client.Object) {
	f.t.Helper()
	for _, obj := range objects {
		require.NoError(f.t, f.admin.Create(f.ctx, obj))
	}
}

func (f *fixture) delete(objects ...client.Object) {
	f.t.Helper()
	for _, obj := range objects {
		require.NoError(f.t, f.admin.Delete(f.ctx, obj))
	}
}

// patch sends a JSON merge patch.
func (f *fixture) patch(obj client.Object, patch string) {
	f.t.Helper()
	require.NoError(f.t, f.admin.Patch(f.ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// get fills in obj, which has only its name.
func get[T client.Object](t require.TestingT, f *fixture, obj T) T {
	require.NoError(t, f.admin.Get(f.ctx, client.ObjectKeyFromObject(obj), obj))
	return obj
}

func (f *fixture) eventually(check func(c *assert.CollectT)) {
	f.t.Helper()
	exampletest.Eventually(f.t, check)
}

func (f *fixture) awaitGone(objects ...client.Object) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		for _, obj := range objects {
			err := f.admin.Get(f.ctx, client.ObjectKeyFromObject(obj), obj)
			assert.True(c, apierrors.IsNotFound(err), "%T %s is still there", obj, obj.GetName())
		}
	})
}

// awaitStatus waits for a status about the current spec.
func (f *fixture) awaitStatus(reason string, synced, failed int32) (status v1alpha1.Status) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		stored := get(c, f, config())
		status = stored.Status
		require.Equal(c, stored.Generation, status.ObservedGeneration)
		ready := meta.FindStatusCondition(status.Conditions, "Ready")
		require.NotNil(c, ready)
		assert.Equal(c, reason, ready.Reason, "%+v", status)
		assert.Equal(c, reason == "Synced", ready.Status == metav1.ConditionTrue)
		assert.Equal(c, [2]int32{synced, failed}, [2]int32{status.SyncedNamespaces, status.FailedNamespaces}, "%+v", status)
	})
	return status
}

func (f *fixture) awaitSynced(n int32) {
	f.t.Helper()
	f.awaitStatus("Synced", n, 0)
}

// awaitShared waits until the shared binding holds the accounts of exactly these namespaces.
func (f *fixture) awaitShared(namespaces ...string) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		var bound []string
		for _, subject := range get(c, f, sharedBinding()).Subjects {
			if subject.Name == "pipeline" {
				bound = append(bound, subject.Namespace)
			}
		}
		assert.ElementsMatch(c, namespaces, bound)
	})
}

// assertUntouched checks that the controller has not tried to change or delete objects, at any time in the test.
func (f *fixture) assertUntouched(objects ...client.Object) {
	f.t.Helper()
	f.take()
	exampletest.AssertUntouched(f.t, f.admin, f.history, objects...)
}

// counter sums the series of a counter that have the label value.
func counter(t require.TestingT, name, labelValue string) (sum float64) {
	families, err := ctrlmetrics.Registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if family.GetName() == name && label.GetValue() == labelValue {
					sum += series.GetCounter().GetValue()
				}
			}
		}
	}
	return sum
}

func namespaceReconciles(t require.TestingT) float64 {
	return counter(t, "controller_runtime_reconcile_total", "namespacesync-namespace")
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func namespaceNamed(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: named("", name)}
}

func account(ns string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: named(ns, "pipeline")}
}

func binding(ns, name string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: named(ns, name)}
}

func sccRole(ns string) *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: named(ns, "pipelines-scc-role")}
}

func trustedBundle(ns string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(ns, "config-trusted-cabundle")}
}

func serviceBundle(ns string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(ns, "config-service-cabundle")}
}

func clusterRole(name string) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: named("", name)}
}

func sharedBinding() *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{ObjectMeta: named("", interceptors)}
}

// provisions names all that a namespace gets by default.
func provisions(ns string) []client.Object {
	return []client.Object{account(ns), binding(ns, editBinding), binding(ns, sccBinding), trustedBundle(ns), serviceBundle(ns)}
}

func roleRef(kind, name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}

func pipeline(ns string) rbacv1.Subject {
	return rbacv1.Subject{Kind: "ServiceAccount", Namespace: ns, Name: "pipeline"}
}

func alice() rbacv1.Subject {
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: "User", Name: "alice"}
}

func useSCC(name string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{
		APIGroups: []string{"security.openshift.io"}, Resources: []string{"securitycontextconstraints"},
		Verbs: []string{"use"}, ResourceNames: []string{name},
	}}
}

func readSecrets() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}}}
}
