package access

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/rules"
)

// Permissions is RBAC rules by namespace, where "" is cluster-wide. A value is never changed, and the zero value is empty.
//
// It says nothing twice: a namespace does not list what is held cluster-wide.
type Permissions struct {
	// rules has no empty list, and each is compact.
	rules map[string][]rbacv1.PolicyRule
}

// In returns the permissions of these rules in namespace, or cluster-wide if that is empty. nonResourceURLs are always
// cluster-wide, since only there do they grant anything.
func In(namespace string, rules ...rbacv1.PolicyRule) Permissions {
	byNamespace := map[string][]rbacv1.PolicyRule{}
	for _, rule := range rules {
		byNamespace[""] = append(byNamespace[""], rbacv1.PolicyRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		rule.NonResourceURLs = nil
		byNamespace[namespace] = append(byNamespace[namespace], rule)
	}
	return compact(byNamespace, Permissions{})
}

// With returns the sum of p and others.
func (p Permissions) With(others ...Permissions) Permissions {
	sum := map[string][]rbacv1.PolicyRule{}
	for _, part := range append([]Permissions{p}, others...) {
		for namespace, list := range part.rules {
			sum[namespace] = append(sum[namespace], list...)
		}
	}
	return compact(sum, Permissions{})
}

// Beyond returns what of p held does not cover. A wildcard, or a rule without names, is covered only by its like.
func (p Permissions) Beyond(held Permissions) Permissions { return compact(p.rules, held) }

func compact(wanted map[string][]rbacv1.PolicyRule, held Permissions) (p Permissions) {
	for namespace, list := range wanted {
		covering := held.rules[""]
		if namespace != "" {
			covering = slices.Concat(covering, held.rules[namespace], wanted[""])
		}
		if list = rules.Compact(list, covering); len(list) == 0 {
			continue
		}
		if p.rules == nil {
			p.rules = map[string][]rbacv1.PolicyRule{}
		}
		p.rules[namespace] = list
	}
	return p
}

// Empty reports whether p permits nothing.
func (p Permissions) Empty() bool { return len(p.rules) == 0 }

// Namespaces returns those in which p has rules, sorted, and so with "" first if some are cluster-wide.
func (p Permissions) Namespaces() []string { return slices.Sorted(maps.Keys(p.rules)) }

// Rules returns a copy of the rules for a Role in namespace, or with "" for a ClusterRole, compact and sorted.
func (p Permissions) Rules(namespace string) []rbacv1.PolicyRule {
	return (&rbacv1.Role{Rules: p.rules[namespace]}).DeepCopy().Rules
}
