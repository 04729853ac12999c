package applied

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/rbackit/rbackit/internal/record"
)

// Entry is the fields of a stored object that one manager has applied. The zero value has none.
type Entry struct{ owned *fieldpath.Set }

// EntryOf returns the Apply entry of manager in the managedFields of live.
func EntryOf(live client.Object, manager string) Entry {
	all := live.GetManagedFields()
	if i := indexOfApply(all, manager); i >= 0 {
		return Entry{owned: fieldsOf(all[i])}
	}
	return Entry{}
}

func indexOfApply(all []metav1.ManagedFieldsEntry, manager string) int {
	return slices.IndexFunc(all, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager && isApply(e) })
}

func isApply(e metav1.ManagedFieldsEntry) bool {
	return e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// textOfEntry returns the manager's Apply entry as it is stored, or nothing.
func textOfEntry(live client.Object, manager string) string {
	all := live.GetManagedFields()
	i := indexOfApply(all, manager)
	if i < 0 || all[i].FieldsV1 == nil {
		return ""
	}
	text, _ := all[i].FieldsV1.MarshalJSON() // an error leaves nothing
	return string(text)
}

// fieldsOf returns nil for an entry that cannot be read.
func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	if entry.FieldsV1 == nil {
		return nil
	}
	text, err := entry.FieldsV1.MarshalJSON()
	set := &fieldpath.Set{}
	if err != nil || set.FromJSON(bytes.NewReader(text)) != nil {
		return nil
	}
	return set
}

// Exists is false if the manager has never applied, or if a cache has stripped its entry.
func (e Entry) Exists() bool { return e.owned != nil }

func (e Entry) has(path fieldpath.Path) bool { return e.owned != nil && e.owned.Has(path) }

// HasFinalizer reports whether an apply without the finalizer would remove it.
func (e Entry) HasFinalizer(name string) bool {
	return e.hasItem("finalizers", fieldpath.ValueElement(value.NewValueInterface(name)))
}

// HasReference reports whether an apply without the ownerReference would remove it.
func (e Entry) HasReference(ref metav1.OwnerReference) bool {
	return e.hasItem("ownerReferences", fieldpath.KeyElementByFields("uid", string(ref.UID)))
}

// hasItem is about a list in the metadata. The fake client takes those of a custom resource for atomic.
func (e Entry) hasItem(list string, item fieldpath.PathElement) bool {
	return e.has(pathOf("metadata", list)) || e.has(append(pathOf("metadata", list), item))
}

// HasKey reports whether a record's entry is a label or an annotation that the manager has applied.
func (e Entry) HasKey(entry record.Entry) bool {
	path := pathOfKey(entry)
	return path != nil && e.has(path)
}

// pathOfKey returns nil for an entry that is neither a label nor an annotation.
func pathOfKey(entry record.Entry) fieldpath.Path {
	switch entry.Field {
	case record.Label:
		return pathOf("metadata", "labels", entry.Key)
	case record.Annotation:
		return pathOf("metadata", "annotations", entry.Key)
	}
	return nil
}

func pathOf(names ...string) fieldpath.Path {
	path := make(fieldpath.Path, len(names))
	for i, name := range names {
		path[i] = fieldpath.FieldNameElement(name)
	}
	return path
}
