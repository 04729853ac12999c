package main

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// kind is a kind of object, in the form in which rbackit reads it.
type kind struct {
	schema.GroupVersionKind
	resource string // the plural
	// typed says which informer to fill: a cache has one for the Go type, and another for Unstructured.
	typed bool
}

// storyKind returns one of the story's kinds, which are all in the core group, apps or RBAC's, and have regular plurals.
func storyKind(name string) kind {
	gvk := corev1.SchemeGroupVersion.WithKind(name)
	for _, version := range []schema.GroupVersion{appsv1.SchemeGroupVersion, rbacv1.SchemeGroupVersion} {
		if scheme.Scheme.Recognizes(version.WithKind(name)) {
			gvk = version.WithKind(name)
		}
	}
	return kind{GroupVersionKind: gvk, resource: strings.ToLower(name) + "s", typed: true}
}

func (k kind) newObject() (client.Object, error) {
	if !k.typed {
		obj := &unstructured.Unstructured{}
		obj.SetGroupVersionKind(k.GroupVersionKind)
		return obj, nil
	}
	made, err := scheme.Scheme.New(k.GroupVersionKind)
	obj, ok := made.(client.Object)
	if !ok {
		return nil, fmt.Errorf("no type for kind %s: %w", k.Kind, err)
	}
	return obj, nil
}
