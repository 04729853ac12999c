package status

import (
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file finds fields in the Go types of custom resources, which only reflection can.

// jsonName returns "" for a struct whose fields are inlined, and false for a field that is not encoded.
func jsonName(field reflect.StructField) (name string, isEncoded bool) {
	tag := field.Tag.Get("json")
	name, _, _ = strings.Cut(tag, ",")
	if name == "" && !field.Anonymous {
		name = field.Name
	}
	return name, tag != "-" && (field.IsExported() || field.Anonymous)
}

// structOf returns what a pointer type points to, and any other type as it is.
func structOf(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// typeOfField returns the type of the field of t that has this name in JSON, or nil if there is none.
func typeOfField(t reflect.Type, name string) reflect.Type {
	if t = structOf(t); t.Kind() != reflect.Struct {
		return nil
	}
	for i := range t.NumField() {
		field := t.Field(i)
		switch own, isEncoded := jsonName(field); {
		case !isEncoded:
		case own == name:
			return field.Type
		case own == "":
			if found := typeOfField(field.Type, name); found != nil {
				return found
			}
		}
	}
	return nil
}

// location is where an object has a list of conditions: by JSON names, and by the indexes of Go fields.
type location struct {
	path  []string
	index []int
}

// locate finds the field that list points to, in the struct v or in one that it holds.
func locate(v reflect.Value, list *[]metav1.Condition) (_ location, found bool) {
	if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
		return location{}, false
	}
	for i := range v.NumField() {
		name, isEncoded := jsonName(v.Type().Field(i))
		if !isEncoded {
			continue
		}
		field := v.Field(i)
		at, found := locate(field, list)
		// A struct has the address of its first field, so the address alone would not do.
		isList := field.Kind() == reflect.Slice && field.CanAddr() && field.Addr().UnsafePointer() == reflect.ValueOf(list).UnsafePointer()
		if !found && !isList {
			continue
		}
		if name != "" {
			at.path = slices.Insert(at.path, 0, name)
		}
		at.index = slices.Insert(at.index, 0, i)
		return at, true
	}
	return location{}, false
}

// listIn returns the list that another object of the same type has at this location.
func (at location) listIn(obj any) []metav1.Condition {
	field, err := reflect.ValueOf(obj).Elem().FieldByIndexErr(at.index)
	if err != nil { // a nil pointer on the way
		return nil
	}
	return field.Convert(reflect.TypeFor[[]metav1.Condition]()).Interface().([]metav1.Condition)
}
