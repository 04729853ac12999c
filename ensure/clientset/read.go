package clientset

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
)

func (c *adapter) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	k, err := c.kindOf(obj)
	if err != nil {
		return err
	}
	if key.Name == "" { // a fake clientset would record the action, and answer NotFound
		return errs.Errorf(errs.ErrInvalid, "the name of the %s to get is empty: set it", k.gvk.Kind)
	}
	options := (&client.GetOptions{}).ApplyOptions(opts)
	if caches := c.cachesFor(k, obj); caches != nil {
		if cached := caches.get(k, key); cached != nil {
			return convert(c.handOut(cached, options.UnsafeDisableDeepCopy), obj, k.gvk)
		}
	}
	live, err := c.resource(k, key.Namespace).Get(ctx, key.Name, *options.AsGetOptions())
	if err != nil {
		return err
	}
	return convert(live, obj, k.gvk)
}

func (c *adapter) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	k, err := c.kindOf(list)
	if err != nil {
		return err
	}
	options := (&client.ListOptions{}).ApplyOptions(opts)
	request := options.AsListOptions()
	needsServer := request.FieldSelector != "" || request.Limit > 0 || request.Continue != ""
	if caches := c.cachesFor(k, list); caches != nil && !needsServer {
		objects, err := caches.list(k, options)
		if err != nil {
			return err
		}
		for i, cached := range objects {
			objects[i] = c.handOut(cached, options.UnsafeDisableDeepCopy)
		}
		list.SetContinue(string(kube.Informers))
		return c.setItems(list, k.gvk, objects)
	}

	page, err := c.resource(k, options.Namespace).List(ctx, *request)
	if err != nil {
		return err
	}
	position, err := meta.ListAccessor(page)
	if err != nil {
		return err
	}
	objects, err := itemsOf(page)
	if err != nil {
		return err
	}
	list.SetResourceVersion(position.GetResourceVersion())
	list.SetContinue(position.GetContinue())
	list.SetRemainingItemCount(position.GetRemainingItemCount())
	return c.setItems(list, k.gvk, objects)
}

// handOut returns an informer's object as the caller may have it: a copy, unless it has promised to change nothing.
func (c *adapter) handOut(cached client.Object, mayShare *bool) client.Object {
	switch {
	case c.fake:
		return withFakeVersion(cached)
	case ptr.Deref(mayShare, false):
		return cached
	}
	return object.Copy(cached)
}
