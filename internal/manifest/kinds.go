package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

func supportedKinds() []schema.GroupVersionKind {
	core, rbac := corev1.SchemeGroupVersion, rbacv1.SchemeGroupVersion
	return []schema.GroupVersionKind{
		core.WithKind("ServiceAccount"), core.WithKind("ConfigMap"), core.WithKind("Secret"),
		rbac.WithKind("Role"), rbac.WithKind("RoleBinding"),
		rbac.WithKind("ClusterRole"), rbac.WithKind("ClusterRoleBinding"),
	}
}

// Supported reports whether obj is of one of the seven kinds that package ensure knows.
func Supported(obj *unstructured.Unstructured) bool {
	return slices.Contains(supportedKinds(), obj.GroupVersionKind())
}

func check(obj *unstructured.Unstructured) error {
	if Supported(obj) {
		return checkText(obj)
	}
	return checkNearMiss(obj)
}

// checkNearMiss refuses an old or misspelt type, which would pass for some other kind and be skipped.
func checkNearMiss(obj *unstructured.Unstructured) error {
	gvk, kind := obj.GroupVersionKind(), strings.TrimSpace(obj.GetKind())
	builtIn := !strings.Contains(gvk.Group, ".") || strings.HasSuffix(strings.ToLower(gvk.Group), "authorization.k8s.io")
	if !builtIn {
		return nil // other projects have a Role or a Secret too
	}
	for _, want := range supportedKinds() {
		if strings.EqualFold(kind, want.Kind) {
			return fmt.Errorf("kind %q of apiVersion %q is not served: write kind: %s and apiVersion: %s",
				obj.GetKind(), obj.GetAPIVersion(), want.Kind, want.GroupVersion())
		}
	}
	if (gvk.Group == "" || gvk.Group == rbacv1.GroupName) && !scheme.Scheme.Recognizes(gvk) {
		return fmt.Errorf("apiVersion %q has no kind %q: check the spelling of both", obj.GetAPIVersion(), obj.GetKind())
	}
	return nil
}

// checkText refuses a number or a boolean where text belongs. Unstructured's
// getters would answer "" for it: namespace: 2024 would mean no namespace.
func checkText(obj *unstructured.Unstructured) error {
	metadata, ok := obj.Object["metadata"].(map[string]any)
	if !ok {
		return fmt.Errorf("%s: metadata is missing, or is not a mapping: check the indentation", obj.GetKind())
	}
	for _, field := range []string{"name", "namespace"} {
		if !isTextOrNull(metadata[field]) {
			return fmt.Errorf("%s: metadata.%s is not text: put it in quotes", obj.GetKind(), field)
		}
	}
	for _, path := range []string{"metadata.labels", "metadata.annotations", "data", "stringData", "binaryData"} {
		value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, strings.Split(path, ".")...) // metadata is a mapping
		entries, ok := value.(map[string]any)
		if !ok && value != nil {
			return fmt.Errorf("%s %q: %s is not a mapping: write each entry as key: value", obj.GetKind(), obj.GetName(), path)
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if !isTextOrNull(entries[key]) {
				return fmt.Errorf("%s %q: %s[%q] is not text: put it in quotes", obj.GetKind(), obj.GetName(), path, key)
			}
		}
	}
	return nil
}

func isTextOrNull(value any) bool {
	_, isText := value.(string)
	return isText || value == nil
}
