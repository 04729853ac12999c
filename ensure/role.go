package ensure

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// EnsureRole is [Ensurer.Ensure] for a Role. Its rules are replaced when they grant something else than desired's,
// whatever their order and grouping; no rules means none. See [AdditiveRules] for a role that others add to.
//
// A rule with no ResourceNames grants every object, so build computed lists with merge.NamedRule. A list that is empty
// but not nil is [ErrInvalid].
func (e *Ensurer) EnsureRole(ctx context.Context, desired *rbacv1.Role, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

var roles = builtInKind(
	kind{gvk: rbacv1.SchemeGroupVersion.WithKind("Role"), namespaced: true, takes: additiveRules, checkName: fields.PathSegment},
	func(obj client.Object) fields.Fields {
		r := obj.(*rbacv1.Role)
		return fields.Fields{Metadata: builtInMetadata(&r.ObjectMeta), Rules: r.Rules}
	},
	func(r *rbacv1.Role, f fields.Fields) { r.Rules = f.Rules },
)
