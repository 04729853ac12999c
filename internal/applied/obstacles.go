package applied

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/rbackit/rbackit/internal/errs"
)

// An apply adds its fields beside those of others, and cannot remove one that it does not own. Say that an administrator
// has turned an emptyDir into a hostPath: the apply would leave a volume with both, which the server refuses, and with it
// every later change. So what the refusal points to is patched out, if it has taken the place of something in the body.
// A field that merely does not go with the body, such as a limit below its request, may be a safeguard, and stays.

// listIndex is left out of names, since the server counts the items of what it would have stored, not of what it has.
var listIndex = regexp.MustCompile(`\[\d+\]`)

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitzero"`
}

// RemoveConflictingFields returns the patch that removes from live what has made the server refuse the body for these causes. It is
// empty if nothing but the body itself can be the cause.
func (b *Body) RemoveConflictingFields(live client.Object, manager string, causes []metav1.StatusCause) []Operation {
	root := place{own: &fieldpath.Set{}, others: &fieldpath.Set{}}
	all := live.GetManagedFields()
	for i, entry := range all {
		switch owned := fieldsOf(entry); {
		case owned == nil || entry.APIVersion != b.gvk.GroupVersion().String():
		case i == indexOfApply(all, manager):
			root.own = owned
		default:
			root.others = root.others.Union(owned)
		}
	}
	r, stored := removal{causes: slices.Clone(causes)}, contentOf(live)
	for i := range r.causes {
		r.causes[i].Field = listIndex.ReplaceAllString(r.causes[i].Field, "[]")
	}
	for _, name := range slices.Sorted(maps.Keys(b.content)) {
		if isBody(name) {
			r.value(root.field(name), b.content[name], stored[name])
		}
	}
	return r.patch
}

// PatchedFields returns the top-level fields that a patch changes.
func PatchedFields(patch []Operation) (names []string) {
	for _, operation := range patch {
		names = append(names, strings.Split(operation.Path, "/")[1])
	}
	return slices.Compact(names)
}

// place is a field or an item of the stored object.
type place struct {
	// name is as the server's errors have it, and pointer as a JSON patch has.
	name, pointer string
	// own and others are the fields below it that the manager has applied, and that the rest own.
	own, others *fieldpath.Set
	// isOthers says that they own it, or something below it.
	isOthers bool
}

func (p place) field(name string) place {
	escaped := strings.NewReplacer("~", "~0", "/", "~1").Replace(name)
	return p.child(fieldpath.FieldNameElement(name), strings.TrimPrefix(p.name+"."+name, "."), p.pointer+"/"+escaped)
}

func (p place) item(element fieldpath.PathElement, index int) place {
	return p.child(element, p.name+"[]", fmt.Sprintf("%s/%d", p.pointer, index))
}

func (p place) child(element fieldpath.PathElement, name, pointer string) place {
	others := p.others.WithPrefix(element)
	return place{name: name, pointer: pointer, own: p.own.WithPrefix(element), others: others, isOthers: p.others.Members.Has(element) || !others.Empty()}
}

type removal struct {
	causes []metav1.StatusCause
	patch  []Operation
}

func (r *removal) isRefused(p place, matches func(metav1.StatusCause) bool) bool {
	return slices.ContainsFunc(r.causes, func(cause metav1.StatusCause) bool { return cause.Field == p.name && matches(cause) })
}

func (r *removal) isExcluded(p place) bool { return r.isRefused(p, errs.IsExclusion) }

func (r *removal) isRefusedWithin(p place) bool {
	return slices.ContainsFunc(r.causes, func(cause metav1.StatusCause) bool { return strings.HasPrefix(cause.Field+".", p.name+".") })
}

func (r *removal) value(at place, sent, stored any) {
	switch stored := stored.(type) {
	case map[string]any:
		if sent, ok := sent.(map[string]any); ok {
			r.fields(at, sent, stored)
		}
	case []any:
		if sent, ok := sent.([]any); ok {
			r.items(at, sent, stored)
		}
	}
}

func (r *removal) fields(at place, sent, stored map[string]any) {
	// The server turns a map from which an apply removes the last field into null, which a custom resource refuses.
	losesLastField := len(sent) == 0 && !at.own.Empty() && at.others.Empty()
	if losesLastField && r.isRefusedWithin(at) {
		r.patch = append(r.patch, Operation{"replace", at.pointer, sent})
		return
	}
	// displaced are the body's fields that are missing, or that have another's value.
	displaced := sets.KeySet(sent).Difference(sets.KeySet(stored))
	var added []string
	for _, name := range sets.List(sets.KeySet(stored)) {
		_, isText := sent[name].(string)
		if _, isSent := sent[name]; !isSent && at.field(name).isOthers {
			added = append(added, name)
		} else if isText && sent[name] != stored[name] && at.field(name).isOthers {
			displaced.Insert(name)
		}
	}
	obstacles := r.obstacles(at, added, sets.List(displaced))
	for _, name := range obstacles {
		r.patch = append(r.patch, Operation{Op: "remove", Path: at.field(name).pointer})
	}
	for _, name := range sets.List(sets.KeySet(sent)) {
		if !displaced.Has(name) {
			r.value(at.field(name), sent[name], stored[name])
		} else if len(obstacles) > 0 {
			r.patch = append(r.patch, Operation{"add", at.field(name).pointer, sent[name]})
		}
	}
}

// obstacles returns those of the fields that others have added to one map which must go. Of two fields that exclude each
// other, the server names one, or the map.
func (r *removal) obstacles(at place, added, displaced []string) []string {
	oneForOne := len(added) == 1 && len(displaced) == 1
	namesOurs := slices.ContainsFunc(displaced, func(name string) bool { return r.isExcluded(at.field(name)) })
	return slices.DeleteFunc(slices.Clone(added), func(name string) bool {
		field := at.field(name)
		// What the body has dropped stays for the sake of another's part in it, as a probe does for its timeout.
		wasDropped := !field.own.Empty() && r.isRefusedWithin(field)
		inMapsError := r.isRefused(at, func(cause metav1.StatusCause) bool {
			complaint := cause.Message[strings.LastIndex(cause.Message, ": ")+1:] // the value before it may have any name
			return errs.IsExclusion(cause) && (strings.Contains(complaint, name) || oneForOne)
		})
		isOnlyCandidate := namesOurs && len(added) == 1
		isBlamed := r.isExcluded(field) || inMapsError || isOnlyCandidate
		replaces := len(displaced) > 0 && isBlamed
		return !wasDropped && !replaces
	})
}

func (r *removal) items(at place, sent, stored []any) {
	ids := identitiesIn(at.own.Union(at.others))
	if len(ids.keys) == 0 {
		return
	}
	matched := ids.match(sent)
	for position, item := range stored {
		id := ids.textOf(item)
		element, isOwned := ids.elements[id]
		if !isOwned {
			continue
		}
		here := at.item(element, position)
		if i := slices.Index(matched, id); i >= 0 {
			r.value(here, sent[i], item)
			continue
		}
		// A port whose number somebody has changed is another item, of the same name.
		for i := range sent {
			isUnmatchedNamesake := matched[i] == "" && nameOf(sent[i]) == nameOf(item)
			if isUnmatchedNamesake && here.isOthers && r.namesClash(here, nameOf(item)) {
				r.patch, matched[i] = append(r.patch, Operation{"replace", here.pointer, sent[i]}), id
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

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
