package lookup

import (
	"hash/maphash"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// Equal is the Identity of values that == compares.
type Equal[T comparable] struct{}

// Same implements Identity.
func (Equal[T]) Same(a, b T) bool { return a == b }

// Hash implements Identity.
func (Equal[T]) Hash(seed maphash.Seed, entry T) uint64 { return maphash.Comparable(seed, entry) }

// SecretName is the Identity of the entries of a ServiceAccount's secrets.
type SecretName struct{}

// Same implements Identity.
func (SecretName) Same(a, b corev1.ObjectReference) bool { return a.Name == b.Name }

// Hash implements Identity.
func (SecretName) Hash(seed maphash.Seed, ref corev1.ObjectReference) uint64 {
	return maphash.String(seed, ref.Name)
}

// RuleText is the Identity of rules that are written alike. Rules written differently may still grant the same.
type RuleText struct{}

// Same implements Identity.
func (RuleText) Same(a, b rbacv1.PolicyRule) bool { return sameText(&a, &b) }

// SameList reports whether two lists are written alike, without copying a rule.
func (RuleText) SameList(a, b []rbacv1.PolicyRule) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if !sameText(&a[i], &b[i]) {
			return false
		}
	}
	return true
}

func sameText(a, b *rbacv1.PolicyRule) bool {
	return slices.Equal(a.Resources, b.Resources) && slices.Equal(a.Verbs, b.Verbs) &&
		slices.Equal(a.APIGroups, b.APIGroups) && slices.Equal(a.ResourceNames, b.ResourceNames) &&
		slices.Equal(a.NonResourceURLs, b.NonResourceURLs)
}

// Hash implements Identity.
func (RuleText) Hash(seed maphash.Seed, rule rbacv1.PolicyRule) (hash uint64) {
	for _, list := range [...][]string{rule.Resources, rule.Verbs, rule.APIGroups, rule.ResourceNames, rule.NonResourceURLs} {
		for _, word := range list {
			hash = hash*31 + maphash.String(seed, word)
		}
	}
	return hash
}
