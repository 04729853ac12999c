// Package v1alpha1 holds NamespaceSync, the resource that says what every namespace gets.
//
// +kubebuilder:object:generate=true
// +groupName=namespacesync.rbackit.example
package v1alpha1

//go:generate controller-gen object crd paths=. output:crd:dir=../../config/crd
