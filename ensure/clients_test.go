package ensure_test

import (
	"context"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

// indexedKinds is a FieldIndexer that notes what it is asked to index.
type indexedKinds struct {
	client.FieldIndexer
	objects []client.Object
}

func (i *indexedKinds) IndexField(ctx context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	i.objects = append(i.objects, obj)
	return i.FieldIndexer.IndexField(ctx, obj, field, extract)
}

// startIndexed does what an operator's main does: it makes a manager and an Ensurer, calls Index, and starts the manager.
func (w *world) startIndexed(reads *client.CacheOptions, opts ...ensure.Option) (_ *ensure.Ensurer, indexed []client.Object) {
	options := exampletest.ManagerOptions()
	options.Client.Cache = reads
	mgr, err := ctrl.NewManager(server.Config(), options)
	require.NoError(w, err)
	rbac := newUnbounded(mgr.GetClient(), manager, ensure.Reader(mgr.GetAPIReader())).With(opts...)
	indexer := &indexedKinds{FieldIndexer: mgr.GetFieldIndexer()}
	require.NoError(w, rbac.Index(w.ctx, indexer))
	exampletest.Run(w.T, mgr)
	require.True(w, mgr.GetCache().WaitForCacheSync(w.ctx))
	return rbac, indexer.objects
}

func ofKind[T client.Object](obj T, gvk schema.GroupVersionKind) T {
	obj.GetObjectKind().SetGroupVersionKind(gvk)
	return obj
}

func TestIndexCoversJustTheKindsThatTheClientReadsFromTheCache(t *testing.T) {
	t.Parallel()
	gvk := corev1.SchemeGroupVersion.WithKind("Service")
	for name, test := range map[string]struct {
		reads   *client.CacheOptions
		kind    client.Object
		indexed int
	}{
		"typed":                  {nil, &corev1.Service{}, 1},
		"metadata":               {nil, ofKind(&metav1.PartialObjectMetadata{}, gvk), 1},
		"cached Unstructured":    {&client.CacheOptions{Unstructured: true}, ofKind(&unstructured.Unstructured{}, gvk), 1},
		"Unstructured":           {nil, ofKind(&unstructured.Unstructured{}, gvk), 0},
		"disabled for the cache": {&client.CacheOptions{DisableFor: []client.Object{&corev1.Service{}}}, &corev1.Service{}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner, unwanted := w.owner(w.ns, "owner"), service(w.ns, nil)
			w.sync(newEnsurer(w.uncached(), ensure.Manages(unwanted), mergeSelector()).For(owner).Add(unwanted))

			rbac, indexed := w.startIndexed(test.reads, ensure.Manages(test.kind))
			assert.Len(t, indexed, test.indexed)
			assert.Equal(t, []ensure.Operation{ensure.Deleted}, operations(w.sync(rbac.For(owner))))
		})
	}
}

func TestAKindWhoseCRDIsAbsentStopsNothing(t *testing.T) {
	t.Parallel()
	gvk := schema.GroupVersionKind{Group: "absent.example.com", Version: "v1", Kind: "Optional"}
	for name, optional := range map[string]client.Object{
		"read live":           ofKind(&unstructured.Unstructured{}, gvk),
		"read from the cache": ofKind(&metav1.PartialObjectMetadata{}, gvk),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			rbac, indexed := w.startIndexed(nil, ensure.Manages(optional, &rbacv1.Role{}))
			assert.Len(t, indexed, 1)
			owner, far := w.owner(w.ns, "owner"), w.namespace()
			w.sync(rbac.For(owner).Add(role(far, "a")).Add(role(far, "b")).Add(role(far, "c")))
			w.sync(rbac.For(owner).Add(role(far, "a")).Add(role(far, "b")))
			assert.False(t, w.exists(role(far, "c")))

			member := ofKind(&unstructured.Unstructured{}, gvk)
			member.SetNamespace(far)
			member.SetName("x")
			results, err := rbac.For(owner).Add(role(far, "a")).
				Add(member, ensure.MergeWith(func(_, _ *unstructured.Unstructured) error { return nil })).Sync(w.ctx)
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "permissions", "the cause is the CRD")
			assert.Equal(t, []ensure.Operation{ensure.Unchanged, ensure.Failed, ensure.Deleted}, operations(results))

			w.finalize(rbac, owner)
			assert.False(t, w.exists(role(far, "a")))
			assert.Empty(t, stored(w, owner).Finalizers)
		})
	}
}

