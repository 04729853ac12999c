package manifest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
)

const rbacV1 = "rbac.authorization.k8s.io/v1"

// onlyVersion has the kinds that every supported server has in just this apiVersion.
var onlyVersion = map[string]string{
	"ServiceAccount": "v1", "ConfigMap": "v1", "Secret": "v1",
	"Role": rbacV1, "RoleBinding": rbacV1, "ClusterRole": rbacV1, "ClusterRoleBinding": rbacV1,
}

// check refuses what would be misread.
func check(obj *unstructured.Unstructured) error {
	if err := checkType(obj); err != nil {
		return err
	}
	return checkMetadata(obj)
}

// checkType refuses a misspelt type, which would be skipped as a kind that the cluster does not serve.
func checkType(obj *unstructured.Unstructured) error {
	apiVersion, kind, gvk := obj.GetAPIVersion(), obj.GetKind(), obj.GroupVersionKind()
	// Other projects have a Role too, but their groups have a dot.
	if !strings.Contains(gvk.Group, ".") || strings.HasSuffix(strings.ToLower(gvk.Group), "authorization.k8s.io") {
		for known, version := range onlyVersion {
			isExact := kind == known && apiVersion == version
			if strings.EqualFold(strings.TrimSpace(kind), known) && !isExact {
				return fmt.Errorf("kind %q of apiVersion %q is not served: write kind: %s and apiVersion: %s", kind, apiVersion, known, version)
			}
		}
	}
	if scheme.Scheme.Recognizes(gvk) {
		return nil
	}
	for known := range scheme.Scheme.KnownTypes(gvk.GroupVersion()) {
		if strings.EqualFold(strings.TrimSpace(kind), known) {
			return fmt.Errorf("apiVersion %q has no kind %q: write kind: %s", apiVersion, kind, known)
		}
	}
	// Other groups gain kinds, so a newer server may have one that this program does not know.
	isComplete := gvk.Group == "" || gvk.Group == "apps" || gvk.Group == "rbac.authorization.k8s.io"
	if isComplete || !isWellFormed(gvk) {
		return fmt.Errorf("apiVersion %q has no kind %q: check the spelling of both", apiVersion, kind)
	}
	return nil
}

// isWellFormed reports whether a CRD could define gvk.
func isWellFormed(gvk schema.GroupVersionKind) bool {
	return len(validation.IsDNS1123Subdomain(gvk.Group)) == 0 &&
		len(validation.IsDNS1035Label(gvk.Version)) == 0 &&
		len(validation.IsDNS1035Label(strings.ToLower(gvk.Kind))) == 0
}

// checkMetadata is needed because Unstructured's getters take namespace: 2024 for no namespace.
func checkMetadata(obj *unstructured.Unstructured) error {
	// The files of some tools look like objects and have no metadata, such as a Kustomization.
	if obj.Object["metadata"] == nil && !scheme.Scheme.Recognizes(obj.GroupVersionKind()) {
		return nil
	}
	metadata, ok := obj.Object["metadata"].(map[string]any)
	if !ok {
		return fmt.Errorf("%s: metadata is missing, or is not a mapping", obj.GetKind())
	}
	for _, key := range []string{"name", "namespace"} {
		if _, isText := metadata[key].(string); !isText && metadata[key] != nil {
			return fmt.Errorf("%s: metadata.%s is not text: put it in quotes", obj.GetKind(), key)
		}
	}
	return nil
}
