// Package exampletest installs an example's config folder on a test control plane, and runs its manager with no more
// permissions than that folder grants.
package exampletest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/manifest"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// Load returns the objects that the kustomization in dir lists, in order. It refuses one that does more than list
// files and folders, since the tests would not run what kubectl installs.
func Load(dir string) ([]*unstructured.Unstructured, error) {
	file := filepath.Join(dir, "kustomization.yaml")
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var kustomization struct {
		APIVersion string   `json:"apiVersion"`
		Kind       string   `json:"kind"`
		Resources  []string `json:"resources"`
	}
	if err := yaml.UnmarshalStrict(text, &kustomization); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var objects []*unstructured.Unstructured
	for _, resource := range kustomization.Resources {
		path, read := filepath.Join(dir, resource), manifest.ReadFile
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			read = Load
		}
		more, err := read(path)
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

// Install creates the objects of the kustomization in dir, refusing unknown fields, and returns a configuration for the
// ServiceAccount that its Deployment runs as. It waits until that account has the rules of all the roles. It leaves out
// CRDs: give those to [controlplane.Start], which waits for them.
func Install(ctx context.Context, plane *controlplane.ControlPlane, dir string) (*rest.Config, error) {
	objects, err := Load(dir)
	if err != nil {
		return nil, err
	}
	admin, err := client.New(plane.Config(), client.Options{})
	if err != nil {
		return nil, err
	}
	var operator *rest.Config
	var created []client.Object
	for _, obj := range objects {
		switch obj.GetKind() {
		case "CustomResourceDefinition":
			continue
		case "Deployment":
			account, _, _ := unstructured.NestedString(obj.Object, "spec", "template", "spec", "serviceAccountName")
			operator = plane.ConfigAs("system:serviceaccount:" + obj.GetNamespace() + ":" + account)
		}
		if err := admin.Create(ctx, obj, client.FieldValidation("Strict")); err != nil {
			return nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		created = append(created, obj)
	}
	if operator == nil {
		return nil, errors.New(dir + ": the kustomization lists no Deployment")
	}
	granted, err := access.Granted(created...)
	if err != nil {
		return nil, err
	}
	return operator, AwaitPermissions(ctx, operator, granted)
}