func (w *world) cacheOfOwnNamespace() cache.Cache {
	return w.startCache(cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}})
}

func TestSingleCallsWorkOutsideTheNamespacesOfTheCache(t *testing.T) {
	w := newWorld(t)
	rbac, far := newEnsurer(w.connect(server.Config(), w.cacheOfOwnNamespace())), w.namespace()
	b := binding(far, "x", "view", users("alice", "bob")...)
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, b))
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, b))
	w.expect(ensure.Patched)(rbac.EnsureMetadata(w.ctx, labelled(b, strs{"a": "b"})))
	w.expect(ensure.Patched)(rbac.RemoveSubjects(w.ctx, b, users("bob")))
	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, b))
	assert.NoError(t, errorOf(rbac.PodIdentity(w.ctx, account(far, "managed"), create(w, account(far, "own")).Name)))
}

func TestSyncPrunesWhatTheCacheDoesNotHold(t *testing.T) {
	t.Parallel()
	clients := map[string]func(w *world) client.Client{
		"DisableFor": func(w *world) client.Client {
			reads := &client.CacheOptions{Reader: server.cache, DisableFor: []client.Object{&rbacv1.RoleBinding{}}}
			c, err := client.New(server.Config(), client.Options{Mapper: server.admin.RESTMapper(), Cache: reads})
			require.NoError(w, err)
			return c
		},
		"DefaultNamespaces": func(w *world) client.Client { return w.connect(server.Config(), w.cacheOfOwnNamespace()) },
		"a label filter":    func(w *world) client.Client { return w.connect(server.Config(), w.startCache(cacheOfNothing())) },
	}
	for name, connect := range clients {
		for when, test := range map[string]struct{ restart, keepOne bool }{
			"one member of two":                 {keepOne: true},
			"the last member":                   {},
			"one member of two after a restart": {restart: true, keepOne: true},
			"the last member after a restart":   {restart: true},
		} {
			if name == "a label filter" && test.restart && !test.keepOne {
				continue // with no member that the cache lacks, nothing shows that it is filtered: only Finalize finds this one
			}
			t.Run(name+"/"+when, func(t *testing.T) {
				w, alice := newWorld(t), uniqueName("alice")
				start := func() *ensure.Ensurer {
					return newUnbounded(connect(w), manager, ensure.Manages(&rbacv1.RoleBinding{}))
				}
				rbac, owner, far := start(), w.owner(w.ns, "owner"), w.namespace()
				reader := create(w, clusterRole(w.ns, rule("get", "pods")))
				unwanted := binding(far, "unwanted", reader.Name, user(alice))
				wanted := func() *ensure.Set {
					if test.keepOne {
						return rbac.For(owner).Add(binding(far, "wanted", reader.Name, user("bob")))
					}
					return rbac.For(owner)
				}
				getPods := authorizationv1.ResourceAttributes{Namespace: far, Verb: "get", Resource: "pods"}
				w.sync(wanted().Add(unwanted))
				w.awaitAccess(alice, getPods, true)

				if test.restart {
					rbac = start()
				}
				w.sync(wanted())
				require.False(t, w.exists(unwanted), "it is pruned")
				w.awaitAccess(alice, getPods, false)
				assert.Equal(t, test.keepOne, w.exists(binding(far, "wanted", "")))
			})
		}
	}
}

func TestWritesOutsideAFilteredCacheDoNotBlockReadYourWritesMode(t *testing.T) {
	w := newWorld(t)
	options := &client.CacheOptions{}
	mode := reflect.ValueOf(options).Elem().FieldByName("EnableReadYourWritesConsistency")
	if !mode.IsValid() {
		require.Empty(t, os.Getenv("RBACKIT_NEWEST_MODULES"), "the newest controller-runtime has renamed the mode")
		t.Skip("this version of controller-runtime has no such mode")
	}
	mode.Set(reflect.ValueOf(ptr.To(true)))
	options.Reader = w.startCache(cacheOfNothing())
	c, err := client.New(server.Config(), client.Options{Cache: options})
	require.NoError(t, err)
	// The mode waits for the cache to show each write, which this one never does. Only that fault reaches the limit.
	ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
	defer cancel()
	w.ctx = ctx
	rbac, owner := newEnsurer(c), w.owner(w.ns, "owner")

	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, create(w, binding(w.ns, "unlabelled", "view"))))
	require.NoError(t, c.List(w.ctx, &rbacv1.RoleBindingList{}), "the operator's own reads do not wait for that delete")
	member := binding(w.ns, "member", "view", user("alice"))
	for _, want := range []ensure.Operation{ensure.Created, ensure.Unchanged} {
		assert.Equal(t, []ensure.Operation{want}, operations(w.sync(rbac.For(owner).Add(member))))
	}
	assert.Equal(t, []ensure.Operation{ensure.Deleted}, operations(w.sync(rbac.For(owner))))
	assert.Empty(t, w.sync(rbac.For(owner)))
}

