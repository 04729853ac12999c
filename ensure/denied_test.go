package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
)

// tenancy is an owner that has an account at home, and has been given access and data in another namespace.
type tenancy struct {
	*world
	parent  *corev1.ConfigMap
	account *corev1.ServiceAccount
	role    *rbacv1.Role
	binding *rbacv1.RoleBinding
	data    *corev1.Secret
}

// move is a way to put an object into a Set.
type move func(set *ensure.Set, obj client.Object)

func ordinaryMoves() map[string]move {
	return map[string]move{
		"Add":     func(set *ensure.Set, obj client.Object) { set.Add(obj) },
		"Keep":    func(set *ensure.Set, obj client.Object) { set.Keep(obj) },
		"invalid": func(set *ensure.Set, obj client.Object) { set.Add(labelled(obj, strs{"not a key": ""})) },
		"twice": func(set *ensure.Set, obj client.Object) {
			set.Add(obj).Add(labelled(obj, strs{"a": "b"}))
		},
		"a misplaced option": func(set *ensure.Set, obj client.Object) { set.Add(obj, ensure.DryRun()) },
		"MetadataOnly":       func(set *ensure.Set, obj client.Object) { set.Add(obj, ensure.MetadataOnly()) },
		"PartialObjectMetadata": func(set *ensure.Set, obj client.Object) {
			gvk, _ := apiutil.GVKForObject(obj, scheme.Scheme)
			set.Add(ofKind(partial("", obj, nil), gvk), ensure.MetadataOnly())
		},
		"beside a nameless member": func(set *ensure.Set, obj client.Object) { set.Add(role(obj.GetNamespace(), "")).Keep(obj) },
	}
}

func newTenancy(t *testing.T, opts ...ensure.Option) *tenancy {
	return newTenancyOn(t, true, opts...)
}

func newTenancyOn(t *testing.T, onServer bool, opts ...ensure.Option) *tenancy {
	w := newWorldOn(t, onServer)
	w.rbac = w.rbac.With(append(opts, managesData())...)
	c := &tenancy{world: w, parent: w.owner(w.ns, "owner"), account: account(w.ns, "robot"), role: role(w.namespace(), "reader", rule("get", "pods"))}
	c.binding, c.data = bindingOf(c.role, robot(w.ns, "robot"), user("alice")), secret(c.role.Namespace, "data", strs{"key": "value"})
	c.sync(c.set(ordinaryMoves()["Add"]))
	return c
}

func (c *tenancy) set(put move, opts ...ensure.Option) *ensure.Set {
	set := c.rbac.For(c.parent, opts...)
	for _, obj := range []client.Object{c.account, c.role, c.binding, c.data} {
		put(set, obj)
	}
	return set
}

func forEachMove(t *testing.T, test func(c *tenancy, put move)) {
	t.Parallel()
	for name, put := range ordinaryMoves() {
		for _, n := range []int{1, 4} {
			// A PartialObjectMetadata is read from a cache of its own, which only the server's world has.
			onServer := name == "Add" && n == 4 || name == "PartialObjectMetadata" && n == 1
			t.Run(fmt.Sprint(name, " at concurrency ", n), func(t *testing.T) { test(newTenancyOn(t, onServer, ensure.Concurrency(n)), put) })
		}
	}
}

func TestWithdrawnConsentRevokesAtTheNextSyncAndDeletesNoData(t *testing.T) {
	forEachMove(t, func(c *tenancy, put move) {
		consent := ensure.Allow(access.Namespaces(c.admin(), func(owner client.Object, ns *corev1.Namespace) bool { return ns.Name == owner.GetNamespace() }))
		_, err := c.set(put, consent, ensure.DryRun()).Sync(c.ctx)
		require.ErrorIs(c, err, access.ErrDenied)
		require.True(c, c.exists(c.binding))
		c.log.Take()

		results, err := c.set(put, consent).Sync(c.ctx)

		assert.ErrorIs(c, err, access.ErrDenied)
		assert.Equal(c, "Denied", ensure.Condition("Ready", results, err).Reason)
		assert.Equal(c, []string{"rolebindings", "roles"}, resourcesOf(c.log.Take(), "delete"))
		assert.False(c, c.exists(c.binding) || c.exists(c.role))
		assert.True(c, c.exists(c.account))
		assert.Equal(c, strs{"key": "value"}, dataOf(stored(c.world, c.data)))

		_, _ = c.set(put, consent).Sync(c.ctx)
		assert.Empty(c, c.writes())
		c.sync(c.set(ordinaryMoves()["Add"]))
		assert.True(c, c.exists(c.binding))
	})
}

