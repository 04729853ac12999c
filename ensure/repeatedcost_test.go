package ensure_test

import (
	"context"
	"fmt"
	"net/http"
	goruntime "runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// These tests are about what an operator pays again in each reconcile, or for each event.

// bytesAllocated is for a test that is not parallel, since it counts for the whole process. The least of a few runs leaves out what
// caches and other goroutines allocate meanwhile.
func bytesAllocated(run func()) (least uint64) {
	for i := range 10 {
		var before, after goruntime.MemStats
		goruntime.ReadMemStats(&before)
		run()
		goruntime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; i == 0 || allocated < least {
			least = allocated
		}
	}
	return least
}

// sharedBy returns a Handler that has a Trust policy, and a binding with the claims of that many sharers.
func sharedBy(t testing.TB, sharers int) (handler.EventHandler, client.Object) {
	shared := binding("a", "shared", "view")
	for i := range sharers {
		owner := ownership.Ref{Kind: "ConfigMap", Namespace: "a", Name: fmt.Sprint("owner-", i)}
		require.NoError(t, ownership.Set(shared, ownership.Claim{Manager: manager, Owner: owner, Mode: ownership.Shared}))
		shared.Subjects = append(shared.Subjects, user(owner.Name))
	}
	trustAll := ensure.Trust(func(ownership.Ref, client.Object) bool { return true })
	return ensure.New(fake.NewFakeClient(), manager, trustAll).Handler(&corev1.ConfigMap{}), shared
}

func TestAnEventCostsTheHandlerInProportionToTheSharers(t *testing.T) {
	cost := func(sharers int) uint64 {
		h, shared := sharedBy(t, sharers)
		return bytesAllocated(func() { require.Len(t, enqueued(h, shared), sharers) })
	}
	assert.LessOrEqual(t, cost(500), 15*cost(50))
}

func BenchmarkHandler(b *testing.B) {
	for _, sharers := range []int{50, 500} {
		h, shared := sharedBy(b, sharers)
		b.Run(fmt.Sprint("sharers=", sharers), func(b *testing.B) {
			for b.Loop() {
				enqueued(h, shared)
			}
		})
	}
}

func TestTheHandlerForgetsBlockedOwnersThatHaveGone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		// hides says that the client's cache never has the owners.
		hides     bool
		end       func(w *world, rbac *ensure.Ensurer, owner client.Object)
		forgotten bool
	}{
		"deleted without a word": {end: func(w *world, _ *ensure.Ensurer, owner client.Object) { w.delete(owner) }, forgotten: true},
		"finalized":              {hides: true, end: (*world).finalize, forgotten: true},
		"only hidden":            {hides: true, end: func(*world, *ensure.Ensurer, client.Object) {}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			rbac := newEnsurer(intercept(w.client, interceptor.Funcs{
				Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
					if _, isOwner := obj.(*corev1.ConfigMap); isOwner && test.hides {
						return apierrors.NewNotFound(corev1.Resource("configmaps"), key.Name)
					}
					return c.Get(ctx, key, obj, opts...)
				},
			}))
			h, blocker := rbac.Handler(&corev1.ConfigMap{}), create(w, role(w.ns, "x"))
			going, staying := w.owner(w.ns, "going"), w.owner(w.ns, "staying")
			w.awaitCache(w.cache, staying)
			for _, owner := range []client.Object{going, staying} {
				assert.ErrorIs(t, errorOf(rbac.For(owner).Add(role(w.ns, "x")).Sync(w.ctx)), ensure.ErrNotOwned)
			}

			test.end(w, rbac, going)
			w.awaitCache(w.cache, w.owner(w.ns, "later"))
			w.log.Take()

			want := []string{"staying"}
			if !test.forgotten {
				want = append(want, "going")
			}
			assert.ElementsMatch(t, want, enqueued(h, blocker))
			assert.Empty(t, w.verbs())
		})
	}
}

func TestABlockedOwnerIsLookedForInTheFormThatItWasReadIn(t *testing.T) {
	w := newWorld(t)
	var forms []string
	rbac := newEnsurer(intercept(w.client, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			if key.Name != "owner" {
				return c.Get(ctx, key, obj, opts...)
			}
			forms = append(forms, fmt.Sprintf("%T", obj))
			return nil
		},
	}))
	h, blocker := rbac.Handler(&corev1.ConfigMap{}), create(w, role(w.ns, "x"))
	owner := ofKind(w.metadata(w.owner(w.ns, "owner")), corev1.SchemeGroupVersion.WithKind("ConfigMap"))

	assert.ErrorIs(t, errorOf(rbac.For(owner).Add(role(w.ns, "x")).Sync(w.ctx)), ensure.ErrNotOwned)
	assert.Equal(t, []string{"owner"}, enqueued(h, blocker))
	assert.Equal(t, []string{"*v1.PartialObjectMetadata"}, slices.Compact(forms))
}

