package applied

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// contentOf returns a stored object as JSON values, which must not be changed. It is empty for nil.
func contentOf(obj client.Object) map[string]any {
	if obj == nil {
		return nil
	}
	if _, isContent := obj.(runtime.Unstructured); !isContent {
		obj = object.Copy(obj)
		obj.SetManagedFields(nil) // converting them costs far more than the copy
	}
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // it was decoded from the wire
	return content
}

func isBody(name string) bool {
	switch name {
	case "apiVersion", "kind", "metadata", "status":
		return false
	}
	return true
}

// ChangedFields returns the top-level fields, such as spec, in which two versions of a stored object differ.
func ChangedFields(before, after client.Object) []string {
	from, to := contentOf(before), contentOf(after)
	return slices.DeleteFunc(sets.List(sets.KeySet(from).Union(sets.KeySet(to))), func(name string) bool {
		return !isBody(name) || equality.Semantic.DeepEqual(from[name], to[name])
	})
}

// MissingFields returns the top-level fields in which live lacks a value of the body. It is a guess at what an apply would
// change, for when no server says.
func (b *Body) MissingFields(live client.Object) []string {
	stored := contentOf(live)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.content)), func(name string) bool {
		return !isBody(name) || contains(stored[name], b.content[name])
	})
}
