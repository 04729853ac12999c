package apply

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// identities is the items of one list that are owned: by their keys or, in a set, by their values.
type identities struct {
	// keys are the names of the key fields, sorted. A set has none.
	keys []string
	// elements holds each item's place in managedFields, by its text.
	elements map[string]fieldpath.PathElement
}

func identitiesIn(owned ...*fieldpath.Set) identities {
	ids := identities{elements: map[string]fieldpath.PathElement{}}
	for _, set := range owned {
		for element := range set.Members.All() {
			ids.elements[element.String()] = element
			if element.Key != nil {
				for _, field := range *element.Key {
					ids.keys = append(ids.keys, field.Name)
				}
			}
		}
	}
	slices.Sort(ids.keys)
	ids.keys = slices.Compact(ids.keys)
	return ids
}

// textOf returns the text of the identity that item has, by the key fields that it sets.
func (ids identities) textOf(item any) string {
	if len(ids.keys) == 0 {
		return fieldpath.ValueElement(value.NewValueInterface(item)).String()
	}
	fields, _ := item.(map[string]any)
	var key value.FieldList
	for _, name := range ids.keys {
		if field, ok := fields[name]; ok {
			key = append(key, value.Field{Name: name, Value: value.NewValueInterface(field)})
		}
	}
	return fieldpath.PathElement{Key: &key}.String()
}

// match returns the text of the identity of each sent item, or "" if the manager does not own it.
//
// The server adds a key that has a default, such as a port's protocol. So an item that lacks one gets an identity that no
// complete item has: of port 53 and port 53 with UDP, the first is the one with TCP.
func (ids identities) match(sent []any) []string {
	matched, unmatched := make([]string, len(sent)), maps.Clone(ids.elements)
	for i, item := range sent {
		text := ids.textOf(item)
		if _, ok := unmatched[text]; ok {
			matched[i] = text
			delete(unmatched, text)
		}
	}
	for i, item := range sent {
		fields, _ := item.(map[string]any)
		if matched[i] != "" || fields == nil {
			continue
		}
		for text, element := range unmatched {
			if element.Key != nil && agreesWith(*element.Key, fields) {
				matched[i] = text
				delete(unmatched, text)
				break
			}
		}
	}
	return matched
}

// agreesWith reports whether item sets none of the key's fields to another value.
func agreesWith(key value.FieldList, item map[string]any) bool {
	return !slices.ContainsFunc(key, func(field value.Field) bool {
		set, ok := item[field.Name]
		return ok && !value.Equals(field.Value, value.NewValueInterface(set))
	})
}
