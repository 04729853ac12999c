package access

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// Granted returns what the server asks of whoever writes these roles and bindings, beside the verbs for the write itself.
// It ignores other kinds, and makes no request. Objects may be typed or Unstructured.
//
// A role asks for its rules, in its namespace. An aggregated ClusterRole asks for "escalate". A binding asks for "bind" on
// its role, by name, if that is aggregated or not among objects: a copy of the rules of "view" would go stale, and the
// writer could then not even remove a subject.
//
// A role that is a PartialObjectMetadata asks for "escalate" by name. Such a binding is an error, since it hides its role.
//
// It leaves out the rules that others add to a role, or that an earlier release gave it, although changing its bindings takes
// those too.
func Granted(objects ...client.Object) (Permissions, error) {
	given, err := grantsOf(objects)
	if err != nil {
		return Permissions{}, err
	}
	var parts []Permissions
	for _, g := range given.all {
		exemption, roles := g.exemption(), given.roles[g.role]
		switch {
		case g.metadataOnly && g.kind.IsBinding():
			return Permissions{}, g.about(errs.Errorf(errs.ErrInvalid, "its metadata does not say which role it binds: pass the whole object"))
		case g.metadataOnly:
			exemption.ResourceNames = []string{g.key.Name}
			parts = append(parts, In(g.key.Namespace, exemption))
		case g.kind.IsRole() && !g.aggregated:
			parts = append(parts, In(g.key.Namespace, g.rules...))
		case len(roles) == 0 || slices.ContainsFunc(roles, func(role *grant) bool { return role.aggregated }):
			parts = append(parts, In(g.key.Namespace, exemption))
		}
	}
	return Permissions{}.With(parts...), nil
}
