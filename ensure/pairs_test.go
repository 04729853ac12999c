package ensure_test

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
	"github.com/rbackit/rbackit/retry"
)

// layer is where an option is given.
type layer int

const (
	toNew layer = iota
	toFor
	toAdd
)

// meeting is one Set, in which two options meet.
type meeting struct {
	*world
	owner *corev1.ConfigMap
	// member returns an object of the Set's kind. A Secret has the password.
	member func(name, password string) client.Object
}

type placedOption struct {
	name string
	at   layer
	make func(m *meeting) ensure.Option
}

func everyOption() []placedOption {
	fixed := func(opt ensure.Option) func(*meeting) ensure.Option {
		return func(*meeting) ensure.Option { return opt }
	}
	return []placedOption{
		{"InNamespaces", toNew, func(m *meeting) ensure.Option { return ensure.InNamespaces(m.ns) }},
		{"InitialData", toAdd, fixed(ensure.InitialData("password"))},
		{"Retain", toAdd, fixed(ensure.Retain())},
		{"Succeeds", toFor, fixed(succeedsManager())},
		{"AdoptControlled", toFor, func(m *meeting) ensure.Option { return ensure.AdoptControlled(m.member("", "")) }},
		{"ServerSideApply", toAdd, fixed(ensure.ServerSideApply())},

		{"PruneStale", toAdd, fixed(ensure.PruneStale())},
		{"Exact", toAdd, fixed(ensure.Exact())},
		{"AdditiveRules", toAdd, fixed(ensure.AdditiveRules())},
		{"WithoutLabels", toAdd, fixed(ensure.WithoutLabels("a"))},
		{"WithoutAnnotations", toAdd, fixed(ensure.WithoutAnnotations("a"))},
		{"Recreate", toAdd, fixed(ensure.Recreate())},
		{"UpdateOnly", toAdd, fixed(ensure.UpdateOnly())},
		{"MetadataOnly", toAdd, fixed(ensure.MetadataOnly())},
		{"MergeWith", toAdd, fixed(ensure.MergeWith(func(_, _ *corev1.LimitRange) error { return nil }))},
		{"RestartOnChange", toFor, fixed(ensure.RestartOnChange())},
		{"Disposable", toAdd, fixed(ensure.Disposable())},
		{"Shared", toAdd, fixed(ensure.Shared())},
		{"WhenForeign Refuse", toAdd, fixed(ensure.WhenForeign(ensure.Refuse))},
		{"WhenForeign Skip", toAdd, fixed(ensure.WhenForeign(ensure.Skip))},
		{"WhenForeign Contribute", toAdd, fixed(ensure.WhenForeign(ensure.Contribute))},
		{"WhenForeign Adopt", toAdd, fixed(ensure.WhenForeign(ensure.Adopt))},
		{"Anchor", toFor, func(m *meeting) ensure.Option {
			return ensure.Anchor(create(m.world, clusterRole(uniqueName("anchor"))))
		}},
		{"DryRun", toFor, fixed(ensure.DryRun())},
		{"AdoptMatching", toFor, func(m *meeting) ensure.Option { return ensure.AdoptMatching(labels.SelectorFromSet(strs{"app": m.ns})) }},
		{"OwnedBy", toNew, func(m *meeting) ensure.Option { return ensure.OwnedBy(m.owner) }},
		{"WithoutFinalizer", toNew, fixed(ensure.WithoutFinalizer())},
		{"Manages", toNew, fixed(ensure.Manages(&corev1.ServiceAccount{}))},
		{"Trust", toNew, func(m *meeting) ensure.Option { return m.ownersHere() }},
		{"Allow", toFor, fixed(ensure.Allow(access.OwnNamespace(), access.AtMost()))},
		{"Reader", toNew, func(m *meeting) ensure.Option { return ensure.Reader(m.admin()) }},
		{"Uncached", toNew, func(m *meeting) ensure.Option { return ensure.Uncached(m.member("", "")) }},
		{"Retry", toNew, fixed(ensure.Retry(retry.Policy{Attempts: 1}))},
		{"Concurrency", toNew, fixed(ensure.Concurrency(4))},
		{"Observe", toNew, fixed(ensure.Observe(func(context.Context, ensure.Result) {}))},
		{"Events", toNew, func(*meeting) ensure.Option { return ensure.Events(&transcript{}) }},
	}
}

