package ensure_test

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// Gadget is the Go type of testdata/gadget.yaml.
type Gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              runtime.RawExtension `json:"spec"`
	Status            runtime.RawExtension `json:"status"`
}

func (g *Gadget) DeepCopyObject() runtime.Object {
	return &Gadget{g.TypeMeta, *g.DeepCopy(), *g.Spec.DeepCopy(), *g.Status.DeepCopy()}
}

type GadgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Gadget `json:"items"`
}

func (l *GadgetList) DeepCopyObject() runtime.Object {
	copied := &GadgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *clone(&l.Items[i]))
	}
	return copied
}

func schemeWithGadgets() *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "applied.example.com", Version: "v1"}
	_ = clientgoscheme.AddToScheme(scheme) // it fails only for a type that is there already
	scheme.AddKnownTypes(version, &Gadget{}, &GadgetList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}

// applyWorld is a world whose cache serves every kind, typed and Unstructured.
type applyWorld struct {
	*world
	parent *corev1.ConfigMap
}

func newApplyWorld(t *testing.T) *applyWorld {
	t.Helper()
	w := &applyWorld{world: newWorld(t)}
	w.parent = w.owner(w.ns, "parent")
	w.readFrom(server.anyKindCache)
	return w
}

func (w *applyWorld) readFrom(reader client.Reader) {
	options := client.Options{Scheme: schemeWithGadgets(), Mapper: server.admin.RESTMapper(), Cache: &client.CacheOptions{Reader: reader, Unstructured: true}}
	var err error
	w.cache = reader
	w.client, err = client.NewWithWatch(w.log.Wrap(server.Config()), options)
	require.NoError(w, err)
	w.restart()
}

// stripManagedFields gives w a cache of its own that does so.
func (w *applyWorld) stripManagedFields() {
	w.readFrom(w.startCache(cache.Options{
		Scheme: schemeWithGadgets(), Mapper: server.admin.RESTMapper(),
		DefaultNamespaces: map[string]cache.Config{w.ns: {}}, DefaultTransform: cache.TransformStripManagedFields(),
	}))
}

// restart replaces the Ensurer by one that remembers nothing.
func (w *applyWorld) restart(opts ...ensure.Option) {
	w.rbac = w.ensurer(w.client, manager).With(opts...)
}

func (w *applyWorld) ensurer(c client.Client, name string, opts ...ensure.Option) *ensure.Ensurer {
	live, err := client.New(w.log.Wrap(server.Config()), client.Options{Scheme: c.Scheme(), Mapper: server.admin.RESTMapper()})
	require.NoError(w, err)
	return newUnbounded(c, name, append(opts, ensure.Reader(live))...)
}

// live returns the stored object that obj names.
func (w *applyWorld) live(obj client.Object) *unstructured.Unstructured {
	w.Helper()
	gvk, err := w.client.GroupVersionKindFor(obj)
	require.NoError(w, err)
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(gvk)
	require.NoError(w, server.admin.Get(w.ctx, client.ObjectKeyFromObject(obj), u))
	return u
}

// catchUp waits until the cache has the stored version of obj, and then clears the log.
func (w *applyWorld) catchUp(obj client.Object) {
	w.Helper()
	w.awaitCache(w.cache, with(obj, func(o client.Object) { o.SetResourceVersion(w.live(obj).GetResourceVersion()) }))
	w.log.Take()
}

// patchAs sends a merge patch as another field manager.
func (w *applyWorld) patchAs(fieldManager string, obj client.Object, patch string) {
	w.Helper()
	raw := client.RawPatch("application/merge-patch+json", []byte(patch))
	require.NoError(w, server.admin.Patch(w.ctx, w.live(obj), raw, client.FieldOwner(fieldManager)))
	w.catchUp(obj)
}

// ensure makes an owned call that must end in operation.
func (w *applyWorld) ensure(operation ensure.Operation, desired client.Object, opts ...ensure.Option) ensure.Result {
	w.Helper()
	return w.expect(operation)(w.rbac.Ensure(w.ctx, desired, append(opts, ownedBy(w.parent))...))
}