func TestADeniedRoleTakesItsBindingsAlong(t *testing.T) {
	forEachMove(t, func(c *tenancy, put move) {
		_, err := c.set(put, denying(isA[*rbacv1.Role])).Sync(c.ctx)

		assert.ErrorIs(c, err, access.ErrDenied)
		assert.False(c, c.exists(c.binding) || c.exists(c.role))
	})
}

func TestADeniedAccountStaysButIsNoLongerBound(t *testing.T) {
	forEachMove(t, func(c *tenancy, put move) {
		_, err := c.set(put, denying(isA[*corev1.ServiceAccount])).Sync(c.ctx)

		assert.ErrorIs(c, err, access.ErrDenied)
		assert.Equal(c, []string{"alice"}, c.boundBy(c.binding))
		assert.True(c, c.exists(c.account))
	})
}

func TestABindingOfNothingButDeniedAccountsIsNotCreated(t *testing.T) {
	w := newWorld(t)
	a := account(w.ns, "robot")
	alone, mixed := binding(w.ns, "alone", "view", robot(w.ns, "robot")), binding(w.ns, "mixed", "view", user("system:serviceaccount:"+w.ns+":robot"), user("alice"))

	results, _ := w.rbac.For(w.owner(w.ns, "owner")).Add(a, denying(in(w.ns))).Add(alone).Add(mixed).Sync(w.ctx)

	require.Len(t, results, 3)
	for _, result := range results {
		assert.ErrorIs(t, result.Err, access.ErrDenied)
	}
	assert.False(t, w.exists(a) || w.exists(alone))
	assert.Equal(t, []string{"alice"}, w.boundBy(mixed))
}

func TestAPolicyThatCannotTellRevokesNothingAndAddsNothing(t *testing.T) {
	forEachMove(t, func(c *tenancy, put move) {
		c.log.Take()
		_, err := c.set(put, answering(errors.New("unsure"), func(client.Object) bool { return true })).Sync(c.ctx)

		assert.Error(c, err)
		assert.NotErrorIs(c, err, access.ErrDenied)
		assert.Empty(c, c.writes())
	})
}

func TestStaleSubjectsGoAlthoughAPolicyCannotTell(t *testing.T) {
	c := newTenancy(t)
	c.binding.Subjects = users("alice", "new")

	_, err := c.set(ordinaryMoves()["Add"], answering(context.DeadlineExceeded, isA[*rbacv1.RoleBinding])).Sync(c.ctx)

	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, []string{"alice"}, c.boundBy(c.binding))
}

func TestATransientErrorDoesNotPostponeTheReleaseOfADeniedMember(t *testing.T) {
	c := newTenancy(t)

	_, _ = c.set(ordinaryMoves()["Add"], denying(isA[*rbacv1.RoleBinding]), answering(context.DeadlineExceeded, isA[*corev1.Secret])).Sync(c.ctx)

	assert.False(t, c.exists(c.binding))
}

func TestABindingGoesWhenItsRoleIsReplacedByAWiderOne(t *testing.T) {
	t.Parallel()
	for name, put := range ordinaryMoves() {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "Add")
			// ClusterRoles are not managed, so they are read live, once for all bindings.
			rbac := ensure.New(w.client, manager, ensure.Manages(&rbacv1.RoleBinding{}), atMostPods())
			owner, theirs := w.owner(w.ns, "owner"), create(w, clusterRole(w.ns, rule("get", "pods")))
			first, second := binding(w.ns, "first", theirs.Name, user("alice")), binding(w.ns, "second", theirs.Name, user("bob"))
			w.sync(rbac.For(owner).Add(first).Add(second))
			if !w.isInMemory() { // that log also has what an Ensurer asks only once
				assert.Equal(t, []string{"clusterroles"}, resourcesOf(w.log.Take(), "get"))
			}

			w.delete(theirs)
			create(w, clusterRole(theirs.Name, rule("get", "secrets")))
			set := rbac.For(owner).Add(second)
			put(set, first)
			_, err := set.Sync(w.ctx)

			assert.ErrorIs(t, err, access.ErrDenied)
			assert.False(t, w.exists(first) || w.exists(second))
		})
	}
}

