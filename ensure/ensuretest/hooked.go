package ensuretest

import (
	"context"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// hooked passes every call of a client through one function. Unlike an interceptor it needs no client that can watch,
// which a manager's cannot.
type hooked struct {
	client.Client
	// before may fail the call. obj is nil for a call that is not about one object of a known type.
	before func(ctx context.Context, r Request, obj client.Object) error
}

func (h hooked) do(ctx context.Context, r Request, obj client.Object, dryRun []string, send func() error) error {
	if r.DryRun = len(dryRun) > 0; obj != nil {
		r.Kind = h.kindOf(obj)
		if r.Key.Name == "" {
			r.Key = client.ObjectKeyFromObject(obj)
		}
	}
	if err := h.before(ctx, r, obj); err != nil {
		return err
	}
	return send()
}

func (h hooked) kindOf(obj runtime.Object) string {
	gvk, _ := h.GroupVersionKindFor(obj) // the call itself will report an unknown type
	return gvk.Kind
}

func (h hooked) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return h.do(ctx, Request{Verb: "get", Key: key}, obj, nil, func() error { return h.Client.Get(ctx, key, obj, opts...) })
}

func (h hooked) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	r := Request{Verb: "list", Kind: strings.TrimSuffix(h.kindOf(list), "List")}
	r.Key.Namespace = (&client.ListOptions{}).ApplyOptions(opts).Namespace
	return h.do(ctx, r, nil, nil, func() error { return h.Client.List(ctx, list, opts...) })
}

func (h hooked) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	dryRun := (&client.CreateOptions{}).ApplyOptions(opts).DryRun
	return h.do(ctx, Request{Verb: "create"}, obj, dryRun, func() error { return h.Client.Create(ctx, obj, opts...) })
}

func (h hooked) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	dryRun := (&client.UpdateOptions{}).ApplyOptions(opts).DryRun
	return h.do(ctx, Request{Verb: "update"}, obj, dryRun, func() error { return h.Client.Update(ctx, obj, opts...) })
}

func (h hooked) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	dryRun := (&client.PatchOptions{}).ApplyOptions(opts).DryRun
	return h.do(ctx, Request{Verb: "patch"}, obj, dryRun, func() error { return h.Client.Patch(ctx, obj, patch, opts...) })
}

func (h hooked) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	dryRun := (&client.ApplyOptions{}).ApplyOptions(opts).DryRun
	return h.do(ctx, applyRequest(config, ""), nil, dryRun, func() error { return h.Client.Apply(ctx, config, opts...) })
}

func (h hooked) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	dryRun := (&client.DeleteOptions{}).ApplyOptions(opts).DryRun
	return h.do(ctx, Request{Verb: "delete"}, obj, dryRun, func() error { return h.Client.Delete(ctx, obj, opts...) })
}

func (h hooked) DeleteAllOf(ctx context.Context, obj client.Object, opts ...client.DeleteAllOfOption) error {
	options := (&client.DeleteAllOfOptions{}).ApplyOptions(opts)
	r := Request{Verb: "deletecollection", Kind: h.kindOf(obj), Key: client.ObjectKey{Namespace: options.Namespace}}
	return h.do(ctx, r, nil, options.DryRun, func() error { return h.Client.DeleteAllOf(ctx, obj, opts...) })
}

func (h hooked) Status() client.SubResourceWriter { return h.SubResource("status") }

func (h hooked) SubResource(name string) client.SubResourceClient {
	return hookedSubresource{h.Client.SubResource(name), h, name}
}

func applyRequest(config runtime.ApplyConfiguration, subresource string) Request {
	var target metav1.PartialObjectMetadata
	if text, err := json.Marshal(config); err == nil {
		_ = json.Unmarshal(text, &target) // the call itself will report a malformed one
	}
	return Request{Verb: "apply", Kind: target.Kind, Key: client.ObjectKeyFromObject(&target), Subresource: subresource}
}

type hookedSubresource struct {
	client.SubResourceClient
	parent hooked
	name   string
}

func (s hookedSubresource) do(ctx context.Context, verb string, obj client.Object, dryRun []string, send func() error) error {
	return s.parent.do(ctx, Request{Verb: verb, Subresource: s.name}, obj, dryRun, send)
}

func (s hookedSubresource) Get(ctx context.Context, obj, sub client.Object, opts ...client.SubResourceGetOption) error {
	return s.do(ctx, "get", obj, nil, func() error { return s.SubResourceClient.Get(ctx, obj, sub, opts...) })
}

func (s hookedSubresource) Create(ctx context.Context, obj, sub client.Object, opts ...client.SubResourceCreateOption) error {
	dryRun := (&client.SubResourceCreateOptions{}).ApplyOptions(opts).DryRun
	return s.do(ctx, "create", obj, dryRun, func() error { return s.SubResourceClient.Create(ctx, obj, sub, opts...) })
}

func (s hookedSubresource) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	dryRun := (&client.SubResourceUpdateOptions{}).ApplyOptions(opts).DryRun
	return s.do(ctx, "update", obj, dryRun, func() error { return s.SubResourceClient.Update(ctx, obj, opts...) })
}

func (s hookedSubresource) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	dryRun := (&client.SubResourcePatchOptions{}).ApplyOptions(opts).DryRun
	return s.do(ctx, "patch", obj, dryRun, func() error { return s.SubResourceClient.Patch(ctx, obj, patch, opts...) })
}

func (s hookedSubresource) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	dryRun := (&client.SubResourceApplyOptions{}).ApplyOpts(opts).DryRun
	return s.parent.do(ctx, applyRequest(config, s.name), nil, dryRun, func() error { return s.SubResourceClient.Apply(ctx, config, opts...) })
}
