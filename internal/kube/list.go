package kube

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
)

const pageSize = 500

// ListCached returns the matching objects in all namespaces. They may share memory with the cache.
func (c *Client) ListCached(ctx context.Context, k *kinds.Kind, match client.ListOption) ([]client.Object, error) {
	list := c.newList(k, k.Form)
	if err := c.client.List(ctx, list, match, client.UnsafeDisableDeepCopy); err != nil {
		return nil, ignoreNotServed(k, err)
	}
	return appendItems(nil, list, nil)
}

// ListLive returns the matching objects in all namespaces, from the API server.
func (c *Client) ListLive(ctx context.Context, reads *Reads, k *kinds.Kind, match client.ListOption) (objects []client.Object, err error) {
	reader, form := reads.Live, k.Form
	var convert func(*unstructured.Unstructured) (client.Object, error)
	if reader == nil {
		reader, form, convert = c.client, kinds.Unstructured, k.FromUnstructured
	}
	first := []client.ListOption{match, skipReadYourWrites{}, client.Limit(pageSize)}
	for opts := first; ; {
		page := c.newList(k, form)
		if err := reader.List(ctx, page, opts...); err != nil {
			return nil, ignoreNotServed(k, err)
		}
		objects, err = appendItems(objects, page, convert)
		if err != nil || page.GetContinue() == "" {
			return objects, err
		}
		opts = append(slices.Clip(first), client.Continue(page.GetContinue()))
	}
}

// ignoreNotServed drops the error of listing a kind whose CRD is absent: there is no such object.
func ignoreNotServed(k *kinds.Kind, err error) error {
	if k.Form != kinds.BuiltIn && (meta.IsNoMatchError(err) || apierrors.IsNotFound(err)) {
		return nil
	}
	return err
}

func appendItems(objects []client.Object, list client.ObjectList, convert func(*unstructured.Unstructured) (client.Object, error)) ([]client.Object, error) {
	err := meta.EachListItem(list, func(item runtime.Object) (err error) {
		obj, ok := item.(client.Object)
		if !ok {
			return errors.New("the list holds something that is no object")
		}
		if convert != nil {
			obj, err = convert(obj.(*unstructured.Unstructured))
		}
		objects = append(objects, obj)
		return err
	})
	return objects, err
}

func (c *Client) newList(k *kinds.Kind, form kinds.Form) client.ObjectList {
	gvk := k.GVK.GroupVersion().WithKind(k.GVK.Kind + "List")
	var list client.ObjectList = &unstructured.UnstructuredList{}
	switch form {
	case kinds.Unstructured:
	case kinds.MetadataOnly:
		list = &metav1.PartialObjectMetadataList{}
	default:
		made, _ := c.Scheme().New(gvk)
		if typed, ok := made.(client.ObjectList); ok {
			return typed
		}
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	return list
}