// refusedPairs has the reason for each pair that is ErrInvalid. In every other pair each option has its usual effect.
func refusedPairs() strs {
	const onlyData, notRecreated = "applies only to ensuring a whole ConfigMap or Secret", "without InitialData or Retain"
	return strs{
		"InitialData, AdditiveRules":              onlyData,
		"InitialData, MergeWith":                  onlyData,
		"InitialData, MetadataOnly":               onlyData,
		"InitialData, Recreate":                   notRecreated,
		"InitialData, ServerSideApply":            onlyData,
		"ServerSideApply, InitialData":            onlyData,
		"ServerSideApply, Exact":                  "Exact applies only",
		"ServerSideApply, AdditiveRules":          "AdditiveRules applies only",
		"ServerSideApply, MetadataOnly":           "ServerSideApply applies only",
		"ServerSideApply, Shared":                 "excludes ensure.Shared",
		"ServerSideApply, WhenForeign Contribute": "excludes ensure.Shared",
		"Retain, Recreate":                        notRecreated,
		"Retain, MetadataOnly":                    "applies only to ensuring a whole object",
		"Retain, Disposable":                      "exclude each other",
		"Retain, Shared":                          "holds alone",
		"Retain, WhenForeign Contribute":          "holds alone",
	}
}

// effects prepares, for each option, the member "x" as an earlier release left it, and returns the check of its effect.
func effects() map[string]func(m *meeting, earlier *ensure.Ensurer) (check func()) {
	takesOver := func(m *meeting) func() {
		uids := m.uids(m.member("x", ""))
		return func() {
			assert.Equal(m, uids, m.uids(m.member("x", "")))
			claims := m.claims(m.member("x", ""))
			require.Len(m, claims, 1)
			assert.Equal(m, manager, claims[0].Manager)
			assert.False(m, m.exists(m.member("unwanted", "")))
		}
	}
	return map[string]func(*meeting, *ensure.Ensurer) func(){
		"InNamespaces": func(m *meeting, earlier *ensure.Ensurer) func() {
			outside := with(m.member(m.ns, ""), func(obj client.Object) { obj.SetNamespace("default") })
			m.sync(earlier.For(m.owner).Add(m.member("x", "1")).Add(m.member("unwanted", "")).Add(outside))
			check := takesOver(m)
			return func() {
				check()
				m.delete(outside) // it must still be there
			}
		},
		"InitialData": func(m *meeting, earlier *ensure.Ensurer) func() {
			m.sync(earlier.For(m.owner).Add(m.member("x", "1")))
			return func() { assert.Equal(m, "1", dataOf(stored(m.world, secret(m.ns, "x", nil)))["password"]) }
		},
		"Retain": func(m *meeting, earlier *ensure.Ensurer) func() {
			m.sync(earlier.For(m.owner).Add(m.member("x", "1")))
			return func() {
				assert.Empty(m, m.referencedBy(m.member("x", "")))
				m.finalize(earlier, m.owner)
				assert.Contains(m, m.metadata(m.member("x", "")).Annotations, retainedMark)
			}
		},
		"Succeeds": func(m *meeting, _ *ensure.Ensurer) func() {
			former := newUnbounded(m.withoutCache(), formerManager, m.handlesMembers()...)
			m.sync(former.For(m.owner).Add(m.member("x", "1")).Add(m.member("unwanted", "")))
			return takesOver(m)
		},
		"ServerSideApply": func(m *meeting, earlier *ensure.Ensurer) func() {
			m.sync(earlier.For(m.owner).Add(m.member("x", "1")).Add(m.member("unwanted", "")))
			check := takesOver(m)
			return func() {
				check()
				assert.Equal(m, "2", m.metadata(m.member("x", "")).Labels["password"])
			}
		},
		"AdoptControlled": func(m *meeting, _ *ensure.Ensurer) func() {
			create(m.world, controlledBy(m.member("x", "1"), m.owner))
			create(m.world, controlledBy(m.member("unwanted", ""), m.owner))
			return takesOver(m)
		},
	}
}

