package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/ownership"
)

func TestAStalledCacheNeverHidesOwnWrites(t *testing.T) {
	w := newWorld(t)
	b := create(w, binding(w.ns, "x", "view", user("alice")))
	rbac := newEnsurer(ensuretest.Lag(w.uncached()))

	w.expect(ensure.Patched)(rbac.RemoveSubjects(w.ctx, b, users("alice")))
	w.expect(ensure.Patched)(rbac.With().Ensure(w.ctx, binding(w.ns, "x", "view", user("alice"))))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view", user("bob"))))
	w.expect(ensure.Patched)(rbac.RemoveSubjects(w.ctx, b, users("bob")))
	assert.Equal(t, []string{"alice"}, names(stored(w, b).Subjects))

	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, b))
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view", user("alice"))))
	assert.True(t, w.exists(b))
}

func TestACachedNotFoundDoesNotEndTheMemoryOfADelete(t *testing.T) {
	w := newWorld(t)
	lagging, desired := ensuretest.Lag(w.uncached()), binding(w.ns, "x", "view")
	cacheShows := client.Reader(lagging)
	rbac := newEnsurer(w.connect(server.Config(), readerFunc(func() client.Reader { return cacheShows })))
	require.Error(t, lagging.Get(w.ctx, client.ObjectKeyFromObject(desired), clone(desired)))

	w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired))
	afterCreate := ensuretest.Lag(w.uncached())
	require.NoError(t, afterCreate.Get(w.ctx, client.ObjectKeyFromObject(desired), clone(desired)))
	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, desired))
	w.expect(ensure.Unchanged)(rbac.EnsureAbsent(w.ctx, desired))

	cacheShows = afterCreate
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired))
}

// readerFunc is a cache that a test can swap.
type readerFunc func() client.Reader

func (f readerFunc) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return f().Get(ctx, key, obj, opts...)
}

func (f readerFunc) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return f().List(ctx, list, opts...)
}

func TestAWriteWhoseReplyIsLostIsNotForgotten(t *testing.T) {
	t.Parallel()
	for _, lost := range []error{context.DeadlineExceeded, apierrors.NewTimeoutError("slow", 0), apierrors.NewInternalError(errors.New("etcd"))} {
		t.Run(lost.Error(), func(t *testing.T) {
			w := newWorld(t)
			b, drop := create(w, binding(w.ns, "x", "view", user("alice"))), true
			rbac := newEnsurer(ensuretest.Lag(intercept(w.uncached(), interceptor.Funcs{
				Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, p client.Patch, opts ...client.PatchOption) error {
					if err := c.Patch(ctx, obj, p, opts...); err != nil || !drop {
						return err
					}
					return lost
				},
			})))
			w.expectError(lost)(rbac.RemoveSubjects(w.ctx, b, users("alice")))
			drop = false
			w.expect(ensure.Patched)(rbac.Ensure(w.ctx, b))
		})
	}
}

func TestWhatALiveReadShowedIsNotTakenBackByTheCache(t *testing.T) {
	w := newWorld(t)
	b, stalled := create(w, binding(w.ns, "x", "view")), ensuretest.Lag(w.uncached())
	require.NoError(t, stalled.Get(w.ctx, client.ObjectKeyFromObject(b), clone(b)))
	edit(w, b, func(b *rbacv1.RoleBinding) { b.Subjects = users("bob") })
	cacheShows := client.Reader(w.startCache(cacheOfNothing()))
	rbac := newEnsurer(w.connect(server.Config(), readerFunc(func() client.Reader { return cacheShows })))

	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view", user("bob")), ensure.UpdateOnly()))
	cacheShows = stalled
	w.expect(ensure.Patched)(rbac.RemoveSubjects(w.ctx, b, users("bob")))
}

func TestEnsuringAgainStraightAfterACreateNeverFails(t *testing.T) {
	w := newWorld(t)
	for i := range 200 {
		desired := binding(w.ns, fmt.Sprint("x", i), "view", user("alice"))
		w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, desired))
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, desired))
	}
	assert.Len(t, w.writes(), 200)
}

func TestAFilteredCacheHidesNothing(t *testing.T) {
	w := newWorld(t)
	old, unwanted := create(w, binding(w.ns, "old", "view", user("alice"))), create(w, binding(w.ns, "unwanted", "view", user("alice")))
	filtered := w.startCache(cache.Options{DefaultLabelSelector: labels.SelectorFromSet(strs{"app": w.ns})})
	rbac := newEnsurer(w.connect(server.Config(), filtered))

	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(old, strs{"app": w.ns})))
	assert.Equal(t, strs{"app": w.ns}, stored(w, old).Labels)
	w.expect(ensure.Patched)(rbac.RemoveSubjects(w.ctx, unwanted, users("alice")))
	w.expect(ensure.Deleted)(newEnsurer(w.connect(server.Config(), filtered)).EnsureAbsent(w.ctx, unwanted))
}

