package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddToScheme adds this package's kinds to scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "namespacesync.rbackit.example", Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &NamespaceSync{}, &NamespaceSyncList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
