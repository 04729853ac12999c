package applied

import (
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Drift returns the sorted paths at which live may no longer have the body, given that this very body was the last that
// the entry's manager applied. If there are none, applying it again would change nothing.
//
// Values are not compared, since the server defaults and normalises them, and admission may change them. Instead it is
// enough that the manager still owns each field: the server takes a field from it when somebody changes or removes that.
func (b *Body) Drift(entry Entry, live client.Object) []string {
	if !entry.Exists() {
		return []string{"managedFields"}
	}
	drifted := b.walk(entry, live).drifted
	slices.Sort(drifted)
	return slices.Compact(drifted)
}

// IsOwnedWhole reports whether the entry still has every field of the body, whatever their values and order are.
func (b *Body) IsOwnedWhole(entry Entry, live client.Object) bool {
	return entry.Exists() && !b.walk(entry, live).lostField
}

// LostEmptyMap reports whether the reply to the body has null for one of its empty maps. The server stores that when an
// apply removes the last field of a map, and the empty map at the next.
func (b *Body) LostEmptyMap(entry Entry, reply client.Object) bool {
	return entry.Exists() && isCustom(b.gvk.Group) && b.walk(entry, reply).lostEmptyMap
}

func (b *Body) walk(entry Entry, live client.Object) *walk {
	w := &walk{custom: isCustom(b.gvk.Group)}
	w.fields(nil, b.content, entry.owned, contentOf(live))
	return w
}

// walk goes through a body, its manager's fields and the stored object together.
type walk struct {
	// custom says that the kind is a custom resource, whose values the server stores as they are sent.
	custom  bool
	drifted []string
	// lostField says that somebody may have taken one of those from the manager.
	lostField    bool
	lostEmptyMap bool
}

func (w *walk) note(path fieldpath.Path) {
	w.drifted = append(w.drifted, strings.TrimPrefix(path.String(), "."))
}

func (w *walk) fields(path fieldpath.Path, sent map[string]any, owned *fieldpath.Set, stored map[string]any) {
	for name, value := range sent {
		w.value(append(path, fieldpath.FieldNameElement(name)), value, owned, stored[name])
	}
}

// value checks the field or item at path, whose parent's fields are in parent.
func (w *walk) value(path fieldpath.Path, sent any, parent *fieldpath.Set, stored any) {
	element := path[len(path)-1]
	children, hasChildren := parent.Children.Get(element)
	holds := parent.Members.Has(element)
	// Without children, a map or a list is atomic. But in a custom resource it may also be one from which somebody has
	// taken all of the manager's entries, and only the values tell which.
	switch sent := sent.(type) {
	case map[string]any:
		if hasChildren {
			storedMap, _ := stored.(map[string]any)
			w.fields(path, sent, children, storedMap)
			return
		}
		lost := w.custom && len(sent) == 0 && stored == nil
		w.lostEmptyMap = w.lostEmptyMap || lost
		holds = holds && !lost && contains(stored, sent)
	case []any:
		storedList, _ := stored.([]any)
		if hasChildren {
			w.items(path, sent, children, storedList)
			return
		}
		bothEmpty := len(sent) == 0 && len(storedList) == 0 // nobody owns an empty keyed list
		lostItems := w.custom && holds && !contains(stored, sent)
		holds = bothEmpty || holds && !lostItems
	}
	if !holds {
		w.lostField = w.lostField || w.custom || !parent.Members.Has(element)
		w.note(path)
	}
}

// items checks a keyed list or a set. Reordering one takes no field from its manager, and an apply undoes it.
func (w *walk) items(path fieldpath.Path, sent []any, owned *fieldpath.Set, stored []any) {
	ids := identitiesIn(owned)
	positions := make(map[string]int, len(stored))
	for i, item := range stored {
		positions[ids.textOf(item)] = i
	}
	last := -1
	for i, id := range ids.match(sent) {
		position, isStored := positions[id]
		if id == "" || !isStored {
			w.lostField = true
			w.note(path)
			return
		}
		if position < last {
			w.note(path)
		}
		last = position
		if element := ids.elements[id]; element.Key != nil {
			w.value(append(path, element), sent[i], owned, stored[position])
		}
	}
}

// contains reports whether stored has all that sent has. It may have more fields, which are the server's defaults.
func contains(stored, sent any) bool {
	switch sent := sent.(type) {
	case map[string]any:
		storedMap, _ := stored.(map[string]any)
		for name, field := range sent {
			if !contains(storedMap[name], field) {
				return false
			}
		}
		return true
	case []any:
		storedList, _ := stored.([]any)
		return slices.EqualFunc(storedList, sent, contains)
	}
	return value.Equals(value.NewValueInterface(stored), value.NewValueInterface(sent))
}
