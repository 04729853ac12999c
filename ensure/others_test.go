package ensure_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func contributing() ensure.Option { return ensure.WhenForeign(ensure.Contribute) }

func TestWhatAContributorHasCreatedStaysForOthersAndGoesWithTheLastIfNothingIsLeft(t *testing.T) {
	w := newWorld(t)
	rbac, first, second := w.byDefault(contributing()), w.owner(w.ns, "first"), w.owner(w.ns, "second")
	for _, owner := range []*corev1.ConfigMap{first, second} {
		w.sync(rbac.For(owner).Add(secret(w.ns, "x", strs{owner.Name: "1"})).Add(binding(w.ns, "x", "view", user(owner.Name))))
	}
	data, b := secret(w.ns, "x", nil), binding(w.ns, "x", "")
	assert.Empty(t, w.referencedBy(data), "the garbage collector would delete it")
	edit(w, data, func(s *corev1.Secret) { s.Data["admin"] = []byte("1") })

	w.finalize(rbac, first)
	assert.Equal(t, []string{"second"}, w.boundBy(b))
	w.finalize(rbac, second)
	assert.False(t, w.exists(b))
	assert.Equal(t, strs{"admin": "1"}, dataOf(stored(w, data)))
}

func TestTheContributorThatCreatedAnObjectMayChangeItAndNobodyTakesIt(t *testing.T) {
	w := newWorld(t)
	rbac, creator, other := w.byDefault(contributing()), w.owner(w.ns, "creator"), w.owner(w.ns, "other")
	w.sync(rbac.For(creator).Add(role(w.ns, "x", rule("get", "pods"))).Add(binding(w.ns, "x", "view")))
	changed := role(w.ns, "x", rule("list", "pods"))
	results := w.sync(rbac.For(creator).Add(changed).Add(binding(w.ns, "x", "edit"), ensure.Recreate()))
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Recreated}, operations(results))

	w.expectError(ensure.ErrNotOwned)(w.syncOfOne(rbac.For(other).Add(changed, ensure.WhenForeign(ensure.Adopt))))
	w.expectError(ensure.ErrNotOwned)(rbac.EnsureAbsent(w.ctx, changed))
	w.sync(rbac.For(other).Add(labelled(changed, strs{"a": "b"})))
	w.finalize(rbac, creator)
	assert.False(t, w.exists(changed), "a role goes with its creator")
}

func TestAContributorNeverDeletesTheDefaultAccountANamespaceOrDataThatItsCacheHides(t *testing.T) {
	t.Parallel()
	t.Run("the default account", func(t *testing.T) {
		w, owner := &world{T: t, ctx: t.Context()}, configMap("ns", "owner", nil) // the real cluster would create it first
		rbac := ensure.New(fake.NewClientBuilder().WithObjects(owner).Build(), manager, managesRBAC(), contributing())
		w.sync(rbac.For(owner).Add(account("ns", "default", "registry")).Add(account("ns", "other")))
		assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Deleted}, operations(w.sync(rbac.For(owner))))
	})
	t.Run("a Namespace", func(t *testing.T) {
		w := newWorld(t)
		ns, owner := &corev1.Namespace{ObjectMeta: named("", w.ns+"-made")}, w.clusterOwner()
		rbac := w.byDefault(contributing(), ensure.Manages(ns), ensure.MergeWith(func(_, _ *corev1.Namespace) error { return nil }))
		w.sync(rbac.For(owner).Add(ns))
		w.sync(rbac.For(owner))
		assert.False(t, w.isDeleted(ns))
	})
	t.Run("hidden data", func(t *testing.T) {
		w := newWorld(t)
		rbac := w.behindTrimmingCache(func(obj client.Object) {
			if s, ok := obj.(*corev1.Secret); ok {
				delete(s.Data, "admin")
			}
		})
		owner, data := w.owner(w.ns, "owner"), secret(w.ns, "x", strs{"ours": "1"})
		w.expect(ensure.Created)(rbac.Ensure(w.ctx, data, ownedBy(owner), contributing()))
		edited := edit(w, data, func(s *corev1.Secret) { s.Data["admin"] = []byte("1") })
		w.eventually("the cache has the edit", func() bool {
			result, _ := rbac.Ensure(w.ctx, data, ownedBy(owner), contributing())
			return result.Object().GetResourceVersion() == edited.ResourceVersion
		})
		w.expect(ensure.Patched)(rbac.EnsureAbsent(w.ctx, data, ownedBy(owner)))
		assert.Equal(t, strs{"admin": "1"}, dataOf(stored(w, data)))
	})
}

