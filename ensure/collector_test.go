package ensure_test

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// orphan makes the objects for an owner that then goes without a finalizer.
func (w *world) orphan(objects ...client.Object) *corev1.ConfigMap {
	owner := w.owner(w.ns, uniqueName("owner"))
	set := w.rbac.For(owner, ensure.WithoutFinalizer())
	for _, obj := range objects {
		set.Add(obj)
	}
	w.sync(set)
	w.delete(owner)
	return owner
}

// ownersHere keeps a test's collector off the objects of other tests.
func (w *world) ownersHere() ensure.Option {
	return ensure.Trust(func(owner ownership.Ref, _ client.Object) bool { return owner.Namespace == w.ns })
}

func (w *world) collector(rbac *ensure.Ensurer) *ensure.Collector {
	collector, err := rbac.With(w.ownersHere()).Collector(ensure.CollectorOptions{
		Owners: []client.Object{&corev1.ConfigMap{}}, Interval: time.Millisecond, Grace: time.Nanosecond,
	})
	require.NoError(w, err)
	return collector
}

func (w *world) sweepTwice(collector *ensure.Collector) []ensure.Result {
	w.Helper()
	first, err := collector.Sweep(w.ctx)
	require.NoError(w, err)
	require.Empty(w, first, "an owner must be seen gone twice")
	second, err := collector.Sweep(w.ctx)
	require.NoError(w, err)
	return second
}

// readingOwners is a live reader that passes its answers about owners through answer.
func readingOwners(answer func(err error) error) ensure.Option {
	return ensure.Reader(intercept(server.admin, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			err := c.Get(ctx, key, obj, opts...)
			if _, isOwner := obj.(*corev1.ConfigMap); isOwner {
				return answer(err)
			}
			return err
		},
	}))
}

func TestTheCollectorReleasesTheClaimsOfOwnersThatAreGone(t *testing.T) {
	w := newWorld(t)
	r, shared := role(w.namespace(), "x"), clusterBinding(w.ns, "view")
	w.orphan(r, bindingOf(r))
	for _, name := range []string{"gone", "gone-too", "alive"} {
		owner := w.owner(w.ns, name)
		require.NoError(t, errorOf(w.rbac.Ensure(w.ctx, clusterBinding(w.ns, "view", user(name)), ownedBy(owner), ensure.Shared())))
		if name != "alive" {
			w.delete(owner)
		}
	}
	// A cache that has no owners must not count.
	rbac := newEnsurer(w.connect(server.Config(), w.startCache(cacheOfNothing())), ensure.Reader(server.admin))
	results := w.sweepTwice(w.collector(rbac))
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Patched, ensure.Deleted, ensure.Deleted}, operations(results))
	assert.Equal(t, "Role", results[3].Kind)
	assert.Equal(t, []string{"alive"}, names(stored(w, shared).Subjects))
}

func TestTheCollectorTakesOnlyANotFoundThatNamesTheOwner(t *testing.T) {
	w := newWorld(t)
	r := clusterRole(w.ns)
	owner, configMaps := w.orphan(r), schema.GroupResource{Resource: "configmaps"}
	for _, answer := range []error{
		forbidden(), context.DeadlineExceeded, apierrors.NewTimeoutError("slow", 0), &meta.NoKindMatchError{},
		apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, w.ns),
		apierrors.NewGenericServerResponse(http.StatusNotFound, "GET", configMaps, owner.Name, "404 page not found", 0, true),
	} {
		collector := w.collector(w.rbac.With(readingOwners(func(error) error { return answer })))
		for range 2 {
			assert.ErrorIs(t, errorOf(collector.Sweep(w.ctx)), answer)
		}
	}
	assert.True(t, w.exists(r))
}

func TestTheCollectorLeavesClaimsThatAreNotItsBusiness(t *testing.T) {
	w := newWorld(t)
	for name, claim := range map[string]ownership.Claim{
		"unknown-kind":  {Manager: manager, Owner: ownership.Ref{Kind: "Pod", Namespace: w.ns, Name: "gone"}},
		"untrusted":     {Manager: manager, Owner: ownership.Ref{Kind: "ConfigMap", Namespace: "elsewhere", Name: "gone"}},
		"other-manager": {Manager: "other", Owner: ownership.Ref{Kind: "ConfigMap", Namespace: w.ns, Name: "gone"}},
	} {
		r := role(w.ns, name)
		require.NoError(t, ownership.Set(r, claim))
		create(w, r)
	}
	assert.Empty(t, w.sweepTwice(w.collector(w.rbac.With(readingOwners(func(err error) error {
		t.Error("an owner was looked up")
		return err
	})))))
}