func (m *meeting) handlesMembers() []ensure.Option {
	return []ensure.Option{ensure.Manages(m.member("", "")), ensure.ServerSideApply(), ensure.MergeWith(func(_, _ *corev1.LimitRange) error { return nil })}
}

func newMeeting(t *testing.T, first, second string) *meeting {
	// Each effect is seen once on the server, and once more with an apply, which the fake client only imitates.
	w := newWorldOn(t, second == "Reader" || second == "ServerSideApply")
	return &meeting{world: w, owner: w.owner(w.ns, "owner"), member: func(name, password string) client.Object {
		switch {
		case second == "MergeWith":
			return labelled(&corev1.LimitRange{ObjectMeta: named(w.ns, name)}, strs{"password": password})
		case first == "ServerSideApply" || second == "ServerSideApply":
			return labelled(&policyv1.PodDisruptionBudget{ObjectMeta: named(w.ns, name)}, strs{"password": password})
		case second == "AdditiveRules":
			return role(w.ns, name)
		}
		return secret(w.ns, name, strs{"password": password})
	}}
}

func TestEachPairOfOptionsHasItsEffectOrIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	for _, first := range everyOption() {
		prepare := effects()[first.name]
		for _, second := range everyOption() {
			if prepare == nil || first.name == second.name {
				continue
			}
			pair := first.name + ", " + second.name
			t.Run(pair, func(t *testing.T) {
				m := newMeeting(t, first.name, second.name)
				check := prepare(m, newUnbounded(m.withoutCache(), manager, m.handlesMembers()...))
				opts := map[layer][]ensure.Option{toNew: m.handlesMembers()}
				for _, option := range []placedOption{first, second} {
					opts[option.at] = append(opts[option.at], option.make(m))
				}
				before := m.metadata(m.member("x", ""))
				_, err := newUnbounded(m.withoutCache(), manager, opts[toNew]...).For(m.owner, opts[toFor]...).Add(m.member("x", "2"), opts[toAdd]...).Sync(m.ctx)

				if reason := refusedPairs()[pair]; reason != "" {
					assert.ErrorIs(t, err, ensure.ErrInvalid)
					assert.ErrorContains(t, err, reason)
				} else if require.NoError(t, err); second.name != "DryRun" {
					check()
					return
				}
				after := m.metadata(m.member("x", ""))
				if retains := strings.Contains(pair, "Retain") || strings.Contains(pair, "InitialData"); retains && second.name != "DryRun" {
					// Retention is stored all the same.
					assert.Equal(t, usersKeys(before.Labels), usersKeys(after.Labels))
					if data, isSecret := m.member("x", "").(*corev1.Secret); isSecret {
						assert.Equal(t, "1", dataOf(stored(m.world, data))["password"])
					}
				} else {
					assert.Equal(t, before, after)
				}
			})
		}
	}
}

func TestNoOptionIsLeftOutOfThePairs(t *testing.T) {
	files, err := filepath.Glob("options*.go")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, 0)
		require.NoError(t, err)
		for _, declaration := range parsed.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok && function.Recv == nil && function.Name.IsExported() {
				isIt := func(o placedOption) bool { return strings.Fields(o.name)[0] == function.Name.Name }
				assert.True(t, slices.ContainsFunc(everyOption(), isIt), function.Name.Name)
			}
		}
	}
}

