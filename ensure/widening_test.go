package ensure_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

func TestARoleGainsRulesOnlyAfterItsUnwantedSubjectsHaveGone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		cluster  bool
		option   ensure.Option
		added    string
		want     ensure.Operation
		subjects []string
	}{
		"a Role":             {added: "added", want: ensure.Patched, subjects: []string{"kept", "added"}},
		"a ClusterRole":      {cluster: true, added: "added", want: ensure.Patched, subjects: []string{"kept", "added"}},
		"AdditiveRules":      {option: ensure.AdditiveRules(), added: "kept", want: ensure.Patched, subjects: []string{"kept"}},
		"an invalid subject": {added: "", want: ensure.Failed, subjects: []string{"kept"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorldOn(t, name == "a Role")
			roleWith := func(verbs string) client.Object {
				if test.cluster {
					return clusterRole(w.ns+"-r", rule(verbs, w.ns))
				}
				return role(w.ns, w.ns+"-r", rule(verbs, w.ns))
			}
			bind := func(name string, subjects ...string) client.Object {
				b := binding(w.ns, name, w.ns+"-r", users(subjects...)...)
				if !test.cluster {
					b.RoleRef.Kind = "Role"
				}
				return b
			}
			owner, desired := w.owner(w.ns, "owner"), bind("wanted", "kept", test.added)
			w.sync(w.rbac.For(owner).Add(roleWith("get")).Add(bind("wanted", "kept", "dropped")).Add(bind("unwanted", "gone")))
			w.awaitGrant("dropped", true)
			w.awaitGrant("gone", true)
			rbac := newEnsurer(intercept(w.withoutCache(), refusing(func(obj client.Object) error {
				if obj.GetName() == w.ns+"-r" {
					assert.NotContains(t, w.boundBy(desired), "dropped", "when the role is written")
					assert.False(t, w.exists(bind("unwanted")), "when the role is written")
				}
				return nil
			})))

			results, _ := rbac.For(owner).Add(roleWith("get,delete"), test.option).Add(desired).Sync(w.ctx)
			require.Equal(t, []ensure.Operation{ensure.Patched, test.want, ensure.Deleted}, operations(results))
			assert.Contains(t, changes(results[1]), "-subject User dropped")
			require.Equal(t, test.subjects, w.boundBy(desired))
			w.awaitGrant("dropped", false)
			w.awaitGrant("gone", false)
		})
	}
}

func TestABindingThatIsWrittenTwiceInASyncReportsWhatBecameOfEachEntry(t *testing.T) {
	w := newGrantWorld(t)
	owner, r := w.owner(w.ns, "owner"), role(w.ns, "r", rule("get", "pods"))
	w.sync(w.rbac.For(owner).Add(r).Add(bindingOf(r, user("a"))))
	results := w.sync(w.rbac.For(owner).Add(role(w.ns, "r", rule("*", "pods"))).Add(bindingOf(r, user("b"))))
	assert.ElementsMatch(t, []string{"-subject User a", "+subject User b", "~record"}, changes(results[1]))
}

func TestOnlyARoleThatWouldWidenAnUnwantedGrantWaits(t *testing.T) {
	t.Parallel()
	for name, wanted := range map[string]bool{"a stale subject stays": true, "an unwanted binding stays": false} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorld(t)
			owner := w.owner(w.ns, "owner")
			bind := func(r string, subjects ...string) client.Object {
				return with(bindingOf(role(w.ns, r), users(subjects...)...), func(b *rbacv1.RoleBinding) { b.Name = "of-" + r })
			}
			before := w.rbac.For(owner).Add(role(w.ns, "wider", rule("get", "pods"))).Add(role(w.ns, "narrower", rule("get,list", "pods"))).
				Add(role(w.ns, "unbound", rule("get", "pods")))
			after := w.rbac.For(owner).Add(role(w.ns, "wider", rule("*", "pods"))).Add(role(w.ns, "narrower", rule("get", "pods"))).
				Add(role(w.ns, "unbound", rule("*", "pods"))).Add(role(w.ns, "new", rule("*", "pods")))
			for _, r := range []string{"wider", "narrower", "new"} {
				before.Add(bind(r, "kept", "dropped"))
				if wanted {
					after.Add(bind(r, "kept"))
				}
			}
			w.sync(before)
			allow := w.denyWrites(func(r webhook.Request) bool { return len(*subjectsIn(r.Old)) > 0 })

			results, _ := after.Sync(w.ctx)
			require.Equal(t, []ensure.Operation{ensure.Failed, ensure.Patched, ensure.Patched, ensure.Created}, operations(results)[:4])
			assert.ErrorContains(t, results[0].Err, w.ns+"/of-wider")
			assert.Equal(t, []rbacv1.PolicyRule{rule("get", "pods")}, stored(w, role(w.ns, "wider")).Rules)
			for _, result := range results {
				assert.Empty(t, subjectChanges(result), "no removal was stored")
			}

			allow()
			assert.Equal(t, ensure.Patched, w.sync(after)[0].Operation)
		})
	}
}

