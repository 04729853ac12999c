package rules

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

type list = []rbacv1.PolicyRule

// randomRule returns any mix of fields, including those that the API server refuses.
func randomRule(r *rand.Rand) rbacv1.PolicyRule {
	some := func(percentEmpty int, choices ...string) (values []string) {
		if r.IntN(100) < percentEmpty {
			return nil
		}
		for range 1 + r.IntN(3) {
			values = append(values, choices[r.IntN(len(choices))])
		}
		return values
	}
	rule := rbacv1.PolicyRule{Verbs: some(3, "get", "list", "watch", "*")}
	kind := r.IntN(10)
	if kind <= 2 {
		rule.NonResourceURLs = some(3, "", "*", "/a", "/a*", "/a**", "/ab", "/a/*", "/a/b", "/*/b", "/c")
	}
	if kind >= 2 {
		rule.APIGroups = some(3, "", "apps", "*")
		rule.Resources = some(3, "pods", "jobs", "*", "pods/log", "jobs/log", "*/log", "pods/*", "pods/a/log", "*/a/log", "pods/", "*/", "")
		rule.ResourceNames = some(50, "x", "y", "", "*")
	}
	return rule
}

// forRandomPairs calls test with pairs that are often covered and often not.
func forRandomPairs(pairs uint64, test func(held, wanted list, seed uint64)) {
	for seed := range pairs {
		r := rand.New(rand.NewPCG(seed, 0))
		var held, wanted list
		for range r.IntN(32) {
			held = append(held, randomRule(r))
		}
		for range 1 + r.IntN(2) {
			wanted = append(wanted, randomRule(r))
		}
		if r.IntN(10) == 0 {
			// Rules that grant nothing spread the others over two words of a ruleSet.
			held = slices.Concat(make(list, 60), held)
		}
		test(held, wanted, seed)
	}
}

// serverCovers is the API server's answer, except for a rule that held has verbatim. That matters only for a rule with
// both URLs and names, which is invalid and, to the server, does not cover itself.
func serverCovers(held list, wanted ...rbacv1.PolicyRule) bool {
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(held, func(other rbacv1.PolicyRule) bool { return assert.ObjectsAreEqual(rule, other) })
	})
	covered, _ := validation.Covers(held, wanted)
	return covered
}

func TestCoversAgreesWithTheAPIServer(t *testing.T) {
	t.Parallel()
	const pairs = 10_000
	answers := map[bool]int{}
	forRandomPairs(pairs, func(held, wanted list, seed uint64) {
		covered := Covers(held, wanted)
		require.Equal(t, serverCovers(held, wanted...), covered, "seed %d", seed)
		answers[covered]++
	})
	assert.Greater(t, answers[true], pairs/4)
	assert.Greater(t, answers[false], pairs/4)
}

func TestMissingHasExactlyTheNamesThatTheAPIServerFindsUncovered(t *testing.T) {
	t.Parallel()
	shortened := 0
	forRandomPairs(4000, func(held, wanted list, seed uint64) {
		var want list
		for _, rule := range wanted {
			before := slices.Concat(held, want)
			if serverCovers(before, rule) {
				continue
			}
			urls := rbacv1.PolicyRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs}
			part := *rule.DeepCopy()
			part.ResourceNames = slices.DeleteFunc(part.ResourceNames, func(name string) bool {
				one := rbacv1.PolicyRule{APIGroups: rule.APIGroups, Resources: rule.Resources, Verbs: rule.Verbs, ResourceNames: []string{name}}
				return serverCovers(before, urls, one)
			})
			if len(part.ResourceNames) < len(rule.ResourceNames) {
				shortened++
			}
			want = append(want, part)
		}
		require.Equal(t, want, Missing(held, wanted), "seed %d", seed)
	})
	assert.Greater(t, shortened, 100)
}

func numbered(format string, n int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprintf(format, i))
	}
	return values
}

