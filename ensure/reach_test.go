package ensure_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func TestANamespacedOwnerLeavesItsNamespaceOnlyByAPolicyAboutThat(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		policy ensure.Option
		leaves bool
	}{
		"no policy":          {nil, false},
		"AtMost":             {atMostPods(), false},
		"Anywhere":           {anywhere(), true},
		"AtMost and another": {ensure.Allow(access.AtMost(rule("get", "pods")), func(context.Context, access.Request) error { return nil }), true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			rbac, owner, far := w.byDefault(test.policy), w.owner(w.ns, "owner"), w.namespace()
			labelledNamespace := labelled(&corev1.Namespace{ObjectMeta: named("", far)}, strs{"a": "b"})
			results, _ := granting(rbac.For(owner), far).Add(clusterRole(w.ns)).Add(secret(far, "x", nil)).Sync(w.ctx)
			for _, obj := range []client.Object{account(far, "single"), labelledNamespace} {
				result, _ := rbac.Ensure(w.ctx, obj, ownedBy(owner), map[bool]ensure.Option{true: ensure.MetadataOnly()}[obj == labelledNamespace])
				results = append(results, result)
			}

			for _, result := range results {
				if test.leaves {
					assert.NoError(t, result.Err)
				} else {
					assert.ErrorIs(t, result.Err, ensure.ErrInvalid)
					assert.ErrorContains(t, result.Err, "give ensure.Allow with access.Namespaces")
				}
			}
			assert.Equal(t, test.leaves, len(w.writes()) > 0)
			w.sync(granting(rbac.For(owner).Scope("near"), w.ns))
			w.sync(granting(rbac.For(w.clusterOwner()), w.namespace()))
		})
	}
}

func TestWithoutAPolicyNothingElsewhereIsRevokedButWhatIsNoLongerWanted(t *testing.T) {
	w := newWorld(t)
	owner, far := w.owner(w.ns, "owner"), w.namespace()
	member, single := binding(far, "member", "view", users("kept", "stale")...), binding(far, "single", "view", users("kept", "stale")...)
	before, after := w.byDefault(anywhere()), w.byDefault()
	w.sync(before.For(owner).Add(member).Add(secret(far, "unwanted", nil)))
	w.expect(ensure.Created)(before.Ensure(w.ctx, single, ensure.OwnedBy(owner), ensure.PruneStale()))

	member.Subjects, single.Subjects = users("kept", "new"), users("kept", "new")
	results, err := after.For(owner).Add(member).Sync(w.ctx)
	assert.ErrorIs(t, err, ensure.ErrInvalid)
	assert.Equal(t, []ensure.Operation{ensure.Failed, ensure.Deleted}, operations(results))
	w.expectError(ensure.ErrInvalid)(after.Ensure(w.ctx, single, ensure.OwnedBy(owner), ensure.PruneStale()))
	assert.Equal(t, []string{"kept"}, w.boundBy(member))
	assert.Equal(t, []string{"kept"}, w.boundBy(single))
	w.expect(ensure.Deleted)(after.EnsureAbsent(w.ctx, single, ensure.OwnedBy(owner)))
}

func TestACacheThatHoldsOnlyConsentingNamespacesRevokesToo(t *testing.T) {
	w := newWorld(t)
	consent := strs{"consents-to": w.ns}
	far := create(w, labelled(&corev1.Namespace{ObjectMeta: named("", w.ns+"-far")}, consent))
	filtered := w.startCache(cache.Options{DefaultLabelSelector: labels.SelectorFromSet(consent)})
	rbac := w.byDefault(ensure.Allow(access.Namespaces(filtered, func(client.Object, *corev1.Namespace) bool { return true })))
	set := granting(rbac.For(w.owner(w.ns, "owner")), far.Name)
	w.sync(set)

	edit(w, far, func(ns *corev1.Namespace) { ns.Labels = nil })
	w.eventually("the cache drops it", func() bool { return filtered.Get(w.ctx, client.ObjectKeyFromObject(far), clone(far)) != nil })
	assert.ErrorIs(t, errorOf(set.Sync(w.ctx)), access.ErrDenied)
	assert.False(t, w.exists(binding(far.Name, "reader", "")))
}

// forge gives obj a claim of the default Set of owner, with this UID.
func forge[T client.Object](w *world, obj T, owner client.Object, uid types.UID) T {
	ref := w.ref(owner)
	ref.UID = uid
	return with(obj, func(o T) {
		require.NoError(w, ownership.Set(o, ownership.Claim{Manager: manager, Owner: ref, Scope: ownership.DefaultScope}))
	})
}

