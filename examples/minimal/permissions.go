package main

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/access"
)

// Patch on Backups is for the finalizer.
// +kubebuilder:rbac:groups=minimal.rbackit.example,resources=backups,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=minimal.rbackit.example,resources=backups/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=serviceaccounts;configmaps,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch

// checkPermissions lists the rules that the operator lacks, all at once and before any Backup fails for want of one.
func (r *reconciler) checkPermissions(ctx context.Context) error {
	needs, err := r.rbac.Needs(&Backup{})
	if err != nil {
		return err
	}
	// The server lets the operator grant only what it holds, hence readConfigMaps.
	return access.Check(ctx, r.client, needs.With(access.In("", readConfigMaps(),
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"list", "watch"}},
		rbacv1.PolicyRule{APIGroups: []string{"minimal.rbackit.example"}, Resources: []string{"backups/status"}, Verbs: []string{"patch"}})))
}
