package apply

import (
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// drift returns the sorted paths at which live may no longer have the body, given that this very body was the last that
// its manager applied. If there are none, applying it again would change nothing.
//
// Values are not compared, since the server defaults and normalises them, and admission may change them. Instead it is
// enough that the manager still owns each field: the server takes a field from it when somebody changes or removes that.
func (b *body) drift(live *stored) []string {
	drifted := slices.Concat(b.walk(b.expected(live), live).drifted, b.staleAtRest(live))
	slices.Sort(drifted)
	return slices.Compact(drifted)
}

// isOwnedWhole reports whether the manager still has every field of the body, whatever their values and order are.
func (b *body) isOwnedWhole(live *stored) bool {
	return live.own.Exists() && !b.walk(b.expected(live), live).lostField
}

// lostEmpty reports whether the reply to the body lacks one of its empty maps or lists. The server drops one from which an apply
// removes the last entry, and stores it at the next. before is what the body was applied to, or nil.
func (b *body) lostEmpty(before *stored, reply client.Object) bool {
	if before == nil || !before.own.Exists() {
		return false
	}
	if b.kind.IsCustom() {
		after := newStored(reply, before.manager)
		return after.own.Exists() && b.walk(b.content, after).lostEmpty
	}
	// The server's own kinds omit most empty maps in any case, so only one that this apply has emptied counts.
	if !b.walk(b.content, before).emptiesMap {
		return false
	}
	return b.walk(b.content, &stored{Object: reply, own: before.own, content: contentOf(reply)}).lostEmpty
}

func (b *body) walk(content map[string]any, live *stored) *walk {
	w := &walk{live: live, custom: b.kind.IsCustom()}
	w.fields(nil, content, live.own.Fields, live.content)
	return w
}

// walk goes through a body, its manager's fields and the stored object together.
type walk struct {
	live *stored
	// custom says that the kind is a custom resource, whose values the server stores as they are sent.
	custom  bool
	drifted []string
	// lostField says that somebody has taken one of those from the manager.
	lostField bool
	// emptiesMap says that the manager owns fields in a map that is sent empty, and lostEmpty that an empty value is not stored.
	emptiesMap, lostEmpty bool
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
	switch sentMap, sentList := asMap(sent), asList(sent); {
	case hasChildren && sentMap != nil && len(sentMap) == 0:
		w.emptiesMap, w.lostEmpty = true, w.lostEmpty || stored == nil
		return
	case hasChildren && sentMap != nil:
		w.fields(path, sentMap, children, asMap(stored))
		return
	case hasChildren && sentList != nil:
		w.items(path, sentList, children, asList(stored))
		return
	case w.custom && lacksEmpty(stored, sent):
		w.lostEmpty, holds = true, false
	case isHollow(sent) && sentMap != nil:
		w.fields(path, sentMap, &fieldpath.Set{}, asMap(stored))
		return
	case isHollow(sent) && (contains(stored, sent) || w.live.hasOwnedParts(path)): // others' items stay
		holds = true
	case sentMap != nil || sentList != nil && w.custom:
		holds = holds && contains(stored, sent)
	}
	if !holds {
		w.lostField = w.lostField || !parent.Members.Has(element) || w.custom && w.live.hasOwnedParts(path)
		w.note(path)
	}
}

// isHollow reports whether value is an empty list, or a map of nothing else. If the list is keyed, nobody owns any of it.
func isHollow(value any) bool {
	for _, field := range asMap(value) {
		if !isHollow(field) {
			return false
		}
	}
	return len(asMap(value)) > 0 || asList(value) != nil && isEmpty(value)
}

// lacksEmpty reports whether stored has nothing, or null, where sent is empty or hollow.
func lacksEmpty(stored, sent any) bool {
	if !isEmpty(sent) && !isHollow(sent) {
		return false
	}
	for name, field := range asMap(sent) {
		if lacksEmpty(asMap(stored)[name], field) {
			return true
		}
	}
	return stored == nil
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
			continue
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
