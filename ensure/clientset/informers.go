package clientset

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// caches is the informers of one kind. What its methods return is the informers' own, and must not be changed.
type caches []cache.SharedIndexInformer

// register has the factories make their informers, so that their next Start runs them.
func (c *adapter) register(informed []informedKind) (map[schema.GroupVersionKind]caches, error) {
	all := map[schema.GroupVersionKind]caches{}
	for _, each := range informed {
		gvk, err := c.GroupVersionKindFor(each.kind)
		if err != nil {
			return nil, errs.Errorf(errs.ErrInvalid, "clientset.Informers: %w", err)
		}
		generic, err := each.factory.ForResource(resourceOf(gvk))
		if err != nil {
			return nil, errs.Errorf(errs.ErrInvalid, "the factory has no informer for %s: take it out of clientset.Informers", gvk.GroupKind())
		}
		all[gvk] = append(all[gvk], generic.Informer())
	}
	return all, nil
}

// cachesFor returns the informers that answer a read into this object or list, or nil if the API server must.
func (c *adapter) cachesFor(k kind, into runtime.Object) caches {
	if _, live := into.(runtime.Unstructured); live {
		return nil
	}
	all := c.caches[k.gvk]
	for _, informer := range all {
		// Waiting could be for ever: the factory may never be started, or the operator may lack the permission to watch.
		if !informer.HasSynced() || informer.IsStopped() {
			return nil
		}
	}
	return all
}

// get returns nil if no informer has the object.
func (all caches) get(k kind, key client.ObjectKey) client.Object {
	if !k.namespaced {
		key.Namespace = ""
	}
	for _, informer := range all {
		item, _, _ := informer.GetStore().GetByKey(cache.NamespacedNameAsObjectName(key).String())
		if obj, ok := item.(client.Object); ok {
			return obj
		}
	}
	return nil
}

func (all caches) list(k kind, options *client.ListOptions) (objects []client.Object, err error) {
	namespace, selector := options.Namespace, options.LabelSelector
	if !k.namespaced {
		namespace = ""
	}
	if selector == nil {
		selector = labels.Everything()
	}
	seen := sets.New[client.ObjectKey]() // two factories may overlap
	for _, informer := range all {
		err := cache.ListAllByNamespace(informer.GetIndexer(), namespace, selector, func(item any) {
			if obj, ok := item.(client.Object); ok && !seen.Has(client.ObjectKeyFromObject(obj)) {
				seen.Insert(client.ObjectKeyFromObject(obj))
				objects = append(objects, obj)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}
