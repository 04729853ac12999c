// Package subject says who a binding's subject is to the authorizer, however it is spelled.
package subject

import (
	"hash/maphash"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/lookup"
)

// ID is a subject less all that the authorizer ignores. Only a ServiceAccount has a Namespace.
type ID struct{ Kind, Namespace, Name string }

// String returns "ServiceAccount team-a/backup" or "User alice".
func (id ID) String() string {
	if id.Kind == rbacv1.ServiceAccountKind {
		return id.Kind + " " + id.Namespace + "/" + id.Name
	}
	return id.Kind + " " + id.Name
}

// In is the namespace of a binding, empty for a ClusterRoleBinding. It is the lookup.Identity of that binding's subjects.
type In string

// ID returns who s is.
func (in In) ID(s rbacv1.Subject) ID {
	switch s.Kind {
	case rbacv1.ServiceAccountKind:
		if s.Namespace == "" {
			return ID{s.Kind, string(in), s.Name}
		}
		return ID{s.Kind, s.Namespace, s.Name}
	case rbacv1.UserKind:
		// A ServiceAccount is authorized by its user name, so a revocation that missed this spelling would revoke nothing.
		if account, ok := strings.CutPrefix(s.Name, "system:serviceaccount:"); ok {
			if namespace, name, _ := strings.Cut(account, ":"); namespace != "" && name != "" && !strings.Contains(account, "/") {
				return ID{rbacv1.ServiceAccountKind, namespace, name}
			}
		}
	}
	return ID{Kind: s.Kind, Name: s.Name}
}

// Same implements lookup.Identity.
func (in In) Same(a, b rbacv1.Subject) bool {
	if a.Kind == b.Kind && a.Name != b.Name {
		return false
	}
	return in.ID(a) == in.ID(b)
}

// Hash implements lookup.Identity.
func (in In) Hash(seed maphash.Seed, s rbacv1.Subject) uint64 {
	id := in.ID(s)
	return maphash.String(seed, id.Namespace)*31 + maphash.String(seed, id.Name)
}

// Absent is lookup.Absent for subjects. Most calls find equal lists, which this loop passes without an indirect call.
func (in In) Absent(have, want []rbacv1.Subject) []rbacv1.Subject {
	for i := range want {
		if i == len(have) || have[i].Name != want[i].Name || have[i].Namespace != want[i].Namespace || have[i].Kind != want[i].Kind {
			return lookup.Absent(have, want[i:], in)
		}
	}
	return nil
}

// Binds reports whether subjects name the user, or one of its groups. The group of all users does not count: a binding
// of that is nobody's in particular.
func (in In) Binds(subjects []rbacv1.Subject, user string, groups []string) bool {
	self := in.ID(rbacv1.Subject{Kind: rbacv1.UserKind, Name: user})
	return slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
		return in.ID(s) == self || s.Kind == rbacv1.GroupKind && s.Name != "system:authenticated" && slices.Contains(groups, s.Name)
	})
}