func TestABindingIsJudgedByItsRoleAsTheSyncLeavesIt(t *testing.T) {
	w := newWorld(t)
	owner, wide, narrow := w.owner(w.ns, "owner"), role(w.ns, "x", rule("get", "secrets")), role(w.ns, "x", rule("get", "pods"))
	b := bindingOf(wide, user("alice"))
	w.sync(w.rbac.For(owner, ensure.DryRun(), atMostPods()).Add(narrow).Add(b))
	w.sync(w.rbac.For(owner).Add(wide).Add(b))
	uids := w.uids(wide, b)

	w.sync(w.rbac.For(owner, ensure.DryRun(), atMostPods()).Add(narrow).Add(b))
	w.sync(w.rbac.For(owner, atMostPods()).Add(narrow).Add(b))
	assert.Equal(t, uids, w.uids(wide, b))

	// The role is invalid, so it stays narrow, and nothing is revoked.
	_, err := w.rbac.For(owner, atMostPods()).Add(role(w.ns, "x", with(wide, func(r *rbacv1.Role) { r.Rules[0].ResourceNames = []string{} }).Rules...)).Add(b).Sync(w.ctx)
	assert.NotErrorIs(t, err, access.ErrDenied)
	assert.Equal(t, uids, w.uids(wide, b))
}

func TestWhatIsDeniedGoesBeforeItsRoleGainsRules(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]struct {
		ofSet, ofBinding ensure.Option
		first            string
	}{
		"the binding":            {ofSet: denying(isA[*rbacv1.RoleBinding]), first: "delete rolebindings"},
		"the account":            {ofSet: denying(isA[*corev1.ServiceAccount]), first: "patch rolebindings"},
		"the rules of a binding": {ofBinding: atMostPods(), first: "delete rolebindings"},
	} {
		for _, keep := range []bool{false, policy.ofBinding == nil} {
			t.Run(fmt.Sprint(name, ", kept: ", keep), func(t *testing.T) {
				c := newTenancyOn(t, name == "the account" && keep)
				set := c.rbac.For(c.parent, policy.ofSet).Add(c.account).Add(role(c.role.Namespace, c.role.Name, rule("get", "secrets"))).Add(c.data)
				if keep {
					set.Keep(c.binding)
				} else {
					set.Add(c.binding, policy.ofBinding)
				}
				c.log.Take()
				_, _ = set.Sync(c.ctx)

				var writes []string
				for _, request := range c.log.Take().Writes() {
					writes = append(writes, request.Verb+" "+request.Resource)
				}
				assert.Equal(t, []string{policy.first, "patch roles"}, writes)
			})
		}
	}
}

func TestADenialTakesOnlyThisOwnersPartOfABinding(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]ensure.Option{"Shared": ensure.Shared(), "Contribute": ensure.WhenForeign(ensure.Contribute)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner, ours := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("ours"))
			w.sync(w.rbac.For(w.owner(w.ns, "other"), mode).Add(binding(w.ns, "x", "view", user("theirs"))))
			w.sync(w.rbac.For(owner, mode).Add(ours))

			_, err := w.rbac.For(owner, mode, atMostPods()).Add(ours).Sync(w.ctx)

			assert.ErrorIs(t, err, access.ErrDenied)
			assert.Equal(t, []string{"theirs"}, w.boundBy(ours))
		})
	}
}

func TestAStrangersObjectIsNeverReleasedForADenial(t *testing.T) {
	w := newWorld(t)
	owner, theirs := w.owner(w.ns, "owner"), create(w, role(w.ns, "x", rule("get", "secrets")))
	w.settle()

	results := w.sync(w.rbac.For(owner, atMostPods(), ensure.WhenForeign(ensure.Skip)).Add(role(w.ns, "x", rule("get", "pods"))))
	assert.Equal(t, []ensure.Operation{ensure.Skipped}, operations(results))
	w.sync(w.rbac.For(owner, atMostPods()).Keep(theirs))
	results, _ = w.rbac.For(owner, atMostPods(), ensure.WhenForeign(ensure.Adopt)).Add(theirs).Sync(w.ctx)
	assert.Equal(t, []ensure.Operation{ensure.Failed}, operations(results))
	assert.Empty(t, w.writes())
}

// earlierWriters store an object that a Set would take as its own, but has not yet.
func earlierWriters() map[string]func(w *world, owner, obj client.Object) {
	return map[string]func(w *world, owner, obj client.Object){
		"a single call": func(w *world, owner, obj client.Object) {
			w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, obj, ensure.OwnedBy(owner)))
		},
		"code from before rbackit": func(w *world, owner, obj client.Object) {
			obj = clone(obj)
			require.NoError(w, controllerutil.SetControllerReference(owner, obj, w.admin().Scheme()))
			create(w, obj)
		},
	}
}

