package clientset

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// The parts of client.Client that package ensure does not use.

func (*adapter) DeleteAllOf(context.Context, client.Object, ...client.DeleteAllOfOption) error {
	return errs.Errorf(errors.ErrUnsupported, "clientset.Client has no DeleteAllOf: call DeleteCollection on the clientset")
}

func (*adapter) Status() client.SubResourceWriter                 { return subresource("status") }
func (*adapter) SubResource(name string) client.SubResourceClient { return subresource(name) }

type subresource string

func (s subresource) unsupported() error {
	return errs.Errorf(errors.ErrUnsupported, "clientset.Client does not serve the subresource %q: use the clientset itself", string(s))
}

func (s subresource) Get(context.Context, client.Object, client.Object, ...client.SubResourceGetOption) error {
	return s.unsupported()
}

func (s subresource) Create(context.Context, client.Object, client.Object, ...client.SubResourceCreateOption) error {
	return s.unsupported()
}

func (s subresource) Update(context.Context, client.Object, ...client.SubResourceUpdateOption) error {
	return s.unsupported()
}

func (s subresource) Patch(context.Context, client.Object, client.Patch, ...client.SubResourcePatchOption) error {
	return s.unsupported()
}

func (s subresource) Apply(context.Context, runtime.ApplyConfiguration, ...client.SubResourceApplyOption) error {
	return s.unsupported()
}
