package applied

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// An apply adds its fields beside those of others, and cannot remove one that it does not own. Say that an administrator
// has turned an emptyDir into a hostPath: the apply would leave a volume with both, which the server refuses, and with it
// every later change. So what the refusal points to is patched out, if it has taken the place of something in the body.

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitzero"`
}

// ClearWay returns the patch that removes from live what has made the server refuse the given fields of the body. It is
// empty if nothing but the body itself can be the cause.
func (b *Body) ClearWay(live client.Object, manager string, refused []string) []Operation {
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
	c, stored := clearing{refused: refused}, contentOf(live)
	for _, name := range slices.Sorted(maps.Keys(b.content)) {
		if isBody(name) {
			c.value(root.field(name), b.content[name], stored[name])
		}
	}
	return c.patch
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
	return p.child(element, fmt.Sprintf("%s[%d]", p.name, index), fmt.Sprintf("%s/%d", p.pointer, index))
}

func (p place) child(element fieldpath.PathElement, name, pointer string) place {
	others := p.others.WithPrefix(element)
	return place{name: name, pointer: pointer, own: p.own.WithPrefix(element), others: others, isOthers: p.others.Members.Has(element) || !others.Empty()}
}

type clearing struct {
	refused []string
	patch   []Operation
}

func (c *clearing) isRefused(p place) bool { return slices.Contains(c.refused, p.name) }

func (c *clearing) isRefusedWithin(p place) bool {
	return slices.ContainsFunc(c.refused, func(field string) bool { return strings.HasPrefix(field+".", p.name+".") })
}

func (c *clearing) value(at place, sent, stored any) {
	switch stored := stored.(type) {
	case map[string]any:
		if sent, ok := sent.(map[string]any); ok {
			c.fields(at, sent, stored)
		}
	case []any:
		if sent, ok := sent.([]any); ok {
			c.items(at, sent, stored)
		}
	}
}

func (c *clearing) fields(at place, sent, stored map[string]any) {
	// The server turns a map from which an apply removes the last field into null, which a custom resource refuses.
	if len(sent) == 0 && !at.own.Empty() && at.others.Empty() && c.isRefused(at) {
		c.patch = append(c.patch, Operation{"replace", at.pointer, sent})
		return
	}
	sentNames, storedNames := sets.KeySet(sent), sets.KeySet(stored)
	missing := sets.List(sentNames.Difference(storedNames))
	var added, obstacles []place
	for _, name := range sets.List(storedNames.Difference(sentNames)) {
		field := at.field(name)
		if !field.isOthers {
			continue
		}
		added = append(added, field)
		// What the body has dropped stays for the sake of another's part in it, as a probe does for its timeout.
		wasDropped := !field.own.Empty()
		if wasDropped && c.isRefusedWithin(field) || len(missing) > 0 && c.isRefused(field) {
			obstacles = append(obstacles, field)
		}
	}
	// Of two fields that exclude each other, the server names one.
	if len(added) == 1 && slices.ContainsFunc(missing, func(name string) bool { return c.isRefused(at.field(name)) }) {
		obstacles = added
	}
	for _, obstacle := range obstacles {
		c.patch = append(c.patch, Operation{Op: "remove", Path: obstacle.pointer})
	}
	for _, name := range sets.List(sentNames) {
		if storedNames.Has(name) {
			c.value(at.field(name), sent[name], stored[name])
		} else if len(obstacles) > 0 {
			c.patch = append(c.patch, Operation{"add", at.field(name).pointer, sent[name]})
		}
	}
}

func (c *clearing) items(at place, sent, stored []any) {
	ids := identitiesIn(at.own.Union(at.others))
	if len(ids.keys) == 0 {
		return
	}
	namesClash := slices.ContainsFunc(c.refused, func(field string) bool {
		return strings.HasPrefix(field, at.name+"[") && strings.HasSuffix(field, "].name")
	})
	matched := ids.match(sent)
	for position, item := range stored {
		id := ids.textOf(item)
		element, isOwned := ids.elements[id]
		if !isOwned {
			continue
		}
		here := at.item(element, position)
		if i := slices.Index(matched, id); i >= 0 {
			c.value(here, sent[i], item)
			continue
		}
		// A port whose number somebody has changed is another item, of the same name.
		for i := range sent {
			if matched[i] == "" && namesClash && here.isOthers && nameOf(sent[i]) == nameOf(item) {
				c.patch, matched[i] = append(c.patch, Operation{"replace", here.pointer, sent[i]}), id
				break
			}
		}
	}
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
