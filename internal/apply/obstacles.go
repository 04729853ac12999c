package apply

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
)

// An apply adds its fields beside those of others, and cannot remove one that it does not own. Say that an administrator
// has turned an emptyDir into a hostPath: the apply would leave a volume with both, which the server refuses, and with it
// every later change. So what the refusal points to is patched out, if it has taken the place of something in the body.
// This file goes by the server's words. Where they say too little, suspects.go goes by dry runs.

// removeObstacles returns the patch that removes from live what has made the server refuse content for these causes. It is
// empty if they blame nothing but the body.
func removeObstacles(content map[string]any, live *stored, causes []metav1.StatusCause) []kube.Operation {
	r, root := removal{causes: causes}, live.root()
	for _, name := range sets.List(sets.KeySet(content)) {
		if isBody(name) {
			r.value(root.field(name), content[name], live.content[name])
		}
	}
	return r.patch
}

type removal struct {
	causes []metav1.StatusCause
	patch  []kube.Operation
}

func (r *removal) isRefused(p place, matches func(metav1.StatusCause) bool) bool {
	return slices.ContainsFunc(r.causes, func(cause metav1.StatusCause) bool { return cause.Field == p.name && matches(cause) })
}

func (r *removal) isExcluded(p place) bool { return r.isRefused(p, errs.IsExclusion) }

func (r *removal) isRefusedWithin(p place) bool {
	return slices.ContainsFunc(r.causes, func(cause metav1.StatusCause) bool { return strings.HasPrefix(cause.Field+".", p.name+".") })
}

func (r *removal) value(at place, sent, stored any) {
	// The server turns a map or a list from which an apply removes the last entry into null, which a custom resource refuses.
	losesLastEntry := (isEmpty(sent) || isHollow(sent)) && at.has(ownApplyBelow) && !at.has(othersBelow)
	switch {
	case losesLastEntry && r.isRefusedWithin(at):
		r.patch = append(r.patch, replace(at, sent))
	case asMap(sent) != nil && asMap(stored) != nil:
		r.fields(pair{at, asMap(sent), asMap(stored)})
	default:
		r.items(at, asList(sent), asList(stored))
	}
}

func (r *removal) fields(p pair) {
	// displaced are the body's fields that are missing, or that have another's value.
	displaced := sets.KeySet(p.sent).Difference(sets.KeySet(p.stored))
	var added []string
	for _, name := range sets.List(sets.KeySet(p.stored)) {
		isOthers := p.field(name).has(notOwnApply)
		if _, isSent := p.sent[name]; !isSent && isOthers {
			added = append(added, name)
		} else if isOthers && p.hasOtherText(name) {
			displaced.Insert(name)
		}
	}
	obstacles := slices.DeleteFunc(r.obstacles(p.place, added, sets.List(displaced)), p.isSafeguard)
	for _, name := range obstacles {
		r.patch = append(r.patch, remove(p.field(name)))
	}
	for _, name := range sets.List(sets.KeySet(p.sent)) {
		if !displaced.Has(name) {
			r.value(p.field(name), p.sent[name], p.stored[name])
		} else if len(obstacles) > 0 {
			r.patch = append(r.patch, set(p.field(name), p.sent[name]))
		}
	}
}

// hasOtherText reports whether the body has a string under name, and the stored object something else.
func (p pair) hasOtherText(name string) bool {
	text, isText := p.sent[name].(string)
	return isText && p.stored[name] != text
}

// obstacles returns those of the fields that others have added to one map which must go. Of two fields that exclude each
// other, the server names one, or the map.
func (r *removal) obstacles(at place, added, displaced []string) []string {
	oneForOne := len(added) == 1 && len(displaced) == 1
	namesOurs := slices.ContainsFunc(displaced, func(name string) bool { return r.isExcluded(at.field(name)) })
	return slices.DeleteFunc(slices.Clone(added), func(name string) bool {
		field := at.field(name)
		// What the body has dropped stays for the sake of another's part in it, as a probe does for its timeout.
		wasDropped := field.has(ownApplyBelow) && r.isRefusedWithin(field)
		inMapsError := r.isRefused(at, func(cause metav1.StatusCause) bool {
			return errs.IsExclusion(cause) && (strings.Contains(errs.Complaint(cause), name) || oneForOne)
		})
		isOnlyCandidate := namesOurs && len(added) == 1
		isBlamed := r.isExcluded(field) || inMapsError || isOnlyCandidate
		replaces := len(displaced) > 0 && isBlamed
		return !wasDropped && !replaces
	})
}

func (r *removal) items(at place, sent, stored []any) {
	items := slices.Collect(at.items(sent, stored))
	isMatched := make([]bool, len(sent))
	for _, item := range items {
		if item.sent >= 0 {
			isMatched[item.sent] = true
			r.value(item.place, sent[item.sent], item.value)
		}
	}
	// A port whose number somebody has changed is another item, of the same name.
	for _, item := range items {
		name := asText(asMap(item.value)["name"])
		if item.sent >= 0 || !item.has(notOwnApply) || !r.namesClash(item.place, name) {
			continue
		}
		for i := range sent {
			if !isMatched[i] && asText(asMap(sent[i])["name"]) == name {
				r.patch, isMatched[i] = append(r.patch, replace(item.place, sent[i])), true
				break
			}
		}
	}
}

// namesClash reports whether the server refuses two items of that name. A Service may have one port without a name.
func (r *removal) namesClash(item place, name string) bool {
	complaint := metav1.CauseTypeFieldValueDuplicate
	if name == "" {
		complaint = metav1.CauseTypeFieldValueRequired
	}
	return r.isRefused(item.field("name"), func(cause metav1.StatusCause) bool { return cause.Type == complaint })
}

func isEmpty(value any) bool {
	switch typed := value.(type) {
	case map[string]any:
		return len(typed) == 0
	case []any:
		return len(typed) == 0
	}
	return false
}

func set(at place, value any) kube.Operation {
	return kube.Operation{Op: "add", Path: at.pointer, Value: value}
}

func replace(at place, value any) kube.Operation {
	return kube.Operation{Op: "replace", Path: at.pointer, Value: value}
}

func remove(at place) kube.Operation { return kube.Operation{Op: "remove", Path: at.pointer} }
