package apply

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/internal/errs"
)

// Admission may change a field on creation alone: a webhook picks the storage class of a StatefulSet's volumes, or mirrors a Job's
// image. If that field is immutable, the body can never be applied as it is, not even to scale; and a new object would be no better.
// So after a refusal, the body is sent with the values that admission has made of it.

// admitted tells which stored values those are. The zero value knows of none.
type admitted struct {
	// isLastApplied says that the stored object has come of this very body.
	isLastApplied bool
	// fresh is what a dry run has made of the body as a new object. It may be nil.
	fresh map[string]any
	// causes are those of the refusal. Other fields are sent as they are.
	causes []metav1.StatusCause
}

// isRefused reports whether a cause is about the value at, a map that holds it, or a part of it.
func (a admitted) isRefused(at place) bool {
	return slices.ContainsFunc(a.causes, func(cause metav1.StatusCause) bool {
		return errs.LacksField(cause) || strings.HasPrefix(at.name, cause.Field) || strings.HasPrefix(cause.Field, at.name)
	})
}

// adopt gives content those values of live, and reports whether that has changed it.
func (a admitted) adopt(content map[string]any, live *stored) (changed bool) {
	if !a.isLastApplied && a.fresh == nil {
		return false
	}
	root := live.root()
	for name := range content {
		if isBody(name) {
			changed = a.adoptField(root.field(name), name, content, live.content, a.fresh) || changed
		}
	}
	return changed
}

// adoptField is for the field at, which has that name in each of the three maps.
func (a admitted) adoptField(at place, name string, sent, stored, fresh map[string]any) (changed bool) {
	switch {
	case at.has(anyBelow) && asMap(sent[name]) != nil:
		return a.adoptFields(at, asMap(sent[name]), asMap(stored[name]), asMap(fresh[name]))
	case at.has(anyBelow):
		sent[name], changed = a.adoptItems(at, asList(sent[name]), asList(stored[name]), asList(fresh[name]))
		return changed
	case !at.has(ownApply): // another's change has taken it from us
		return false
	case !a.isRefused(at) || isEmpty(sent[name]) || equality.Semantic.DeepEqual(stored[name], sent[name]):
		return false
	}
	isAsNew := fresh != nil && equality.Semantic.DeepEqual(stored[name], fresh[name])
	if !a.isLastApplied && !isAsNew {
		return false
	}
	if sent[name] = copyOfValue(stored[name]); stored[name] == nil {
		delete(sent, name)
	}
	return true
}

func (a admitted) adoptFields(at place, sent, stored, fresh map[string]any) (changed bool) {
	for name := range sent {
		changed = a.adoptField(at.field(name), name, sent, stored, fresh) || changed
	}
	return changed
}

// adoptItems returns sent in the stored order, if a new object has that too. Ownership does not tell who has reordered a list.
func (a admitted) adoptItems(at place, sent, stored, fresh []any) (_ []any, changed bool) {
	freshItems := slices.DeleteFunc(slices.Collect(at.items(sent, fresh)), func(item storedItem) bool { return item.sent < 0 })
	var order []int
	for item := range at.items(sent, stored) {
		if item.sent < 0 {
			continue
		}
		var freshItem map[string]any
		if i := slices.IndexFunc(freshItems, func(f storedItem) bool { return f.sent == item.sent }); i >= 0 {
			freshItem = asMap(freshItems[i].value)
		}
		changed = a.adoptFields(item.place, asMap(sent[item.sent]), asMap(item.value), freshItem) || changed
		order = append(order, item.sent)
	}

	isAsNew := slices.EqualFunc(order, freshItems, func(i int, f storedItem) bool { return i == f.sent })
	if len(order) != len(sent) || slices.IsSorted(order) || !isAsNew {
		return sent, changed
	}
	reordered := make([]any, len(sent))
	for position, i := range order {
		reordered[position] = sent[i]
	}
	return reordered, true
}
