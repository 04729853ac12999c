package ensure_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func contributing() ensure.Option { return ensure.WhenForeign(ensure.Contribute) }

func TestWhatAContributorHasCreatedStaysForOthersAndGoesWithTheLastIfNothingIsLeft(t *testing.T) {
	t.Parallel()
	for _, age := range []string{"current", "older"} {
		for _, addedByHand := range []bool{true, false} {
			t.Run(fmt.Sprint(age, " claim, added to by hand: ", addedByHand), func(t *testing.T) {
				w := newWorld(t)
				rbac, first, second := w.byDefault(contributing()), w.owner(w.ns, "first"), w.owner(w.ns, "second")
				contribute := func(owner client.Object, opts ...ensure.Option) {
					name := owner.GetName()
					w.sync(rbac.For(owner, opts...).Add(secret(w.ns, "x", strs{name: "1"})).Add(binding(w.ns, "x", "view", user(name))))
				}
				data, b := secret(w.ns, "x", nil), binding(w.ns, "x", "")
				if age == "older" {
					contribute(first, ensure.WhenForeign(ensure.Refuse))
					w.age(data)
					w.age(b)
				}
				contribute(first)
				assert.Empty(t, w.referencedBy(data), "the garbage collector would delete it")
				contribute(second)
				left := []string{}
				if addedByHand {
					left = []string{"admin"}
					edit(w, data, func(s *corev1.Secret) { s.Data["admin"] = []byte("1") })
					edit(w, b, func(b *rbacv1.RoleBinding) { b.Subjects = append(b.Subjects, user("admin")) })
				}

				w.finalize(rbac, first)
				contribute(second, ensure.Exact())
				assert.ElementsMatch(t, append(left, "second"), keysWith(dataOf(stored(w, data)), ""))
				assert.ElementsMatch(t, append(left, "second"), w.boundBy(b))
				w.finalize(rbac, second)
				require.Equal(t, addedByHand, w.exists(data))
				require.Equal(t, addedByHand, w.exists(b))
				if addedByHand {
					assert.Equal(t, left, keysWith(dataOf(stored(w, data)), ""))
					assert.Equal(t, left, w.boundBy(b))
				}
			})
		}
	}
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
}

func TestACallWithoutAnOwnerChangesNothingThatAnotherManagersOwnerReliesOn(t *testing.T) {
	w := newWorld(t)
	owner, theirs, rbac := w.owner(w.ns, "owner"), ensure.New(w.uncached(), "their-operator", managesRBAC(), managesData()), w.byDefault()
	recorded, unrecorded := labelled(secret(w.ns, "recorded", strs{"password": "theirs"}), strs{"tier": "db"}), secret(w.ns, "unrecorded", strs{"password": "theirs"})
	r, b := role(w.ns, "x", rule("get,list", "pods")), binding(w.ns, "x", "view", users("a", "b")...)
	w.sync(theirs.For(owner).Add(recorded, ensure.InitialData("password")).Add(r).Add(b))
	w.expect(ensure.Created)(theirs.Ensure(w.ctx, unrecorded, ensure.OwnedBy(owner), ensure.InitialData("password")))
	w.log.Take()

	for _, name := range []string{"recorded", "unrecorded"} {
		assert.ErrorContains(t, w.errorFrom(ensure.ErrNotOwned)(rbac.EnsureSecret(w.ctx, secret(w.ns, name, strs{"password": "ours"}))), "their-operator")
		w.expectError(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, secret(w.ns, name, nil), ensure.Exact()))
	}
	w.expectError(ensure.ErrNotOwned)(rbac.EnsureMetadata(w.ctx, labelled(recorded, strs{"tier": "web"})))
	w.expectError(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, role(w.ns, "x", rule("*", "pods"))))
	w.expectError(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, role(w.ns, "x", rule("get", "secrets")), ensure.AdditiveRules()))
	assert.Empty(t, w.writes())

	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, secret(w.ns, "recorded", strs{"added": "1"})))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, role(w.ns, "x", rule("get", "pods"))))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view", users("a", "c")...), ensure.Exact()))
	w.expect(ensure.Patched)(theirs.Ensure(w.ctx, secret(w.ns, "recorded", strs{"password": "rotated"})))
	successor := rbac.With(ensure.Succeeds(ownership.Claim{Manager: "their-operator"}))
	w.expect(ensure.Patched)(successor.Ensure(w.ctx, secret(w.ns, "recorded", strs{"password": "again"})))
}

func TestANewSharerChangesNeitherTheRulesNorTheValuesOfTheOthers(t *testing.T) {
	w := newWorld(t)
	rbac, first, second := w.byDefault(ensure.Shared()), w.owner(w.ns, "first"), w.owner(w.ns, "second")
	r, data := role(w.ns, "x", rule("get,list", "pods")), labelled(secret(w.ns, "x", strs{"key": "1"}), strs{"tier": "db"})
	w.sync(rbac.For(first).Add(r).Add(data))
	before := []client.Object{w.reread(r), w.reread(data)}

	for _, other := range []client.Object{
		role(w.ns, "x", rule("*", "pods")), role(w.ns, "x", rule("get", "pods")), secret(w.ns, "x", strs{"key": "2"}), labelled(data, strs{"tier": "web"}),
	} {
		w.expectError(ensure.ErrNotOwned)(w.syncOfOne(rbac.For(second).Add(other)))
	}
	assert.Equal(t, before, []client.Object{w.reread(r), w.reread(data)})

	w.sync(rbac.For(second).Add(role(w.ns, "x", rule("list", "pods"), rule("get", "pods"))).Add(secret(w.ns, "x", strs{"own": "1"})))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, role(w.ns, "x", rule("get", "pods")), ensure.OwnedBy(second)))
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