func TestAClaimWithoutTheOwnersUIDIsBelievedOnlyWhereTheOwnerMayWriteOrOnAGrant(t *testing.T) {
	t.Parallel()
	for policyName, policy := range map[string]ensure.Option{"no policy": nil, "OwnNamespace": ensure.Allow(access.OwnNamespace()), "Anywhere": anywhere()} {
		for name, release := range releases() {
			if name == "EnsureAbsent" {
				continue // it is given the name
			}
			t.Run(policyName+", "+name, func(t *testing.T) {
				w := newWorld(t)
				w.rbac = w.byDefault(policy)
				owner, far := w.owner(w.ns, "owner"), w.namespace()
				unproven := []client.Object{forge(w, secret(far, "none", nil), owner, ""), forge(w, configMap(far, "other", nil), owner, "guessed")}
				believed := []client.Object{
					forge(w, secret(far, "proven", nil), owner, owner.UID), forge(w, secret(w.ns, "near", nil), owner, ""),
					forge(w, binding(far, "grant", "view"), owner, "restored"), forge(w, clusterRole(w.ns), owner, ""),
				}
				for _, obj := range slices.Concat(unproven, believed) {
					create(w, obj)
				}

				release(w, owner, nil)
				for _, obj := range unproven {
					assert.Equal(t, policyName != "Anywhere", w.exists(obj), obj.GetName())
				}
				for _, obj := range believed {
					assert.False(t, w.exists(obj), obj.GetName())
				}
			})
		}
	}
}

func TestAdoptMatchingDeletesOnlyWhereTheOwnerMayWrite(t *testing.T) {
	w := newWorld(t)
	owner, far, app := w.owner(w.ns, "owner"), w.namespace(), strs{"app": w.ns}
	elsewhere := []client.Object{create(w, labelled(secret(far, "x", nil), app)), create(w, labelled(binding(far, "x", "view"), app))}
	for _, policy := range []ensure.Option{nil, ensure.Allow(access.OwnNamespace(), access.AtMost())} {
		near := create(w, labelled(role(w.ns, "wider-than-allowed", rule("get", "pods")), app))
		w.expect(ensure.Deleted)(w.syncOfOne(w.byDefault(policy).For(owner, ensure.AdoptMatching(labels.SelectorFromSet(app)))))
		assert.False(t, w.exists(near))
		assert.True(t, w.exists(elsewhere[0]) && w.exists(elsewhere[1]))
	}
}

func TestAdoptMatchingIsRefusedAsADefault(t *testing.T) {
	w := newWorld(t)
	adopting, owner := ensure.AdoptMatching(labels.SelectorFromSet(strs{"app": w.ns})), w.owner(w.ns, "owner")
	for _, rbac := range []*ensure.Ensurer{w.byDefault(adopting), w.byDefault().With(adopting)} {
		assert.ErrorContains(t, errorOf(rbac.For(owner).Sync(w.ctx)), "ensure.AdoptMatching applies only to For")
	}
}

func TestAnUnprovenClaimOnABindingThatTheOperatorMayNotChangeHoldsUpNobody(t *testing.T) {
	t.Parallel()
	for name, roleName := range map[string]string{"a wider role": "cluster-admin", "a missing role": "missing"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			operator := w.connect(w.operator(ruleIn(rbacv1.GroupName, "get,list,create,patch,delete", "rolebindings"), rule("get,patch", "configmaps")), nil)
			rbac := ensure.New(operator, manager, ensure.Manages(&rbacv1.RoleBinding{}))
			stuck := func(name string, knowsUID bool) error {
				owner := create(w, with(configMap(w.ns, name, nil), func(o *corev1.ConfigMap) { o.Finalizers = []string{rbac.FinalizerName()} }))
				uid := map[bool]types.UID{true: owner.UID}[knowsUID]
				create(w, forge(w, held(binding(w.namespace(), "theirs", roleName, user("tenant"))), owner, uid))
				w.delete(owner)
				results, err := rbac.Finalize(w.ctx, stored(w, owner))
				require.Len(t, results, 1)
				assert.Error(t, results[0].Err, "the grant that stays is reported")
				assert.Equal(t, err != nil, w.exists(owner))
				return err
			}
			assert.NoError(t, stuck("forged", false))
			assert.Error(t, stuck("proven", true))
		})
	}
}
