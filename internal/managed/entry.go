// Package managed reads and rewrites managedFields, the server's record of which field manager owns which fields of an object.
// It makes no request.
package managed

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/rbackit/rbackit/internal/record"
)

// Applied is the fields of a stored object that one manager has applied. The zero value has none.
type Applied struct {
	// Fields is nil if the manager has never applied, or if a cache has stripped its entry.
	Fields *fieldpath.Set
}

// AppliedBy returns the Apply entry of manager in the managedFields of live.
func AppliedBy(live client.Object, manager string) Applied {
	all := live.GetManagedFields()
	if i := IndexOfApply(all, manager); i >= 0 {
		return Applied{Fields: FieldsOf(all[i])}
	}
	return Applied{}
}

// IndexOfApply returns the place of the manager's Apply entry, or -1.
func IndexOfApply(all []metav1.ManagedFieldsEntry, manager string) int {
	return slices.IndexFunc(all, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager && IsApply(e) })
}

// IsApply reports whether e comes of an apply to the object itself, rather than of an update or of a subresource.
func IsApply(e metav1.ManagedFieldsEntry) bool {
	return e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// TextOf returns the fields of entry as they are stored, or nil.
func TextOf(entry metav1.ManagedFieldsEntry) []byte {
	if entry.FieldsV1 == nil {
		return nil
	}
	text, _ := entry.FieldsV1.MarshalJSON() // an error leaves nil
	return text
}

// FieldsOf returns nil for an entry that cannot be read.
func FieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	text, set := TextOf(entry), &fieldpath.Set{}
	if text == nil || set.FromJSON(bytes.NewReader(text)) != nil {
		return nil
	}
	return set
}

// WithFields returns entry with other fields.
func WithFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	text, _ := fields.ToJSON() // it was read from JSON
	entry.FieldsV1 = &metav1.FieldsV1{}
	_ = entry.FieldsV1.UnmarshalJSON(text) // which only copies
	return entry
}

// Exists reports whether there is such an entry.
func (a Applied) Exists() bool { return a.Fields != nil }

// Has reports whether the manager has applied the field at path.
func (a Applied) Has(path fieldpath.Path) bool { return a.Exists() && a.Fields.Has(path) }

// HasFinalizer reports whether an apply without the finalizer would remove it.
func (a Applied) HasFinalizer(name string) bool {
	return a.hasItem("finalizers", fieldpath.ValueElement(value.NewValueInterface(name)))
}

// HasReference reports whether an apply without the ownerReference would remove it.
func (a Applied) HasReference(ref metav1.OwnerReference) bool {
	return a.hasItem("ownerReferences", fieldpath.KeyElementByFields("uid", string(ref.UID)))
}

// hasItem is about a list in the metadata. The fake client takes those of a custom resource for atomic.
func (a Applied) hasItem(list string, item fieldpath.PathElement) bool {
	return a.Has(Path("metadata", list)) || a.Has(append(Path("metadata", list), item))
}

// HasKey reports whether a record's entry is a label or an annotation that the manager has applied.
func (a Applied) HasKey(entry record.Entry) bool {
	switch entry.Field {
	case record.Label:
		return a.Has(Path("metadata", "labels", entry.Key))
	case record.Annotation:
		return a.Has(Path("metadata", "annotations", entry.Key))
	}
	return false
}

// Path returns the path of a field that is in no list.
func Path(names ...string) fieldpath.Path {
	path := make(fieldpath.Path, len(names))
	for i, name := range names {
		path[i] = fieldpath.FieldNameElement(name)
	}
	return path
}
