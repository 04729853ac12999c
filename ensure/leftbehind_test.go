package ensure_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func TestASingleCallWhoseObjectWouldOutliveItsOwnerIsRefused(t *testing.T) {
	w := newWorld(t)
	rbac, owner := w.byDefault(anywhere()), w.owner(w.ns, "owner")
	finalized := create(w, with(configMap(w.ns, "finalized", nil), func(o *corev1.ConfigMap) { o.Finalizers = []string{rbac.FinalizerName()} }))
	for name, test := range map[string]struct {
		obj client.Object
		opt ensure.Option
	}{
		"cluster-scoped":           {clusterBinding(w.ns, "view", user("a")), nil},
		"elsewhere":                {binding(w.namespace(), "x", "view", user("a")), nil},
		"shared":                   {binding(w.ns, "shared", "view", user("a")), ensure.Shared()},
		"a contribution":           {binding(w.ns, "contributed", "view", user("a")), contributing()},
		"a grant with a finalizer": {held(binding(w.ns, "held", "view", user("a"))), nil},
		"metadata":                 {labelled(create(w, role(w.ns, "theirs")), strs{"a": "b"}), ensure.MetadataOnly()},
	} {
		w.log.Take()
		assert.ErrorContains(t, w.errorFrom(ensure.ErrInvalid)(rbac.Ensure(w.ctx, test.obj, ensure.OwnedBy(owner), test.opt)), "FinalizerName", name)
		assert.Empty(t, w.writes(), name)
		assert.NoError(t, errorOf(rbac.Ensure(w.ctx, test.obj, ensure.OwnedBy(owner), test.opt, ensure.WithoutFinalizer())), name)
		assert.NoError(t, errorOf(rbac.EnsureAbsent(w.ctx, test.obj, ensure.OwnedBy(owner))), name)
		if len(test.obj.GetFinalizers()) == 0 {
			assert.NoError(t, errorOf(rbac.Ensure(w.ctx, test.obj, ensure.OwnedBy(finalized), test.opt)), name)
		}
	}
	unmanaged := w.errorFrom(ensure.ErrInvalid)(rbac.Ensure(w.ctx, service(w.namespace(), nil), ensure.OwnedBy(finalized), mergeSelector()))
	assert.ErrorContains(t, unmanaged, "ensure.Manages")
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, secret(w.namespace(), "retained", nil), ensure.OwnedBy(owner), ensure.Retain()))
	w.expect(ensure.Patched)(rbac.EnsureMetadata(w.ctx, labelled(owner, strs{"a": "b"}), ensure.OwnedBy(owner)))
}

func TestAMemberFailsIfItsOwnersFinalizerCouldNeverBeRemoved(t *testing.T) {
	w := newWorld(t)
	far, owner := w.namespace(), w.owner(w.ns, "owner")
	informers := w.startCache(cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}, far: {}}})
	config := w.operatorIn(w.ns, far)
	rbac := newUnbounded(w.connect(config, informers), manager, managesNamespaced())

	results, err := rbac.For(owner).Add(role(far, "x")).Add(role(w.ns, "x")).Sync(w.ctx)
	assert.ErrorContains(t, err, "ensure.InNamespaces")
	assert.Equal(t, []ensure.Operation{ensure.Failed, ensure.Created}, operations(results))
	assert.Empty(t, stored(w, owner).Finalizers)
	assert.False(t, w.exists(role(far, "x")))

	// An earlier release, with wider permissions, has left the finalizer and a role that this cache lacks.
	hidden := role(w.namespace(), "x")
	w.sync(w.byDefault(anywhere()).For(owner).Add(hidden))
	set := rbac.For(stored(w, owner)).Add(role(far, "x")).Add(role(w.ns, "x"))
	assert.ErrorContains(t, errorOf(set.Sync(w.ctx)), "whose finalizer cannot be removed")
	create(w, clusterBinding(w.ns, "cluster-admin", user(config.Impersonate.UserName)))
	w.eventually("the permission counts", func() bool { return errorOf(set.Sync(w.ctx)) == nil })
	w.sync(set)
	assert.False(t, w.exists(hidden), "the list that was refused has been made")
}

