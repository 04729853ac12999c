package controller

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/merge"
)

func managedAccount(workload *v1alpha1.Workload) *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{ObjectMeta: accountMeta(workload), ImagePullSecrets: workload.Spec.ImagePullSecrets}
	account.Annotations = workload.Spec.ServiceAccountAnnotations
	return account
}

// role lets the managed account read its Workload, and the Secrets that are offered to it. The rules are fixed: taken
// from the spec, they would lend the operator's permissions to any author.
func role(workload *v1alpha1.Workload, secrets []string) *rbacv1.Role {
	get := func(group, resource string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: []string{"get"}, APIGroups: []string{group}, Resources: []string{resource}}
	}
	return &rbacv1.Role{ObjectMeta: accountMeta(workload), Rules: slices.Concat(
		merge.NamedRule(get(v1alpha1.Group, "workloads"), workload.Name),
		merge.NamedRule(get(corev1.GroupName, "secrets"), secrets...), // no names, no rule
	)}
}

func binding(workload *v1alpha1.Workload) *rbacv1.RoleBinding {
	meta := accountMeta(workload)
	return &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: meta.Namespace, Name: meta.Name}},
	}
}

func accountMeta(workload *v1alpha1.Workload) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: workload.Namespace,
		Name:      v1alpha1.AccountName(workload.Name),
		Labels:    map[string]string{v1alpha1.NameLabel: workload.Name},
	}
}