func TestASecondFinalizeMakesNoRequest(t *testing.T) {
	w := newWorld(t)
	owner := create(w, held(configMap(w.ns, "owner", nil)))
	w.sync(w.rbac.For(owner).Add(role(w.namespace(), "far")))
	w.delete(owner)
	deleting := stored(w, owner)
	w.finalize(w.rbac, clone(deleting))
	current := stored(w, owner)
	require.NotContains(t, current.Finalizers, w.rbac.FinalizerName())

	w.log.Take()
	for _, again := range []client.Object{deleting, current, configMap(w.ns, "owner", nil)} {
		w.finalize(w.rbac, again)
	}
	assert.Empty(t, w.sync(w.rbac.For(current)))
	assert.Empty(t, w.verbs())
}

func TestFinalizeLooksAgainIfTheOwnerMayHoldMore(t *testing.T) {
	t.Parallel()
	// The owner has been finalized by its name. Each case gives it a role, and makes the call that must release that.
	type scene struct {
		*world
		owner, byName *corev1.ConfigMap
	}
	claimed := func(s scene) *rbacv1.Role {
		return create(s.world, forge(s.world, role(s.ns, "again"), s.owner, s.owner.UID))
	}
	deleting := func(owner *corev1.ConfigMap) *corev1.ConfigMap {
		return with(owner, func(o *corev1.ConfigMap) { o.DeletionTimestamp = &o.CreationTimestamp })
	}
	for name, again := range map[string]func(s scene){
		"a single call": func(s scene) {
			s.expect(ensure.Created)(s.rbac.Ensure(s.ctx, role(s.ns, "again"), ownedBy(s.owner)))
			s.finalize(s.rbac, s.byName)
		},
		"a Sync that writes nothing": func(s scene) {
			s.sync(s.rbac.For(s.owner).Keep(claimed(s)))
			s.finalize(s.rbac, s.byName)
		},
		"an object that the Handler sees": func(s scene) {
			queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
			defer queue.ShutDown()
			s.rbac.Handler(&corev1.ConfigMap{}).Create(s.ctx, event.CreateEvent{Object: claimed(s)}, queue)
			s.finalize(s.rbac, s.byName)
		},
		"a copy without a UID has a finalizer": func(s scene) {
			claimed(s)
			s.finalize(s.rbac, held(s.byName))
		},
		"it lives": func(s scene) {
			s.finalize(s.rbac, s.owner)
			claimed(s)
			s.finalize(s.rbac, s.owner)
		},
		"another owner of that name": func(s scene) {
			s.finalize(s.rbac, deleting(s.owner))
			s.delete(s.owner)
			s.owner = s.world.owner(s.ns, "owner")
			claimed(s)
			s.finalize(s.rbac, deleting(s.owner))
		},
		"another Ensurer's policy": func(s scene) {
			s.finalize(s.rbac.With(ensure.Trust(func(ownership.Ref, client.Object) bool { return false })), s.byName)
			claimed(s)
			s.finalize(s.rbac.With(s.ownersHere()), s.byName)
		},
		"further kinds": func(s scene) {
			claimed(s)
			s.rbac.With(ensure.Manages(&corev1.Secret{}))
			s.finalize(s.rbac, s.byName)
		},
		"a former manager": func(s scene) {
			s.expect(ensure.Created)(newUnbounded(s.client, "former").Ensure(s.ctx, role(s.ns, "again"), ownedBy(s.owner)))
			s.finalize(s.rbac.With(ensure.Succeeds(ownership.Claim{Manager: "former"})), s.byName)
		},
		"a Set that adopts": func(s scene) {
			create(s.world, labelled(role(s.ns, "again"), strs{"of": s.ns}))
			s.finalize(s.rbac, deleting(s.owner))
			s.sync(s.rbac.For(deleting(s.owner), ensure.AdoptMatching(labels.SelectorFromSet(strs{"of": s.ns}))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := scene{w, w.owner(w.ns, "owner"), configMap(w.ns, "owner", nil)}
			w.finalize(w.rbac, s.byName)
			again(s)
			assert.Contains(t, w.log.Take().Writes().String(), "delete roles "+w.ns+"/again")
		})
	}
}

func TestWithAnIndexAdoptControlledLooksOnlyAtWhatTheOwnerControls(t *testing.T) {
	w := newWorld(t)
	own := w.startCache(cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}})
	var listed atomic.Int64
	rbac := newUnbounded(intercept(w.connect(server.Config(), own), interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			err := c.List(ctx, list, opts...)
			if _, isCached := list.(*rbacv1.RoleList); isCached {
				listed.Add(int64(meta.LenList(list)))
			}
			return err
		},
	}), manager, ensure.Manages(&rbacv1.Role{}))
	require.NoError(t, rbac.Index(w.ctx, own))
	owner, other := w.owner(w.ns, "owner"), w.owner(w.ns, "other")
	create(w, role(w.ns, "nobodys"))
	create(w, controlledBy(role(w.ns, "others"), other))
	w.awaitCache(own, create(w, controlledBy(role(w.ns, "old"), owner)))

	results := w.sync(rbac.For(owner, ensure.AdoptControlled(&rbacv1.Role{})))

	assert.Equal(t, []string{"old"}, namesOf(results))
	assert.EqualValues(t, 1, listed.Load())
}

