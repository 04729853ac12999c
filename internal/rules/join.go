package rules

import (
	"cmp"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Join returns few, sorted rules that grant what grants do. They must be in the order of Grants. The rules share no memory.
func Join(grants []Grant) []rbacv1.PolicyRule {
	// A long list of names is spelled out once for all the grants that share it.
	type list struct {
		first  *string
		length int
	}
	namesByList, namesByText := map[list]int{}, map[string]int{}
	rules := make([]rbacv1.PolicyRule, len(grants))
	names := make([]int, len(grants))
	for i, g := range grants {
		rules[i] = rbacv1.PolicyRule{Verbs: []string{g.Verb}, ResourceNames: g.Names}
		if g.URL != "" {
			rules[i].NonResourceURLs = []string{g.URL}
		} else {
			rules[i].APIGroups, rules[i].Resources = []string{g.Group}, []string{g.Resource}
		}
		if len(g.Names) == 0 {
			continue
		}
		shared := list{&g.Names[0], len(g.Names)}
		if namesByList[shared] == 0 {
			text := fmt.Sprintf("%q", g.Names)
			namesByText[text] = cmp.Or(namesByText[text], len(namesByText)+1)
			namesByList[shared] = namesByText[text]
		}
		names[i] = namesByList[shared]
	}
	for _, field := range []func(*rbacv1.PolicyRule) *[]string{
		func(r *rbacv1.PolicyRule) *[]string { return &r.Verbs },
		func(r *rbacv1.PolicyRule) *[]string { return &r.Resources },
		func(r *rbacv1.PolicyRule) *[]string { return &r.APIGroups },
		func(r *rbacv1.PolicyRule) *[]string { return &r.NonResourceURLs },
	} {
		rules, names = joinBy(field, rules, names)
	}
	for i := range rules {
		rules[i] = *rules[i].DeepCopy()
	}
	return rules
}

// joinBy makes one of the rules that differ in field alone. names has a number for each rule's list of names.
func joinBy(field func(*rbacv1.PolicyRule) *[]string, rules []rbacv1.PolicyRule, names []int) (joined []rbacv1.PolicyRule, joinedNames []int) {
	places := map[string]int{}
	for i, rule := range rules {
		rest := rule
		*field(&rest) = nil
		key := fmt.Sprintf("%q %q %q %q %d %t", rest.APIGroups, rest.Resources, rest.NonResourceURLs, rest.Verbs, names[i], len(rule.NonResourceURLs) > 0)
		if place, seen := places[key]; seen {
			*field(&joined[place]) = append(*field(&joined[place]), *field(&rule)...)
		} else {
			places[key] = len(joined)
			joined, joinedNames = append(joined, rule), append(joinedNames, names[i])
		}
	}
	for i := range joined {
		slices.Sort(*field(&joined[i]))
	}
	return joined, joinedNames
}
