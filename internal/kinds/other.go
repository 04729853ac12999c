package kinds

import (
	"unique"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
)

// Registry is the part of a client that knows kinds.
type Registry interface {
	Scheme() *runtime.Scheme
	RESTMapper() meta.RESTMapper
}

// Of returns the description of obj's kind, which with ErrInvalid may be nil. Any other error is discovery's, and the kind's
// scope is then guessed from obj. With metadataSuffices, a
// PartialObjectMetadata of one of the seven kinds stays one, so that it is read from a metadata cache.
func Of(obj client.Object, registry Registry, metadataSuffices bool) (*Kind, error) {
	k, isNil := BuiltInOf(obj)
	if isNil {
		return k, errs.Errorf(errs.ErrInvalid, "it is nil: pass an object")
	}
	if k != nil {
		return k, nil
	}
	gvk, err := object.Kind(obj, registry.Scheme())
	if err != nil {
		return nil, errs.Errorf(errs.ErrInvalid, "%w", err)
	}
	for _, k := range AllBuiltIn() {
		if k.GVK != gvk {
			continue
		}
		if _, partial := obj.(*metav1.PartialObjectMetadata); partial && metadataSuffices {
			return Other(gvk, k.Namespaced, MetadataOnly, nil), nil
		}
		return k, nil
	}
	return otherOf(obj, gvk, registry)
}

// otherOf describes a kind that is not one of the seven, in the form that obj has.
func otherOf(obj client.Object, gvk schema.GroupVersionKind, registry Registry) (*Kind, error) {
	form, scheme := Typed, registry.Scheme()
	switch obj.(type) {
	case *unstructured.Unstructured:
		form, scheme = Unstructured, nil
	case *metav1.PartialObjectMetadata:
		form, scheme = MetadataOnly, nil
	default:
		if known, err := apiutil.GVKForObject(obj, scheme); err != nil || known != gvk {
			return nil, errs.Errorf(errs.ErrInvalid, "the client's scheme does not know %T as %s: add the type to it, or use Unstructured", obj, gvk.Kind)
		}
	}
	k := Other(gvk, obj.GetNamespace() != "", form, scheme)
	// The fake client maps no kind. On a real one the first request reports a kind that is not served.
	namespaced, err := apiutil.IsGVKNamespaced(gvk, registry.RESTMapper())
	if k.Unmapped = err != nil; !k.Unmapped {
		k.Namespaced = namespaced
	}
	if meta.IsNoMatchError(err) {
		return k, nil
	}
	return k, err
}

// WithBody returns k in a form that has more than metadata.
func (k *Kind) WithBody() *Kind {
	if whole := k.Whole(); whole.Form != MetadataOnly {
		return whole
	}
	return Other(k.GVK, k.Namespaced, Unstructured, nil)
}

// Other describes a kind of which only the metadata is known. Its objects are typed if scheme is given and knows it.
func Other(gvk schema.GroupVersionKind, namespaced bool, form Form, scheme *runtime.Scheme) *Kind {
	return &Kind{
		GVK: gvk, ID: unique.Make(gvk.GroupKind()), Namespaced: namespaced, Form: form, checkName: fields.PathSegment,
		New: func() client.Object {
			if scheme != nil {
				made, _ := scheme.New(gvk)
				// The fake client adds a kind that it has met to its scheme as Unstructured, which does not know its kind.
				if loose, ok := made.(*unstructured.Unstructured); ok {
					loose.SetGroupVersionKind(gvk)
				}
				if typed, ok := made.(client.Object); ok {
					return typed
				}
			}
			var obj client.Object = &unstructured.Unstructured{}
			if form == MetadataOnly {
				obj = &metav1.PartialObjectMetadata{}
			}
			obj.GetObjectKind().SetGroupVersionKind(gvk)
			return obj
		},
		Read: func(obj client.Object) fields.Fields {
			return fields.Fields{Metadata: fields.Metadata{
				Namespace: obj.GetNamespace(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
				OwnerReferences: obj.GetOwnerReferences(), Finalizers: obj.GetFinalizers(),
			}}
		},
		With: func(obj client.Object, f fields.Fields) client.Object {
			obj = object.Copy(obj)
			SetMetadata(obj, f.Metadata)
			return obj
		},
	}
}