func TestAnOptionInTheWrongPlaceIsRefusedBeforeAnyWrite(t *testing.T) {
	w := newMemoryWorld(t)
	owner, s, b := w.owner(w.ns, "owner"), secret(w.ns, "x", nil), binding(w.ns, "x", "view")
	made := func(opts ...ensure.Option) *ensure.Ensurer {
		return newUnbounded(w.withoutCache(), manager, append(opts, managesRBAC(), managesData())...)
	}
	sync := func(set *ensure.Set) error { return errorOf(set.Sync(w.ctx)) }
	here, controlled, owned := ensure.InNamespaces(w.ns), ensure.AdoptControlled(s), ensure.OwnedBy(owner)
	for _, refused := range []struct {
		reason string
		err    error
	}{
		{"InNamespaces applies only to New", sync(made().With(here).For(owner).Add(s))},
		{"InNamespaces applies only to New", sync(made().For(owner, here).Add(s))},
		{"InNamespaces applies only to New", sync(made().For(owner).Add(s, here))},
		{"InNamespaces applies only to New", errorOf(made().Ensure(w.ctx, s, here))},
		{"no namespaces", sync(made(ensure.InNamespaces()).For(owner).Add(s))},
		{"cannot be a namespace", sync(made(ensure.InNamespaces(w.ns, "")).For(owner).Add(s))},
		{"no policy holds up a removal", errorOf(made().EnsureAbsent(w.ctx, s, ensure.Allow(access.AtMost())))},
		{"no keys", errorOf(made().Ensure(w.ctx, s, ensure.InitialData()))},
		{"cannot be a key", errorOf(made().Ensure(w.ctx, s, ensure.InitialData("pass word")))},
		{"InitialData applies only", errorOf(made().Ensure(w.ctx, b, ensure.InitialData("a")))},
		{"InitialData applies only", errorOf(made().EnsureAbsent(w.ctx, s, ensure.InitialData("a")))},
		{"twice", sync(made().For(owner).Add(s, ensure.InitialData("a")).Add(s, ensure.InitialData("b")))},
		{"with an owner", errorOf(made().Ensure(w.ctx, s, ensure.Retain()))},
		{"not to a binding", errorOf(made().Ensure(w.ctx, b, owned, ensure.Retain()))},
		{"not to a binding", sync(made().For(owner).Add(clusterBinding(w.ns, "view"), ensure.Retain()))},
		{"Retain applies only", errorOf(made().EnsureAbsent(w.ctx, s, owned, ensure.Retain()))},
		{"holds alone", sync(made(ensure.Retain()).For(owner).Add(s, ensure.Shared()))},
		{"holds alone", sync(made(ensure.WhenForeign(ensure.Contribute)).For(owner).Add(s, ensure.Retain()))},
		{"names nobody", sync(made().For(owner, ensure.Succeeds(ownership.Claim{Mode: ownership.Shared})).Add(s))},
		{"New, With and For", sync(made().For(owner).Add(s, succeedsManager()))},
		{"New, With and For", errorOf(made().Ensure(w.ctx, s, owned, succeedsManager()))},
		{"AdoptControlled applies only to For", sync(made(controlled).For(owner).Add(s))},
		{"AdoptControlled applies only to For", sync(made().With(controlled).For(owner).Add(s))},
		{"AdoptControlled applies only to For", sync(made().For(owner).Add(s, controlled))},
		{"no kinds", sync(made().For(owner, ensure.AdoptControlled()).Add(s))},
		{"given nil", sync(made().For(owner, ensure.AdoptControlled((*rbacv1.Role)(nil))).Add(s))},
		{"Service is not among", sync(made().For(owner, ensure.AdoptControlled(&corev1.Service{})).Add(s))},
	} {
		assert.ErrorIs(t, refused.err, ensure.ErrInvalid, refused.reason)
		assert.ErrorContains(t, refused.err, refused.reason)
	}
	assert.Empty(t, w.writes())
}