func TestAClusterRoleBecomesAggregatedOnlyAfterItsUnwantedSubjectsHaveGone(t *testing.T) {
	w := newGrantWorld(t)
	owner, r := w.owner(w.ns, "owner"), clusterRole(w.ns+"-r")
	w.sync(w.rbac.For(owner).Add(r).Add(binding(w.ns, "x", r.Name, users("kept", "dropped")...)))
	w.log.Take()
	r.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: strs{w.ns: "true"}}}}
	w.sync(w.rbac.For(owner).Add(r).Add(binding(w.ns, "x", r.Name, user("kept"))))
	assert.Equal(t, "patch rolebindings "+w.ns+"/x, patch clusterroles "+r.Name, w.log.Take().Writes().String())
}

func TestARoleGainsRulesOnlyAfterABindingHasMovedAwayFromIt(t *testing.T) {
	w := newGrantWorld(t)
	owner, before := w.owner(w.ns, "owner"), role(w.ns, "r", rule("get", "pods"))
	w.sync(w.rbac.For(owner).Add(before).Add(bindingOf(before, users("intern", "dropped")...)))
	wider, moved := role(w.ns, "r", rule("get", "pods,secrets")), withRoleRef(bindingOf(before, user("intern")), "lesser")
	set := func(option ensure.Option) *ensure.Set {
		return w.rbac.For(owner).Add(wider).Add(role(w.ns, "lesser")).Add(moved, option)
	}

	results, _ := set(nil).Sync(w.ctx)
	require.Equal(t, []ensure.Operation{ensure.Failed, ensure.Created, ensure.Failed}, operations(results))
	assert.ErrorIs(t, results[0].Err, ensure.ErrImmutable)
	assert.Equal(t, []string{"-subject User dropped"}, subjectChanges(results[2]))
	assert.Equal(t, before.Rules, stored(w, before).Rules)

	w.log.Take()
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Unchanged, ensure.Recreated}, operations(w.sync(set(ensure.Recreate()))))
	assert.Equal(t, []string{"delete", "create", "patch"}, w.writes())
}

func TestAMovingBindingGrantsNeitherItsOldRolesNewRulesNorItsNewRolesOldOnes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		// to is the new role of each binding, which starts with the role of its own name.
		to      strs
		refused string
		// emptied says that a binding may lose its subjects before it is replaced.
		emptied bool
	}{
		"a chain":                   {to: strs{"a": "b", "b": "c", "c": "c"}},
		"a swap":                    {to: strs{"a": "b", "b": "a", "c": "a"}, emptied: true},
		"the new role is refused":   {to: strs{"a": "b", "b": "b", "c": "c"}, refused: "b"},
		"a swapped role is refused": {to: strs{"a": "b", "b": "a", "c": "c"}, refused: "b", emptied: true},
	} {
		for _, n := range []int{1, width} {
			t.Run(fmt.Sprint(name, ", ", n, " at once"), func(t *testing.T) {
				w := newGrantWorldOn(t, name == "a swap" && n == width)
				owner := w.owner(w.ns, "owner")
				set := func(rbac *ensure.Ensurer, verb string, to strs) *ensure.Set {
					set := rbac.For(owner, ensure.Concurrency(n))
					for _, name := range []string{"a", "b", "c"} {
						r := role(w.ns, name, rule(verb, "pods"))
						set.Add(r).Add(withRoleRef(bindingOf(r, user(name)), cmp.Or(to[name], name)), ensure.Recreate())
					}
					return set
				}
				isNew := func(name string) bool { return stored(w, role(w.ns, name)).Rules[0].Verbs[0] == "list" }
				w.sync(set(w.rbac, "get", nil))
				rbac := newEnsurer(intercept(w.withoutCache(), refusing(func(obj client.Object) error {
					name := obj.GetName()
					if b, ok := obj.(*rbacv1.RoleBinding); ok && b.RoleRef.Name != "" && b.RoleRef.Name != name {
						assert.True(t, isNew(b.RoleRef.Name), "%s gets the old rules of %s", name, b.RoleRef.Name)
					}
					if r, ok := obj.(*rbacv1.Role); ok && name == test.refused {
						return errors.New("no")
					} else if ok && test.to[name] != name {
						b := stored(w, bindingOf(r))
						assert.True(t, b.RoleRef.Name != name || test.emptied && len(b.Subjects) == 0, "%s gets new rules", name)
					}
					return nil
				})))

				_, err := set(rbac, "list", test.to).Sync(w.ctx)
				require.Equal(t, test.refused != "", err != nil, "%v", err)
				if err != nil {
					w.settle()
					w.sync(set(w.rbac, "list", test.to))
				}
				for name, to := range test.to {
					b := stored(w, bindingOf(role(w.ns, name)))
					assert.Equal(t, to, b.RoleRef.Name)
					assert.Equal(t, []string{name}, names(b.Subjects))
					assert.True(t, isNew(name))
				}
			})
		}
	}
}

