package apply

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A body may have values that the caller would not want forced on another manager.
//
// omitempty does not omit a struct, so a typed custom resource that leaves its endpoint unset has {host: "", port: 0} there.
// That is sent, since the CRD may require it; but once another controller has filled it in, it is that one's. Built-in kinds
// are different: without its empty podSelector, a NetworkPolicy that denies all would not own it.
//
// And the size of a volume is a minimum, which a resizer may raise, and which can never be lowered again.

// expected returns what live must have of the body. It must not be changed.
func (b *body) expected(live *stored) map[string]any {
	if b.said != nil {
		return b.said
	}
	if b.grownSize(live) != nil {
		return b.contentFor(live)
	}
	return b.content
}

// contentFor returns a copy of the content, without what is left to the other managers of live.
func (b *body) contentFor(live *stored) map[string]any {
	content := copyOf(b.content)
	if b.said != nil {
		leaveUnsaid(live.root(), content, b.said, live.content)
	}
	// A map that is left empty goes too, since we have ceased to own it.
	for path := b.grownSize(live); len(path) > 1 && len(asMap(valueAt(content, path...))) == 0; path = path[:len(path)-1] {
		unstructured.RemoveNestedField(content, path...)
	}
	return content
}

// grownSize returns the path of a volume's size, if another manager has made that larger than the body's.
func (b *body) grownSize(live *stored) (path []string) {
	switch b.kind.GVK.GroupKind().String() {
	case "PersistentVolumeClaim":
		path = []string{"spec", "resources", "requests", "storage"}
	case "PersistentVolume":
		path = []string{"spec", "capacity", "storage"}
	default:
		return nil
	}
	wanted, err := resource.ParseQuantity(fmt.Sprint(valueAt(b.content, path...)))
	size, _ := resource.ParseQuantity(asText(valueAt(live.content, path...))) // an error leaves zero
	if err != nil || size.Cmp(wanted) <= 0 || !live.root().field(path...).has(foreign) {
		return nil
	}
	return path
}

// leaveUnsaid takes out of sent what said lacks, and another manager owns.
func leaveUnsaid(at place, sent, said, stored any) {
	for item := range at.items(asList(sent), asList(stored)) {
		if item.sent >= 0 && item.sent < len(asList(said)) {
			leaveUnsaid(item.place, asList(sent)[item.sent], asList(said)[item.sent], item.value)
		}
	}
	for name, sentValue := range asMap(sent) {
		field, saidValue, storedValue := at.field(name), asMap(said)[name], asMap(stored)[name]
		switch {
		case !field.has(foreign):
		case field.has(anyBelow):
			leaveUnsaid(field, sentValue, saidValue, storedValue)
		case saidValue == nil:
			delete(asMap(sent), name)
		case contains(storedValue, saidValue): // an atomic list or map, which can only be sent whole
			copyUnsaid(sentValue, saidValue, storedValue)
		}
	}
}

// copyUnsaid gives sent the stored values of what said lacks. stored must contain said.
func copyUnsaid(sent, said, stored any) {
	for i, item := range asList(sent) {
		copyUnsaid(item, asList(said)[i], asList(stored)[i])
	}
	for name, sentValue := range asMap(sent) {
		if saidValue := asMap(said)[name]; saidValue != nil {
			copyUnsaid(sentValue, saidValue, asMap(stored)[name])
		} else if storedValue := asMap(stored)[name]; storedValue != nil {
			asMap(sent)[name] = storedValue
		}
	}
}

// withoutZeroStructs returns a copy of content, which is desired as JSON, without the structs that have omitempty and are zero.
// It is nil if there are none.
func withoutZeroStructs(desired client.Object, content map[string]any) map[string]any {
	said := copyOf(content)
	if dropZeroStructs(reflect.ValueOf(desired), said) == 0 {
		return nil
	}
	return said
}

// dropZeroStructs goes through a Go value and its JSON together. Only reflection can, for a type that is the user's.
func dropZeroStructs(value reflect.Value, content any) (dropped int) {
	value = reflect.Indirect(value)
	if !value.IsValid() || reflect.PointerTo(value.Type()).Implements(reflect.TypeFor[json.Marshaler]()) {
		return 0
	}
	switch value.Kind() {
	case reflect.Slice:
		for i, item := range asList(content) {
			dropped += dropZeroStructs(value.Index(i), item)
		}
	case reflect.Map:
		for key, item := range value.Seq2() {
			dropped += dropZeroStructs(item, asMap(content)[key.String()])
		}
	case reflect.Struct:
		for i := range value.NumField() {
			dropped += dropZeroField(value.Type().Field(i), value.Field(i), asMap(content))
		}
	}
	return dropped
}

func dropZeroField(field reflect.StructField, value reflect.Value, parent map[string]any) (dropped int) {
	tag := strings.Split(field.Tag.Get("json"), ",")
	name, isOptional := tag[0], slices.Contains(tag[1:], "omitempty")
	isZeroStruct := value.Kind() == reflect.Struct && value.IsZero()
	if name == "" && field.Anonymous {
		return dropZeroStructs(value, parent)
	}
	switch name = cmp.Or(name, field.Name); {
	case parent[name] == nil:
		return 0
	case isOptional && isZeroStruct:
		delete(parent, name)
		return 1
	}
	return dropZeroStructs(value, parent[name])
}
