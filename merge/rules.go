package merge

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/rbackit/rbackit/internal/lookup"
)

// Rules appends, whole, each desired rule that grants something that the rules before it do not. It removes nothing.
func Rules(live, desired []rbacv1.PolicyRule) ([]rbacv1.PolicyRule, bool) {
	merged := slices.Clip(live)
	for _, rule := range lookup.Absent(live, desired, lookup.RuleText{}) {
		if !covers(merged, rule) {
			merged = append(merged, *rule.DeepCopy())
		}
	}
	if len(merged) == len(live) {
		return live, false
	}
	return merged, true
}

// SameRules reports whether a and b grant the same, whatever their order and grouping. Rules that are written alike
// are paired off in linear time; each of the others costs a pass over the opposite list.
func SameRules(a, b []rbacv1.PolicyRule) bool {
	return (lookup.RuleText{}).SameList(a, b) || coversAll(a, b) && coversAll(b, a)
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

func coversAll(held, wanted []rbacv1.PolicyRule) bool {
	for _, rule := range lookup.Absent(held, wanted, lookup.RuleText{}) {
		if !covers(held, rule) {
			return false
		}
	}
	return true
}

func covers(held []rbacv1.PolicyRule, rule rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(held, []rbacv1.PolicyRule{rule})
	return covered
}