func TestARoleDoesNotWaitForAMovingBindingThatHasGone(t *testing.T) {
	w := newGrantWorld(t)
	owner, before := w.owner(w.ns, "owner"), role(w.ns, "r", rule("get", "pods"))
	old := bindingOf(before, user("intern"))
	old.Name = "moves"
	w.sync(w.rbac.For(owner).Add(before).Add(old))
	w.denyWrites(func(r webhook.Request) bool { return r.Old == nil })
	// Somebody deletes the binding just after the Sync has seen it on the role.
	rbac := w.intercepted(interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			if err := c.Get(ctx, key, obj, opts...); err != nil || key.Name != old.Name {
				return err
			}
			return c.Delete(ctx, old.DeepCopy())
		},
	})

	results, _ := rbac.For(owner).Add(role(w.ns, "r", rule("*", "pods"))).Add(withRoleRef(old, "lesser"), ensure.Recreate()).Sync(w.ctx)
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Failed}, operations(results))
	assert.False(t, w.exists(old))
}

func TestARenamedBindingKeepsItsWantedSubjectsUntilItsSuccessorIsThere(t *testing.T) {
	w := newGrantWorld(t)
	owner, r := w.owner(w.ns, "owner"), role(w.ns, "r", rule("get", w.ns))
	old := bindingOf(r, users("kept", "dropped")...)
	w.sync(w.rbac.For(owner).Add(r).Add(old))
	w.awaitGrant("dropped", true)
	renamed := with(bindingOf(r, user("kept")), func(b *rbacv1.RoleBinding) { b.Name = "renamed" })
	set := w.rbac.For(owner).Add(role(w.ns, "r", rule("get,list", w.ns))).Add(renamed)
	recovers := webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if r.Old == nil {
			return apierrors.NewInternalError(errors.New("down"))
		}
		return nil
	})

	results, _ := set.Sync(w.ctx)
	require.Equal(t, []ensure.Operation{ensure.Patched, ensure.Failed, ensure.Skipped}, operations(results))
	assert.Equal(t, []string{"-subject User dropped"}, subjectChanges(results[2]))
	require.Equal(t, []string{"kept"}, w.boundBy(old))
	w.awaitGrant("dropped", false)

	recovers()
	assert.Equal(t, []ensure.Operation{ensure.Unchanged, ensure.Created, ensure.Deleted}, operations(w.sync(set)))
}

func TestTheOperatorsOwnBindingGoesLastThoughItsRoleGainsRules(t *testing.T) {
	w := newGrantWorld(t)
	g := w.newSelfGrant("User")
	w.sync(newEnsurer(w.connect(g.config, nil), managesData()).For(g.owner).Add(role(w.ns, g.role.Name, rule("*", "secrets,pods"))))
	assert.Equal(t, []string{"secrets", "rolebindings"}, resourcesOf(w.log.Take(), "delete"))
}

func TestABindingThatCannotBeReadHoldsUpOnlyRolesThatItMayGrant(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		name      string
		held, far bool
		want      ensure.Operation
	}{
		"an invalid name":           {name: "org/team", want: ensure.Patched},
		"never written":             {name: "secret", want: ensure.Patched},
		"held in another namespace": {name: "secret", held: true, far: true, want: ensure.Patched},
		"held beside the role":      {name: "secret", held: true, want: ensure.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorldOn(t, name == "held beside the role")
			owner, unreadable := w.owner(w.ns, "owner"), binding(w.ns, test.name, "view", user("x"))
			if test.far {
				unreadable.Namespace = w.namespace()
			}
			before := w.rbac.For(owner).Add(role(w.ns, "r", rule("get", "pods")))
			if test.held {
				before.Add(unreadable)
			}
			w.sync(before)
			rbac := newEnsurer(intercept(w.withoutCache(), interceptor.Funcs{
				Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
					if key.Name == "secret" {
						return forbidden()
					}
					return c.Get(ctx, key, obj, opts...)
				},
			}))

			results, _ := rbac.For(owner).Add(role(w.ns, "r", rule("get,list", "pods"))).Add(unreadable).Sync(w.ctx)
			assert.Equal(t, []ensure.Operation{test.want, ensure.Failed}, operations(results))
		})
	}
}

func TestABindingThatIsInTheSetTwiceHoldsUpItsRoleOnlyForASubjectThatNeitherWants(t *testing.T) {
	w := newGrantWorld(t)
	owner, r := w.owner(w.ns, "owner"), role(w.ns, "r", rule("get", "pods"))
	w.sync(w.rbac.For(owner).Add(r).Add(bindingOf(r, users("a", "b")...)))
	widen := func(second string) ensure.Operation {
		results, _ := w.rbac.For(owner).Add(role(w.ns, "r", rule("*", "pods"))).Add(bindingOf(r, user("a"))).Add(bindingOf(r, user(second))).Sync(w.ctx)
		return results[0].Operation
	}
	assert.Equal(t, ensure.Failed, widen("c"))
	assert.Equal(t, ensure.Patched, widen("b"))
}