// assertAtRest checks that an owned call makes no request.
func (w *applyWorld) assertAtRest(desired client.Object, opts ...ensure.Option) {
	w.Helper()
	w.catchUp(desired)
	w.ensure(ensure.Unchanged, desired, opts...)
	assert.Empty(w, w.log.Take())
}

// appliedKinds returns the objects of testdata/applied.yaml.
func appliedKinds(t *testing.T) (objects []*unstructured.Unstructured) {
	text, err := os.ReadFile("testdata/applied.yaml")
	require.NoError(t, err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		u := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(document), u))
		objects = append(objects, u)
	}
	require.Len(t, objects, 14)
	return objects
}

// place returns a copy of a sample for namespace, with its Go type if typed is set.
func place(t testing.TB, sample *unstructured.Unstructured, namespace string, typed bool) client.Object {
	u := sample.DeepCopy()
	if u.SetName(namespace + "-x"); u.GetKind() != "Namespace" {
		u.SetNamespace(namespace)
	}
	if !typed {
		return u
	}
	obj, err := schemeWithGadgets().New(u.GroupVersionKind())
	require.NoError(t, err)
	text, err := u.MarshalJSON()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, obj))
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return obj.(client.Object)
}

// sample returns the typed object of testdata/applied.yaml that has the type T.
func sample[T client.Object](w *applyWorld) T {
	for _, u := range appliedKinds(w.T) {
		if typed, ok := place(w, u, w.ns, true).(T); ok {
			return typed
		}
	}
	panic("testdata/applied.yaml lacks the kind")
}

func (w *applyWorld) deployment() *appsv1.Deployment { return sample[*appsv1.Deployment](w) }

func withImage(d *appsv1.Deployment, image string) *appsv1.Deployment {
	return with(d, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
}

// withOtherSelector changes an immutable field.
func withOtherSelector(d *appsv1.Deployment) *appsv1.Deployment {
	return with(d, func(d *appsv1.Deployment) { d.Spec.Selector.MatchLabels["b"], d.Spec.Template.Labels["b"] = "1", "1" })
}

// exhaustiveTest is the name under which the matrices of apply have all their cases. Otherwise they run a sample.
const exhaustiveTest = "TestSlowEveryCaseOfApply/"

func isExhaustive(t *testing.T) bool { return strings.HasPrefix(t.Name(), exhaustiveTest) }

func TestSlowEveryCaseOfApply(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	runAgain(t, []func(*testing.T){
		TestEveryKindIsAppliedChangedAtRestAndPruned,
		TestACallThatMakesNoRequestWouldHaveChangedNothing,
		TestMovingFromCreateToApplyChangesNoSpec,
		TestMovingToApplyLosesNothingAndRollsNoPodWhereverItIsStopped,
		TestAnUpgradeWritesAnAppliedObjectOnceAndChangesOnlyItsMetadata,
	})
}

// isSample picks a built-in kind with fields of every shape, one whose fields the server fills in, and a custom resource.
func isSample(kind string, typed bool) bool {
	if typed {
		return kind == "Deployment"
	}
	return kind == "Service" || kind == "Gadget"
}

// forEachAppliedKind runs test for the kinds and forms that picks selects or, under exhaustiveTest, for all.
func forEachAppliedKind(t *testing.T, picks func(kind string, typed bool) bool, test func(w *applyWorld, desired client.Object)) {
	t.Parallel()
	for _, u := range appliedKinds(t) {
		for form, typed := range map[string]bool{"typed": true, "Unstructured": false} {
			if !picks(u.GetKind(), typed) && !isExhaustive(t) {
				continue
			}
			t.Run(u.GetKind()+" "+form, func(t *testing.T) {
				w := newApplyWorld(t)
				test(w, place(t, u, w.ns, typed))
			})
		}
	}
}

func startAnyKindCache(ctx context.Context) (cache.Cache, error) {
	c, err := cache.New(server.Config(), cache.Options{Scheme: schemeWithGadgets(), Mapper: server.admin.RESTMapper()})
	if err == nil {
		go func() { _ = c.Start(ctx) }()
		c.WaitForCacheSync(ctx)
	}
	return c, err
}