func TestACreatorLeavesTheKeysThatASecretsTypeCallsFor(t *testing.T) {
	w := newWorld(t)
	rbac, owner := w.byDefault(contributing()), w.owner(w.ns, "owner")
	tls := with(secret(w.ns, "x", strs{"tls.crt": "c", "tls.key": "k", "extra": "1"}), func(s *corev1.Secret) { s.Type = corev1.SecretTypeTLS })
	w.sync(rbac.For(owner).Add(tls))
	edit(w, tls, func(s *corev1.Secret) { s.Data["ca.crt"] = []byte("theirs") })
	w.finalize(rbac, owner)
	assert.Equal(t, []string{"ca.crt", "tls.crt", "tls.key"}, keysWith(dataOf(stored(w, tls)), ""))

	tls.Name = "inherited"
	creator, heir := w.owner(w.ns, "creator"), w.owner(w.ns, "heir")
	w.sync(rbac.For(creator).Add(tls))
	w.sync(rbac.For(heir).Add(secret(w.ns, tls.Name, strs{"ca.crt": "1"})))
	w.finalize(rbac, creator)
	w.finalize(rbac, heir)
	assert.False(t, w.exists(tls), "those keys are not somebody else's")
}

func TestACallWithoutAnOwnerChangesNothingThatAnotherManagersOwnerReliesOn(t *testing.T) {
	w := newWorld(t)
	theirs, rbac := ensure.New(w.uncached(), "their-operator", managesData()), w.byDefault()
	password := func(value string) client.Object { return secret(w.ns, "x", strs{"password": value}) }
	w.sync(theirs.For(w.owner(w.ns, "owner")).Add(password("theirs"), ensure.InitialData("password")))
	w.log.Take()

	assert.ErrorContains(t, w.errorFrom(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, password("ours"))), "their-operator")
	assert.Empty(t, w.writes())
	w.expect(ensure.Patched)(theirs.Ensure(w.ctx, password("rotated")))
	w.expect(ensure.Patched)(rbac.With(ensure.Succeeds(ownership.Claim{Manager: "their-operator"})).Ensure(w.ctx, password("again")))
}

func TestANewSharerDoesNotChangeTheRulesOfTheOthers(t *testing.T) {
	w := newWorld(t)
	rbac, second, r := w.byDefault(ensure.Shared()), w.owner(w.ns, "second"), role(w.ns, "x", rule("get,list", "pods"))
	w.sync(rbac.For(w.owner(w.ns, "first")).Add(r))
	before := stored(w, r)

	w.expectError(ensure.ErrNotOwned)(w.syncOfOne(rbac.For(second).Add(role(w.ns, "x", rule("*", "pods")))))
	assert.Equal(t, before, stored(w, r))
	w.expect(ensure.Patched)(w.syncOfOne(rbac.For(second).Add(r)))
}

func TestNoSnapshotOfAnotherObjectIsWrittenNorTheTrackingKeysOfALiveCopy(t *testing.T) {
	w := newApplyWorld(t)
	snapshots := strs{corev1.LastAppliedConfigAnnotation: `{"data":{"tls.key":"cHJpdmF0ZQ=="}}`, "kapp.k14s.io/original": "{}"}
	marks := strs{
		"argocd.argoproj.io/tracking-id": "app", "app.kubernetes.io/instance": "app", "kustomize.toolkit.fluxcd.io/name": "app",
		"meta.helm.sh/release-name": "app", "app.kubernetes.io/managed-by": "Helm", "kapp.k14s.io/app": "1", "applyset.kubernetes.io/part-of": "x", "own": "1",
	}
	annotations := maps.Clone(marks)
	maps.Copy(annotations, snapshots)
	for _, fresh := range []client.Object{secret(w.ns, "fresh", strs{"ca.crt": "public"}), w.deployment()} {
		fresh = annotated(labelled(fresh, marks), annotations)
		created := w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, fresh)).Object()
		assert.Equal(t, marks, usersKeys(created.GetAnnotations()))
		assert.Equal(t, marks, created.GetLabels())

		liveCopy := with(fresh, func(o client.Object) { o.SetName("copy"); o.SetUID(created.GetUID()) })
		copied := w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, liveCopy)).Object()
		assert.Equal(t, strs{"own": "1"}, usersKeys(copied.GetAnnotations()))
		assert.Equal(t, strs{"own": "1"}, copied.GetLabels())
	}
}

func TestExactRemovesASecretOrPullSecretFromBeforeTheFirstRecord(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	old := create(w, with(controlledBy(account(w.ns, "x", "wanted", "stale"), owner), func(a *corev1.ServiceAccount) {
		a.Secrets = []corev1.ObjectReference{{Name: "stale"}}
	}))
	w.sync(w.byDefault().For(owner, ensure.Exact()).Add(account(w.ns, "x", "wanted")))
	assert.Equal(t, account("", "", "wanted").ImagePullSecrets, stored(w, old).ImagePullSecrets)
	assert.Empty(t, stored(w, old).Secrets)
}