// tangle returns a rule with n values in each field, and rules that cover it but make each value a class of its own.
func tangle(n int) (held list, wanted rbacv1.PolicyRule) {
	values, all := numbered("v%d", n), []string{"*"}
	for _, value := range values {
		one := []string{value}
		held = append(held,
			rbacv1.PolicyRule{APIGroups: one, Resources: one, Verbs: one, ResourceNames: one},
			rbacv1.PolicyRule{APIGroups: all, Resources: all, Verbs: all, ResourceNames: one})
	}
	return held, rbacv1.PolicyRule{APIGroups: values, Resources: values, Verbs: values, ResourceNames: values}
}

func TestValuesThatTheSameRulesMatchAreCheckedOnce(t *testing.T) {
	t.Parallel()
	// Checking each of these extra values would exceed the limit.
	held, wanted := tangle(12)
	all, extra := []string{"*"}, numbered("extra%d", 1000)
	held = append(held, rbacv1.PolicyRule{APIGroups: all, Resources: all, Verbs: all})
	wanted.Resources = slices.Concat(wanted.Resources, extra)
	wanted.ResourceNames = slices.Concat(wanted.ResourceNames, extra)
	assert.True(t, Covers(held, list{wanted}))
}

func TestBeyondTheLimitOnlyRulesWrittenAlikeAreCovered(t *testing.T) {
	t.Parallel()
	held, wanted := tangle(10)
	assert.True(t, Covers(held, list{wanted}))

	held, wanted = tangle(40)
	assert.False(t, Covers(held, list{wanted}))
	assert.Equal(t, list{wanted}, Missing(held, list{wanted}))
	assert.True(t, Covers(append(held, wanted), list{wanted}))
}

func TestNothingIsMissingAfterAdditionsThatCrossTheLimit(t *testing.T) {
	t.Parallel()
	// The first rule is covered, and cheap to check until the rules after it are held too.
	additions, first := tangle(40)
	for i := range additions {
		additions[i].Verbs = slices.Concat(additions[i].Verbs, []string{"new"})
	}
	held := list{*first.DeepCopy()}
	slices.Reverse(held[0].Verbs)
	wanted := slices.Concat(list{first}, additions)
	require.True(t, Covers(held, list{first}))

	merged := slices.Concat(held, Missing(held, wanted))
	assert.Empty(t, Missing(merged, wanted))
}

func TestNothingMoreIsStoredOrMatchedBeyondTheLimit(t *testing.T) {
	t.Parallel()
	// Each new value needs a set as long as the list of rules.
	nearlyFull := func() *index {
		const rules = 64_000
		x := newIndex(nil)
		x.size, x.work = rules, workLimit-100*rules/64
		return x
	}
	x := nearlyFull()
	x.add(rbacv1.PolicyRule{Resources: numbered("r%d", 1000)})
	assert.Len(t, x.resources, 101)
	assert.Zero(t, x.union(x.resources["r0"]).Sign())

	x = nearlyFull()
	for _, name := range numbered("n%d", 1000) {
		x.insertNames([]string{name})
	}
	assert.Len(t, x.names, 101)
}

func TestTheNamesOfOneRuleCostNoAllocationEach(t *testing.T) {
	allocations := func(n int) float64 {
		names := numbered("n%d", n+1)
		held := list{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: names}}
		wanted := list{*held[0].DeepCopy()}
		wanted[0].ResourceNames = names[1:]
		return testing.AllocsPerRun(3, func() { require.True(t, Covers(held, wanted)) })
	}
	assert.Less(t, allocations(5000), 2*allocations(50))
}

func TestTheLimitAppliesToURLPrefixes(t *testing.T) {
	t.Parallel()
	covered := func(n int) bool {
		held := rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: numbered("/%d/*", n)}
		wanted := rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: numbered("/%d/a", n)}
		return Covers(list{held}, list{wanted})
	}
	assert.True(t, covered(100))
	assert.False(t, covered(1100))
}
