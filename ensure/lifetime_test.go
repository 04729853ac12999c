package ensure_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func referenceTo(m *corev1.ConfigMap) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: m.Name, UID: m.UID}
}

func (w *world) referencedBy(obj client.Object) (owners []string) {
	for _, ref := range w.metadata(obj).OwnerReferences {
		owners = append(owners, ref.Name)
	}
	return owners
}

func TestAGrantThatGarbageCollectionWouldLeaveGoesWithItsOwner(t *testing.T) {
	t.Parallel()
	for cause, pin := range map[string]func(w *world, obj client.Object){
		"a second owner": func(w *world, obj client.Object) {
			obj.SetOwnerReferences(append(obj.GetOwnerReferences(), referenceTo(w.owner(w.ns, uniqueName("second")))))
		},
		"a finalizer": func(_ *world, obj client.Object) { obj.SetFinalizers([]string{"example.com/hold"}) },
	} {
		for _, way := range []string{"desired", "added", "kept", "failed", "adopted"} {
			t.Run(cause+" on a member that is "+way, func(t *testing.T) {
				w := newWorldOn(t, way == "desired")
				w.rbac = newEnsurer(w.withoutCache())
				r := role(w.ns, "x", rule("get", w.ns))
				b := bindingOf(r, user("alice"))
				for _, member := range []client.Object{r, b} {
					owner := w.owner(w.ns, uniqueName("owner"))
					set := w.rbac.For(owner, ensure.WhenForeign(ensure.Adopt))
					switch way {
					case "desired":
						set.Add(with(member, func(obj client.Object) { pin(w, obj) }))
					case "adopted":
						create(w, with(member, func(obj client.Object) { pin(w, obj) }))
						set.Add(member)
					default:
						live := w.sync(w.rbac.For(owner).Add(member))[0].Object()
						require.Empty(t, stored(w, owner).Finalizers)
						pin(w, live)
						require.NoError(t, w.admin().Update(w.ctx, live))
					}
					switch way {
					case "added":
						set.Add(member)
					case "kept":
						set.Keep(member)
					case "failed":
						set.Add(labelled(member, strs{"": ""}))
					}
					_, err := set.Sync(w.ctx)
					require.Equal(t, way == "failed", err != nil, "%v", err)
					require.Equal(t, []string{w.rbac.FinalizerName()}, stored(w, owner).Finalizers, "%T", member)

					switch {
					case member != client.Object(b):
					case w.isInMemory():
						w.deleteOwner(w.rbac, owner)
						assert.True(t, !w.exists(b) || len(stored(w, b).Subjects) == 0, "it grants nothing")
					default:
						w.awaitGrant("alice", true)
						w.deleteOwner(w.rbac, owner)
						w.awaitGrant("alice", false)
					}
				}
			})
		}
	}
}

func TestAThirdPartysFinalizerMattersOnlyOnRolesAndBindings(t *testing.T) {
	w := newGrantWorld(t)
	plain, shared := w.owner(w.ns, "plain"), w.owner(w.ns, "shared")
	w.sync(w.rbac.For(plain).Add(held(account(w.ns, "held"))))
	assert.Empty(t, stored(w, plain).Finalizers)
	w.sync(w.rbac.For(shared).Add(with(account(w.ns, "shared"), func(a *corev1.ServiceAccount) {
		a.OwnerReferences = []metav1.OwnerReference{referenceTo(plain)}
	})))
	assert.NotEmpty(t, stored(w, shared).Finalizers)
}

func TestWithoutFinalizerAlsoHoldsForAMemberThatAThirdPartyKeeps(t *testing.T) {
	w := newGrantWorld(t)
	owner := w.owner(w.ns, "owner")
	w.sync(w.rbac.For(owner, ensure.WithoutFinalizer()).Add(held(role(w.ns, "x"))))
	assert.Empty(t, stored(w, owner).Finalizers)
}

func TestAnOperatorThatCouldNotFinalizeFailsAndAddsNoFinalizer(t *testing.T) {
	w := newWorld(t)
	owner, r := w.owner(w.ns, "owner"), role(w.ns, "x")
	w.sync(w.rbac.For(owner).Add(r))
	edit(w, r, func(r *rbacv1.Role) { r.Finalizers = []string{"example.com/hold"} })
	const allButList = "get,create,patch,delete"
	rbac := newEnsurer(w.connect(w.operator(rule(allButList, "*"), ruleIn(rbacv1.GroupName, allButList, "*")), server.cache))
	w.settle()

	assert.ErrorContains(t, errorOf(rbac.For(owner).Add(r).Sync(w.ctx)), "cannot list them for clean-up")
	assert.Empty(t, stored(w, owner).Finalizers)
}