func TestWhatACacheTransformHidesIsNotWiped(t *testing.T) {
	w := newWorld(t)
	m := create(w, annotated(configMap(w.ns, "x", strs{"theirs": "1"}), strs{"theirs": "1"}))
	sealed := create(w, with(configMap(w.ns, "sealed", strs{"theirs": "1"}), func(m *corev1.ConfigMap) { m.Immutable = ptr.To(true) }))
	trimming := w.startCache(cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}, DefaultTransform: func(obj any) (any, error) {
		if m, ok := obj.(*corev1.ConfigMap); ok {
			m.Annotations, m.Data = nil, nil
		}
		return obj, nil
	}})
	rbac := newEnsurer(w.connect(server.Config(), trimming))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, annotated(configMap(w.ns, "x", strs{"ours": "2"}), strs{"ours": "2"})))
	assert.Equal(t, strs{"theirs": "1", "ours": "2"}, stored(w, m).Annotations)
	assert.Equal(t, strs{"theirs": "1", "ours": "2"}, stored(w, m).Data)
	w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, configMap(w.ns, "sealed", strs{"ours": "2"}), ensure.Recreate()))
	assert.Equal(t, strs{"theirs": "1", "ours": "2"}, stored(w, sealed).Data)
}

func TestTheCachedObjectIsNeitherChangedNorHandedOut(t *testing.T) {
	w := newWorld(t)
	owner, desired := w.owner(w.ns, "owner"), labelled(binding(w.ns, "x", "view", users("a", "b")...), strs{"app": "x"})
	rbac := w.rbac.With(ownedBy(owner), ensure.PruneStale(), ensure.Trust(func(_ ownership.Ref, dependent client.Object) bool {
		clear(dependent.GetLabels())
		return true
	}))
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired))
	w.settle()
	cached := &rbacv1.RoleBinding{}
	require.NoError(t, server.cache.Get(w.ctx, client.ObjectKeyFromObject(desired), cached, client.UnsafeDisableDeepCopy))
	before := cached.DeepCopy()

	clear(w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, desired)).Object().GetLabels())
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(binding(w.ns, "x", "view", users("b", "c")...), strs{"tier": "1"})))
	assert.Equal(t, before, cached)
}

func TestUncachedWorksOnOneSecretWithoutAnInformer(t *testing.T) {
	w := newWorld(t)
	onlyIt := rule("get,patch", "secrets")
	onlyIt.ResourceNames = []string{"x"}
	noCache := readerFunc(func() client.Reader {
		t.Error("the cache was asked")
		return server.cache
	})
	rbac := newEnsurer(w.connect(w.operator(onlyIt, rule("create", "secrets")), noCache), ensure.Uncached(&corev1.Secret{}))
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, secret(w.ns, "x", strs{"k": "1"})))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, secret(w.ns, "x", strs{"k": "2"})))
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, secret(w.ns, "x", strs{"k": "2"})))
	assert.Equal(t, []string{"get", "create", "get", "patch", "get"}, w.verbs())
}

func TestReaderTakesTheLiveReads(t *testing.T) {
	w := newWorld(t)
	reader := ensuretest.Record(server.admin)
	w.expect(ensure.Unchanged)(w.rbac.EnsureAbsent(w.ctx, role(w.ns, "x"), ensure.Reader(reader)))
	assert.Len(t, reader.Requests(), 1)
	assert.Empty(t, w.verbs())
}

func TestLiveReadsAndDryRunsStayOutOfReadYourWritesMode(t *testing.T) {
	w := newWorld(t)
	informers := &countingCache{Cache: w.startCache(cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}})}
	options := &client.CacheOptions{Reader: informers}
	mode := reflect.ValueOf(options).Elem().FieldByName("EnableReadYourWritesConsistency")
	if !mode.IsValid() {
		require.Empty(t, os.Getenv("RBACKIT_NEWEST_MODULES"), "the newest controller-runtime has renamed the mode, so rbackit no longer switches it off")
		t.Skip("this version of controller-runtime has no such mode")
	}
	mode.Set(reflect.ValueOf(ptr.To(true)))
	c, err := client.New(server.Config(), client.Options{Cache: options})
	require.NoError(t, err)
	rbac := newEnsurer(c, ensure.Uncached(&corev1.Secret{}))

	w.expect(ensure.Created)(rbac.Ensure(w.ctx, secret(w.ns, "x", nil)))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, secret(w.ns, "x", strs{"k": "v"})))
	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, secret(w.ns, "x", nil)))
	assert.Zero(t, informers.started)

	w.expect(ensure.Created)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view")))
	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, binding(w.ns, "x", "view"), ensure.DryRun()))
	w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, binding(w.ns, "x", "edit"), ensure.Recreate()))
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, binding(w.ns, "x", "edit")))
}

type countingCache struct {
	cache.Cache
	started int
}

func (c *countingCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	c.started++
	return c.Cache.GetInformer(ctx, obj, opts...)
}

func cacheOfNothing() cache.Options {
	return cache.Options{DefaultLabelSelector: labels.SelectorFromSet(strs{"matches": "nothing"})}
}
