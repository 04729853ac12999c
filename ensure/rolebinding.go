package ensure

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// EnsureRoleBinding is [Ensurer.Ensure] for a RoleBinding. Desired's subjects are added, and others' stay, so this is
// also how to add one subject. Another RoleRef is [ErrImmutable], unless [Recreate] is given.
func (e *Ensurer) EnsureRoleBinding(ctx context.Context, desired *rbacv1.RoleBinding, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

var roleBindings = builtInKind(
	kind{
		gvk: rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), namespaced: true,
		binds: true, takes: exact | recreate, checkName: fields.PathSegment,
	},
	func(obj client.Object) fields.Fields {
		b := obj.(*rbacv1.RoleBinding)
		return fields.Fields{Metadata: builtInMetadata(&b.ObjectMeta), RoleRef: &b.RoleRef, Subjects: b.Subjects}
	},
	func(b *rbacv1.RoleBinding, f fields.Fields) { b.RoleRef, b.Subjects = *f.RoleRef, f.Subjects },
)
