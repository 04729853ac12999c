package ensure_test

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
	"github.com/rbackit/rbackit/ownership"
)

const formerManager = "former-operator"

func succeedsManager() ensure.Option { return ensure.Succeeds(ownership.Claim{Manager: formerManager}) }

// former returns a new Ensurer of the operator as it was called before.
func (w *world) former() *ensure.Ensurer {
	return newUnbounded(w.withoutCache(), formerManager, managesRBAC())
}

// rename is what changes between two releases of an operator. The owner's kind stands in for its API group.
type rename struct{ manager, kind, scope bool }

// stage returns a Set of the old release, the owner in the new one, and the option that joins them. opts are for New.
func (r rename) stage(w *world, name string, opts ...ensure.Option) (old *ensure.Set, formerOwner client.Object, owner *corev1.ConfigMap, succeeds ensure.Option) {
	owner = w.owner(w.ns, name)
	var former ownership.Claim
	formerOwner = owner
	if r.manager {
		former.Manager = formerManager
	}
	if r.kind {
		formerOwner, former.Owner.Kind = create(w, secret(w.ns, name, nil)), "Secret"
	}
	if r.scope {
		former.Scope = "old"
	}
	if len(opts) == 0 {
		opts = []ensure.Option{managesRBAC()}
	}
	rbac := newUnbounded(w.withoutCache(), cmp.Or(former.Manager, manager), opts...)
	return rbac.For(formerOwner).Scope(former.Scope), formerOwner, owner, ensure.Succeeds(former)
}

func forEachRename(t *testing.T, test func(w *world, r rename)) {
	t.Parallel()
	for name, r := range map[string]rename{
		"manager": {manager: true}, "kind": {kind: true}, "scope": {scope: true}, "all": {true, true, true},
	} {
		t.Run(name, func(t *testing.T) { test(newWorldOn(t, name == "all"), r) })
	}
}

