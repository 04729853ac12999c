package clientset_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/clientset"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// Package ensure runs its own core tests through the adapter too.

// server is the control plane that all tests of the package share.
var server *controlplane.ControlPlane

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	controlplane.RunTests(m, runWithServer)
}

func runWithServer(m *testing.M) (err error) {
	options := controlplane.Options{CRDPaths: []string{"testdata"}, NoControllers: true}
	if server, err = controlplane.Start(context.Background(), options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	m.Run()
	return nil
}

// world is one test's share of the server.
type world struct {
	*testing.T
	ctx   context.Context
	ns    string
	admin client.Client
	// log has the requests of cs and of withDynamic.
	log         *requestlog.Log
	cs          kubernetes.Interface
	withDynamic clientset.Option
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	controlplane.SkipIfShort(t)
	admin, err := client.New(server.Config(), client.Options{})
	require.NoError(t, err)
	w := &world{T: t, ctx: t.Context(), admin: admin, log: &requestlog.Log{}}
	config := w.log.Wrap(server.Config())
	w.cs = kubernetes.NewForConfigOrDie(config)
	w.withDynamic = clientset.Dynamic(dynamic.NewForConfigOrDie(config), restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(w.cs.Discovery())))
	w.ns = w.namespace()
	return w
}

func (w *world) namespace() string {
	return create(w, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "ns-"}}).Name
}

func create[T client.Object](w *world, obj T) T {
	w.Helper()
	require.NoError(w, w.admin.Create(w.ctx, obj))
	return obj
}

// exists reads the stored object into obj.
func (w *world) exists(obj client.Object) bool {
	w.Helper()
	err := w.admin.Get(w.ctx, client.ObjectKeyFromObject(obj), obj)
	require.NoError(w, client.IgnoreNotFound(err))
	return err == nil
}

// factory returns one whose requests are not logged.
func (w *world) factory(opts ...informers.SharedInformerOption) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(server.Config()), 0, opts...)
}

func start(t *testing.T, f informers.SharedInformerFactory) {
	f.Start(t.Context().Done())
	f.WaitForCacheSync(t.Context().Done())
	t.Cleanup(f.Shutdown)
}

// requests returns those since the last look at the log, but for the reviews and lists of the kinds that are not managed.
func (w *world) requests() string { return w.roleRequests().String() }

func (w *world) roleRequests() requestlog.Requests {
	return slices.DeleteFunc(w.log.Take(), func(r requestlog.Request) bool { return r.Optional && r.Resource != "roles" })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, time.Minute, 5*time.Millisecond, what)
}

func newEnsurer(c client.Client, opts ...ensure.Option) *ensure.Ensurer {
	return ensure.New(c, "test-operator", append(opts, ensure.Manages(&rbacv1.Role{}), ensure.Allow(access.Anywhere()))...)
}

// operations returns a function that checks the two results of a Sync, and says what it did.
func operations(t *testing.T) func([]ensure.Result, error) []ensure.Operation {
	return func(results []ensure.Result, err error) (list []ensure.Operation) {
		t.Helper()
		require.NoError(t, err)
		for _, result := range results {
			list = append(list, result.Operation)
		}
		return list
	}
}

type ops = []ensure.Operation

func errorOf[T any](_ T, err error) error { return err }

func named(ns, name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: ns, Name: name} }

func key(ns, name string) client.ObjectKey { return client.ObjectKey{Namespace: ns, Name: name} }

func role(ns, name string) *rbacv1.Role { return &rbacv1.Role{ObjectMeta: named(ns, name)} }

func configMap(ns, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(ns, name)}
}

func untyped(apiVersion, kind, ns, name string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetAPIVersion(apiVersion)
	u.SetKind(kind)
	u.SetNamespace(ns)
	u.SetName(name)
	return u
}

// Backup is a custom resource as a generated clientset returns it, with an empty TypeMeta.
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Schedule          string `json:"schedule,omitempty"`
}

func (b *Backup) DeepCopyObject() runtime.Object {
	return &Backup{TypeMeta: b.TypeMeta, ObjectMeta: *b.DeepCopy(), Schedule: b.Schedule}
}

// backupScheme has none of the built-in kinds, like that of a generated clientset.
func backupScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	s.AddKnownTypes(schema.GroupVersion{Group: "example.com", Version: "v1"}, &Backup{})
	return s
}
