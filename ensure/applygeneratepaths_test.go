package ensure_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// pathsOwnedBy returns the innermost fields that a manager owns. They show which lists have keys and which maps are atomic,
// so a test needs no schema.
func pathsOwnedBy(t testing.TB, u *unstructured.Unstructured, fieldManager string) (leaves []fieldpath.Path) {
	owned := fieldpath.NewSet()
	for _, entry := range u.GetManagedFields() {
		if entry.Manager == fieldManager {
			paths := fieldpath.NewSet()
			require.NoError(t, paths.FromJSON(bytes.NewReader(entry.FieldsV1.Raw)))
			owned = owned.Union(paths)
		}
	}
	owned.Leaves().Iterate(func(path fieldpath.Path) { leaves = append(leaves, path.Copy()) })
	return leaves
}

// valueAtPath returns the value at path, or nil.
func valueAtPath(node any, path fieldpath.Path) any {
	for _, step := range path {
		fields, _ := node.(map[string]any)
		items, _ := node.([]any)
		if step.FieldName != nil {
			node = fields[*step.FieldName]
		} else if i := indexOfStep(items, step); i >= 0 {
			node = items[i]
		} else {
			return nil
		}
	}
	return node
}

func indexOfStep(items []any, step fieldpath.PathElement) int {
	return slices.IndexFunc(items, func(item any) bool {
		if step.Value != nil {
			return value.Equals(*step.Value, value.NewValueInterface(item))
		}
		for _, key := range *step.Key {
			actual := item.(map[string]any)[key.Name]
			if actual == nil && key.Name == "protocol" {
				actual = "TCP"
			}
			if !value.Equals(key.Value, value.NewValueInterface(actual)) {
				return false
			}
		}
		return true
	})
}

// graft gives node the value that source has at path, and returns it. A map or item on the way that node lacks is taken whole.
func graft(node, source any, path fieldpath.Path) any {
	if node == nil || len(path) == 0 {
		return source
	}
	step, inner := path[0], valueAtPath(source, path[:1])
	switch typed := node.(type) {
	case map[string]any:
		typed[*step.FieldName] = graft(typed[*step.FieldName], inner, path[1:])
	case []any:
		i := indexOfStep(typed, step)
		if i < 0 {
			return append(typed, inner)
		}
		typed[i] = graft(typed[i], inner, path[1:])
	}
	return node
}
