package controller

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

// CheckPermissions returns an error that lists the rules that the controller lacks. mgr was made with [ManagerOptions].
// Call it before mgr starts, so that one error names all that is missing.
//
// It leaves out leader election, and the use of SCCs: an administrator may narrow that rule to the SCCs of a
// configuration that does not exist yet.
func CheckPermissions(ctx context.Context, mgr manager.Manager) error {
	needs, err := ensurerNeeds(mgr)
	if err != nil {
		return err
	}
	granted, err := access.Granted(interceptorsRole())
	if err != nil {
		return err
	}
	own := access.In("",
		rule(corev1.GroupName, "namespaces", "list", "watch"),
		rule(corev1.GroupName, "secrets", "list", "watch"),
		rule("namespacesync.rbackit.example", "namespacesyncs/status", "update"),
		bind("clusterroles", "edit", sccClusterRoleName, interceptorsName),
		bind("roles", sccRoleName))
	return access.Check(ctx, mgr.GetClient(), byManagedName(needs.With(granted, own)))
}

func ensurerNeeds(mgr manager.Manager) (access.Permissions, error) {
	return newEnsurer(mgr).Needs(&v1alpha1.NamespaceSync{})
}

// byManagedName limits the verbs on single objects to the names that the controller uses. Needs does not know those, and
// would ask for the permission to delete any ClusterRole.
func byManagedName(p access.Permissions) (limited access.Permissions) {
	names := map[string][]string{
		"namespacesyncs":        {v1alpha1.Name},
		"namespacesyncs/status": {v1alpha1.Name},
		"serviceaccounts":       {accountName},
		"configmaps":            {trustedBundleName, serviceBundleName},
		"roles":                 {sccRoleName},
		"rolebindings":          {editBindingName, sccBindingName},
		"clusterroles":          {sccClusterRoleName, interceptorsName},
		"clusterrolebindings":   {interceptorsName},
	}
	for _, namespace := range p.Namespaces() {
		for _, wide := range p.Rules(namespace) {
			for _, resource := range wide.Resources {
				for _, verb := range wide.Verbs {
					one := rbacv1.PolicyRule{APIGroups: wide.APIGroups, Resources: []string{resource}, ResourceNames: wide.ResourceNames, Verbs: []string{verb}}
					if len(one.ResourceNames) == 0 && slices.Contains([]string{"get", "update", "patch", "delete"}, verb) {
						one.ResourceNames = names[resource]
					}
					limited = limited.With(access.In(namespace, one))
				}
			}
		}
	}
	return limited
}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

func bind(resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: []string{resource}, ResourceNames: names, Verbs: []string{"bind"}}
}
