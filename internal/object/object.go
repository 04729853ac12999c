// Package object identifies the objects that users pass in, and names them in messages.
package object

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// IsNil also sees a nil pointer inside the interface, which only reflection can for a type that is not known here.
func IsNil(obj client.Object) bool {
	if obj == nil {
		return true
	}
	value := reflect.ValueOf(obj)
	return value.Kind() == reflect.Pointer && value.IsNil()
}

// Copy returns a deep copy of obj.
func Copy(obj client.Object) client.Object {
	return obj.DeepCopyObject().(client.Object)
}

// CopyForCreate returns a deep copy of obj without the metadata that the server sets.
func CopyForCreate(obj client.Object) client.Object {
	obj = Copy(obj)
	obj.SetGenerateName("")
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	obj.SetManagedFields(nil)
	return obj
}

// IsLiveCopy reports whether obj was read from a cluster, rather than built by hand.
func IsLiveCopy(obj client.Object) bool { return obj.GetUID() != "" || obj.GetResourceVersion() != "" }

// Version returns the resourceVersion of obj, or "" for nil, which stands for no object.
func Version(obj client.Object) string {
	if obj == nil {
		return ""
	}
	return obj.GetResourceVersion()
}

// Kind returns the kind of obj: from its TypeMeta if that is set, since its type may be in no scheme.
func Kind(obj client.Object, scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	if gvk := obj.GetObjectKind().GroupVersionKind(); gvk.Kind != "" && gvk.Version != "" {
		return gvk, nil
	}
	if scheme != nil {
		if gvk, err := apiutil.GVKForObject(obj, scheme); err == nil {
			return gvk, nil
		}
	}
	return schema.GroupVersionKind{}, fmt.Errorf("the kind of this %T is unknown: add its type to the scheme, or set its apiVersion and kind", obj)
}

// Name returns "Kind namespace/name", on one line whatever the name holds.
func Name(kind string, key types.NamespacedName) string {
	if kind == "" {
		kind = "object"
	}
	switch {
	case key.Namespace != "":
		return kind + " " + Quote(key.Namespace+"/"+key.Name)
	case key.Name != "":
		return kind + " " + Quote(key.Name)
	}
	return kind
}

// Quote returns text as it is, or as a Go string literal if it could break a line or pass for a literal.
func Quote(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r == '"' || !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// HoldsOthers reports whether deleting an object of this kind deletes other objects, or stored data.
func HoldsOthers(kind schema.GroupKind) bool {
	switch kind.Group {
	case "":
		return kind.Kind == "Namespace" || kind.Kind == "PersistentVolume" || kind.Kind == "PersistentVolumeClaim"
	case "apiextensions.k8s.io":
		return kind.Kind == "CustomResourceDefinition"
	}
	return false
}
