package main

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// memberLabel is on every member. The default ServiceAccount of a namespace lacks it.
const memberLabel = "app.kubernetes.io/part-of"

// shape is what a Set is made of. Its objects are spelled as an operator's author would: without the server's defaults.
type shape struct {
	name  string
	kinds []client.Object
	lists []client.ObjectList
	// group returns one object of each kind.
	group func(metav1.ObjectMeta) []client.Object
}

func rbacShape() shape {
	return shape{
		name:  "Accounts, roles and bindings",
		kinds: []client.Object{&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}},
		lists: []client.ObjectList{&corev1.ServiceAccountList{}, &rbacv1.RoleList{}, &rbacv1.RoleBindingList{}},
		group: rbacGroup,
	}
}

func deploymentShape() shape {
	return shape{
		name:  "Deployments",
		kinds: []client.Object{&appsv1.Deployment{}},
		lists: []client.ObjectList{&appsv1.DeploymentList{}},
		group: deploymentGroup,
	}
}

// members returns n objects of each kind.
func (s shape) members(namespace string, n int) []client.Object {
	var members []client.Object
	for i := range n {
		meta := withFiveLabels(fmt.Sprintf("pipeline-%04d", i))
		meta.Namespace = namespace
		members = append(members, s.group(meta)...)
	}
	return members
}

func rbacGroup(meta metav1.ObjectMeta) []client.Object {
	return []client.Object{
		&corev1.ServiceAccount{ObjectMeta: *meta.DeepCopy()},
		&rbacv1.Role{ObjectMeta: *meta.DeepCopy(), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps", "pods"}, Verbs: []string{"get", "list", "watch"}},
			{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"create", "delete", "get"}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: *meta.DeepCopy(),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: meta.Namespace, Name: meta.Name}},
		},
	}
}

func deploymentGroup(meta metav1.ObjectMeta) []client.Object {
	container := corev1.Container{
		Name:  "server",
		Image: "example.com/pipeline:1.0",
		Args:  []string{"--port=8080"},
		Env:   []corev1.EnvVar{{Name: "PIPELINE", Value: meta.Name}, {Name: "LOG_LEVEL", Value: "info"}},
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
		}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromString("http")},
		}},
	}
	return []client.Object{&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)),
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"pipeline": meta.Name}},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"pipeline": meta.Name}},
			Spec:       corev1.PodSpec{ServiceAccountName: meta.Name, Containers: []corev1.Container{container}},
		},
	}}}
}

// hasContent reports whether stored, which is of the same kind, has what desired asks for outside its metadata. Of a
// Deployment it checks a sample of the fields that have no defaults.
func hasContent(stored, desired client.Object) bool {
	equal := equality.Semantic.DeepEqual
	switch want := desired.(type) {
	case *rbacv1.Role:
		return equal(stored.(*rbacv1.Role).Rules, want.Rules)
	case *rbacv1.RoleBinding:
		got := stored.(*rbacv1.RoleBinding)
		return got.RoleRef == want.RoleRef && equal(got.Subjects, want.Subjects)
	case *appsv1.Deployment:
		got := stored.(*appsv1.Deployment)
		gotContainer, wantContainer := got.Spec.Template.Spec.Containers[0], want.Spec.Template.Spec.Containers[0]
		return equal(got.Spec.Replicas, want.Spec.Replicas) && gotContainer.Image == wantContainer.Image && equal(gotContainer.Env, wantContainer.Env)
	}
	return true
}