func TestAMemberThatOthersKeepFromTheGarbageCollectorIsWrittenAndFailsWithoutTheFinalizer(t *testing.T) {
	w := newWorld(t)
	operator := w.connect(w.operator(ruleIn(rbacv1.GroupName, "*", "*")), nil)
	var observed []ensure.Result
	rbac := ensure.New(operator, manager, ensure.Manages(&rbacv1.RoleBinding{}), ensure.Observe(func(_ context.Context, r ensure.Result) { observed = append(observed, r) }))
	owner, b := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("old"))
	w.sync(rbac.For(owner).Add(b))
	edit(w, b, func(b *rbacv1.RoleBinding) { b.Finalizers = []string{"example.com/hold"} })

	observed = nil
	result, err := w.syncOfOne(rbac.For(owner).Add(binding(w.ns, "x", "view", user("new"))))
	assert.ErrorContains(t, err, "cannot be given its finalizer")
	assert.Equal(t, "Forbidden", result.Reason())
	assert.Equal(t, []ensure.Operation{ensure.Failed}, operations(observed))
	assert.Equal(t, []string{"new"}, w.boundBy(b))
	assert.ErrorContains(t, errorOf(rbac.For(owner).Keep(b).Sync(w.ctx)), "cannot be given its finalizer")
	w.sync(rbac.For(owner, ensure.WithoutFinalizer()).Add(b))
}

func TestAGrantGoesThoughNoEnsurerManagesItsKindAnyMore(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]func(w *world, owner client.Object){
		"pruning": func(w *world, owner client.Object) {
			w.sync(w.rbac.For(owner).Add(binding(w.ns, "narrow", "view", user("a"))))
		},
		"Finalize": func(w *world, owner client.Object) { w.finalize(w.rbac, owner) },
		"the Collector": func(w *world, owner client.Object) {
			w.delete(edit(w, owner.(*corev1.ConfigMap), func(o *corev1.ConfigMap) { o.Finalizers = nil }))
			w.sweepTwice(w.collector(w.rbac))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner, wide, r := w.owner(w.ns, "owner"), clusterBinding(w.ns, w.ns, user("a")), clusterRole(w.ns, rule("get", "pods"))
			w.sync(w.byDefault(anywhere()).For(owner).Add(wide).Add(r))

			w.rbac = ensure.New(w.client, manager, ensure.Manages(&rbacv1.RoleBinding{}), ensure.Reader(server.admin))
			release(w, owner)
			assert.False(t, w.exists(wide) || w.exists(r))
		})
	}
}

func TestAMemberOfAnUnmanagedKindFailsAloneAndIsKeptAndAnotherEnsurersKindIsLeftToIt(t *testing.T) {
	w := newWorld(t)
	owner, r, b := w.owner(w.ns, "owner"), role(w.ns, "x"), binding(w.ns, "x", "view", user("a"))
	w.sync(w.byDefault().For(owner).Add(r).Add(b).Add(account(w.ns, "unwanted")))
	rbac := ensure.New(w.uncached(), manager, ensure.Manages(&corev1.ServiceAccount{}))
	rbac.With(ensure.Manages(&rbacv1.RoleBinding{}))

	results, err := rbac.For(owner).Add(r).Add(account(w.ns, "new")).Sync(w.ctx)
	assert.ErrorContains(t, err, "ensure.Manages")
	assert.Equal(t, []ensure.Operation{ensure.Failed, ensure.Created, ensure.Deleted}, operations(results))
	assert.True(t, w.exists(r) && w.exists(b))
}

func TestFinalizeCoversAnyNumberOfDerivedEnsurers(t *testing.T) {
	t.Parallel()
	for _, derived := range []string{"at start-up, before a restart", "in each reconcile"} {
		t.Run(derived, func(t *testing.T) {
			w := newWorld(t)
			owner, far := w.owner(w.ns, "owner"), w.namespace()
			trusting := func(base *ensure.Ensurer, name string) *ensure.Ensurer {
				return base.With(ensure.Trust(func(_ ownership.Ref, obj client.Object) bool { return obj.GetName() == name }))
			}
			base, names := newEnsurer(w.uncached()), strings.Split("a b c d e f g h i j k l", " ")
			for _, name := range names {
				w.sync(trusting(base, name).For(owner).Scope(name).Add(binding(far, name, "view", user("a"))))
			}
			var kept []*ensure.Ensurer
			if derived != "in each reconcile" {
				base = newEnsurer(w.uncached())
				for _, name := range names {
					kept = append(kept, trusting(base, name))
				}
			}
			runtime.GC()

			results, err := trusting(base, "l").Finalize(w.ctx, owner)
			require.NoError(t, err)
			assert.Equal(t, names, namesOf(results))
			runtime.KeepAlive(kept)
		})
	}
}

func TestAnEnsurerThatWasDerivedAndDroppedIsFreed(t *testing.T) {
	t.Parallel()
	base := ensure.New(fake.NewClientBuilder().Build(), manager, managesRBAC())
	var policies []weak.Pointer[[64]byte]
	for range 100 {
		state := new([64]byte)
		base.With(ensure.Trust(func(ownership.Ref, client.Object) bool { return state[0] == 0 }))
		policies = append(policies, weak.Make(state))
	}
	runtime.GC()
	assert.Len(t, slices.DeleteFunc(policies, func(p weak.Pointer[[64]byte]) bool { return p.Value() == nil }), 1, "the newest stands for all")
	runtime.KeepAlive(base)
}