// stoppingAfter returns the client of a process that stops after a number of writes, and whether it has.
func (w *world) stoppingAfter(writes int64) (c client.Client, hasStopped func() bool) {
	var sent atomic.Int64
	unlessStopped := func(write func() error) error {
		if sent.Add(1) > writes {
			return errors.New("the process has stopped")
		}
		return write()
	}
	return intercept(w.withoutCache(), interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return unlessStopped(func() error { return c.Create(ctx, obj, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return unlessStopped(func() error { return c.Patch(ctx, obj, patch, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return unlessStopped(func() error { return c.Delete(ctx, obj, opts...) })
		},
	}), func() bool { return sent.Load() > writes }
}

func (w *world) uids(objects ...client.Object) (uids []types.UID) {
	for _, obj := range objects {
		uids = append(uids, w.metadata(obj).UID)
	}
	return uids
}

func TestATakeoverConvergesWhereverItIsStopped(t *testing.T) {
	forEachRename(t, func(w *world, r rename) {
		far := w.namespace()
		// A list of all namespaces would go through the objects of every other test.
		here := []ensure.Option{ensure.InNamespaces(w.ns, far), ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{})}
		for stopAfter, stopped := int64(0), true; stopped; stopAfter++ {
			name := uniqueName("x")
			old, _, owner, succeeds := r.stage(w, name, here...)
			near, away, common := binding(w.ns, name, "view"), binding(far, name, "view"), binding(far, name+"-common", "view")
			theirs, unwanted := create(w, account(far, name, "theirs")), role(far, name)
			add := func(set *ensure.Set, second string) *ensure.Set {
				bound := func(b *rbacv1.RoleBinding) client.Object {
					return with(b, func(b *rbacv1.RoleBinding) { b.Subjects = users("kept", second) })
				}
				return set.Add(bound(near)).Add(bound(away)).Add(bound(common), ensure.Shared()).
					Add(account(far, name, second), ensure.WhenForeign(ensure.Contribute))
			}
			w.sync(add(old, "stale").Add(unwanted))
			for _, b := range []*rbacv1.RoleBinding{near, away, common} {
				edit(w, b, func(b *rbacv1.RoleBinding) { b.Subjects = append(b.Subjects, user("others")) })
			}
			uids := w.uids(near, away, common, theirs)

			doomed, hasStopped := w.stoppingAfter(stopAfter)
			_, _ = add(newUnbounded(doomed, manager, here...).For(stored(w, owner), succeeds), "new").Sync(w.ctx)
			stopped = hasStopped()
			if len(w.claims(away)) > 0 && w.claims(away)[0].Owner == w.ref(owner) {
				require.NotEmpty(w, stored(w, owner).Finalizers, "stopped after %d", stopAfter)
			}

			rbac := newUnbounded(w.withoutCache(), manager, here...)
			w.sync(add(rbac.For(stored(w, owner), succeeds), "new"))
			require.Equal(w, uids, w.uids(near, away, common, theirs), "stopped after %d", stopAfter)
			for _, b := range []*rbacv1.RoleBinding{near, away, common} {
				require.Equal(w, []string{"kept", "others", "new"}, names(stored(w, b).Subjects), "stopped after %d", stopAfter)
			}
			for _, obj := range []client.Object{near, away, common, theirs} {
				claims := w.claims(obj)
				require.Len(w, claims, 1)
				require.Equal(w, ownership.Claim{Owner: w.ref(owner), Manager: manager, Scope: ownership.DefaultScope, Mode: claims[0].Mode}, claims[0])
				require.Len(w, w.metadata(obj).Annotations, 2, "one claim and one record")
			}
			require.Equal(w, account(far, name, "theirs", "new").ImagePullSecrets, stored(w, theirs).ImagePullSecrets)
			require.Equal(w, controlledBy(near, owner).OwnerReferences, stored(w, near).OwnerReferences)
			require.False(w, w.exists(unwanted))
			require.Equal(w, []string{rbac.FinalizerName()}, stored(w, owner).Finalizers)
		}
	})
}

func TestATakeoverComesToRestAndOutlivesTheFormerOwner(t *testing.T) {
	forEachRename(t, func(w *world, r rename) {
		old, formerOwner, owner, succeeds := r.stage(w, "owner")
		w.sync(granting(old, w.ns).Add(account(w.ns, "unwanted")))
		w.settle()
		rbac := newEnsurer(w.client)
		want := []ensure.Operation{ensure.Patched, ensure.Patched, ensure.Deleted}
		assert.Equal(w, want, operations(w.sync(granting(rbac.For(owner, succeeds, ensure.DryRun()), w.ns))))
		assert.Equal(w, want, operations(w.sync(granting(rbac.For(owner, succeeds), w.ns))))
		w.settle()
		w.sync(granting(rbac.For(owner, succeeds), w.ns))
		assert.Empty(w, w.verbs())
		assert.Equal(w, owner.UID, metav1.GetControllerOf(stored(w, role(w.ns, "reader"))).UID)
		if r.kind && !w.isInMemory() {
			w.delete(formerOwner)
			w.awaitGarbageCollector()
			assert.True(w, w.exists(role(w.ns, "reader")))
		}
	})
}

func TestASetTakesOverFromAnotherAPIGroup(t *testing.T) {
	w := newGrantWorld(t)
	owner, b := w.owner(w.ns, "owner"), binding(w.namespace(), "x", "view", user("a"))
	formerOwner := &unstructured.Unstructured{}
	formerOwner.SetKind("ConfigMap")
	formerOwner.SetAPIVersion("old.example.com/v1")
	formerOwner.SetNamespace(w.ns)
	formerOwner.SetName("owner")
	w.sync(w.rbac.For(formerOwner, ensure.WithoutFinalizer()).Add(b))

	assert.ErrorIs(t, errorOf(w.rbac.For(owner).Add(b).Sync(w.ctx)), ensure.ErrNotOwned)
	rbac := w.rbac.With(ensure.Succeeds(ownership.Claim{Owner: ownership.Ref{Group: "old.example.com"}}))
	assert.Empty(t, w.sync(rbac.For(w.owner(w.ns, "unrelated"))), "each owner succeeds its own namesake")
	assert.ElementsMatch(t, []string{"+claim", "-claim", "+record", "-record"}, changes(w.sync(rbac.For(owner).Add(b))[0]))
}

func TestAFormerClaimInAnotherScopeIsNeitherTakenNorPruned(t *testing.T) {
	w := newGrantWorld(t)
	owner, far := w.owner(w.ns, "owner"), w.namespace()
	a, b, single := role(far, "a"), role(far, "b"), role(far, "single")
	former, rbac := w.former(), newEnsurer(w.client, succeedsManager())
	w.sync(former.For(owner).Scope("a").Add(a))
	w.sync(former.For(owner).Scope("b").Add(b))
	w.expect(ensure.Created)(former.Ensure(w.ctx, single, ownedBy(owner)))
	w.settle()

	assert.ErrorIs(t, errorOf(rbac.For(owner).Scope("a").Add(a).Add(b).Sync(w.ctx)), ensure.ErrNotOwned)
	w.sync(rbac.For(owner).Scope("a").Add(a))
	assert.Contains(t, stored(w, owner).Finalizers, former.FinalizerName(), "it still holds b")
	w.settle()
	w.sync(rbac.For(owner).Scope("a").Add(a))
	assert.Empty(t, w.verbs())

	w.sync(rbac.For(owner).Scope("b").Add(b))
	assert.Contains(t, stored(w, owner).Finalizers, former.FinalizerName(), "it still holds what a single call made")
	w.sync(rbac.For(owner).Scope("b").Add(b).Add(single))
	assert.Equal(t, []string{rbac.FinalizerName()}, stored(w, owner).Finalizers)
}

func TestFinalizeReleasesWhatTheFormerHoldsInEveryScope(t *testing.T) {
	w := newGrantWorld(t)
	owner, far, former := w.owner(w.ns, "owner"), w.namespace(), w.former().With(managesData())
	common, key := binding(far, "common", "view", user("other")), secret(far, "key", strs{"key": "1"})
	w.sync(former.For(w.owner(w.ns, "other")).Add(common, ensure.Shared()))
	w.sync(former.For(owner).Scope("a").Add(role(far, "a")).Add(binding(far, "common", "view", user("old")), ensure.Shared()))
	w.sync(former.For(owner).Scope("b").Add(role(far, "b")).Add(key, ensure.Retain()))
	w.sync(w.rbac.For(owner).Add(binding(far, "common", "view", user("new")), ensure.Shared()))

	w.deleteOwner(w.rbac.With(managesData(), ensure.Succeeds(ownership.Claim{Manager: formerManager, Scope: "a"})), owner)
	assert.False(t, w.exists(role(far, "a")))
	assert.False(t, w.exists(role(far, "b")))
	assert.Equal(t, []string{"other"}, w.boundBy(common))
	assert.Len(t, w.claims(common), 1)
	w.assertRetained(key)
}

func TestAFormerClaimJoinsOneThatTheOwnerHasAlready(t *testing.T) {
	w := newGrantWorld(t)
	owner, b := w.owner(w.ns, "owner"), func(names ...string) client.Object { return binding(w.ns, "x", "view", users(names...)...) }
	w.sync(w.former().For(owner).Add(b("old")))
	w.sync(w.rbac.For(owner).Scope("other").Add(b("new"), ensure.WhenForeign(ensure.Contribute)))

	w.sync(w.rbac.For(owner, succeedsManager()))
	assert.Equal(t, []ownership.Claim{{Owner: w.ref(owner), Manager: manager, Scope: "other"}}, w.claims(b()))
	w.sync(w.rbac.For(owner).Scope("other").Add(b("new")))
	assert.Equal(t, []string{"new"}, w.boundBy(b()))
}

func TestWhatTheFormerOwnerControlsIsTakenIfWantedAndNeverPruned(t *testing.T) {
	w := newGrantWorld(t)
	formerOwner, owner := w.owner(w.ns, "former"), w.owner(w.ns, "owner")
	wanted, unwanted := create(w, controlledBy(role(w.ns, "wanted"), formerOwner)), create(w, controlledBy(role(w.ns, "unwanted"), formerOwner))
	w.sync(w.rbac.For(owner, ensure.Succeeds(ownership.Claim{Owner: w.ref(formerOwner)}), ensure.AdoptControlled(wanted)).Add(role(w.ns, "wanted")))
	assert.Equal(t, controlledBy(wanted, owner).OwnerReferences, stored(w, wanted).OwnerReferences)
	assert.Equal(t, unwanted, stored(w, unwanted))
}

func TestAFormerSubjectIsRevokedAlthoughTheTakeoverFails(t *testing.T) {
	w := newGrantWorld(t)
	old, _, owner, succeeds := rename{manager: true, kind: true, scope: true}.stage(w, "owner")
	w.sync(old.Add(binding(w.ns, "x", w.ns, users("kept", "stale")...)))
	_, err := w.syncOfOne(w.rbac.For(owner, succeeds).Add(binding(w.ns, "x", "another", user("kept"))))
	require.ErrorIs(w, err, ensure.ErrImmutable)
	w.awaitGrant("kept", true)
	w.awaitGrant("stale", false)
}

func TestAFormerSubjectGoesBeforeItsRoleGainsRules(t *testing.T) {
	w := newGrantWorld(t)
	owner, r := w.owner(w.ns, "owner"), role(w.ns, "x")
	renamed := with(bindingOf(r, users("kept", "stale")...), func(b *rbacv1.RoleBinding) { b.Name = "old-name" })
	w.sync(w.former().For(owner).Add(r).Add(renamed))
	w.log.Take()
	w.sync(w.rbac.For(owner, succeedsManager()).Add(role(w.ns, "x", rule("get", "pods"))).Add(bindingOf(r, user("kept"))))
	assert.Equal(t, []string{"rolebindings", "roles"}, resourcesOf(w.log.Take(), "patch"))
}

func TestAFormerSubjectThatAdmissionPutsBackStaysOnRecord(t *testing.T) {
	w := newGrantWorld(t)
	owner, b := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("kept"))
	w.sync(w.former().For(owner).Add(binding(w.ns, "x", "view", users("kept", "stale")...)))
	remove := w.mutateWrites(b, alwaysBinding("stale"))
	_, err := w.syncOfOne(w.rbac.For(owner, succeedsManager()).Add(b))
	require.ErrorIs(t, err, ensure.ErrContested)
	remove()
	w.sync(w.rbac.For(owner, succeedsManager()).Add(b))
	assert.Equal(t, []string{"kept"}, w.boundBy(b))
}

func TestAFormerFinalizerStaysWhileATakeoverFails(t *testing.T) {
	w := newGrantWorld(t)
	owner, b := create(w, configMap(w.namespace(), "owner", nil)), binding(w.ns, "x", "view", user("a"))
	w.sync(w.former().For(owner).Add(b))
	w.denyWrites(func(webhook.Request) bool { return true })
	require.Error(t, errorOf(w.rbac.For(owner, succeedsManager()).Add(b).Sync(w.ctx)))
	w.sync(w.rbac.For(owner, succeedsManager()).Keep(b))
	assert.Contains(t, stored(w, owner).Finalizers, w.former().FinalizerName())
}

func TestSingleCallsAndTheCollectorSucceedAFormerManager(t *testing.T) {
	w := newGrantWorld(t)
	owner, former, rbac := w.owner(w.ns, "owner"), w.former(), w.rbac.With(succeedsManager(), ensure.PruneStale())
	for name, owned := range map[string]ensure.Option{"ownerless": nil, "owned": ownedBy(owner)} {
		w.expect(ensure.Created)(former.Ensure(w.ctx, binding(w.ns, name, "view", users("kept", "stale")...), owned, ensure.PruneStale()))
		result := w.expect(ensure.Patched)(rbac.Ensure(w.ctx, binding(w.ns, name, "view", user("kept")), owned))
		assert.Equal(t, []string{"-subject User stale"}, subjectChanges(result))
		assert.Len(t, keysWith(result.Object().GetAnnotations(), "record"), 1)
		w.expect(ensure.Unchanged)(rbac.With(ensure.Succeeds(ownership.Claim{Manager: manager})).Ensure(w.ctx, binding(w.ns, name, "view", user("kept")), owned))
	}

	scoped := w.rbac.With(ensure.Succeeds(ownership.Claim{Manager: formerManager, Scope: "old"}))
	w.sync(former.For(owner).Scope("old").Add(role(w.ns, "member")))
	w.expectError(ensure.ErrNotOwned)(scoped.Ensure(w.ctx, role(w.ns, "member"), ownedBy(owner)))

	w.rbac = former
	w.orphan(clusterRole(w.ns + "-orphan"))
	assert.Empty(t, w.sweepTwice(w.collector(scoped.With(ensure.Reader(server.admin)))))
	assert.Equal(t, []ensure.Operation{ensure.Deleted}, operations(w.sweepTwice(w.collector(rbac.With(ensure.Reader(server.admin))))))
}

func TestAFormerClaimThatIsDistrustedIsNotSucceeded(t *testing.T) {
	w := newGrantWorld(t)
	owner, b := w.owner(w.ns, "owner"), binding(w.namespace(), "x", "view", user("a"))
	w.sync(w.former().For(owner).Add(b))
	forged := edit(w, b, func(b *rbacv1.RoleBinding) { b.Labels["forged"] = "true" })

	rbac := w.rbac.With(succeedsManager(), ensure.Trust(func(_ ownership.Ref, obj client.Object) bool { return obj.GetLabels()["forged"] == "" }))
	assert.ErrorIs(t, errorOf(rbac.For(owner).Add(b).Sync(w.ctx)), ensure.ErrNotOwned)
	w.sync(rbac.For(owner))
	assert.Equal(t, forged, stored(w, b))
}

func TestAStaleCopyOfAnOwnerTakesNothingOver(t *testing.T) {
	w := newGrantWorld(t)
	owner := w.owner(w.ns, "owner")
	w.sync(w.former().For(owner).Add(role(w.ns, "x")))
	stale := with(owner, func(o *corev1.ConfigMap) { o.UID = "an earlier one" })
	w.log.Take()
	assert.ErrorIs(t, errorOf(w.rbac.For(stale, succeedsManager()).Add(account(w.ns, "new")).Sync(w.ctx)), ensure.ErrMissing)
	assert.Empty(t, w.writes())
}

func TestATakeoverFindsWhatTheCacheLacks(t *testing.T) {
	w := newWorld(t)
	owner, far := w.owner(w.ns, "owner"), w.namespace()
	w.sync(w.former().For(owner).Add(role(far, "wanted")).Add(role(far, "unwanted")))
	rbac := newEnsurer(w.connect(server.Config(), w.startCache(cacheOfNothing())), succeedsManager())
	w.sync(rbac.For(owner).Add(role(far, "wanted")))
	assert.False(t, w.exists(role(far, "unwanted")))
}

func TestWhatOneEnsurerMadeForTheFormerOwnerIsPrunedOnce(t *testing.T) {
	w := newWorld(t)
	formerOwner, owner := w.owner(w.ns, "former"), w.owner(w.ns, "owner")
	rbac := newEnsurer(w.connect(server.Config(), w.startCache(cacheOfNothing())))
	w.sync(rbac.For(formerOwner).Add(role(w.ns, "x")))
	succeeds := ensure.Succeeds(ownership.Claim{Owner: ownership.Ref{Name: "former"}})
	assert.Equal(t, []ensure.Operation{ensure.Deleted}, operations(w.sync(rbac.For(owner, succeeds))))
	w.log.Take()
	w.sync(rbac.For(owner, succeeds))
	assert.Empty(t, w.verbs())
}

func TestFinalizeCoversTheFormerManagersOfTheFamilyButNotItsFormerOwners(t *testing.T) {
	w := newWorld(t)
	owner, other, far := w.owner(w.ns, "owner"), w.owner(w.ns, "other"), w.namespace()
	w.sync(w.former().For(owner).Scope("old").Add(role(far, "formers")))
	w.sync(w.rbac.For(other).Add(role(far, "others")))
	w.rbac.With(ensure.Succeeds(ownership.Claim{Manager: formerManager, Scope: "old"}), ensure.Succeeds(ownership.Claim{Manager: manager, Owner: w.ref(other)}))
	w.deleteOwner(w.rbac, owner)
	assert.False(t, w.exists(owner))
	assert.False(t, w.exists(role(far, "formers")))
	assert.True(t, w.exists(role(far, "others")))
}

func TestAFormerFinalizerGivesWayToOneThatCoversWhatSingleCallsTookOver(t *testing.T) {
	t.Parallel()
	for name, opt := range map[string]ensure.Option{"with a finalizer": nil, "without": ensure.WithoutFinalizer()} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner, far, rbac := w.owner(w.ns, "owner"), role(w.namespace(), "far"), newEnsurer(w.uncached(), succeedsManager())
			w.sync(w.former().For(owner).Scope("other").Add(far))
			w.expect(ensure.Patched)(rbac.Ensure(w.ctx, far, ownedBy(owner)))
			w.sync(rbac.For(owner, opt))
			if opt == nil {
				assert.Equal(t, []string{rbac.FinalizerName()}, stored(w, owner).Finalizers)
			} else {
				assert.Empty(t, stored(w, owner).Finalizers)
			}
		})
	}
}

func TestASuccessorWhoseOwnerWasBuiltByHandComesToRest(t *testing.T) {
	w := newWorld(t)
	w.owner(w.ns, "owner")
	far := role(w.namespace(), "far")
	set := func() *ensure.Set {
		return w.rbac.For(configMap(w.ns, "owner", nil), succeedsManager(), ensure.WithoutFinalizer()).Add(far)
	}
	w.sync(set())
	w.settle()
	w.sync(set())
	assert.Empty(t, w.verbs())
}

func TestTheCollectorSweepsForAFormerManagerOnlyTheOwnersThatItWasGivenWith(t *testing.T) {
	w := newWorld(t)
	rbac := w.rbac.With(ensure.Reader(server.admin))
	w.rbac = w.former()
	w.orphan(clusterRole(w.ns + "-orphan"))
	sweep := func(kind string) []ensure.Operation {
		former := ownership.Claim{Manager: formerManager, Owner: ownership.Ref{Kind: kind}}
		return operations(w.sweepTwice(w.collector(rbac.With(ensure.Succeeds(former)))))
	}
	assert.Empty(t, sweep("Secret"))
	assert.Equal(t, []ensure.Operation{ensure.Deleted}, sweep("ConfigMap"))
}
