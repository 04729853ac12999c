package access

import (
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// grant is what matters of a role or a binding.
type grant struct {
	kind *kinds.Kind
	key  client.ObjectKey
	// metadataOnly says that the object did not show the rest.
	metadataOnly bool

	rules      []rbacv1.PolicyRule
	aggregated bool
	// role is the one that a binding refers to.
	role kinds.Key
}

// grantOf returns nil for an object that is neither a role nor a binding.
func grantOf(obj client.Object) (*grant, error) {
	k, isNil := kinds.BuiltInOf(obj)
	if isNil {
		return nil, errs.Errorf(errs.ErrInvalid, "an object is nil: leave it out")
	}
	if k == nil {
		k = builtInByName(obj)
	}
	if k == nil || !k.IsRole() && !k.IsBinding() {
		return nil, nil
	}
	g := &grant{kind: k, key: client.ObjectKey{Name: obj.GetName()}}
	if k.Namespaced {
		g.key.Namespace = obj.GetNamespace()
	}
	if err := g.read(obj); err != nil {
		return nil, g.about(err)
	}
	return g, nil
}

// builtInByName ignores the version, so that a role of a retired one is not taken for some other kind.
func builtInByName(obj client.Object) *kinds.Kind {
	given := obj.GetObjectKind().GroupVersionKind().GroupKind()
	for _, k := range kinds.AllBuiltIn() {
		if k.GVK.GroupKind() == given {
			return k
		}
	}
	return nil
}

func (g *grant) read(obj client.Object) error {
	if g.kind.Namespaced && g.key.Namespace == "" {
		return errs.Errorf(errs.ErrInvalid, "it has no namespace: set metadata.namespace")
	}
	if _, g.metadataOnly = obj.(*metav1.PartialObjectMetadata); g.metadataOnly {
		return nil
	}
	typed, err := g.kind.Normalise(obj)
	if err != nil {
		return err
	}
	if k, _ := kinds.BuiltInOf(typed); k != g.kind {
		return errs.Errorf(errs.ErrInvalid, "it is a %T: pass the type of %s, or Unstructured", obj, rbacv1.SchemeGroupVersion)
	}
	f := g.kind.Read(typed)
	g.rules, g.aggregated = f.Rules, f.Aggregation != nil
	if !g.kind.IsBinding() {
		return nil
	}
	ref := f.RoleRef
	if ref.Name == "" || ref.Kind != kinds.ClusterRole.GVK.Kind && (ref.Kind != kinds.Role.GVK.Kind || !g.kind.Namespaced) {
		return errs.Errorf(errs.ErrInvalid, "it cannot refer to the %q named %q: correct roleRef", ref.Kind, ref.Name)
	}
	g.role = kinds.RoleOf(ref, g.key.Namespace)
	return nil
}

func (g *grant) about(err error) error { return errs.About(g.kind.GVK.Kind, g.key, err) }

// grants is the roles and bindings of one call.
type grants struct {
	all []*grant
	// roles has the ones whose rules are known. One name may have been given twice.
	roles map[kinds.Key][]*grant
}

func grantsOf(objects []client.Object) (*grants, error) {
	found := &grants{roles: map[kinds.Key][]*grant{}}
	for i, obj := range objects {
		g, err := grantOf(obj)
		if err != nil {
			return nil, fmt.Errorf("object %d: %w", i+1, err)
		}
		if g == nil {
			continue
		}
		found.all = append(found.all, g)
		if key := g.kind.KeyOf(g.key); g.kind.IsRole() && !g.metadataOnly {
			found.roles[key] = append(found.roles[key], g)
		}
	}
	return found, nil
}

// exemption is the rule that lets a writer of g do without the rules that g grants. That for a role has no name, since
// the request that creates one has none.
func (g *grant) exemption() rbacv1.PolicyRule {
	verb, role, names := "escalate", g.kind, []string(nil)
	if g.kind.IsBinding() {
		verb, role, names = "bind", kinds.KindOfRole(g.role), []string{g.role.Object.Name}
	}
	return rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: []string{role.Resource()}, ResourceNames: names, Verbs: []string{verb}}
}
