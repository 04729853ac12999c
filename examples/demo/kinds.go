package main

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These hold for the seven kinds that package ensure knows and for Namespace, not for every kind.

func isRole(kind string) bool        { return strings.HasSuffix(kind, "Role") }
func isBinding(kind string) bool     { return strings.HasSuffix(kind, "Binding") }
func isClusterWide(kind string) bool { return strings.HasPrefix(kind, "Cluster") }
func resourceOf(kind string) string  { return strings.ToLower(kind) + "s" }

func typeOf(kind string) schema.GroupVersionKind {
	if isRole(kind) || isBinding(kind) {
		return rbacv1.SchemeGroupVersion.WithKind(kind)
	}
	return corev1.SchemeGroupVersion.WithKind(kind)
}
