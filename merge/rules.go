package merge

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/lookup"
	"github.com/rbackit/rbackit/internal/rules"
)

// Rules appends each desired rule that grants something that the rules before it do not. It removes nothing.
//
// A rule with ResourceNames is appended with only the missing names: those for which any of its combinations of group,
// resource and verb is not granted yet. Any other rule is appended whole. Beyond the limit of work that [SameRules]
// describes, rules may be appended whole although they are granted. Either way, a second call changes nothing.
func Rules(live, desired []rbacv1.PolicyRule) ([]rbacv1.PolicyRule, bool) {
	missing := rules.Missing(live, desired)
	if len(missing) == 0 {
		return live, false
	}
	return slices.Concat(live, missing), true
}

// SameRules reports whether a and b grant the same, whatever their order and grouping. Its cost follows the length of
// the rules' lists, not the number of combinations that they grant.
//
// Rules that overlap in a great many different ways exceed a limit of work, far above what real roles need, and then
// count as different. Rules that are written alike are the same at any size, so writing one list over the other ends
// the difference.
//
// 10,000 rules of one name each stay within that limit.
func SameRules(a, b []rbacv1.PolicyRule) bool {
	return (lookup.RuleText{}).SameList(a, b) || rules.Covers(a, b) && rules.Covers(b, a)
}

// NamedRule returns rule limited to names, which it sorts and rids of repeats. Build every rule whose names are computed
// with it: without names it returns no rule, whereas a rule with no ResourceNames grants every object. An empty name is
// dropped too, since it would match the requests that name no object, such as list.
func NamedRule(rule rbacv1.PolicyRule, names ...string) []rbacv1.PolicyRule {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" })
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	named := *rule.DeepCopy()
	named.ResourceNames = slices.Compact(names)
	return []rbacv1.PolicyRule{named}
}
