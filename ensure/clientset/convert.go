package clientset

import (
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// convert replaces all of into by from, an object of kind gvk. It does not change from, but the two may share memory.
func convert(from, into client.Object, gvk schema.GroupVersionKind) error {
	if isNil(from) {
		return errNoReply()
	}
	// Only reflection can assign to a type that comes from the caller's scheme.
	if source, target := reflect.ValueOf(from), reflect.ValueOf(into); source.Type() == target.Type() {
		target.Elem().Set(source.Elem())
		return nil
	}
	if partial, ok := into.(*metav1.PartialObjectMetadata); ok {
		partial.ObjectMeta = meta.AsPartialObjectMetadata(from).ObjectMeta
		partial.SetGroupVersionKind(gvk)
		return nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(from)
	if err != nil {
		return err
	}
	if u, ok := into.(*unstructured.Unstructured); ok {
		u.Object = content
		u.SetGroupVersionKind(gvk)
		return nil
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(content, into)
}

func errNoReply() error {
	return errors.New("the reply has neither an object nor an error: have the fake's reactor return one")
}

// setItems replaces the items of list, and converts each to the list's form.
func (c *adapter) setItems(list client.ObjectList, gvk schema.GroupVersionKind, objects []client.Object) error {
	items := make([]runtime.Object, len(objects))
	for i, obj := range objects {
		item, err := c.newItem(list, gvk)
		if err != nil {
			return err
		}
		if err := convert(obj, item, gvk); err != nil {
			return err
		}
		items[i] = item
	}
	return meta.SetList(list, items)
}

func (c *adapter) newItem(list client.ObjectList, gvk schema.GroupVersionKind) (client.Object, error) {
	switch list.(type) {
	case *unstructured.UnstructuredList:
		return &unstructured.Unstructured{}, nil
	case *metav1.PartialObjectMetadataList:
		return &metav1.PartialObjectMetadata{}, nil
	}
	item, err := c.scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	return asObject(item)
}

// itemsOf returns pointers to the items of list.
func itemsOf(list runtime.Object) (objects []client.Object, err error) {
	err = meta.EachListItem(list, func(item runtime.Object) error {
		obj, err := asObject(item)
		objects = append(objects, obj)
		return err
	})
	return objects, err
}

func asObject(item runtime.Object) (client.Object, error) {
	obj, ok := item.(client.Object)
	if !ok {
		return nil, errors.New("the list's items have no metadata: pass a list of API objects")
	}
	return obj, nil
}

// isNil also sees a nil pointer inside the interface, which only reflection can.
func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
