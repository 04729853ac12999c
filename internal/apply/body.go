package apply

import (
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
)

// format goes before the hash. Another way to make or hash a body needs another number.
const format = "1:"

// body is what a user wants of an object. It has no claim, ownerReference or finalizer, and is never changed.
type body struct {
	kind *kinds.Kind
	key  client.ObjectKey
	// content has labels and annotations as its only metadata, and no status.
	content map[string]any
	// said is content without the zero structs of a typed custom resource. It is nil if there are none.
	said map[string]any
	// hash is the value of the annotation that says which body was applied.
	hash string
}

// newBody returns the body of desired, with the labels and annotations of metadata in place of its own.
func newBody(k *kinds.Kind, key client.ObjectKey, desired client.Object, metadata *fields.Metadata) (*body, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(desired)
	if err != nil {
		return nil, err
	}
	if _, isShared := desired.(runtime.Unstructured); isShared {
		content = copyOf(content)
	}
	maps.DeleteFunc(content, func(name string, _ any) bool { return !isBody(name) })
	dropNulls(content)
	u := unstructured.Unstructured{Object: content}
	if labels, _ := fields.WithoutKeys(metadata.Labels, fields.Reserved); len(labels) > 0 {
		u.SetLabels(labels)
	}
	if annotations, _ := fields.WithoutKeys(metadata.Annotations, fields.Reserved); len(annotations) > 0 {
		u.SetAnnotations(annotations)
	}
	mirrorServiceAccount(k.GVK.GroupKind(), content)
	text, err := json.Marshal(content) // which sorts the keys
	if err != nil {
		return nil, err
	}
	sendEmptyDirs(k.GVK.GroupKind(), content) // after the hash, which is a stored format
	b := &body{kind: k, key: key, content: content, hash: format + claim.Hash(k.GVK.GroupVersion().String(), string(text))}
	if k.Form == kinds.Typed && k.IsCustom() {
		b.said = withoutZeroStructs(desired, content)
	}
	return b, nil
}

// isBody reports whether a top-level field is one that desired alone decides.
func isBody(name string) bool {
	switch name {
	case "apiVersion", "kind", "metadata", "status":
		return false
	}
	return true
}

// dropNulls changes value. A Go type has a null for each nil pointer without omitempty, which would clear a field.
func dropNulls(value any) {
	switch typed := value.(type) {
	case map[string]any:
		for name, field := range typed {
			if field == nil {
				delete(typed, name)
			}
			dropNulls(field)
		}
	case []any:
		for _, item := range typed {
			dropNulls(item)
		}
	}
}

// copyOf returns a deep copy. Unlike runtime.DeepCopyJSON it takes the uint64 that a Go type may have.
func copyOf(content map[string]any) map[string]any {
	copied := make(map[string]any, len(content))
	for name, field := range content {
		copied[name] = copyOfValue(field)
	}
	return copied
}

func copyOfValue(value any) any {
	switch typed := value.(type) {
	case map[string]any:
		return copyOf(typed)
	case []any:
		items := make([]any, len(typed))
		for i, item := range typed {
			items[i] = copyOfValue(item)
		}
		return items
	}
	return value
}

// object returns what is sent: content, with which it shares memory, and the keys, ownerReferences and finalizers of own.
func (b *body) object(content map[string]any, own *fields.Metadata) *unstructured.Unstructured {
	wanted := unstructured.Unstructured{Object: content}
	u := &unstructured.Unstructured{Object: maps.Clone(content)}
	delete(u.Object, "metadata")
	u.SetGroupVersionKind(b.kind.GVK)
	u.SetNamespace(b.key.Namespace)
	u.SetName(b.key.Name)
	u.SetLabels(union(wanted.GetLabels(), own.Labels))
	u.SetAnnotations(union(wanted.GetAnnotations(), own.Annotations))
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

// valueAt returns nil if content lacks the field.
func valueAt(content map[string]any, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(content, path...) // the server will say what is wrong with the path
	return value
}

func asMap(value any) map[string]any {
	m, _ := value.(map[string]any)
	return m
}

func asList(value any) []any {
	list, _ := value.([]any)
	return list
}

func asText(value any) string {
	text, _ := value.(string)
	return text
}
