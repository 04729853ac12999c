// Package v1alpha1 holds the Workload custom resource.
//
// +kubebuilder:object:generate=true
// +groupName=workload.rbackit.example
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate controller-gen object crd paths=. output:crd:dir=../../config/crd

// Group is the API group of Workloads.
const Group = "workload.rbackit.example"

// AddToScheme adds this package's kinds to scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: Group, Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &Workload{}, &WorkloadList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
