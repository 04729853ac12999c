package clientset

import (
	"context"
	"encoding/json"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
)

func (c *adapter) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.writeWhole(obj, func(r resource) (client.Object, error) {
		return r.Create(ctx, obj, *(&client.CreateOptions{}).ApplyOptions(opts).AsCreateOptions())
	})
}

func (c *adapter) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.writeWhole(obj, func(r resource) (client.Object, error) {
		return r.Update(ctx, obj, *(&client.UpdateOptions{}).ApplyOptions(opts).AsUpdateOptions())
	})
}

func (c *adapter) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	if isNil(patch) {
		return errs.Errorf(errs.ErrInvalid, "the patch is nil: pass one")
	}
	return c.write(obj, func(r resource) (client.Object, error) {
		data, err := patch.Data(obj)
		if err != nil {
			return nil, err
		}
		return r.Patch(ctx, obj.GetName(), patch.Type(), data, *(&client.PatchOptions{}).ApplyOptions(opts).AsPatchOptions())
	})
}

func (c *adapter) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	if isNil(config) {
		return errs.Errorf(errs.ErrInvalid, "the apply configuration is nil: pass one")
	}
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	obj := &unstructured.Unstructured{}
	if obj.UnmarshalJSON(data) != nil { // its error would quote a Secret's values
		return errs.Errorf(errs.ErrInvalid, "the apply configuration has no kind: set its apiVersion and kind")
	}
	err = c.write(obj, func(r resource) (client.Object, error) {
		return r.Patch(ctx, obj.GetName(), types.ApplyPatchType, data, *(&client.ApplyOptions{}).ApplyOptions(opts).AsPatchOptions())
	})
	if err != nil {
		return err
	}
	if data, err = obj.MarshalJSON(); err != nil {
		return err
	}
	return json.Unmarshal(data, config)
}

func (c *adapter) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	k, err := c.kindOf(obj)
	if err != nil {
		return err
	}
	return c.resource(k, obj.GetNamespace()).Delete(ctx, obj.GetName(), *(&client.DeleteOptions{}).ApplyOptions(opts).AsDeleteOptions())
}

// writeWhole is write for a request whose body is obj.
func (c *adapter) writeWhole(obj client.Object, request func(resource) (client.Object, error)) error {
	if partial, ok := obj.(*metav1.PartialObjectMetadata); ok && partial != nil {
		return errs.Errorf(errors.ErrUnsupported, "%s: a PartialObjectMetadata would be stored without a body: patch it, or pass the whole object",
			object.Name(partial.Kind, client.ObjectKeyFromObject(obj)))
	}
	return c.write(obj, request)
}

// write makes a request about obj, and puts the reply into it.
func (c *adapter) write(obj client.Object, request func(resource) (client.Object, error)) error {
	k, err := c.kindOf(obj)
	if err != nil {
		return err
	}
	reply, err := request(c.resource(k, obj.GetNamespace()))
	if err != nil {
		return err
	}
	return convert(reply, obj, k.gvk)
}
