package ensure_test

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

// These tests are about the life of an object after admission has altered a write to it.

func TestASubjectThatAdmissionPutsBackHoldsUpNoOtherChange(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		first  []string
		option ensure.Option
	}{"once wanted": {first: []string{"kept", "sticky", "dropped"}}, "Exact": {[]string{"kept", "dropped"}, ensure.Exact()}} {
		t.Run(name, func(t *testing.T) {
			forEachBindingKind(t, func(w *world, bind bindFunc) {
				owner := w.owner(w.ns, "owner")
				want := func(subjects ...string) (ensure.Result, error) {
					return w.syncOfOne(w.rbac.For(owner).Add(bind(users(subjects...)...), test.option))
				}
				w.mutateWrites(bind(), alwaysBinding("sticky"))
				w.expect(ensure.Created)(want(test.first...))
				w.expectError(ensure.ErrContested)(want("kept", "dropped"))
				w.awaitGrant("dropped", true)

				result, err := want("kept", "added")
				w.expectError(ensure.ErrContested)(result, err)
				assert.Equal(w, []string{"+subject User added", "-subject User dropped"}, subjectChanges(result))
				require.ElementsMatch(w, []string{"kept", "added", "sticky"}, w.boundBy(bind()))
				w.awaitGrant("dropped", false)
				w.expectOnlyADryRun(func() (ensure.Result, error) { return want("kept", "added") })
			})
		})
	}
}

func TestAContestedEntryHoldsUpNoOtherChange(t *testing.T) {
	t.Parallel()
	team := strs{"team": "Blue"}
	lowerCaseTeam := func(o client.Object) { o.GetLabels()["team"] = strings.ToLower(o.GetLabels()["team"]) }
	allowEvents := func(o client.Object) {
		if r := o.(*rbacv1.Role); !slices.ContainsFunc(r.Rules, func(p rbacv1.PolicyRule) bool { return p.Resources[0] == "events" }) {
			r.Rules = append(r.Rules, rule("create", "events"))
		}
	}
	for name, test := range map[string]struct {
		first, next client.Object
		alter       func(client.Object)
		change      string
	}{
		"a narrower role": {labelled(role("", "x", rule("get", "secrets")), team), labelled(role("", "x"), team), lowerCaseTeam, "-rule get secrets"},
		"a new password":  {labelled(secret("", "x", strs{"pw": "old"}), team), labelled(secret("", "x", strs{"pw": "new"}), team), lowerCaseTeam, "~data pw"},
		"an added rule":   {role("", "x", rule("get", "pods"), rule("get", "secrets")), role("", "x", rule("get", "pods")), allowEvents, "-rule get secrets"},
		"a new subject":   {binding("", "x", "view", user("Alice")), binding("", "x", "view", users("Alice", "bob")...), lowerCaseSubjects, "+subject User bob"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorld(t)
			test.first.SetNamespace(w.ns)
			test.next.SetNamespace(w.ns)
			w.mutateWrites(test.first, test.alter)
			_, _ = w.rbac.Ensure(w.ctx, test.first)
			w.expectError(ensure.ErrContested)(w.rbac.Ensure(w.ctx, test.first))

			result, err := w.rbac.Ensure(w.ctx, test.next)
			w.expectError(ensure.ErrContested)(result, err)
			assert.Equal(t, []string{test.change}, changes(result))
			bound := w.boundBy(test.next)
			assert.Equal(t, slices.Compact(slices.Sorted(slices.Values(bound))), bound, "nobody is bound twice")
			w.expectOnlyADryRun(func() (ensure.Result, error) { return w.rbac.Ensure(w.ctx, test.next) })

			w.delete(test.next)
			_, _ = w.rbac.Ensure(w.ctx, test.next)
			assert.True(t, w.exists(test.next), "it is created again")
		})
	}
}

