package main

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/ownership"
)

// accountName also names the roles and bindings. Clusters hold objects of this name, and users' pods run as the account, so
// it must never change. A namespace has no dot, so no two Backups get the same one.
func accountName(backup *Backup) string { return "backup." + backup.Namespace + "." + backup.Name }

// agentName names the ConfigMap and the Deployment. It fits in a label, however long the Backup's name is.
func agentName(backup *Backup) string { return ownership.Name(backup, "agent") }

func account(backup *Backup) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: named(backup.Namespace, accountName(backup))}
}

func role(backup *Backup, namespace string) *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: named(namespace, accountName(backup)), Rules: []rbacv1.PolicyRule{readConfigMaps()}}
}

func readConfigMaps() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list"}}
}

func binding(backup *Backup, namespace string) *rbacv1.RoleBinding {
	name := accountName(backup)
	return &rbacv1.RoleBinding{
		ObjectMeta: named(namespace, name),
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: backup.Namespace, Name: name}},
	}
}

func settings(backup *Backup) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: named(backup.Namespace, agentName(backup)),
		Data:       map[string]string{"NAMESPACES": strings.Join(backup.Spec.Namespaces, ",")},
	}
}

// deployment takes nothing from the Backup but names. Its author may have no right to create pods: with a say in the image,
// they could act as the account, and with a say in the labels, receive the traffic of somebody's Service.
func deployment(backup *Backup) *appsv1.Deployment {
	name := agentName(backup)
	labels := map[string]string{"minimal.rbackit.example/agent": name}
	return &appsv1.Deployment{ObjectMeta: named(backup.Namespace, name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			ServiceAccountName: accountName(backup),
			// A token would give the account's access to whoever may exec into the pod, or patch its image.
			AutomountServiceAccountToken: ptr.To(false),
			Containers:                   []corev1.Container{agent(name)},
		}},
	}}
}

// agent stands in for a program that makes backups. It meets the restricted Pod Security Standard.
func agent(configMap string) corev1.Container {
	key := &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}, Key: "NAMESPACES"}
	return corev1.Container{
		Name:      "agent",
		Image:     "busybox:1.37",
		Command:   []string{"sleep", "infinity"},
		Env:       []corev1.EnvVar{{Name: key.Key, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: key}}},
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("10m"), "memory": resource.MustParse("32Mi")}},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot:             ptr.To(true),
			RunAsUser:                ptr.To[int64](65532),
			AllowPrivilegeEscalation: ptr.To(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}
