package apply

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
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/managed"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
)

// An apply removes the fields that its manager applied last time and no longer sends, and no others. So before a first
// apply, the fields that were written in another way must become the manager's. And a field that is to be left as it is
// must stop being the manager's.

// migration says which fields move between managers before a body is applied.
type migration struct {
	manager string
	// from names the managers whose fields become manager's. That may be manager itself, for what it wrote without an apply.
	from []string
	// wasApplied says that rbackit has applied the object before.
	wasApplied bool
	// recorded is what the object's records list. Those entries are removed by record, and never by an apply.
	recorded sets.Set[record.Entry]
}

func migrationOf(r *plan.Apply, live client.Object) migration {
	annotations := live.GetAnnotations()
	m := migration{
		manager: r.Manager, from: append(slices.Clip(r.FormerManagers), r.Manager),
		recorded: record.Records{Object: r.Target.Key, Annotations: annotations}.Others(),
	}
	_, m.wasApplied = annotations[claim.RetainedAnnotation] // its release has removed the hash, but left the Apply entry
	for key := range annotations {
		m.wasApplied = m.wasApplied || strings.HasPrefix(key, claim.AppliedPrefix)
	}
	return m
}

// migrateManagedFields returns the managedFields that live must have before the body is applied, or nil if it has them.
func (b *body) migrateManagedFields(live *stored, m migration) []metav1.ManagedFieldsEntry {
	all := slices.Clone(live.GetManagedFields())
	movesWhole := m.movesWhole(all)
	own := metav1.ManagedFieldsEntry{Manager: m.manager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1"}
	had := &fieldpath.Set{}
	if i := managed.IndexOfApply(all, m.manager); i >= 0 {
		if own, had = all[i], live.own.Fields; had == nil {
			return nil
		}
		all = slices.Delete(all, i, i+1)
	}
	owned, changed := had, false
	if had.Has(replicasPath()) && !setsReplicas(b.content) { // the apply would reset them to the default
		owned, changed = had.Difference(fieldpath.NewSet(replicasPath())), true
	}
	var next []metav1.ManagedFieldsEntry
	for _, entry := range all {
		theirs, moved := managed.FieldsOf(entry), &fieldpath.Set{}
		switch {
		case theirs == nil || entry.Subresource != "":
		case own.APIVersion != "" && own.APIVersion != entry.APIVersion: // the paths of one version mean nothing in another
		case movesWhole(entry):
			moved = b.movable(theirs, m.recorded)
		// An undo has put back the whole template of an earlier body. To restore only what we send would mix the two.
		case b.isUndo(entry, theirs, live):
			if moved = b.movable(within(theirs, managed.Path("spec", "template")), m.recorded); !moved.Empty() {
				owned = owned.Difference(fieldpath.NewSet(live.marks...)) // or we would own it all, and it would pass for at rest
			}
		// A field that two own outlives the apply that drops it. That comes of an operator's rollback, and of a restore.
		case slices.Contains(m.from, entry.Manager):
			moved = b.movable(theirs.Intersection(had), m.recorded)
		case live.isCopy(theirs): // which also has the defaults in what is dropped
			moved = b.movable(theirs.Intersection(had).Union(within(theirs, b.droppedMaps(live)...)), m.recorded)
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

// isUndo reports whether entry is that of kubectl rollout undo, the one command that names no field manager of its own.
func (b *body) isUndo(entry metav1.ManagedFieldsEntry, theirs *fieldpath.Set, live *stored) bool {
	isWorkload := b.kind.GVK.Group == "apps" && live.own.Exists()
	hasDisplaced := len(live.drift) > 0 || live.isCopy(theirs) // a Deployment gets its earlier annotations back too
	return isWorkload && hasDisplaced && entry.Manager == "kubectl" && !managed.IsApply(entry)
}

// droppedMaps returns those in which we have applied fields, and which the body no longer has.
func (b *body) droppedMaps(live *stored) (paths []fieldpath.Path) {
	for _, p := range pairsOf(b.content, live) {
		for _, name := range p.unsent() {
			if field := p.field(name); field.has(ownApplyBelow) && !p.isSafeguard(name) {
				paths = append(paths, field.path)
			}
		}
	}
	return paths
}

// within returns those of the fields that are at or below one of the paths.
func within(fields *fieldpath.Set, paths ...fieldpath.Path) *fieldpath.Set {
	return fields.Difference(fields.RecursiveDifference(fieldpath.NewSet(paths...)))
}

// movesWhole returns which of all give up every field. That happens only before the first apply: many programs write as
// "manager", so a later entry under a former name is somebody else's. A restore loses managedFields, so it happens again then.
func (m *migration) movesWhole(all []metav1.ManagedFieldsEntry) func(metav1.ManagedFieldsEntry) bool {
	isFormer := func(e metav1.ManagedFieldsEntry) bool { return slices.Contains(m.from, e.Manager) }
	hasApplied := func(e metav1.ManagedFieldsEntry) bool { return isFormer(e) && managed.IsApply(e) }
	switch {
	case !m.wasApplied || !slices.ContainsFunc(all, hasApplied):
		return isFormer
	case managed.IndexOfApply(all, m.manager) < 0: // the operator has been renamed
		return hasApplied
	}
	// It has got an earlier name back, under which it still owns a few fields.
	return func(e metav1.ManagedFieldsEntry) bool { return e.Manager != m.manager && hasApplied(e) && ownsHash(e) }
}

func ownsHash(entry metav1.ManagedFieldsEntry) bool {
	annotations := managed.FieldsOf(entry).WithPrefix(fieldpath.FieldNameElement("metadata")).WithPrefix(fieldpath.FieldNameElement("annotations"))
	for key := range annotations.Members.All() {
		if key.FieldName != nil && strings.HasPrefix(*key.FieldName, claim.AppliedPrefix) {
			return true
		}
	}
	return false
}

func (b *body) movable(owned *fieldpath.Set, recorded sets.Set[record.Entry]) *fieldpath.Set {
	movable := &fieldpath.Set{}
	for path := range owned.All() {
		if b.mayMove(path, recorded) {
			movable.Insert(path.Copy())
		}
	}
	return movable
}

// mayMove is false for the fields that no body has, and that the next apply would therefore delete.
func (b *body) mayMove(path fieldpath.Path, recorded sets.Set[record.Entry]) bool {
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
	if last := name(len(path) - 1); kinds.PodSpecPath(b.kind.GVK.GroupKind()) != "" && (last == "securityContext" || last == "resources") {
		return false
	}
	return setsReplicas(b.content) || !path.Equals(replicasPath())
}

func appendEntry(all []metav1.ManagedFieldsEntry, entry metav1.ManagedFieldsEntry, owned *fieldpath.Set) []metav1.ManagedFieldsEntry {
	if owned.Empty() {
		return all
	}
	return append(all, managed.WithFields(entry, owned))
}

func replicasPath() fieldpath.Path { return managed.Path("spec", "replicas") }

func setsReplicas(content map[string]any) bool { return valueAt(content, "spec", "replicas") != nil }

// keepReplicas gives content the replicas of live, unless it sets them. It is for a dry run and for a new object, where no
// migration can keep them.
func keepReplicas(content map[string]any, live *stored) {
	if replicas, ok := valueAt(live.content, "spec", "replicas").(int64); ok && !setsReplicas(content) {
		_ = unstructured.SetNestedField(content, replicas, "spec", "replicas") // the server refuses a spec that is no map
	}
}