func TestANewValueForAContestedEntryIsWrittenOnce(t *testing.T) {
	w := newGrantWorld(t)
	want := func(password string) (ensure.Result, error) {
		return w.rbac.Ensure(w.ctx, secret(w.ns, "x", strs{"pw": password}))
	}
	w.mutateWrites(secret(w.ns, "x", nil), func(o client.Object) {
		data := o.(*corev1.Secret).Data
		data["pw"] = append(data["pw"], uniqueName("-salt")...)
	})
	for _, password := range []string{"old", "new"} {
		w.expectError(ensure.ErrContested)(want(password))
		assert.Contains(t, string(stored(w, secret(w.ns, "x", nil)).Data["pw"]), password)
		w.expectOnlyADryRun(func() (ensure.Result, error) { return want(password) })
	}
}

func TestADefaultThatAdmissionPutsInPlaceOfADroppedLabelIsItsOwn(t *testing.T) {
	t.Parallel()
	for name, drop := range map[string]func(w *world, owner, b client.Object) error{
		"Sync": func(w *world, owner, b client.Object) error {
			return errorOf(w.rbac.For(owner).Add(b, ensure.Shared()).Sync(w.ctx))
		},
		"Finalize": func(w *world, owner, _ client.Object) error { return errorOf(w.rbac.Finalize(w.ctx, owner)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorld(t)
			owner, b := w.owner(w.ns, "owner"), binding(w.ns, "x", w.ns, user("a"))
			w.sync(w.rbac.For(owner).Add(labelled(clone(b), strs{"cost-centre": "42"}), ensure.Shared()))
			w.sync(w.rbac.For(w.owner(w.ns, "other")).Add(b, ensure.Shared()))
			w.mutateWrites(b, func(o client.Object) { o.GetLabels()["cost-centre"] = "none" })

			require.ErrorIs(t, drop(w, owner, b), ensure.ErrContested)
			require.NoError(t, drop(w, owner, b))
		})
	}
}

func TestAnAlteredImmutableFieldIsContestedAndNotRecreatedForEver(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		desired client.Object
		alter   func(client.Object)
	}{
		"roleRef": {binding("", "x", "admin", user("a")), func(o client.Object) { o.(*rbacv1.RoleBinding).RoleRef.Name = "edit" }},
		"type": {
			with(secret("", "x", nil), func(s *corev1.Secret) { s.Type = "example.com/mine" }),
			func(o client.Object) { o.(*corev1.Secret).Type = "example.com/theirs" },
		},
	} {
		// The dry run of a recreate has another name.
		for matches, recreates := range map[string]int{"any name": 0, "its name": 1} {
			t.Run(name+" by "+matches, func(t *testing.T) {
				w := newGrantWorld(t)
				desired := with(clone(test.desired), func(o client.Object) { o.SetNamespace(w.ns) })
				webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
					if r.Object != nil && (matches == "any name" || r.Object.GetName() == "x") {
						test.alter(r.Object)
					}
					return nil
				})
				call := func() (ensure.Result, error) { return w.rbac.Ensure(w.ctx, desired, ensure.Recreate()) }
				for range 1 + recreates {
					assert.ErrorContains(t, w.errorFrom(ensure.ErrContested)(call()), name)
				}
				w.expectOnlyADryRun(call)
			})
		}
	}
}

func TestAWebhookThatLetsDryRunsPassStartsNoLoop(t *testing.T) {
	w := newGrantWorld(t)
	set := w.rbac.For(w.owner(w.ns, "owner")).Add(binding(w.ns, "x", w.ns, user("Alice")))
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if !r.DryRun {
			lowerCaseSubjects(r.Object)
		}
		return nil
	})
	for range 2 {
		w.expectError(ensure.ErrContested)(w.syncOfOne(set))
	}
	w.expectOnlyADryRun(func() (ensure.Result, error) { return w.syncOfOne(set) })
	assert.Equal(t, []string{"alice"}, w.boundBy(binding(w.ns, "x", "")))
}