func TestAnAbsentCRDCostsASyncAtRestNoRequestUntilItsKindIsMet(t *testing.T) {
	w := newWorld(t)
	var requests atomic.Int64 // discovery too, which the request log leaves out
	config := rest.CopyConfig(server.Config())
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if !strings.Contains(r.URL.RawQuery, "watch=true") {
				requests.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	own, err := cache.New(config, cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}})
	require.NoError(t, err)
	go func() { _ = own.Start(w.ctx) }()
	require.True(t, own.WaitForCacheSync(w.ctx))
	c, err := client.New(config, client.Options{Cache: &client.CacheOptions{Reader: own}})
	require.NoError(t, err)
	group, owner := w.ns+".example.com", w.owner(w.ns, "owner")
	restored := widget(group, "v1", "restored")
	restored.SetNamespace(w.ns)
	rbac := newUnbounded(c, manager, ensure.Manages(&rbacv1.Role{}, ofKind(&metav1.PartialObjectMetadata{}, restored.GroupVersionKind())))
	set := rbac.For(owner).Add(role(w.ns, "x"))
	w.awaitCache(own, w.sync(set)[0].Object())

	requests.Store(0)
	w.sync(set)
	assert.Zero(t, requests.Load())

	defer w.delete(create(w, with(widgetCRD(group), func(crd *unstructured.Unstructured) {
		crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["served"] = true
	})))
	restored = forge(w, restored, owner, owner.UID)
	w.eventually("the CRD is established", func() bool { return server.admin.Create(w.ctx, restored) == nil })
	assert.Equal(t, []string{"owner"}, enqueued(rbac.Handler(&corev1.ConfigMap{}), restored))
	w.eventually("it is pruned", func() bool { return len(w.sync(set)) == 2 })
}

func TestAMemberOfASetAtRestAllocatesLittle(t *testing.T) {
	w := newSerialWorld(t)
	const groups = 100
	own := w.startCache(cache.Options{DefaultFieldSelector: fields.OneTermEqualSelector("metadata.namespace", w.ns)})
	kinds := ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{})
	rbac := ensure.New(w.connect(server.Config(), own), manager, kinds, ensure.InNamespaces(w.ns), ensure.Concurrency(8))
	require.NoError(t, rbac.Index(w.ctx, own))
	owner, five := w.owner(w.ns, "owner"), strs{"a": "1", "b": "2", "c": "3", "d": "4", "e": "5"}
	var members []client.Object
	for i := range groups {
		r := labelled(role(w.ns, fmt.Sprint("x", i), rule("get,list,watch", "pods"), rule("get", "secrets")), five)
		members = append(members, labelled(account(w.ns, r.Name), five), r, labelled(bindingOf(r, user("a")), five))
	}
	sync := func() []ensure.Result {
		set := rbac.For(owner)
		for _, member := range members {
			set.Add(member)
		}
		return w.sync(set)
	}
	for _, result := range sync() {
		w.awaitCache(own, result.Object())
	}
	w.log.Take()

	assert.LessOrEqual(t, bytesAllocated(func() { sync() })/uint64(len(members)), uint64(1500))
	assert.Empty(t, w.verbs())
}
