package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
)

// CheckPermissions returns an error that lists the rules that the operator lacks, other than those for leader election.
// mgr comes from [NewManager]. Call it before mgr starts, so that one error names all that is missing.
func CheckPermissions(ctx context.Context, mgr ctrl.Manager) error {
	needs, err := ensurerNeeds(mgr)
	if err != nil {
		return err
	}
	// What a Workload's Role grants adds nothing: the Ensurer gets Workloads and Secrets itself.
	return access.Check(ctx, mgr.GetClient(), needs.With(access.In("",
		rbacv1.PolicyRule{APIGroups: []string{v1alpha1.Group}, Resources: []string{"workloads/status"}, Verbs: []string{"patch"}},
		rbacv1.PolicyRule{APIGroups: []string{corev1.GroupName}, Resources: []string{"namespaces"}, Verbs: []string{"list", "watch"}},
	)))
}

func ensurerNeeds(mgr ctrl.Manager) (access.Permissions, error) {
	return reconcilerFor(mgr).ensurer.Needs(&v1alpha1.Workload{})
}