func TestADenialRevokesWhatTheSetHasYetToTakeOver(t *testing.T) {
	t.Parallel()
	for name, write := range earlierWriters() {
		for _, put := range []string{"Add", "Keep", "invalid"} {
			t.Run(name+", "+put, func(t *testing.T) {
				w := newWorldOn(t, put == "Add")
				owner, r := w.owner(w.ns, "owner"), role(w.ns, "r", rule("get", "secrets"))
				b, unnamed := bindingOf(r, user("alice")), binding(w.ns, "not-a-member", "view", user("bob"))
				set := w.rbac.For(owner, atMostPods())
				for _, obj := range []client.Object{r, b} {
					write(w, owner, obj)
					ordinaryMoves()[put](set, obj)
				}
				write(w, owner, unnamed)
				w.settle()

				assert.ErrorIs(t, errorOf(set.Sync(w.ctx)), access.ErrDenied)
				assert.False(t, w.exists(r) || w.exists(b))
				assert.True(t, w.exists(unnamed))
			})
		}
		t.Run(name+", an account", func(t *testing.T) {
			w := newWorldOn(t, name == "a single call")
			owner, b := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", robot(w.ns, "robot"), user("alice"))
			write(w, owner, with(b, func(b *rbacv1.RoleBinding) { b.Subjects = append(b.Subjects, user("theirs")) }))
			w.settle()

			assert.ErrorIs(t, errorOf(w.rbac.For(owner).Add(account(w.ns, "robot"), denying(in(w.ns))).Add(b).Sync(w.ctx)), access.ErrDenied)
			assert.Equal(t, []string{"alice", "theirs"}, w.boundBy(b))
		})
	}
}

func TestAMembersOwnPolicyRevokesBesideAMemberWithoutAName(t *testing.T) {
	c := newTenancy(t)

	_, err := c.rbac.For(c.parent).Add(c.role, denying(in(c.role.Namespace))).Add(role(c.ns, "")).Sync(c.ctx)

	assert.ErrorIs(t, err, access.ErrDenied)
	assert.False(t, c.exists(c.binding) || c.exists(c.role))
	assert.True(t, c.exists(c.account) && c.exists(c.data))
}

func TestAKeptBindingGoesWithARoleThatIsDeniedOnlyAsMerged(t *testing.T) {
	c := newTenancy(t)
	edit(c.world, c.role, func(r *rbacv1.Role) { r.Rules = append(r.Rules, rule("get", "secrets")) })
	c.settle()
	wider := role(c.role.Namespace, c.role.Name, rule("get,list", "pods"))

	_, err := c.rbac.For(c.parent).Add(wider, ensure.AdditiveRules(), atMostPods()).Keep(c.binding).Sync(c.ctx)

	assert.ErrorIs(t, err, access.ErrDenied)
	assert.False(t, c.exists(c.binding))
}

func TestAnAggregationRuleIsTheCallersOnlyIfItHoldsTheRole(t *testing.T) {
	t.Parallel()
	for _, holds := range []bool{false, true} {
		for _, put := range []string{"Keep", "MetadataOnly"} {
			t.Run(fmt.Sprint(put, ", holds: ", holds), func(t *testing.T) {
				w := newWorldOn(t, holds && put == "Keep")
				owner, r := w.owner(w.ns, "owner"), labelled(clusterRole(w.ns), strs{"a": "b"})
				r.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: strs{w.ns: "true"}}}}
				if holds {
					w.sync(w.rbac.For(owner).Add(r))
				} else {
					create(w, r)
					w.settle()
					w.sync(w.rbac.For(owner).Add(r, ensure.MetadataOnly()))
				}
				set := w.rbac.For(owner, atMostPods())
				ordinaryMoves()[put](set, r)

				assert.Equal(t, holds, errors.Is(errorOf(set.Sync(w.ctx)), access.ErrDenied))
			})
		}
	}
}

func TestThePoliciesOfDuplicatesAddUp(t *testing.T) {
	w := newWorld(t)
	r := role(w.ns, "x", rule("get", "secrets"))

	_, err := w.rbac.For(w.owner(w.ns, "owner")).Add(r).Add(r, atMostPods()).Sync(w.ctx)

	assert.ErrorIs(t, err, access.ErrDenied)
	assert.False(t, w.exists(r))
}

func TestASyncAtRestAsksItsPoliciesButNotTheServer(t *testing.T) {
	c := newTenancy(t, ensure.Concurrency(4))
	c.settle()
	var asked atomic.Int64
	counting := denying(func(client.Object) bool { return asked.Add(1) < 0 })

	for _, put := range []string{"Add", "Keep"} {
		c.sync(c.set(ordinaryMoves()[put], atMostPods(), counting))
		assert.EqualValues(t, 4, asked.Swap(0))
		assert.Empty(t, c.log.Take())
	}
}

func TestAKeptMemberThatIsAbsentAndCouldGrantNothingCostsNoRequest(t *testing.T) {
	w := newWorld(t)
	w.sync(w.rbac.With(managesData(), atMostPods()).For(w.owner(w.ns, "owner")).Keep(secret(w.ns, "absent", nil)))
	assert.Empty(t, w.verbs())
}
