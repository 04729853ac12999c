package uses

import (
	"reflect"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

// Definition is what a CRD defines.
type Definition struct {
	Kind       kinds.ID
	Namespaced bool
	// Established is set once the server serves the kind.
	Established bool
}

// DefinitionOf reads a CRD, typed or Unstructured. It does not look at the schemas, which can be megabytes long.
// ok is false if the CRD does not name a group and a kind, as when only its metadata is known.
func DefinitionOf(crd client.Object) (d Definition, ok bool) {
	if object.IsNil(crd) {
		return Definition{}, false
	}
	var read crdFields
	if u, isUnstructured := crd.(*unstructured.Unstructured); isUnstructured {
		read = readUnstructuredCRD(u.Object)
	} else {
		read = readTypedCRD(reflect.ValueOf(crd))
	}
	if read.kind.Group == "" || read.kind.Kind == "" {
		return Definition{}, false
	}
	return Definition{Kind: unique.Make(read.kind), Namespaced: read.scope != "Cluster", Established: read.established}, true
}

// Serves reports whether a CRD, typed or Unstructured, has this version among those that it serves.
func Serves(crd client.Object, version string) bool {
	if u, isUnstructured := crd.(*unstructured.Unstructured); isUnstructured {
		return slices.Contains(readList(mapping(u.Object).child("spec"), "versions", func(m mapping) bool {
			return m.text("name") == version && as[bool](m["served"])
		}), true)
	}
	versions := fieldOf(fieldOf(reflect.ValueOf(crd), "Spec"), "Versions")
	for i := 0; versions.Kind() == reflect.Slice && i < versions.Len(); i++ {
		if served := fieldOf(versions.Index(i), "Served"); textOf(versions.Index(i), "Name") == version {
			return served.Kind() == reflect.Bool && served.Bool()
		}
	}
	return false
}

type crdFields struct {
	kind        schema.GroupKind
	scope       string
	established bool
}

func readUnstructuredCRD(crd mapping) crdFields {
	spec := crd.child("spec")
	read := crdFields{kind: schema.GroupKind{Group: spec.text("group"), Kind: spec.child("names").text("kind")}, scope: spec.text("scope")}
	for _, item := range as[[]any](crd.child("status")["conditions"]) {
		if condition := mapping(as[map[string]any](item)); condition.text("type") == "Established" {
			read.established = condition.text("status") == "True"
		}
	}
	return read
}

// readTypedCRD uses reflection, because importing the type would link apiextensions-apiserver into every operator.
func readTypedCRD(crd reflect.Value) crdFields {
	spec := fieldOf(crd, "Spec")
	read := crdFields{kind: schema.GroupKind{Group: textOf(spec, "Group"), Kind: textOf(fieldOf(spec, "Names"), "Kind")}, scope: textOf(spec, "Scope")}
	conditions := fieldOf(fieldOf(crd, "Status"), "Conditions")
	if conditions.Kind() != reflect.Slice {
		return read
	}
	for i := range conditions.Len() {
		if condition := conditions.Index(i); textOf(condition, "Type") == "Established" {
			read.established = textOf(condition, "Status") == "True"
		}
	}
	return read
}

// fieldOf returns a field of a struct, or the zero Value if there is no such field.
func fieldOf(value reflect.Value, name string) reflect.Value {
	value = reflect.Indirect(value)
	if value.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return value.FieldByName(name)
}

func textOf(value reflect.Value, name string) string {
	if field := fieldOf(value, name); field.Kind() == reflect.String {
		return field.String()
	}
	return ""
}
