// Package applied is what rbackit knows of server-side apply: the body to send, whether a stored object still has it, and
// which fields must move between managers first. It needs no schema, since the server's managedFields show how each list is keyed,
// and it makes no request.
//
// Bodies are JSON of any kind, so their values are untyped.
package applied

import (
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
)

// format goes before the hash. Another way to make or hash a body needs another number.
const format = "1:"

// Body is what a user wants of an object. It has no claim, ownerReference or finalizer, and is never changed.
type Body struct {
	gvk schema.GroupVersionKind
	key client.ObjectKey
	// content has labels and annotations as its only metadata, and no status.
	content map[string]any
	// Hash is the value of the annotation that says which body was applied.
	Hash string
}

// NewBody returns the body of desired, with the labels and annotations of metadata in place of its own.
func NewBody(gvk schema.GroupVersionKind, key client.ObjectKey, desired client.Object, metadata *fields.Metadata) (*Body, error) {
	whole, err := runtime.DefaultUnstructuredConverter.ToUnstructured(desired)
	if err != nil {
		return nil, err
	}
	u := unstructured.Unstructured{Object: withoutNulls(whole)}
	maps.DeleteFunc(u.Object, func(name string, _ any) bool { return !isBody(name) })
	if labels, _ := fields.WithoutKeys(metadata.Labels, fields.Reserved); len(labels) > 0 {
		u.SetLabels(labels)
	}
	if annotations, _ := fields.WithoutKeys(metadata.Annotations, fields.Reserved); len(annotations) > 0 {
		u.SetAnnotations(annotations)
	}
	mirrorServiceAccount(gvk.GroupKind(), u.Object)
	text, err := json.Marshal(u.Object) // which sorts the keys
	if err != nil {
		return nil, err
	}
	return &Body{gvk: gvk, key: key, content: u.Object, Hash: format + claim.Hash(gvk.GroupVersion().String(), string(text))}, nil
}

// withoutNulls returns a deep copy. A Go type has a null for each nil pointer without omitempty, which would clear a field.
func withoutNulls(m map[string]any) map[string]any {
	kept := make(map[string]any, len(m))
	for name, value := range m {
		if value != nil {
			kept[name] = valueWithoutNulls(value)
		}
	}
	return kept
}

func valueWithoutNulls(value any) any {
	switch typed := value.(type) {
	case map[string]any:
		return withoutNulls(typed)
	case []any:
		items := make([]any, len(typed))
		for i, item := range typed {
			items[i] = valueWithoutNulls(item)
		}
		return items
	}
	return value
}

// Object returns the object to send: the body, with the keys, ownerReferences and finalizers of own.
func (b *Body) Object(own *fields.Metadata) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: withoutNulls(b.content)}
	u.SetGroupVersionKind(b.gvk)
	u.SetNamespace(b.key.Namespace)
	u.SetName(b.key.Name)
	u.SetLabels(union(u.GetLabels(), own.Labels))
	u.SetAnnotations(union(u.GetAnnotations(), own.Annotations))
	if len(own.OwnerReferences) > 0 {
		u.SetOwnerReferences(own.OwnerReferences)
	}
	if len(own.Finalizers) > 0 {
		u.SetFinalizers(own.Finalizers)
	}
	return u
}

func union(a, b map[string]string) map[string]string {
	if len(a)+len(b) == 0 {
		return nil
	}
	both := make(map[string]string, len(a)+len(b))
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}
