package clientset

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// resource makes the requests for one kind in one namespace. It takes objects in any form, and returns them in its own.
type resource = api[client.Object, runtime.Object]

// api is what the typed clients of client-go have in common, with T their object and L their list.
type api[T, L any] interface {
	creator[T]
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	List(ctx context.Context, opts metav1.ListOptions) (L, error)
	Update(ctx context.Context, obj T, opts metav1.UpdateOptions) (T, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

type creator[T any] interface {
	Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error)
}

type pointer[T any] interface {
	*T
	client.Object
}

// stored returns the resource of a kind whose objects the server stores.
func stored[T any, P pointer[T], L runtime.Object](typed api[P, L]) resource {
	return storedResource[T, P, L]{typed}
}

type storedResource[T any, P pointer[T], L runtime.Object] struct{ api[P, L] }

func (r storedResource[T, P, L]) Get(ctx context.Context, name string, opts metav1.GetOptions) (client.Object, error) {
	return r.api.Get(ctx, name, opts)
}

func (r storedResource[T, P, L]) List(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	return r.api.List(ctx, opts)
}

func (r storedResource[T, P, L]) Create(ctx context.Context, obj client.Object, opts metav1.CreateOptions) (client.Object, error) {
	return sendAs(ctx, r.api.Create, obj, opts)
}

func (r storedResource[T, P, L]) Update(ctx context.Context, obj client.Object, opts metav1.UpdateOptions) (client.Object, error) {
	return sendAs(ctx, r.api.Update, obj, opts)
}

func (r storedResource[T, P, L]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, _ ...string) (client.Object, error) {
	return r.api.Patch(ctx, name, pt, data, opts)
}

// sendAs sends obj in the form that send takes.
func sendAs[T any, P pointer[T], Options any](ctx context.Context, send func(context.Context, P, Options) (P, error), obj client.Object, opts Options) (client.Object, error) {
	body := P(new(T))
	if err := convert(obj, body, obj.GetObjectKind().GroupVersionKind()); err != nil {
		return nil, err
	}
	return send(ctx, body, opts)
}

// asked returns the resource of a review, which the server answers and does not store.
func asked[T any, P pointer[T]](typed creator[P]) resource {
	return reviewResource(func(ctx context.Context, obj client.Object, opts metav1.CreateOptions) (client.Object, error) {
		return sendAs(ctx, typed.Create, obj, opts)
	})
}

type reviewResource func(context.Context, client.Object, metav1.CreateOptions) (client.Object, error)

func (r reviewResource) Create(ctx context.Context, obj client.Object, opts metav1.CreateOptions) (client.Object, error) {
	return r(ctx, obj, opts)
}

func (reviewResource) Get(context.Context, string, metav1.GetOptions) (client.Object, error) {
	return nil, onlyCreate()
}

func (reviewResource) List(context.Context, metav1.ListOptions) (runtime.Object, error) {
	return nil, onlyCreate()
}

func (reviewResource) Update(context.Context, client.Object, metav1.UpdateOptions) (client.Object, error) {
	return nil, onlyCreate()
}

func (reviewResource) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (client.Object, error) {
	return nil, onlyCreate()
}

func (reviewResource) Delete(context.Context, string, metav1.DeleteOptions) error {
	return onlyCreate()
}

func onlyCreate() error {
	return errs.Errorf(errors.ErrUnsupported, "a review is not stored: create it, and read its status")
}
