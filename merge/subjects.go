package merge

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/lookup"
	"github.com/rbackit/rbackit/internal/subject"
)

// Subjects appends the desired subjects that live lacks. bindingNamespace is empty for a ClusterRoleBinding.
//
// Two subjects are the same when the authorizer treats them the same: APIGroup does not count, nor does the namespace
// of a User or Group; a ServiceAccount without a namespace is in the binding's; and the User
// system:serviceaccount:NAMESPACE:NAME is that ServiceAccount.
func Subjects(live, desired []rbacv1.Subject, bindingNamespace string) ([]rbacv1.Subject, bool) {
	return extend(live, subject.In(bindingNamespace).Absent(live, desired))
}

// WithoutSubjects removes every spelling of each unwanted subject. See [Subjects] for which are the same.
func WithoutSubjects(live, unwanted []rbacv1.Subject, bindingNamespace string) ([]rbacv1.Subject, bool) {
	return lookup.Without(live, unwanted, subject.In(bindingNamespace))
}

// ContainsSubject reports whether list has s in any spelling. See [Subjects] for which are the same.
func ContainsSubject(list []rbacv1.Subject, s rbacv1.Subject, bindingNamespace string) bool {
	return lookup.Contains(list, s, subject.In(bindingNamespace))
}
