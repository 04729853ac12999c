package ensure

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// EnsureClusterRole is [Ensurer.EnsureRole] for a ClusterRole. Its AggregationRule becomes desired's. With one, rules are
// neither compared nor written: the cluster fills them in.
func (e *Ensurer) EnsureClusterRole(ctx context.Context, desired *rbacv1.ClusterRole, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

var clusterRoles = builtInKind(
	kind{gvk: rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), takes: additiveRules, checkName: fields.PathSegment},
	func(obj client.Object) fields.Fields {
		r := obj.(*rbacv1.ClusterRole)
		return fields.Fields{Metadata: builtInMetadata(&r.ObjectMeta), Rules: r.Rules, Aggregation: r.AggregationRule}
	},
	func(r *rbacv1.ClusterRole, f fields.Fields) { r.Rules, r.AggregationRule = f.Rules, f.Aggregation },
)
