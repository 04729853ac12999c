package ownership

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/internal/object"
)

// HandlerOption configures [EnqueueOwners].
type HandlerOption func(*ownerFinder)

// Reading makes the handler also enqueue the owners that other tools' annotations name.
func Reading(formats ...Format) HandlerOption {
	return func(f *ownerFinder) { f.formats = append(f.formats, formats...) }
}

// Trusting makes the handler enqueue only owners that p trusts, whichever annotation names them.
func Trusting(p Policy) HandlerOption {
	return func(f *ownerFinder) { f.trust = p }
}

// EnqueueOwners returns a handler that enqueues every owner of ownerType's kind that has a claim on the object of an
// event, in any mode and under any manager. On an update it reads the old object too, so an owner learns that its claim
// was stripped. Pass it to Watches, where Owns would stand.
//
// If scheme does not know ownerType, and its TypeMeta is empty, the handler logs that error for each event.
func EnqueueOwners(scheme *runtime.Scheme, ownerType client.Object, opts ...HandlerOption) handler.EventHandler {
	finder := &ownerFinder{formats: []Format{claimants}}
	if object.IsNil(ownerType) {
		finder.err = errors.New("the owner type is nil: pass an empty object of the owner's kind")
	} else {
		var gvk schema.GroupVersionKind
		gvk, finder.err = object.Kind(ownerType, scheme)
		finder.kind = gvk.GroupKind()
	}
	for _, opt := range opts {
		if opt != nil {
			opt(finder)
		}
	}
	finder.formats = slices.DeleteFunc(finder.formats, func(f Format) bool { return f == nil })
	return handler.EnqueueRequestsFromMapFunc(finder.requests)
}

type ownerFinder struct {
	kind    schema.GroupKind
	formats []Format
	trust   Policy
	err     error
}

func (f *ownerFinder) requests(ctx context.Context, dependent client.Object) (requests []reconcile.Request) {
	if f.err != nil {
		log.FromContext(ctx).Error(f.err, "ownership.EnqueueOwners enqueues nobody")
		return nil
	}
	if object.IsNil(dependent) {
		return nil
	}
	for _, format := range f.formats {
		for _, owner := range format(dependent) {
			if owner.groupKind() == f.kind && (f.trust == nil || f.trust(owner, dependent)) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}})
			}
		}
	}
	return requests
}

func claimants(dependent client.Object) (owners []Ref) {
	claims, _ := Claims(dependent) // an unreadable claim names nobody, and must not hide the others
	for _, c := range claims {
		owners = append(owners, c.Owner)
	}
	return owners
}
