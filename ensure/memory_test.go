package ensure_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// A matrix of options or of owners is decided without the server, so one of its cases runs there, and the rest in memory.

// newWorldOn is newWorld if onServer is set, and otherwise newMemoryWorld.
func newWorldOn(t *testing.T, onServer bool) *world {
	t.Helper()
	if onServer {
		return newWorld(t)
	}
	return newMemoryWorld(t)
}

// newMemoryWorld returns a world on the fake client. It has no authorization, admission, validation or garbage collection,
// and its cache is never behind.
func newMemoryWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	store := newStore(t)
	m := &memoryStore{store: store, recorder: ensuretest.Record(store)}
	w := &world{T: t, ctx: t.Context(), log: m, adapter: &adapter{memory: m, fakeAdmin: store}}
	w.ns = w.namespace()
	w.client = m.connect(true)
	w.rbac = newEnsurer(w.client)
	return w
}

func (w *world) isInMemory() bool { return w.adapter != nil && w.adapter.memory != nil }

// withoutCache is uncached for a world that may have no server.
func (w *world) withoutCache() client.WithWatch {
	if w.isInMemory() {
		return w.adapter.memory.connect(false)
	}
	return w.uncached()
}

// newStore returns a fake client that, like the server, gives a new object a UID, moves a Secret's stringData to its data,
// and answers access reviews. It knows few kinds, since each write of the fake takes time for every kind in its scheme.
func newStore(t *testing.T) client.WithWatch {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	for scope, samples := range map[meta.RESTScope][]client.Object{
		meta.RESTScopeRoot: {&corev1.Namespace{}, &corev1.PersistentVolume{}, &rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{}},
		meta.RESTScopeNamespace: {
			&corev1.ServiceAccount{}, &corev1.ConfigMap{}, &corev1.Secret{}, &rbacv1.Role{}, &rbacv1.RoleBinding{},
			&corev1.Service{}, &corev1.LimitRange{}, &corev1.PersistentVolumeClaim{}, &appsv1.Deployment{}, &policyv1.PodDisruptionBudget{},
		},
	} {
		for _, sample := range samples {
			gvk, err := apiutil.GVKForObject(sample, clientgoscheme.Scheme)
			require.NoError(t, err)
			list, err := clientgoscheme.Scheme.New(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
			require.NoError(t, err)
			scheme.AddKnownTypes(gvk.GroupVersion(), sample, list)
			mapper.Add(gvk, scope)
		}
	}
	mapper.Add(widgetCRD("any").GroupVersionKind(), meta.RESTScopeRoot)
	return fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(mapper).WithReturnManagedFields().WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if review, ok := obj.(*unstructured.Unstructured); ok && review.GetKind() == "SelfSubjectAccessReview" {
				return unstructured.SetNestedField(review.Object, true, "status", "allowed")
			}
			if s, ok := obj.(*corev1.Secret); ok {
				moveStringData(s)
			}
			obj.SetUID(uuid.NewUUID())
			return c.Create(ctx, obj, opts...)
		},
	}).Build()
}

func moveStringData(s *corev1.Secret) {
	for key, value := range s.StringData {
		if s.Data == nil {
			s.Data = map[string][]byte{}
		}
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

// memoryStore is the store of a world, and the log of the operator's requests to it.
type memoryStore struct {
	store    client.WithWatch
	recorder *ensuretest.Recorder
}

// connect returns an operator's client. With a cache, only its Unstructured reads are requests, as in controller-runtime.
func (m *memoryStore) connect(cached bool) client.WithWatch {
	reader := func(obj runtime.Object) client.Reader {
		if _, isUnstructured := obj.(runtime.Unstructured); cached && !isUnstructured {
			return m.store
		}
		return m.recorder
	}
	return interceptor.NewClient(unwatched{m.recorder}, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return reader(obj).Get(ctx, key, obj, opts...)
		},
		List: func(ctx context.Context, _ client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return reader(list).List(ctx, list, opts...)
		},
	})
}

func (*memoryStore) Wrap(config *rest.Config) *rest.Config { return config }

func (m *memoryStore) Take() (requests requestlog.Requests) {
	for _, r := range m.recorder.Requests() {
		resource := strings.ToLower(r.Kind) + "s"
		requests = append(requests, requestlog.Request{Verb: r.Verb, Resource: resource, Namespace: r.Key.Namespace, Name: r.Key.Name, DryRun: r.DryRun})
	}
	m.recorder.Reset()
	return requests
}