func TestTheCollectorWaitsOutItsGraceAndStartsItAgainWhenTheOwnerIsSeen(t *testing.T) {
	w := newWorld(t)
	r, rbac := clusterRole(w.ns), w.rbac.With(ensure.Reader(server.admin))
	owner := w.orphan(r)
	patient, err := rbac.With(w.ownersHere()).Collector(ensure.CollectorOptions{Owners: []client.Object{owner}})
	require.NoError(t, err)
	assert.Empty(t, w.sweepTwice(patient))

	eager := w.collector(rbac)
	require.NoError(t, errorOf(eager.Sweep(w.ctx)))
	restored := w.owner(w.ns, owner.Name)
	require.NoError(t, errorOf(eager.Sweep(w.ctx)))
	w.delete(restored)
	assert.Len(t, w.sweepTwice(eager), 1)
}

func TestTheCollectorStartsOverWhenTheDependentChangesAfterItsOwnerWasLookedUp(t *testing.T) {
	w := newWorld(t)
	r := clusterRole(w.ns)
	owner, lookups := w.orphan(r), 0
	restore := sync.OnceFunc(func() {
		w.owner(w.ns, owner.Name)
		edit(w, r, func(r *rbacv1.ClusterRole) { r.Labels["restored"] = "true" })
	})
	assert.Empty(t, w.sweepTwice(w.collector(newEnsurer(w.uncached(), readingOwners(func(err error) error {
		if lookups++; lookups == 3 { // the one just before the release
			restore()
		}
		return err
	})))))
	assert.Equal(t, 4, lookups)
	assert.True(t, w.exists(r))
}

func TestTheCollectorGivesAClaimThatIsRenewedDuringASweepANewGrace(t *testing.T) {
	w := newWorld(t)
	r := clusterRole(w.ns)
	owner, lookups := w.orphan(r), 0
	owner.UID = "restored-and-gone-again"
	assert.Empty(t, w.sweepTwice(w.collector(newEnsurer(w.uncached(), readingOwners(func(err error) error {
		if lookups++; lookups == 2 { // after the second sweep's list
			assert.NoError(t, errorOf(w.rbac.Ensure(w.ctx, r, ownedBy(owner))))
		}
		return err
	})))))
	assert.True(t, w.exists(r))
}

func TestTheCollectorNeedsAReaderAPolicyAndOwners(t *testing.T) {
	w := newWorld(t)
	owners, ready := []client.Object{&corev1.ConfigMap{}}, w.rbac.With(ensure.Reader(server.admin), w.ownersHere())
	for want, err := range map[string]error{
		"ensure.Reader": errorOf(w.rbac.With(w.ownersHere()).Collector(ensure.CollectorOptions{Owners: owners})),
		"ensure.Trust":  errorOf(w.rbac.With(ensure.Reader(server.admin)).Collector(ensure.CollectorOptions{Owners: owners})),
		"is empty":      errorOf(ready.Collector(ensure.CollectorOptions{})),
		"negative":      errorOf(ready.Collector(ensure.CollectorOptions{Owners: owners, Grace: -1})),
	} {
		assert.ErrorIs(t, err, ensure.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestAForgedClaimOnWhatTheOperatorMayOnlyListFailsNoCleanUp(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	forged := create(w, with(secret(w.ns, "forged", nil), func(s *corev1.Secret) {
		require.NoError(t, ownership.Set(s, ownership.Claim{Owner: w.ref(owner), Manager: manager}))
	}))
	operator := w.connect(w.operator(rule("*", "configmaps"), rule("list", "secrets")), nil)
	rbac := newUnbounded(operator, manager, ensure.Manages(&corev1.Secret{}), ensure.Reader(operator),
		ensure.Trust(func(ownership.Ref, client.Object) bool { return false }))

	w.finalize(rbac, owner)
	w.delete(owner)
	collector, err := rbac.Collector(ensure.CollectorOptions{Owners: []client.Object{&corev1.ConfigMap{}}, Grace: time.Nanosecond})
	require.NoError(t, err)
	assert.Empty(t, w.sweepTwice(collector))
	assert.True(t, w.exists(forged))
}
