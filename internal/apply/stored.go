package apply

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/managed"
	"github.com/rbackit/rbackit/internal/object"
)

// stored is an object that exists, as one field manager sees it.
type stored struct {
	client.Object
	manager string
	// content must not be changed.
	content map[string]any
	own     managed.Applied
	// marks are keys that only we write. Another manager that owns one has copied the whole object, as a restore does.
	marks []fieldpath.Path
	// drift lists the paths that others have changed since this very body was applied, as far as that is known.
	drift []string
}

func newStored(obj client.Object, manager string) *stored {
	return &stored{Object: obj, manager: manager, content: contentOf(obj), own: managed.AppliedBy(obj, manager)}
}

func (c *call) stored(obj client.Object) *stored {
	t, s := &c.request.Target, newStored(obj, c.request.Manager)
	s.marks = []fieldpath.Path{managed.Path("metadata", "annotations", t.HashKey())}
	if t.Holder != nil { // which outlasts a change of the body
		s.marks = append(s.marks, managed.Path("metadata", "labels", t.Holder.ClaimKey))
	}
	return s
}

// isCopy reports whether another manager's fields are those of a copy.
func (s *stored) isCopy(theirs *fieldpath.Set) bool { return slices.ContainsFunc(s.marks, theirs.Has) }

// contentOf returns a stored object as JSON values, which must not be changed.
func contentOf(obj client.Object) map[string]any {
	if _, isContent := obj.(runtime.Unstructured); !isContent {
		obj = object.Copy(obj)
		obj.SetManagedFields(nil) // converting them costs far more than the copy
	}
	if set, ok := obj.(*appsv1.StatefulSet); ok {
		for i := range set.Spec.VolumeClaimTemplates { // JSON has their kind, and protobuf does not
			set.Spec.VolumeClaimTemplates[i].TypeMeta = metav1.TypeMeta{}
		}
	}
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // it was decoded from the wire
	return content
}

// root reads all of managedFields, which an object at rest is spared. An entry in another API version counts too: most
// paths are the same in both, and a field that is taken for nobody's may be removed.
func (s *stored) root() (root place) {
	for _, entry := range s.GetManagedFields() {
		o := owner{manager: entry.Manager, isForeign: entry.Manager != s.manager}
		if o.isOwnApply = !o.isForeign && managed.IsApply(entry); o.isOwnApply {
			o.below = s.own.Fields
		} else {
			o.below = managed.FieldsOf(entry)
		}
		if o.below != nil {
			o.isCopy = o.isForeign && s.isCopy(o.below)
			root.owners = append(root.owners, o)
		}
	}
	return root
}

// place is a field or an item of a stored object.
type place struct {
	// name is as the server's errors have it, but with [] for each item. pointer is as a JSON patch has it.
	name, pointer string
	path          fieldpath.Path
	// owners own it, or something below it.
	owners []owner
}

// owner is an entry of managedFields. One that is neither of the two is our manager's, from a patch or an update.
type owner struct {
	manager               string
	isOwnApply, isForeign bool
	// isCopy says that it is foreign, but has not chosen its values.
	isCopy bool
	// below is empty for a scalar, for an atomic map or list, and for a map of which no field is owned.
	below *fieldpath.Set
}

// These are for place.has.
func ownApply(o owner) bool      { return o.isOwnApply }
func notOwnApply(o owner) bool   { return !o.isOwnApply }
func foreign(o owner) bool       { return o.isForeign }
func foreignChoice(o owner) bool { return o.isForeign && !o.isCopy }
func anyBelow(o owner) bool      { return !o.below.Empty() }
func ownApplyBelow(o owner) bool { return o.isOwnApply && anyBelow(o) }
func othersBelow(o owner) bool   { return !o.isOwnApply && anyBelow(o) }

func (p place) has(matches func(owner) bool) bool { return slices.ContainsFunc(p.owners, matches) }

