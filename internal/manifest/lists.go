package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

// typeMeta is what a typed list says of its items, where the API server leaves it out.
type typeMeta struct {
	apiVersion, kind string
}

// flatten returns the objects in value: itself, or its items.
func flatten(value any, inherited typeMeta) ([]*unstructured.Unstructured, error) {
	if items, ok := value.([]any); ok {
		return flattenItems(items, typeMeta{})
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("not a Kubernetes object: want a mapping with apiVersion and kind")
	}
	obj := &unstructured.Unstructured{Object: fields}
	if err := settleType(obj, inherited); err != nil {
		return nil, err
	}
	if isList(obj) {
		return flattenList(obj)
	}
	if err := check(obj); err != nil {
		return nil, err
	}
	return []*unstructured.Unstructured{obj}, nil
}

func settleType(obj *unstructured.Unstructured, inherited typeMeta) error {
	for _, field := range []struct{ name, inherited string }{{"kind", inherited.kind}, {"apiVersion", inherited.apiVersion}} {
		own, isText := obj.Object[field.name].(string)
		if !isText && obj.Object[field.name] != nil {
			return fmt.Errorf("%s is not text", field.name)
		}
		if own == "" && field.inherited == "" {
			return fmt.Errorf("%s is missing", field.name)
		}
		obj.Object[field.name] = cmp.Or(own, field.inherited)
	}
	return nil
}

func isList(obj *unstructured.Unstructured) bool {
	if !strings.HasSuffix(obj.GetKind(), "List") {
		return false
	}
	if obj.GetKind() == "List" || scheme.Scheme.Recognizes(obj.GroupVersionKind()) {
		return true
	}
	// A custom kind may be called AllowList and be no list. Lists have no name.
	_, hasItems := obj.Object["items"]
	return hasItems && obj.GetName() == ""
}

func flattenList(list *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	for _, key := range slices.Sorted(maps.Keys(list.Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "items"}, key) {
			return nil, fmt.Errorf("%s has the unknown field %q: its objects go under items", list.GetKind(), key)
		}
	}
	items, ok := list.Object["items"].([]any)
	if !ok && list.Object["items"] != nil {
		return nil, fmt.Errorf("%s: items is not a list", list.GetKind())
	}
	var inherited typeMeta
	if kind := strings.TrimSuffix(list.GetKind(), "List"); kind != "" {
		inherited = typeMeta{apiVersion: list.GetAPIVersion(), kind: kind}
	}
	return flattenItems(items, inherited)
}

func flattenItems(items []any, inherited typeMeta) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for i, item := range items {
		found, err := flatten(item, inherited)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