func TestSyncRemovesTheFinalizerOnlyWhenNoSetOfTheOperatorCanWantIt(t *testing.T) {
	w := newGrantWorld(t)
	owner, far := create(w, held(configMap(w.ns, "owner", nil))), role(w.namespace(), "x")
	w.sync(w.rbac.For(owner).Add(far))
	upgraded := newUnbounded(w.uncached(), manager, managesRBAC(), ensure.WithoutFinalizer())
	for name, set := range map[string]*ensure.Set{
		"With":      w.rbac.With(ensure.WithoutFinalizer()).For(owner).Add(far),
		"For":       w.rbac.For(owner, ensure.WithoutFinalizer()).Add(far),
		"Add":       w.rbac.For(owner).Add(far, ensure.WithoutFinalizer()),
		"a dry run": upgraded.For(owner, ensure.DryRun()).Add(far),
	} {
		w.sync(set)
		require.Len(t, stored(w, owner).Finalizers, 2, name)
	}

	w.sync(upgraded.For(owner).Add(far))
	require.Equal(t, []string{"example.com/hold"}, stored(w, owner).Finalizers)
	assert.Equal(t, []string{"example.com/hold"}, owner.Finalizers)
	assert.True(t, w.exists(far))
	w.log.Take()
	w.sync(upgraded.For(owner).Add(far))
	assert.Empty(t, w.writes())
}

func TestASharersAnchorLeavesWithTheLastClaimThatNamesIt(t *testing.T) {
	forEachBindingKind(t, func(w *world, bind bindFunc) {
		anchor := create(w, clusterRole(w.ns+"-anchor"))
		first, second := w.owner(w.ns, "first"), w.owner(w.ns, "second")
		w.sync(w.rbac.For(w.owner(w.ns, "stays")).Add(bind(user("stays")), ensure.Shared()))
		for _, owner := range []client.Object{first, second} {
			w.sync(w.rbac.For(owner).Add(bind(user(owner.GetName())), ensure.Shared(), ensure.Anchor(anchor)))
		}
		w.sync(w.rbac.For(first))
		assert.Equal(w, []string{anchor.Name}, w.referencedBy(bind()))
		w.finalize(w.rbac, second)
		require.Empty(w, w.referencedBy(bind()))

		w.delete(anchor)
		w.awaitGarbageCollector()
		assert.Equal(w, []string{"stays"}, w.boundBy(bind()))
	})
}

func TestAnAnchorsReferenceGoesWhenItsClaimNoLongerNamesIt(t *testing.T) {
	w := newGrantWorld(t)
	owner, old, next := w.owner(w.ns, "owner"), create(w, clusterRole(w.ns+"-old")), create(w, clusterRole(w.ns+"-next"))
	for name, test := range map[string]struct {
		opts []ensure.Option
		want []string
	}{
		"dropped":   {[]ensure.Option{ensure.Shared()}, nil},
		"changed":   {[]ensure.Option{ensure.Shared(), ensure.Anchor(next)}, []string{next.Name}},
		"exclusive": {[]ensure.Option{ensure.Anchor(old)}, []string{owner.Name}},
		"labelled":  {[]ensure.Option{ensure.MetadataOnly()}, []string{old.Name}},
	} {
		rbac, r := w.rbac.With(ownedBy(owner)), role(w.ns, name)
		w.expect(ensure.Created)(rbac.Ensure(w.ctx, r, ensure.Shared(), ensure.Anchor(old)))
		w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(r, strs{"a": "1"}), test.opts...))
		assert.Equal(t, test.want, w.referencedBy(r), name)
		w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, labelled(r, strs{"a": "1"}), test.opts...))
	}
}

