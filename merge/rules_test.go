package merge_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/merge"
)

type ruleList = []rbacv1.PolicyRule

func numbered(prefix string, n int) []string {
	values, _ := series(n, func(number string) string { return prefix + number })
	return values
}

func getSecrets(names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: names}
}

// gainingOneName returns a rule with n names, and the same rule with one more.
func gainingOneName(n int) (live, desired ruleList) {
	names := numbered("name", n+1)
	return ruleList{getSecrets(names[:n]...)}, ruleList{getSecrets(names...)}
}

// oneRulePerName returns what n calls of Rules leave behind if each adds a name, and one rule that grants the same.
func oneRulePerName(n int) (split, joined ruleList) {
	names := numbered("name", n)
	for _, name := range names {
		split = append(split, getSecrets(name))
	}
	return split, ruleList{getSecrets(names...)}
}

// wideRule returns a rule that grants eight million combinations, the same less one verb, and the same as a rule per
// verb.
func wideRule() (wide, lessOneVerb, regrouped ruleList) {
	verbs := numbered("verb", 8)
	with := func(verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: numbered("group", 10), Resources: numbered("resource", 100), Verbs: verbs, ResourceNames: numbered("name", 1000),
		}
	}
	for _, verb := range verbs {
		regrouped = append(regrouped, with(verb))
	}
	return ruleList{with(verbs...)}, ruleList{with(verbs[:7]...)}, regrouped
}

// bytesAllocated counts for the whole process, so its callers must not run in parallel.
func bytesAllocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestRulesAppendsOnlyTheMissingNames(t *testing.T) {
	t.Parallel()
	getAndList := func(names ...string) rbacv1.PolicyRule {
		rule := getSecrets(names...)
		rule.Verbs = []string{"get", "list"}
		return rule
	}
	for name, c := range map[string]struct{ live, desired, added ruleList }{
		"a new name":                 {ruleList{getSecrets("a")}, ruleList{getSecrets("c", "a", "b")}, ruleList{getSecrets("c", "b")}},
		"a name that lacks one verb": {ruleList{getAndList("a"), getSecrets("b")}, ruleList{getAndList("a", "b")}, ruleList{getAndList("b")}},
		"a name just appended":       {nil, ruleList{getSecrets("a"), getSecrets("a", "b")}, ruleList{getSecrets("a"), getSecrets("b")}},
		"a rule without names":       {ruleList{getSecrets()}, ruleList{getAndList()}, ruleList{getAndList()}},
		"no new name":                {ruleList{getSecrets("a", "b")}, ruleList{getSecrets("b"), getSecrets("c")}, ruleList{getSecrets("c")}},
	} {
		merged, _ := merge.Rules(c.live, c.desired)
		assert.Equal(t, slices.Concat(c.live, c.added), merged, name)
	}
}

func TestAppendedRulesShareNoMemoryWithDesired(t *testing.T) {
	t.Parallel()
	desired := ruleList{getSecrets("a")}
	merged, _ := merge.Rules(nil, desired)
	merged[0].Verbs[0] = "scribbled"
	assert.Equal(t, ruleList{getSecrets("a")}, desired)
}

func TestGainingOneNameCostsInProportionToTheNames(t *testing.T) {
	for _, n := range []int{1000, 3000} {
		live, desired := gainingOneName(n)
		var merged ruleList
		var same bool
		allocated := bytesAllocated(func() {
			merged, _ = merge.Rules(live, desired)
			same = merge.SameRules(live, desired)
		})
		assert.Less(t, allocated, uint64(n)*2000, n)
		assert.Equal(t, ruleList{live[0], getSecrets(fmt.Sprint("name", n))}, merged)
		assert.False(t, same)
	}
}

func TestSameRulesDoesNotExpandAWideRule(t *testing.T) {
	wide, lessOneVerb, regrouped := wideRule()
	assert.Less(t, bytesAllocated(func() {
		assert.False(t, merge.SameRules(wide, lessOneVerb))
		assert.False(t, merge.SameRules(lessOneVerb, wide))
		assert.True(t, merge.SameRules(wide, regrouped))
	}), uint64(10<<20))
}

func TestTenThousandRulesOfOneNameAreWithinTheLimitOfWork(t *testing.T) {
	t.Parallel()
	split, joined := oneRulePerName(10_000)
	assert.True(t, merge.SameRules(split, joined))
	merged, _ := merge.Rules(split[1:], joined)
	require.Len(t, merged, len(split))
	assert.Equal(t, split[0], merged[len(merged)-1])
}

func benchmarkRules(b *testing.B, name string, live, desired ruleList) {
	b.Run("Rules/"+name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			merge.Rules(live, desired)
		}
	})
	b.Run("SameRules/"+name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			merge.SameRules(live, desired)
		}
	})
}

func BenchmarkGainingOneName(b *testing.B) {
	for _, n := range []int{300, 1000, 3000, 10_000} {
		live, desired := gainingOneName(n)
		benchmarkRules(b, fmt.Sprint(n), live, desired)
	}
}

func BenchmarkWideRule(b *testing.B) {
	wide, lessOneVerb, regrouped := wideRule()
	benchmarkRules(b, "losesVerb", wide, lessOneVerb)
	benchmarkRules(b, "gainsVerb", lessOneVerb, wide)
	benchmarkRules(b, "regrouped", regrouped, wide)
}

func BenchmarkManyRules(b *testing.B) {
	var byResource, byVerb ruleList
	for _, resource := range numbered("resource", 700) {
		with := func(verbs ...string) rbacv1.PolicyRule {
			return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
		}
		byResource = append(byResource, with("get", "list", "watch"))
		byVerb = append(byVerb, with("get"), with("list", "watch"))
	}
	benchmarkRules(b, "700regrouped", byVerb, byResource)

	split, joined := oneRulePerName(3000)
	benchmarkRules(b, "3000ofOneName", split, joined)
	benchmarkRules(b, "3000gainOneName", split[1:], joined)
}
