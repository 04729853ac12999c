package kinds

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// Copier makes the copies that a Set keeps of its members. Most of those have the same labels, and a Set often has one role in
// many namespaces. So a copy shares its labels and rules with the one before if they are equal, and must not be changed.
//
// The zero value is ready.
type Copier struct {
	labels map[string]string
	rules  []rbacv1.PolicyRule
}

// Copy returns a copy of obj that shares no memory with it.
//
// It names each type, since a shallow copy that went through an interface would be allocated too. A Set has few objects of the
// other kinds, or their content outweighs their labels.
func (c *Copier) Copy(obj client.Object) client.Object {
	var copied client.Object
	switch typed := obj.(type) {
	case *corev1.ServiceAccount:
		shallow := *typed
		shallow.Labels = nil
		copied = shallow.DeepCopy()
	case *rbacv1.RoleBinding:
		shallow := *typed
		shallow.Labels = nil
		copied = shallow.DeepCopy()
	case *rbacv1.Role:
		shallow := *typed
		shallow.Labels, shallow.Rules = nil, nil
		role := shallow.DeepCopy()
		role.Rules = c.copyRules(typed.Rules)
		copied = role
	default:
		return object.Copy(obj)
	}
	if labels := obj.GetLabels(); labels != nil {
		if c.labels == nil || !maps.Equal(labels, c.labels) {
			c.labels = maps.Clone(labels)
		}
		copied.SetLabels(c.labels)
	}
	return copied
}

func (c *Copier) copyRules(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	if rules == nil {
		return nil
	}
	if c.rules == nil || !slices.EqualFunc(rules, c.rules, isSpeltAlike) {
		c.rules = (&rbacv1.Role{Rules: rules}).DeepCopy().Rules
	}
	return c.rules
}

func isSpeltAlike(a, b rbacv1.PolicyRule) bool {
	// No ResourceNames grant every object, where an empty list is refused.
	same := func(a, b []string) bool { return slices.Equal(a, b) && (a == nil) == (b == nil) }
	sameResources := same(a.APIGroups, b.APIGroups) && same(a.Resources, b.Resources) && same(a.ResourceNames, b.ResourceNames)
	return sameResources && same(a.Verbs, b.Verbs) && same(a.NonResourceURLs, b.NonResourceURLs)
}