func TestAnOlderClaimIsRewrittenOnceAndThenNamesItsAnchor(t *testing.T) {
	w := newGrantWorld(t)
	owner, anchor, r := w.owner(w.ns, "owner"), create(w, clusterRole(w.ns+"-anchor")), role(w.namespace(), "x")
	create(w, with(r, func(r *rbacv1.Role) {
		r.OwnerReferences = []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: anchor.Name, UID: anchor.UID}}
		require.NoError(t, ownership.Set(r, ownership.Claim{Owner: w.ref(owner), Manager: manager}))
	}))
	rbac := w.rbac.With(ownedBy(owner), ensure.Anchor(anchor))
	w.age(r)
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, r))
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, r))
	assert.Equal(t, []string{"patch"}, w.writes())

	annotations := stored(w, r).Annotations
	require.Len(t, annotations, 1)
	var claim map[string]any
	require.NoError(t, json.Unmarshal([]byte(annotations[keysWith(annotations, "rbackit")[0]]), &claim))
	assert.Contains(t, claim, "anchor")
	assert.EqualValues(t, 1, claim["format"])
}

func TestAnAnchorMayBeOneOfTheSharers(t *testing.T) {
	t.Parallel()
	for name, anchorsItself := range map[string]bool{"of others only": false, "and its own": true} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorld(t)
			config, second := create(w, clusterRole(w.ns+"-config")), create(w, clusterRole(w.ns+"-second"))
			rbac, shared := w.rbac.With(ensure.Shared()), binding(w.ns, "x", "view", user("a"))
			var own ensure.Option
			if anchorsItself {
				own = ensure.Anchor(config)
			}
			sets := []*ensure.Set{
				rbac.For(w.owner(w.ns, "tenant"), ensure.Anchor(config)).Add(shared),
				rbac.For(config, own).Add(shared),
				rbac.For(second, ensure.Anchor(second)).Add(shared),
			}
			for _, set := range sets {
				w.sync(set)
			}
			w.log.Take()
			for _, set := range sets {
				assert.Equal(t, []ensure.Operation{ensure.Unchanged}, operations(w.sync(set)))
			}
			assert.Empty(t, w.writes())

			w.sync(rbac.For(config, own))
			assert.Equal(t, []string{config.Name, second.Name}, w.referencedBy(shared), "the tenant still needs it")
			w.sync(rbac.For(second))
			assert.Equal(t, []string{config.Name}, w.referencedBy(shared))
		})
	}
}

func TestAnOwnerThatStartsToShareAndIsItsOwnAnchorControlsNoMore(t *testing.T) {
	w := newGrantWorld(t)
	owner, r := create(w, clusterRole(w.ns+"-config")), role(w.ns, "x")
	w.sync(w.rbac.For(owner, ensure.Anchor(owner)).Add(r))
	require.NotNil(t, metav1.GetControllerOf(stored(w, r)))
	w.sync(w.rbac.For(owner, ensure.Anchor(owner), ensure.Shared()).Add(r))
	assert.Equal(t, []string{owner.Name}, w.referencedBy(r))
	assert.Nil(t, metav1.GetControllerOf(stored(w, r)))
}

func TestAnAnchorThatIsDroppedStaysTheControllerThatTheUserMadeIt(t *testing.T) {
	w := newGrantWorld(t)
	owner, anchor, r := w.owner(w.namespace(), "owner"), create(w, clusterRole(w.ns+"-anchor")), role(w.ns, "x")
	r.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(anchor, rbacv1.SchemeGroupVersion.WithKind("ClusterRole"))}
	w.sync(w.rbac.For(owner, ensure.Anchor(anchor)).Add(r))
	w.sync(w.rbac.For(owner).Add(r))
	assert.Equal(t, r.OwnerReferences, stored(w, r).OwnerReferences)
}

func TestAnAnchorThatIsAMemberDoesNotReferToItself(t *testing.T) {
	w := newGrantWorld(t)
	anchor := create(w, clusterRole(w.ns+"-anchor"))
	set := w.rbac.For(w.owner(w.ns, "owner"), ensure.Anchor(anchor), ensure.WhenForeign(ensure.Adopt)).Add(clusterRole(anchor.Name))
	w.sync(set)
	assert.Empty(t, w.referencedBy(anchor))
	assert.NotContains(t, fmt.Sprint(stored(w, anchor).Annotations), `"anchor":`)
	assert.Equal(t, []ensure.Operation{ensure.Unchanged}, operations(w.sync(set)))
}