// foreignManagers returns the sorted names of those owners.
func (p place) foreignManagers() (names []string) {
	for _, o := range p.owners {
		if o.isForeign {
			names = append(names, o.manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// field follows names down.
func (p place) field(names ...string) place {
	for _, name := range names {
		p = p.child(fieldpath.FieldNameElement(name), strings.TrimPrefix(p.name+"."+name, "."), fields.Pointer(p.pointer, name))
	}
	return p
}

func (p place) item(element fieldpath.PathElement, index int) place {
	return p.child(element, p.name+"[]", fmt.Sprintf("%s/%d", p.pointer, index))
}

func (p place) child(element fieldpath.PathElement, name, pointer string) place {
	child := place{name: name, pointer: pointer, path: append(slices.Clip(p.path), element)}
	for _, o := range p.owners {
		ownsIt := o.below.Members.Has(element)
		if o.below = o.below.WithPrefix(element); ownsIt || anyBelow(o) {
			child.owners = append(child.owners, o)
		}
	}
	return child
}

// identities returns the items of the list at p that anybody owns.
func (p place) identities() identities {
	owned := make([]*fieldpath.Set, len(p.owners))
	for i, o := range p.owners {
		owned[i] = o.below
	}
	return identitiesIn(owned...)
}

// storedItem is an item of a keyed list. sent is its index in the body's list, or -1.
type storedItem struct {
	place
	value any
	sent  int
}

// items yields the stored items of a keyed list that have an owner. Other lists yield nothing.
func (p place) items(sent, stored []any) iter.Seq[storedItem] {
	return func(yield func(storedItem) bool) {
		ids := p.identities()
		if len(ids.keys) == 0 {
			return
		}
		matched := ids.match(sent)
		for position, value := range stored {
			id := ids.textOf(value)
			element, isOwned := ids.elements[id]
			if !isOwned {
				continue
			}
			item := storedItem{p.item(element, position), value, slices.Index(matched, id)}
			// A port without a protocol is not the one that somebody else has with UDP.
			if item.sent >= 0 && !item.has(ownApply) && !sameProtocol(sent[item.sent], value) {
				item.sent = -1
			}
			if !yield(item) {
				return
			}
		}
	}
}

func sameProtocol(a, b any) bool {
	return cmp.Or(asText(asMap(a)["protocol"]), "TCP") == cmp.Or(asText(asMap(b)["protocol"]), "TCP")
}

// hasOwnedParts reports whether somebody owns single items or fields of the value at path, which is then not atomic.
func (s *stored) hasOwnedParts(path fieldpath.Path) bool {
	at := s.root()
	for _, element := range path {
		at = at.child(element, "", "")
	}
	return at.has(anyBelow)
}

// pair is a map that both a body and the stored object have.
type pair struct {
	place
	sent, stored map[string]any
}

// pairsOf returns all such maps outside the metadata, parents first. The first is the object itself, with only the fields of a body.
func pairsOf(content map[string]any, live *stored) []pair {
	root := pair{live.root(), maps.Clone(content), maps.Clone(live.content)}
	for _, m := range []map[string]any{root.sent, root.stored} {
		maps.DeleteFunc(m, func(name string, _ any) bool { return !isBody(name) })
	}
	return root.appendTo(nil)
}

func (p pair) appendTo(pairs []pair) []pair {
	if p.sent == nil || p.stored == nil {
		return pairs
	}
	pairs = append(pairs, p)
	for _, name := range slices.Sorted(maps.Keys(p.sent)) {
		switch sent := p.sent[name].(type) {
		case map[string]any:
			pairs = pair{p.field(name), sent, asMap(p.stored[name])}.appendTo(pairs)
		case []any:
			for item := range p.field(name).items(sent, asList(p.stored[name])) {
				if item.sent >= 0 {
					pairs = pair{item.place, asMap(sent[item.sent]), asMap(item.value)}.appendTo(pairs)
				}
			}
		}
	}
	return pairs
}
