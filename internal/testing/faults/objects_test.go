package faults_test

import (
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// commonBindings have no owner, and each actor keeps entries of its own in them.
func commonBindings() []place {
	return []place{{"RoleBinding", "common"}, {"ClusterRoleBinding", "common"}}
}

// sharedBinding is shared by the actors' owners.
func sharedBinding() place { return place{"ClusterRoleBinding", "shared"} }

// adminsAccount takes the contributions of the actors' owners.
func adminsAccount() place { return place{"ServiceAccount", "admins"} }

func managedKinds() []client.Object {
	return []client.Object{&corev1.ServiceAccount{}, &corev1.Secret{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}, &rbacv1.ClusterRoleBinding{}}
}

func (r *run) blank(at place) (obj client.Object) {
	namespace, name := r.namespace, at.name
	ofTenant := strings.HasPrefix(name, tenantPrefix)
	if ofTenant {
		namespace = r.tenantsNamespace
	}
	ofKeeper := strings.HasPrefix(name, keeperPrefix) || strings.HasPrefix(name, stewardPrefix) // the two share a namespace
	if ofKeeper && !strings.HasSuffix(name, afar) {
		namespace = r.keepersNamespace
	}
	ofDeployer := strings.HasPrefix(name, deployerPrefix) || strings.HasPrefix(name, launcherPrefix) // so do these
	if ofDeployer && !strings.HasSuffix(name, afar) {
		namespace = r.tenantsNamespace
	}
	switch at.kind {
	case "Deployment":
		obj = &appsv1.Deployment{}
	case volumeClaim:
		obj = &corev1.PersistentVolumeClaim{}
	case "Service":
		obj = &corev1.Service{}
	case "ServiceAccount":
		obj = &corev1.ServiceAccount{}
	case "Secret":
		obj = &corev1.Secret{}
	case "Role":
		obj = &rbacv1.Role{}
	case "RoleBinding":
		obj = &rbacv1.RoleBinding{}
	case "ClusterRoleBinding":
		obj, namespace, name = &rbacv1.ClusterRoleBinding{}, "", namespace+"-"+name
	default:
		obj = &corev1.ConfigMap{}
		if !ofTenant && !ofKeeper && !ofDeployer { // an actor's owner is in a namespace from which it can have no dependents by ownerReference
			namespace, name = "default", namespace+"-"+name
		}
	}
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

// names reports whether obj is the object at a place.
func (r *run) names(at place, obj client.Object) bool {
	blank := r.blank(at)
	return reflect.TypeOf(blank) == reflect.TypeOf(obj) && client.ObjectKeyFromObject(blank) == client.ObjectKeyFromObject(obj)
}

func (r *run) binding(at place, role string, subjects ...rbacv1.Subject) client.Object {
	obj, ref := r.blank(at), rbacv1.RoleRef{Kind: "ClusterRole", Name: role}
	switch obj := obj.(type) {
	case *rbacv1.RoleBinding:
		obj.RoleRef, obj.Subjects = ref, subjects
	case *rbacv1.ClusterRoleBinding:
		obj.RoleRef, obj.Subjects = ref, subjects
	}
	return obj
}

// filled returns an object with an entry for each key, of the sort that its kind has.
func (r *run) filled(at place, role string, keys ...string) client.Object {
	var subjects []rbacv1.Subject
	for _, key := range keys {
		subjects = append(subjects, grantee(key, role))
	}
	obj := r.binding(at, role, subjects...)
	if service, ok := obj.(*corev1.Service); ok {
		service.Spec.ClusterIP = corev1.ClusterIPNone // the server has few addresses
		// Without a selector it would default to dual stack, with which it could never get one.
		service.Spec.IPFamilyPolicy = ptr.To(corev1.IPFamilyPolicySingleStack)
	}
	for _, key := range keys {
		switch obj := obj.(type) {
		case *corev1.Service:
			setLabel(obj, key, "1")
			obj.Spec.Selector = obj.Labels
		case *rbacv1.Role:
			obj.Rules = append(obj.Rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{key}, Verbs: []string{"get"}})
		case *corev1.ServiceAccount:
			obj.ImagePullSecrets = append(obj.ImagePullSecrets, corev1.LocalObjectReference{Name: key})
		case *corev1.Secret:
			if obj.Data == nil {
				obj.Data = map[string][]byte{}
			}
			obj.Data[key] = []byte("value")
		}
	}
	return obj
}