func TestAMergeFunctionCannotGiveASharedObjectToOneSharer(t *testing.T) {
	t.Parallel()
	for name, loose := range map[string]bool{"typed": false, "Unstructured": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			rbac := w.rbac.With(ensure.Shared(), ensure.MergeWith(func(live, desired client.Object) error {
				live.SetOwnerReferences(desired.GetOwnerReferences())
				return nil
			}))
			owners := []client.Object{w.owner(w.ns, "a"), w.owner(w.ns, "b")}
			for i, want := range []ensure.Operation{ensure.Created, ensure.Patched, ensure.Unchanged, ensure.Unchanged} {
				owner, desired := owners[i%2], client.Object(service(w.ns, nil))
				desired.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))})
				if loose {
					desired = w.loose(desired)
				}
				w.expect(want)(rbac.Ensure(w.ctx, desired, ownedBy(owner)))
				assert.Empty(t, w.referencedBy(service(w.ns, nil)))
			}
		})
	}
}

func TestAMergeFunctionCannotRemoveOrSpreadClaimsAndReferences(t *testing.T) {
	t.Parallel()
	for name, merge := range map[string]func(live, desired *corev1.Service, constant strs){
		"desired's labels twice": func(live, desired *corev1.Service, _ strs) {
			live.Labels, live.Spec.Selector = desired.Labels, desired.Labels
		},
		"a map of the operator's": func(live, _ *corev1.Service, constant strs) {
			live.Labels, live.Annotations, live.Spec.Selector = constant, constant, constant
		},
		"the live labels": func(live, _ *corev1.Service, _ strs) { live.Spec.Selector = live.Labels },
		"desired's references": func(live, desired *corev1.Service, _ strs) {
			live.OwnerReferences, live.Spec.Selector = desired.OwnerReferences, desired.Spec.Selector
		},
	} {
		for _, anchored := range []bool{false, true} {
			t.Run(name+map[bool]string{true: ", anchored"}[anchored], func(t *testing.T) {
				w := newWorldOn(t, name == "desired's references")
				w.rbac = newEnsurer(w.withoutCache())
				constant, desired := strs{"app": "b"}, labelled(service(w.ns, strs{"app": "b"}), strs{"app": "b"})
				owner := w.owner(w.ns, "owner")
				rbac, reference := w.rbac.With(ownedBy(owner), ensure.PruneStale()), owner.Name
				if anchored {
					rbac, reference = rbac.With(ensure.Shared(), ensure.Anchor(create(w, clusterRole(w.ns)))), w.ns
				}
				rbac = rbac.With(ensure.MergeWith(func(live, desired *corev1.Service) error {
					merge(live, desired, constant)
					return nil
				}))
				w.expect(ensure.Created)(rbac.Ensure(w.ctx, labelled(service(w.ns, strs{"app": "a"}), strs{"app": "a"})))
				w.expect(ensure.Patched)(rbac.Ensure(w.ctx, desired))

				assert.Equal(t, strs{"app": "b"}, stored(w, desired).Spec.Selector)
				assert.Equal(t, []string{reference}, w.referencedBy(desired))
				assert.Len(t, w.claims(desired), 1)
				assert.Equal(t, strs{"app": "b"}, constant)
				assert.Equal(t, strs{"app": "b"}, desired.Labels)
				w.log.Take()
				w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, desired))
				assert.Empty(t, w.writes())
			})
		}
	}
}

func TestACopyOfAnEarlierOwnerOfThatNameWritesAndReleasesNothing(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(w *world, stale client.Object, member client.Object){
		"Finalize": func(w *world, stale, _ client.Object) { w.finalize(w.rbac, stale) },
		"a Sync of a deleted copy": func(w *world, stale, _ client.Object) {
			stale.SetDeletionTimestamp(&metav1.Time{Time: time.Now()})
			w.sync(w.rbac.For(stale))
		},
		"an empty Sync": func(w *world, stale, _ client.Object) { _, _ = w.rbac.For(stale).Sync(w.ctx) },
		"a Sync with members": func(w *world, stale, member client.Object) {
			results, _ := w.rbac.For(stale).Add(role(w.ns, "new")).Add(member).Sync(w.ctx)
			require.Len(w, results, 2)
			for _, result := range results {
				w.expectError(ensure.ErrMissing)(result, result.Err)
			}
		},
	} {
		for mode, option := range map[string]ensure.Option{"exclusive": nil, "shared": ensure.Shared()} {
			for _, kind := range []string{"RoleBinding", "ClusterRoleBinding"} {
				t.Run(name+", "+mode+", "+kind, func(t *testing.T) {
					w := newWorldOn(t, mode == "exclusive" && kind == "ClusterRoleBinding")
					w.rbac = newEnsurer(w.withoutCache(), option)
					bind := func(name string) client.Object {
						if kind == "RoleBinding" {
							return binding(w.ns, "x", "view", user(name))
						}
						return clusterBinding(w.ns, "view", user(name))
					}
					stale := w.owner(w.ns, "owner")
					w.delete(stale)
					stale.Finalizers = []string{w.rbac.FinalizerName()}
					current := w.sync(w.rbac.For(w.owner(w.ns, "owner")).Add(bind("current")))[0].Object()
					w.log.Take()

					call(w, stale, bind("former"))
					require.Empty(t, w.log.Take().Writes())
					assert.Equal(t, current.GetResourceVersion(), w.metadata(current).ResourceVersion)
				})
			}
		}
	}
}

