package clientset

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
)

// kind says how to reach the objects of one kind.
type kind struct {
	gvk        schema.GroupVersionKind
	resource   schema.GroupResource
	namespaced bool
	in         func(namespace string) resource
}

// servedBy returns the kinds that need no dynamic client.
func servedBy(cs kubernetes.Interface) map[schema.GroupVersionKind]kind {
	served := map[schema.GroupVersionKind]kind{}
	add := func(version schema.GroupVersion, name string, namespaced bool, in func(string) resource) {
		gvk := version.WithKind(name)
		served[gvk] = kind{gvk: gvk, resource: resourceOf(gvk).GroupResource(), namespaced: namespaced, in: in}
	}
	const namespaced, clusterScoped = true, false

	core := corev1.SchemeGroupVersion
	add(core, "ServiceAccount", namespaced, func(ns string) resource { return stored(cs.CoreV1().ServiceAccounts(ns)) })
	add(core, "ConfigMap", namespaced, func(ns string) resource { return stored(cs.CoreV1().ConfigMaps(ns)) })
	add(core, "Secret", namespaced, func(ns string) resource { return stored(cs.CoreV1().Secrets(ns)) })
	add(core, "Namespace", clusterScoped, func(string) resource { return stored(cs.CoreV1().Namespaces()) })

	rbac := rbacv1.SchemeGroupVersion
	add(rbac, "Role", namespaced, func(ns string) resource { return stored(cs.RbacV1().Roles(ns)) })
	add(rbac, "RoleBinding", namespaced, func(ns string) resource { return stored(cs.RbacV1().RoleBindings(ns)) })
	add(rbac, "ClusterRole", clusterScoped, func(string) resource { return stored(cs.RbacV1().ClusterRoles()) })
	add(rbac, "ClusterRoleBinding", clusterScoped, func(string) resource { return stored(cs.RbacV1().ClusterRoleBindings()) })

	authn := authenticationv1.SchemeGroupVersion
	add(authn, "SelfSubjectReview", clusterScoped, func(string) resource { return asked(cs.AuthenticationV1().SelfSubjectReviews()) })
	add(authn, "TokenReview", clusterScoped, func(string) resource { return asked(cs.AuthenticationV1().TokenReviews()) })

	authz := authorizationv1.SchemeGroupVersion
	add(authz, "SubjectAccessReview", clusterScoped, func(string) resource { return asked(cs.AuthorizationV1().SubjectAccessReviews()) })
	add(authz, "SelfSubjectAccessReview", clusterScoped, func(string) resource { return asked(cs.AuthorizationV1().SelfSubjectAccessReviews()) })
	add(authz, "SelfSubjectRulesReview", clusterScoped, func(string) resource { return asked(cs.AuthorizationV1().SelfSubjectRulesReviews()) })
	add(authz, "LocalSubjectAccessReview", namespaced, func(ns string) resource { return asked(cs.AuthorizationV1().LocalSubjectAccessReviews(ns)) })
	return served
}

// resourceOf is only for built-in kinds, whose plurals follow the rule that it guesses by.
func resourceOf(gvk schema.GroupVersionKind) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	return plural
}

func mapperOf(served map[schema.GroupVersionKind]kind) meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{
		corev1.SchemeGroupVersion, rbacv1.SchemeGroupVersion, authenticationv1.SchemeGroupVersion, authorizationv1.SchemeGroupVersion,
	})
	for gvk, k := range served {
		scope := meta.RESTScopeRoot
		if k.namespaced {
			scope = meta.RESTScopeNamespace
		}
		mapper.Add(gvk, scope)
	}
	return mapper
}
