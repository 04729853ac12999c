// Package rules compares what lists of RBAC rules grant, without expanding groups × resources × verbs × names.
//
// Two values of one field, say two names, that the same held rules match are interchangeable: either both are
// granted or neither is. So the values of a wanted rule are sorted into classes by the held rules that match them, and
// only combinations of classes are checked. A real rule has few classes, however long its lists are.
package rules

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/lookup"
)

// Covers reports whether held grants everything that wanted does, as the API server's escalation check would.
//
// Beyond workLimit it reports false, so true is always certain. A wanted rule that held has, written alike, is always
// covered: otherwise a role beyond the limit would be written again on every reconcile. If all are, Covers allocates
// nothing. The same arguments always give the same answer.
func Covers(held, wanted []rbacv1.PolicyRule) bool {
	wanted = lookup.Absent(held, wanted, lookup.RuleText{})
	if len(wanted) == 0 {
		return true
	}
	x := newIndex(held)
	for _, rule := range wanted {
		if _, found := x.uncovered(rule); found {
			return false
		}
	}
	return true
}

// Missing returns copies of the rules to append to held so that Covers reports true for wanted, or nil if it already
// does. They are the wanted rules that grant something that the rules before them do not, each limited to the names
// for which it does. Beyond workLimit a rule may be returned whole, and although it is covered.
func Missing(held, wanted []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	if Covers(held, wanted) {
		return nil
	}
	absent := lookup.Absent(held, wanted, lookup.RuleText{})
	x := newIndex(held)
	var missing []rbacv1.PolicyRule
	for _, rule := range absent {
		if part, found := x.uncovered(rule); found {
			missing = append(missing, part)
			x.add(part)
		}
	}
	// The additions can push the next comparison beyond the limit, and the next call would then append more.
	// Whole rules are recognised by their text at any size, so fall back on those.
	if !Covers(slices.Concat(held, missing), wanted) {
		missing = absent
	}
	for i := range missing {
		missing[i] = *missing[i].DeepCopy()
	}
	return missing
}