func TestTheCurrentOwnerTakesOverAndReleasesWhatAnEarlierOneClaimed(t *testing.T) {
	w := newGrantWorld(t)
	rbac, former, far := w.rbac.With(ensure.WithoutFinalizer()), w.owner(w.ns, "owner"), w.namespace()
	w.sync(rbac.For(former).Add(role(far, "wanted")).Add(role(far, "unwanted")))
	w.sync(rbac.For(former).Scope("other").Add(role(far, "other")))
	w.delete(former)
	current := w.owner(w.ns, "owner")
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Deleted}, operations(w.sync(rbac.For(current).Add(role(far, "wanted")))))
	w.finalize(rbac, current)
	assert.False(t, w.exists(role(far, "wanted")))
	assert.False(t, w.exists(role(far, "other")))
}

func TestNothingIsCreatedForAFinalizedOwnerForFiveMinutes(t *testing.T) {
	withFakeClock(t, func(w *clockedWorld) {
		before := w.put(held(configMap("ns", "owner", nil)))
		deleting := clone(before)
		require.NoError(w, w.store.Delete(w.ctx, deleting))
		require.NoError(w, w.store.Get(w.ctx, client.ObjectKeyFromObject(deleting), deleting))
		w.finalize(w.rbac, deleting)

		time.Sleep(5*time.Minute - time.Second)
		assert.ErrorIs(w, w.expect(ensure.Skipped)(w.syncOfOne(w.rbac.For(before).Add(role("ns", "x")))).Err, ensure.ErrTerminating)
		w.expectError(ensure.ErrTerminating)(w.rbac.With(ownedBy(before)).Ensure(w.ctx, clusterRole("x")))
		successor := with(before, func(o client.Object) { o.SetUID("successor") })
		w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, clusterRole("y"), ownedBy(successor)))

		time.Sleep(2 * time.Second)
		w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, clusterRole("x"), ownedBy(before)))
	})
}

func TestFinalizeHoldsUpNoCreateUnlessAKnownOwnerIsReallyGoing(t *testing.T) {
	withFakeClock(t, func(w *clockedWorld) {
		deleting := func(owner client.Object) client.Object {
			return with(owner, func(o client.Object) { o.SetDeletionTimestamp(&metav1.Time{Time: time.Now()}) })
		}
		alive, rehearsed, withoutUID := w.put(configMap("ns", "alive", nil)), w.put(configMap("ns", "rehearsed", nil)), configMap("ns", "no-uid", nil)
		w.finalize(w.rbac, alive)
		w.finalize(w.rbac.With(ensure.DryRun()), deleting(rehearsed))
		w.finalize(w.rbac, deleting(withoutUID))
		for _, owner := range []client.Object{alive, rehearsed, withoutUID} {
			w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, clusterRole(owner.GetName()), ownedBy(owner)))
		}
	})
}