func TestTheSubstituteOfAWantedSubjectStaysBound(t *testing.T) {
	t.Parallel()
	for substitute, respell := range map[string]func(string) string{
		"alice":             strings.ToLower,
		"oidc:Alice":        func(name string) string { return "oidc:" + name },
		"Alice@example.com": func(name string) string { return name + "@example.com" },
	} {
		t.Run(substitute, func(t *testing.T) {
			w := newGrantWorld(t)
			owner, r := w.owner(w.ns, "owner"), role(w.ns, "r", rule("get", w.ns))
			b := bindingOf(r, user("Alice"))
			w.mutateWrites(b, func(o client.Object) {
				for i, s := range *subjectsIn(o) {
					if s.Name == "Alice" {
						(*subjectsIn(o))[i].Name = respell(s.Name)
					}
				}
			})
			require.ErrorIs(t, errorOf(w.rbac.For(owner).Add(r).Add(b).Sync(w.ctx)), ensure.ErrContested)

			wider := role(w.ns, "r", rule("get,list", w.ns))
			results, _ := newEnsurer(w.uncached()).For(owner).Add(wider).Add(bindingOf(r, users("Alice", "")...)).Sync(w.ctx)
			assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Failed}, operations(results))
			assert.Equal(t, []string{substitute}, w.boundBy(b))

			edit(w, b, func(b *rbacv1.RoleBinding) { b.Subjects = nil })
			require.ErrorIs(t, errorOf(w.rbac.For(owner).Add(wider).Add(b).Sync(w.ctx)), ensure.ErrContested)
			assert.Equal(t, []string{substitute}, w.boundBy(b), "it is restored")
		})
	}
}

func TestTheErrorForAStrippedRecordSaysThatNothingIsPruned(t *testing.T) {
	w := newGrantWorld(t)
	b := binding(w.ns, "x", w.ns, user("a"))
	w.mutateWrites(b, func(o client.Object) { o.SetAnnotations(nil) })
	assert.ErrorContains(t, w.errorFrom(ensure.ErrContested)(w.rbac.Ensure(w.ctx, b, ensure.PruneStale())), "cannot be pruned")
}

func TestABindingThatAdmissionRefillsIsEmptiedAgainOnlyOnceThatWouldHold(t *testing.T) {
	forEachBindingKind(t, func(w *world, bind bindFunc) {
		create(w, held(bind(users("sticky", "loose")...)))
		remove := w.mutateWrites(bind(), alwaysBinding("sticky"))
		call := func() (ensure.Result, error) { return w.rbac.EnsureAbsent(w.ctx, bind()) }
		w.expectError(ensure.ErrContested)(call())
		w.expectOnlyADryRun(call)
		assert.Equal(w, []string{"sticky"}, w.boundBy(bind()))

		remove()
		w.expect(ensure.Deleted)(call())
		assert.Empty(w, w.boundBy(bind()))
	})
}

func TestASubstituteIsRecordedThoughTheReplyToItsWriteIsLost(t *testing.T) {
	t.Parallel()
	for name, formerRole := range map[string]string{"created": "", "recreated": "view"} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorld(t)
			owner, b := w.owner(w.ns, "owner"), binding(w.ns, "x", w.ns, user("Alice"))
			if formerRole != "" {
				w.sync(w.rbac.For(owner).Add(binding(w.ns, "x", formerRole)))
			}
			w.mutateWrites(b, lowerCaseSubjects)
			rbac := w.intercepted(interceptor.Funcs{
				Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
					return cmp.Or[error](c.Create(ctx, obj, opts...), apierrors.NewTimeoutError("the reply was lost", 0))
				},
			}, ensure.Recreate())
			require.Error(t, errorOf(rbac.For(owner).Add(b).Sync(w.ctx)))
			require.Equal(t, []string{"alice"}, w.boundBy(b))

			w.sync(rbac.For(owner).Add(binding(w.ns, "x", w.ns)))
			assert.Empty(t, w.boundBy(b))
		})
	}
}
