package controller

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/merge"
	"github.com/rbackit/rbackit/ownership"
)

// The names of the managed objects. The markers in permissions.go repeat them.
const (
	accountName        = "pipeline"
	editBindingName    = "openshift-pipelines-edit"
	sccBindingName     = "pipelines-scc-rolebinding"
	sccRoleName        = "pipelines-scc-role"
	sccClusterRoleName = "pipelines-scc-clusterrole"
	trustedBundleName  = "config-trusted-cabundle"
	serviceBundleName  = "config-service-cabundle"
	// interceptorsName is a ClusterRole, and the binding to it that all namespaces share.
	interceptorsName = "openshift-pipelines-clusterinterceptors"
)

// hasManagedName reports whether obj has the kind and name of something that the controller makes, whoever made this one.
func hasManagedName(obj client.Object) bool {
	switch name := obj.GetName(); obj.(type) {
	case *corev1.ServiceAccount:
		return name == accountName
	case *corev1.ConfigMap:
		return name == trustedBundleName || name == serviceBundleName
	case *rbacv1.Role:
		return name == sccRoleName
	case *rbacv1.RoleBinding:
		return name == editBindingName || name == sccBindingName
	case *rbacv1.ClusterRole:
		return name == sccClusterRoleName || name == interceptorsName
	case *rbacv1.ClusterRoleBinding:
		return name == interceptorsName
	}
	return false
}

// isOurs reports whether the controller made obj. Either mark will do, since ensure restores the other. The account has only
// its claim, which is a contributor's that says who created it.
func isOurs(obj client.Object) bool {
	config := ownership.Ref{Group: "namespacesync.rbackit.example", Kind: "NamespaceSync", Name: v1alpha1.Name}
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && ref.Kind == config.Kind {
		return true
	}
	claim, held := ownership.HeldBy(obj, managerName, config)
	if !held || claim.Mode == ownership.Exclusive {
		return held
	}
	return slices.ContainsFunc(ownership.Inspect(obj), func(h ownership.Holder) bool { return h.Claim == claim && h.Created })
}

func account(namespace string, secrets []string) *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{ObjectMeta: named(namespace, accountName)}
	for _, name := range secrets {
		account.Secrets = append(account.Secrets, corev1.ObjectReference{Name: name})
		account.ImagePullSecrets = append(account.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return account
}

func accountSubject(namespace string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: accountName}
}

func accountBinding(namespace, name string, role rbacv1.RoleRef) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: named(namespace, name), RoleRef: role, Subjects: []rbacv1.Subject{accountSubject(namespace)}}
}

func trustedBundle(namespace string) *corev1.ConfigMap {
	bundle := &corev1.ConfigMap{ObjectMeta: named(namespace, trustedBundleName)}
	bundle.Labels = map[string]string{"config.openshift.io/inject-trusted-cabundle": "true"}
	return bundle
}

func serviceBundle(namespace string) *corev1.ConfigMap {
	bundle := &corev1.ConfigMap{ObjectMeta: named(namespace, serviceBundleName)}
	bundle.Annotations = map[string]string{"service.beta.openshift.io/inject-cabundle": "true"}
	return bundle
}

func sccRole(namespace, scc string) *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: named(namespace, sccRoleName), Rules: useSCC(scc)}
}

func sccClusterRole(scc string) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: named("", sccClusterRoleName), Rules: useSCC(scc)}
}

func useSCC(name string) []rbacv1.PolicyRule {
	return merge.NamedRule(rbacv1.PolicyRule{
		APIGroups: []string{"security.openshift.io"}, Resources: []string{"securitycontextconstraints"}, Verbs: []string{"use"},
	}, name)
}

func interceptorsRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: named("", interceptorsName), Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{"triggers.tekton.dev"}, Resources: []string{"clusterinterceptors"}, Verbs: []string{"get", "list", "watch"},
	}}}
}

func sharedBinding(subjects ...rbacv1.Subject) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{ObjectMeta: named("", interceptorsName), RoleRef: roleRef("ClusterRole", interceptorsName), Subjects: subjects}
}

func roleRef(kind, name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}
