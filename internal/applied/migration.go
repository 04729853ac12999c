package applied

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/record"
)

// An apply removes the fields that its manager applied last time and no longer sends, and no others. So before a first
// apply, the fields that were written in another way must become the manager's. And a field that is to be left as it is
// must stop being the manager's.

// Migration says which fields move between managers before a body is applied.
type Migration struct {
	Manager string
	// From names the managers whose fields become Manager's. That may be Manager itself, for what it wrote without an apply.
	From []string
	// WasApplied says that rbackit has applied the object before, and HashKey is the annotation in which the caller says so.
	WasApplied bool
	HashKey    string
	// Recorded is what the object's records list. Those entries are removed by record, and never by an apply.
	Recorded sets.Set[record.Entry]
}

// MigrateManagedFields returns the managedFields that live must have before the body is applied, or nil if it has them.
func (b *Body) MigrateManagedFields(live client.Object, m Migration) []metav1.ManagedFieldsEntry {
	all := slices.Clone(live.GetManagedFields())
	movesWhole := m.movesWhole(all)
	own := metav1.ManagedFieldsEntry{Manager: m.Manager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1"}
	had := &fieldpath.Set{}
	if i := indexOfApply(all, m.Manager); i >= 0 {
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
		theirs, moved := fieldsOf(entry), &fieldpath.Set{}
		switch {
		case theirs == nil || entry.Subresource != "":
		case own.APIVersion != "" && own.APIVersion != entry.APIVersion: // the paths of one version mean nothing in another
		case movesWhole(entry):
			moved = b.movable(theirs, m.Recorded)
		// A field that two own outlives the apply that drops it. That comes of a rollback, and of a restore, whose tool
		// has written all that we had, the hash too.
		case slices.Contains(m.From, entry.Manager) || theirs.Has(pathOf("metadata", "annotations", m.HashKey)):
			moved = b.movable(theirs.Intersection(had), m.Recorded)
		}
		if moved.Empty() {
			next = append(next, entry)
			continue
		}
		owned, changed = owned.Union(moved), true
		own.APIVersion, own.Time = entry.APIVersion, cmp.Or(own.Time, entry.Time)
		next = appendEntry(next, entry, theirs.Difference(moved))
	}
	if !changed {
		return nil
	}
	return appendEntry(next, own, owned)
}

// movesWhole returns which of all give up every field. That happens only before the first apply: many programs write as
// "manager", so a later entry under a former name is somebody else's. A restore loses managedFields, so it happens again then.
func (m *Migration) movesWhole(all []metav1.ManagedFieldsEntry) func(metav1.ManagedFieldsEntry) bool {
	isFormer := func(e metav1.ManagedFieldsEntry) bool { return slices.Contains(m.From, e.Manager) }
	hasApplied := func(e metav1.ManagedFieldsEntry) bool { return isFormer(e) && isApply(e) }
	switch {
	case !m.WasApplied || !slices.ContainsFunc(all, hasApplied):
		return isFormer
	case indexOfApply(all, m.Manager) < 0: // the operator has been renamed
		return hasApplied
	}
	// It has got an earlier name back, under which it still owns a few fields.
	return func(e metav1.ManagedFieldsEntry) bool { return e.Manager != m.Manager && hasApplied(e) && ownsHash(e) }
}

func ownsHash(entry metav1.ManagedFieldsEntry) bool {
	annotations := fieldsOf(entry).WithPrefix(fieldpath.FieldNameElement("metadata")).WithPrefix(fieldpath.FieldNameElement("annotations"))
	for key := range annotations.Members.All() {
		if key.FieldName != nil && strings.HasPrefix(*key.FieldName, claim.AppliedPrefix) {
			return true
		}
	}
	return false
}

func (b *Body) movable(owned *fieldpath.Set, recorded sets.Set[record.Entry]) *fieldpath.Set {
	movable := &fieldpath.Set{}
	for path := range owned.All() {
		if b.mayMove(path, recorded) {
			movable.Insert(path.Copy())
		}
	}
	return movable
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
		key := name(2)
		if !isKey || key == "" {
			return false
		}
		return !fields.Reserved(key) && !recorded.Has(record.Entry{Field: field, Key: key})
	}
	// Every pod has these, if only as empty defaults. Removed, they would take along what admission has put into them.
	if last := name(len(path) - 1); podSpecPath(b.gvk.GroupKind()) != nil && (last == "securityContext" || last == "resources") {
		return false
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

// KeepReplicas gives next the replicas of live, unless the body sets them. It is for a dry run and for a new object,
// where no migration of managedFields can keep them.
func (b *Body) KeepReplicas(next *unstructured.Unstructured, live client.Object) {
	if replicas, found, _ := unstructured.NestedInt64(contentOf(live), "spec", "replicas"); found && !b.setsReplicas() {
		_ = unstructured.SetNestedField(next.Object, replicas, "spec", "replicas") // the server refuses a spec that is no map
	}
}
