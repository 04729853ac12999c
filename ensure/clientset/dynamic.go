package clientset

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// dynamicKind describes a kind that the clientset does not serve.
func (c *adapter) dynamicKind(gvk schema.GroupVersionKind) (kind, error) {
	if c.dynamic == nil {
		// A NoMatch error would say that the cluster lacks the kind, and ensure would take the object for gone.
		return kind{}, errs.Errorf(errors.ErrUnsupported, "clientset.Client does not serve %s (%s) by itself: give it clientset.Dynamic", gvk.Kind, gvk.GroupVersion())
	}
	mapping, err := c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	// client-go's discovery mapper keeps its first answer for ever, though the CRD may have been installed since.
	if resettable, ok := c.mapper.(meta.ResettableRESTMapper); ok && meta.IsNoMatchError(err) {
		resettable.Reset()
		mapping, err = c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	}
	// That mapper also leaves out an aggregated API that is down, whose objects would then pass for gone.
	if meta.IsNoMatchError(err) && !c.fake {
		if _, downErr := c.discovery.ServerResourcesForGroupVersion(gvk.GroupVersion().String()); client.IgnoreNotFound(downErr) != nil {
			return kind{}, downErr
		}
	}
	if err != nil {
		return kind{}, err
	}
	namespaced := mapping.Scope.Name() == meta.RESTScopeNameNamespace
	return kind{gvk: gvk, resource: mapping.Resource.GroupResource(), namespaced: namespaced, in: func(namespace string) resource {
		if !namespaced {
			namespace = ""
		}
		return stored(dynamicAPI{c.dynamic.Resource(mapping.Resource).Namespace(namespace), gvk})
	}}, nil
}

// dynamicAPI gives a dynamic client the methods of a typed one.
type dynamicAPI struct {
	dynamic.ResourceInterface
	gvk schema.GroupVersionKind
}

func (d dynamicAPI) Get(ctx context.Context, name string, opts metav1.GetOptions) (*unstructured.Unstructured, error) {
	return d.ResourceInterface.Get(ctx, name, opts)
}

func (d dynamicAPI) Create(ctx context.Context, obj *unstructured.Unstructured, opts metav1.CreateOptions) (*unstructured.Unstructured, error) {
	obj.SetGroupVersionKind(d.gvk) // a typed object has none
	return d.ResourceInterface.Create(ctx, obj, opts)
}

func (d dynamicAPI) Update(ctx context.Context, obj *unstructured.Unstructured, opts metav1.UpdateOptions) (*unstructured.Unstructured, error) {
	obj.SetGroupVersionKind(d.gvk)
	return d.ResourceInterface.Update(ctx, obj, opts)
}

func (d dynamicAPI) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	return d.ResourceInterface.Delete(ctx, name, opts)
}
