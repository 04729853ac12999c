package ensure

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// EnsureClusterRoleBinding is [Ensurer.EnsureRoleBinding] for a ClusterRoleBinding. Its accounts need a namespace.
func (e *Ensurer) EnsureClusterRoleBinding(ctx context.Context, desired *rbacv1.ClusterRoleBinding, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

var clusterRoleBindings = builtInKind(
	kind{gvk: rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), binds: true, takes: exact | recreate, checkName: fields.PathSegment},
	func(obj client.Object) fields.Fields {
		b := obj.(*rbacv1.ClusterRoleBinding)
		return fields.Fields{Metadata: builtInMetadata(&b.ObjectMeta), RoleRef: &b.RoleRef, Subjects: b.Subjects}
	},
	func(b *rbacv1.ClusterRoleBinding, f fields.Fields) { b.RoleRef, b.Subjects = *f.RoleRef, f.Subjects },
)
