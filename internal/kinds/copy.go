package kinds

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// Copy returns a deep copy of obj, which has the very map labels if its own are equal. Most members of a Set have the same
// labels, and a map is as large as the rest of a role or a binding.
func Copy(obj client.Object, labels map[string]string) client.Object {
	if k, _ := BuiltInOf(obj); k == nil || len(labels) == 0 || !maps.Equal(obj.GetLabels(), labels) {
		return object.Copy(obj)
	}
	copied := copyWithoutLabels(obj)
	copied.SetLabels(labels)
	return copied
}

// copyWithoutLabels names each type, since a shallow copy that went through an interface would be allocated too.
func copyWithoutLabels(obj client.Object) client.Object {
	switch typed := obj.(type) {
	case *corev1.ServiceAccount:
		shallow := *typed
		shallow.Labels = nil
		return shallow.DeepCopy()
	case *rbacv1.Role:
		shallow := *typed
		shallow.Labels = nil
		return shallow.DeepCopy()
	case *rbacv1.RoleBinding:
		shallow := *typed
		shallow.Labels = nil
		return shallow.DeepCopy()
	}
	return object.Copy(obj) // a Set has few of the others, or their data outweighs their labels
}
