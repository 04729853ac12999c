package applied

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/record"
)

// An apply removes the fields that its manager applied last time and no longer sends, and no others. So before a first
// apply, the fields that were written in another way must become the manager's. And a field that is to be left as it is
// must stop being the manager's.

// Handover says which fields change hands before a body is applied.
type Handover struct {
	Manager string
	// From names the managers whose fields become Manager's. That may be Manager itself, for what it wrote without an apply.
	From []string
	// Recorded is what the object's records list. Those entries are removed by record, and never by an apply.
	Recorded sets.Set[record.Entry]
}

// HandOver returns the managedFields that live must have before the body is applied, or nil if it has them.
func (b *Body) HandOver(live client.Object, h Handover) []metav1.ManagedFieldsEntry {
	all := slices.Clone(live.GetManagedFields())
	own := metav1.ManagedFieldsEntry{Manager: h.Manager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1"}
	had := &fieldpath.Set{}
	if i := indexOfApply(all, h.Manager); i >= 0 {
		if own, had = all[i], fieldsOf(all[i]); had == nil {
			return nil
		}
		all = slices.Delete(all, i, i+1)
	}
	owned, changed := had, false
	if b.leavesReplicas(Entry{had}) {
		owned, changed = had.Difference(fieldpath.NewSet(replicasPath())), true
	}
	var next []metav1.ManagedFieldsEntry
	for _, entry := range all {
		// The paths of one API version mean nothing in another.
		isFormer := slices.Contains(h.From, entry.Manager) && entry.Subresource == "" && (own.APIVersion == "" || own.APIVersion == entry.APIVersion)
		if isFormer {
			if moved, rest := b.split(fieldsOf(entry), h.Recorded); !moved.Empty() {
				owned, changed = owned.Union(moved), true
				own.APIVersion, own.Time = entry.APIVersion, entry.Time
				next = appendEntry(next, entry, rest)
				continue
			}
		}
		next = append(next, entry)
	}
	if !changed {
		return nil
	}
	return appendEntry(next, own, owned)
}

// split parts a former manager's fields, which may be nil, into those that move and the rest.
func (b *Body) split(former *fieldpath.Set, recorded sets.Set[record.Entry]) (moved, rest *fieldpath.Set) {
	moved, rest = &fieldpath.Set{}, &fieldpath.Set{}
	if former == nil {
		return moved, rest
	}
	for path := range former.All() {
		if b.mayMove(path, recorded) {
			moved.Insert(path.Copy())
		} else {
			rest.Insert(path.Copy())
		}
	}
	return moved, rest
}

// mayMove is false for the fields that no body has, and that the next apply would therefore delete.
func (b *Body) mayMove(path fieldpath.Path, recorded sets.Set[record.Entry]) bool {
	name := func(i int) string {
		if i < len(path) && path[i].FieldName != nil {
			return *path[i].FieldName
		}
		return ""
	}
	switch name(0) {
	case "status": // of a kind without that subresource
		return false
	case "metadata":
		field, isKey := map[string]record.Field{"labels": record.Label, "annotations": record.Annotation}[name(1)]
		return isKey && name(2) != "" && !fields.Reserved(name(2)) && !recorded.Has(record.Entry{Field: field, Key: name(2)})
	}
	return b.setsReplicas() || !path.Equals(replicasPath())
}

func appendEntry(all []metav1.ManagedFieldsEntry, entry metav1.ManagedFieldsEntry, owned *fieldpath.Set) []metav1.ManagedFieldsEntry {
	if owned.Empty() {
		return all
	}
	text, _ := owned.ToJSON() // it was read from JSON
	entry.FieldsV1 = &metav1.FieldsV1{}
	_ = entry.FieldsV1.UnmarshalJSON(text) // which only copies
	return append(all, entry)
}

func replicasPath() fieldpath.Path { return pathOf("spec", "replicas") }

func (b *Body) setsReplicas() bool {
	_, found, _ := unstructured.NestedFieldNoCopy(b.content, "spec", "replicas")
	return found
}

// leavesReplicas reports whether the apply would reset replicas, which its manager has set until now, to the default.
func (b *Body) leavesReplicas(entry Entry) bool {
	return entry.has(replicasPath()) && !b.setsReplicas()
}

// KeepReplicas gives next the replicas of live where a HandOver would have left them alone. A dry run cannot make one.
func (b *Body) KeepReplicas(next *unstructured.Unstructured, entry Entry, live client.Object) {
	if !b.leavesReplicas(entry) {
		return
	}
	if replicas, found, _ := unstructured.NestedInt64(contentOf(live), "spec", "replicas"); found {
		_ = unstructured.SetNestedField(next.Object, replicas, "spec", "replicas") // the server refuses a spec that is no map
	}
}