func TestFinalizeCoversTheKindsOfRelatedEnsurersWithTheirTrustAndReader(t *testing.T) {
	t.Parallel()
	for name, finalizer := range map[string]func(base *ensure.Ensurer) *ensure.Ensurer{
		"the base":  func(base *ensure.Ensurer) *ensure.Ensurer { return base },
		"a sibling": func(base *ensure.Ensurer) *ensure.Ensurer { return base.With(ensure.Manages(&corev1.Service{})) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorld(t)
			owner, far := w.owner(w.ns, "owner"), w.namespace()
			var listed []string
			reader := intercept(w.uncached(), interceptor.Funcs{
				List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
					gvk, _ := c.GroupVersionKindFor(list)
					listed = append(listed, strings.TrimSuffix(gvk.Kind, "List"))
					return c.List(ctx, list, opts...)
				},
			})
			derived := w.rbac.With(ensure.Manages(&corev1.Secret{}), ensure.Reader(reader),
				ensure.Trust(func(_ ownership.Ref, dependent client.Object) bool { return dependent.GetName() != "forged" }))
			w.sync(derived.For(owner).Add(secret(far, "x", nil)))
			forged := create(w, with(secret(far, "forged", nil), func(s *corev1.Secret) {
				require.NoError(t, ownership.Set(s, ownership.Claim{Owner: w.ref(owner), Manager: manager}))
			}))
			listed = nil

			w.finalize(finalizer(w.rbac), owner)
			assert.False(t, w.exists(secret(far, "x", nil)))
			assert.True(t, w.exists(forged))
			assert.Contains(t, listed, "Secret")
		})
	}
}

func TestFinalizeTrustsWhatARelatedEnsurerOfTheSameKindDoes(t *testing.T) {
	w := newGrantWorld(t)
	owner, far := w.owner(w.ns, "owner"), w.namespace()
	trusting := func(name string) *ensure.Ensurer {
		return w.rbac.With(ensure.Trust(func(_ ownership.Ref, dependent client.Object) bool { return dependent.GetName() == name }))
	}
	a, b := trusting("a"), trusting("b")
	w.sync(b.For(owner).Scope("b").Add(role(far, "b")))
	w.sync(w.rbac.For(owner).Add(role(far, "trusted-by-neither")))

	w.finalize(a, owner)
	assert.False(t, w.exists(role(far, "b")))
	assert.True(t, w.exists(role(far, "trusted-by-neither")))
}

func TestAKindThatMayNotBeListedBlocksFinalizeOnlyOnceItsEnsurerHasSynced(t *testing.T) {
	w := newWorld(t)
	base := newEnsurer(w.connect(w.operator(rule("*", "configmaps,serviceaccounts"), ruleIn(rbacv1.GroupName, "*", "*")), nil))
	optional := base.With(ensure.Manages(&corev1.Secret{}))
	owner := w.owner(w.ns, "owner")
	w.sync(base.For(owner).Add(role(w.namespace(), "x")))
	w.finalize(base, owner)
	assert.Empty(t, stored(w, owner).Finalizers)

	require.Error(t, errorOf(optional.For(owner).Sync(w.ctx)))
	assert.ErrorContains(t, errorOf(base.Finalize(w.ctx, owner)), "Secret")
}

func TestAClusterRoleThatBecomesAggregatedLosesItsRulesInTheSameWrite(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]ensure.Option{"replaced rules": nil, "AdditiveRules": ensure.AdditiveRules()} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorld(t)
			create(w, binding(w.ns, "x", w.ns, user("alice")))
			w.awaitGrant("alice", true)
			desired := clusterRole(w.ns)
			desired.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: strs{w.ns: "true"}}}}

			result := w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, desired, option))
			assert.Equal(t, []string{"patch"}, w.writes())
			require.Empty(t, result.Object().(*rbacv1.ClusterRole).Rules)
			w.awaitGrant("alice", false)

			create(w, labelled(clusterRole(w.ns+"-part", rule("get", w.ns)), strs{w.ns: "true"}))
			server.RequireControllers(t)
			w.awaitGrant("alice", true)
			w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, desired, option))
		})
	}
}

func TestAContributorThatHasToCreateTheObjectTakesItAlong(t *testing.T) {
	w := newGrantWorld(t)
	owner, a, contribute := w.owner(w.ns, "owner"), account(w.ns, "x"), ensure.WhenForeign(ensure.Contribute)
	w.expect(ensure.Skipped)(w.syncOfOne(w.rbac.For(owner).Add(a, contribute, ensure.UpdateOnly())))
	w.expect(ensure.Created)(w.syncOfOne(w.rbac.For(owner).Add(a, contribute)))
	assert.Equal(t, ownership.Contributor, w.claims(a)[0].Mode)
	assert.True(t, ownership.Inspect(stored(w, a))[0].Created)
	w.expect(ensure.Deleted)(w.syncOfOne(w.rbac.For(owner)))
}
