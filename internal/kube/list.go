package kube

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

const pageSize = 500

// namespacesFor returns where to list the objects of kind k that match. The empty namespace stands for all.
func (c *Client) namespacesFor(k *kinds.Kind, match client.ListOption) []string {
	if !k.Namespaced {
		return []string{""}
	}
	var options client.ListOptions
	match.ApplyToList(&options)
	switch {
	case !c.ListsIn(options.Namespace):
		return nil
	case options.Namespace != "" || !c.IsLimited():
		return []string{options.Namespace}
	}
	return c.namespaces
}

// InNamespace limits match to one namespace, unless that is empty.
func InNamespace(match client.ListOption, namespace string) client.ListOption {
	return (&client.ListOptions{}).ApplyOptions([]client.ListOption{match, client.InNamespace(namespace)})
}

// Source is the continue token by which a cache marks its lists, or Server. Any other value says nothing.
type Source string

const (
	// ManagersCache is controller-runtime's, which refuses to answer for a namespace that it lacks.
	ManagersCache Source = cacheToken
	// Informers are client-go's, which do not reveal what they leave out.
	Informers Source = "continue-not-supported-by-informers"
	// Server has no such token, but a resourceVersion.
	Server Source = "server"

	cacheToken = "continue-not-supported"
)

// IsCache reports whether the list is known to have come from a cache.
func (s Source) IsCache() bool { return s == ManagersCache || s == Informers }

func sourceOf(list client.ObjectList) Source {
	if list.GetContinue() == "" && list.GetResourceVersion() != "" {
		return Server
	}
	return Source(list.GetContinue())
}

// ListCached visits the matching objects, which may share memory with the cache. If it fails in one namespace, it still
// visits what the others have. A kind that is not served in this version has none: ListLive looks further.
//
// A cache does not say which namespaces it has. If it does not sync, its permissions are reviewed in the likely ones.
func (c *Client) ListCached(
	ctx context.Context, k *kinds.Kind, match client.ListOption, likely iter.Seq[string], visit func(client.Object, Source),
) (source Source, err error) {
	if k.Unmapped && c.absent.Has(k.GVK) {
		return ManagersCache, nil
	}
	for _, namespace := range c.namespacesFor(k, match) {
		list, wait := c.newList(k, k.Form), &cacheWait{Context: ctx, client: c, kind: k, namespace: namespace, likely: likely}
		listErr := wait.end(c.client.List(wait, list, match, client.InNamespace(namespace), client.UnsafeDisableDeepCopy, skipReadYourWrites{}))
		source = sourceOf(list)
		switch {
		case listErr == nil:
			listErr = eachItem(list, func(obj client.Object) error {
				visit(obj, source)
				return nil
			})
		case isUnserved(k, listErr):
			if k.Unmapped && meta.IsNoMatchError(listErr) {
				c.absent.Set(k.GVK, struct{}{}, absentLifetime)
			}
			listErr = nil
		case isCacheMiss(listErr):
			return "", ErrNotCached
		}
		err = cmp.Or(err, listErr)
	}
	return source, err
}

// Detail is how much of each object a live list needs.
type Detail uint8

const (
	// Metadata is all that is fetched with a live reader; see IsWhole. Without one the client would answer that from its
	// cache, so the objects are whole.
	Metadata Detail = iota
	// Whole objects are in the form of their kind.
	Whole
)

// ListLive calls visit with each matching object, from the API server, and holds one page at a time. A failure in one
// namespace does not keep it from the others. If k is served only in another version, it visits the metadata in that one.
func (c *Client) ListLive(ctx context.Context, reads *Reads, k *kinds.Kind, detail Detail, match client.ListOption, visit func(client.Object)) (err error) {
	for _, namespace := range c.namespacesFor(k, match) {
		in := InNamespace(match, namespace)
		listErr := c.listPages(ctx, reads, k, detail, in, visit)
		if isUnserved(k, listErr) {
			listErr = c.listOtherVersions(ctx, reads, k, in, visit)
		}
		err = cmp.Or(err, listErr)
	}
	return err
}

func (c *Client) listPages(ctx context.Context, reads *Reads, k *kinds.Kind, detail Detail, match client.ListOption, visit func(client.Object)) error {
	for next := ""; ; {
		page, err := c.listPage(ctx, reads, k, detail, match, client.Limit(pageSize), client.Continue(next))
		if err != nil {
			return err
		}
		err = eachItem(page, func(obj client.Object) (err error) {
			if u, ok := obj.(*unstructured.Unstructured); ok {
				obj, err = k.FromUnstructured(u)
			} else {
				obj = object.Copy(obj) // an item would keep its whole page alive
			}
			if partial, ok := obj.(*metav1.PartialObjectMetadata); ok {
				partial.SetGroupVersionKind(k.GVK)
			}
			if err == nil {
				visit(obj)
			}
			return err
		})
		next = page.GetContinue()
		if err != nil || next == "" {
			return err
		}
	}
}

// IsWhole reports whether a listed object is in the form of its kind, rather than its metadata alone.
func IsWhole(k *kinds.Kind, listed client.Object) bool {
	if partial, ok := listed.(*metav1.PartialObjectMetadata); ok {
		return k.Form == kinds.MetadataOnly && partial.GroupVersionKind() == k.GVK
	}
	return listed != nil
}

// CheckList returns the error that ListLive would start with.
func (c *Client) CheckList(ctx context.Context, reads *Reads, k *kinds.Kind) error {
	for _, namespace := range c.namespacesFor(k, client.Limit(1)) {
		_, err := c.listPage(ctx, reads, k, Metadata, client.InNamespace(namespace), client.Limit(1))
		if err != nil && !isUnserved(k, err) {
			return err
		}
	}
	return nil
}

func (c *Client) listPage(ctx context.Context, reads *Reads, k *kinds.Kind, detail Detail, opts ...client.ListOption) (client.ObjectList, error) {
	var options client.ListOptions
	if err := c.CheckLive(ctx, reads, k, options.ApplyOptions(opts).Namespace); err != nil {
		return nil, err
	}
	reader, form := reads.Live, kinds.MetadataOnly
	if reader == nil {
		reader, form = c.client, kinds.Unstructured
	} else if detail == Whole {
		form = k.Form
	}
	page := c.newList(k, form)
	err := reader.List(ctx, page, append(opts, skipReadYourWrites{})...)
	if err == nil && page.GetContinue() == cacheToken {
		return nil, notLive()
	}
	return page, err
}

func eachItem(list client.ObjectList, visit func(client.Object) error) error {
	return meta.EachListItem(list, func(item runtime.Object) error {
		obj, ok := item.(client.Object)
		if !ok {
			return errors.New("the list holds something that is no object")
		}
		return visit(obj)
	})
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

// ListOne is GetLive for a client that may list the kind, but may get only some objects by name.
func (c *Client) ListOne(ctx context.Context, reads *Reads, k *kinds.Kind, key client.ObjectKey) (obj client.Object, err error) {
	named := &client.ListOptions{Namespace: key.Namespace, FieldSelector: fields.OneTermEqualSelector("metadata.name", key.Name)}
	err = c.ListLive(ctx, reads, k, Whole, named, func(listed client.Object) { obj = listed })
	return obj, err
}
