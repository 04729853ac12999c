package ensure

import (
	"encoding/json"
	"maps"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
)

// otherKindOf describes a kind without built-in rules, in the form that obj has.
func (cl *cluster) otherKindOf(obj client.Object, gvk schema.GroupVersionKind) (*kind, error) {
	held, scheme := typedForm, cl.client.Scheme()
	switch obj.(type) {
	case *unstructured.Unstructured:
		held, scheme = unstructuredForm, nil
	case *metav1.PartialObjectMetadata:
		held, scheme = metadataForm, nil
	default:
		if known, err := apiutil.GVKForObject(obj, scheme); err != nil || known != gvk {
			return nil, fail(ErrInvalid, "the client's scheme does not know %T as %s: add the type to it, or use Unstructured", obj, gvk.Kind)
		}
	}
	k := otherKind(gvk, obj.GetNamespace() != "", held, scheme)
	// The fake client maps no kind. On a real one the first request reports a kind that is not served.
	if namespaced, err := apiutil.IsGVKNamespaced(gvk, cl.client.RESTMapper()); err == nil {
		k.namespaced = namespaced
	} else if !meta.IsNoMatchError(err) {
		return k, err
	}
	return k, nil
}

// otherKind describes a kind of which only the metadata is known. Its objects are typed if scheme is given and knows it.
func otherKind(gvk schema.GroupVersionKind, namespaced bool, held form, scheme *runtime.Scheme) *kind {
	return &kind{
		gvk: gvk, id: unique.Make(gvk.GroupKind()), namespaced: namespaced, form: held, takes: mergeWith, checkName: fields.PathSegment,
		empty: func() client.Object {
			if scheme != nil {
				made, _ := scheme.New(gvk)
				if typed, ok := made.(client.Object); ok {
					return typed
				}
			}
			var obj client.Object = &unstructured.Unstructured{}
			if held == metadataForm {
				obj = &metav1.PartialObjectMetadata{}
			}
			obj.GetObjectKind().SetGroupVersionKind(gvk)
			return obj
		},
		read: func(obj client.Object) fields.Fields {
			return fields.Fields{Metadata: fields.Metadata{
				Namespace: obj.GetNamespace(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
				OwnerReferences: obj.GetOwnerReferences(), Finalizers: obj.GetFinalizers(),
			}}
		},
		with: func(obj client.Object, f fields.Fields) client.Object {
			obj = object.Copy(obj)
			setMetadata(obj, f.Metadata)
			return obj
		},
	}
}

// merger is a function given to MergeWith.
type merger interface {
	accepts(desired client.Object) bool
	merge(live, desired client.Object) error
}

type mergerOf[T client.Object] func(live, desired T) error

func (mergerOf[T]) accepts(desired client.Object) bool {
	_, ok := desired.(T)
	return ok
}

func (m mergerOf[T]) merge(live, desired client.Object) error { return m(live.(T), desired.(T)) }

// mergeCustom runs the user's function on a copy of live. It returns that, and the top-level fields that differ.
func (c *call) mergeCustom(live client.Object) (merged client.Object, changed []string, err error) {
	merged = object.Copy(live)
	if err := c.merger.merge(merged, c.desiredForCreation()); err != nil {
		return nil, nil, fail(nil, "the function given to %s failed: %w", mergeWith, err)
	}
	if client.ObjectKeyFromObject(merged) != c.key || merged.GetUID() != live.GetUID() || merged.GetResourceVersion() != live.GetResourceVersion() {
		return nil, nil, fail(ErrInvalid, "the function given to %s changed the name, UID or resourceVersion: copy single fields into live", mergeWith)
	}
	// Assigning desired's labels or annotations is a common way to write such a function, and must not cost the claims.
	merged.SetLabels(keepReserved(merged.GetLabels(), live.GetLabels()))
	merged.SetAnnotations(keepReserved(merged.GetAnnotations(), live.GetAnnotations()))
	if equality.Semantic.DeepEqual(live, merged) {
		return live, nil, nil
	}
	patch, err := client.MergeFrom(live).Data(merged)
	if err != nil {
		return nil, nil, err
	}
	var top map[string]json.RawMessage
	err = json.Unmarshal(patch, &top)
	return merged, slices.Sorted(maps.Keys(top)), err
}

// keepReserved returns edited with rbackit's own keys as they are in original.
func keepReserved(edited, original map[string]string) map[string]string {
	maps.DeleteFunc(edited, func(key, _ string) bool { return fields.Reserved(key) })
	for key, value := range original {
		if fields.Reserved(key) {
			if edited == nil {
				edited = map[string]string{}
			}
			edited[key] = value
		}
	}
	return edited
}