func TestAnEmptyListOrMapGainsAnEntryOnTheFakeClient(t *testing.T) {
	t.Parallel()
	custom := func(labels map[string]any) client.Object {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"namespace": "ns", "name": "x", "labels": labels},
		}}
	}
	for name, test := range map[string]struct {
		stored, desired client.Object
		opts            []ensure.Option
	}{
		"rules":        {stored: role("ns", "x", []rbacv1.PolicyRule{}...), desired: role("ns", "x", rule("get", "pods"))},
		"added rules":  {role("ns", "x", []rbacv1.PolicyRule{}...), role("ns", "x", rule("get", "pods")), []ensure.Option{ensure.AdditiveRules()}},
		"subjects":     {stored: binding("ns", "x", "view", []rbacv1.Subject{}...), desired: binding("ns", "x", "view", user("a"))},
		"data":         {stored: configMap("ns", "x", strs{}), desired: configMap("ns", "x", strs{"k": "v"})},
		"labels":       {stored: labelled(role("ns", "x"), strs{}), desired: labelled(role("ns", "x"), strs{"k": "v"})},
		"annotations":  {stored: annotated(role("ns", "x"), strs{}), desired: annotated(role("ns", "x"), strs{"k": "v"})},
		"Unstructured": {custom(map[string]any{}), custom(map[string]any{"k": "v"}), []ensure.Option{ensure.MetadataOnly()}},
	} {
		t.Run(name, func(t *testing.T) {
			w := &world{T: t, ctx: t.Context()}
			own := runtime.NewScheme() // the fake client adds unknown kinds to it, while other tests read the shared one
			require.NoError(t, scheme.AddToScheme(own))
			rbac := newEnsurer(fake.NewClientBuilder().WithScheme(own).WithObjects(test.stored).Build())
			w.expect(ensure.Patched)(rbac.Ensure(w.ctx, test.desired, test.opts...))
			w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, test.desired, test.opts...))
		})
	}
}

func TestALaggingFakeClientDoesNotHideARecreate(t *testing.T) {
	t.Parallel()
	w, c := &world{T: t, ctx: t.Context()}, fake.NewClientBuilder().Build()
	view, live := binding("ns", "x", "view", user("a")), &rbacv1.RoleBinding{}
	require.NoError(t, c.Create(w.ctx, clone(view)))
	rbac := newEnsurer(ensuretest.Lag(c), ensure.Recreate())

	// The fake client gives the replacement the resourceVersion that the old object had.
	w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, binding("ns", "x", "edit", user("a"))))
	w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, view))
	require.NoError(t, c.Get(w.ctx, client.ObjectKeyFromObject(view), live))
	assert.Equal(t, "view", live.RoleRef.Name)
}

func TestRecreateNeedsNoPermissionOnAnOwnerWhoseDeletionIsBlocked(t *testing.T) {
	t.Parallel()
	for name, owned := range map[string]bool{"the caller's owner": true, "another owner": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner, old := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("a"))
			old.OwnerReferences = []metav1.OwnerReference{{
				APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: &owned, BlockOwnerDeletion: ptr.To(true),
			}}
			create(w, old)
			config := w.operator(ruleIn(rbacv1.GroupName, "get,create,patch,delete", "rolebindings"), ruleIn(rbacv1.GroupName, "bind", "clusterroles"))
			rbac := newEnsurer(w.connect(config, nil), ensure.Recreate())
			if owned {
				rbac = rbac.With(ownedBy(owner))
			}

			w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, binding(w.ns, "x", "edit", user("a"))))
			references := stored(w, old).OwnerReferences
			require.Len(t, references, 1)
			assert.Equal(t, owner.UID, references[0].UID)
		})
	}
}
