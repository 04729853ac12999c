package ensure

import (
	"context"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/syncer"
	"github.com/rbackit/rbackit/ownership"
)

// Handler returns the handler with which [Ensurer.Source] watches each managed kind. Use it where Owns would stand, for a watch
// with predicates, or of another kind. owner is an empty object of the owners' kind. It is [ownership.EnqueueOwners] with
// the Ensurer's scheme and [Trust] policy, which in a watch of metadata gets a PartialObjectMetadata.
//
// It also enqueues an owner when an object that blocked one of its calls changes, comes or goes: a foreign one of the same
// name, one that is being deleted, or one that [UpdateOnly] waits for. In a watch of Namespaces, that includes a missing
// one. It must be made before those calls, from any Ensurer of the same [New].
//
// The cache must show the object that blocks. A blocked owner is forgotten once it is finalized, or has left the client's cache.
func (e *Ensurer) Handler(owner client.Object) handler.EventHandler {
	o := &e.settings(nil).options
	if e == nil || e.syncer == nil || object.IsNil(owner) {
		return ownership.EnqueueOwners(o.Scheme, owner) // which logs what is wrong
	}
	gvk, err := object.Kind(owner, o.Scheme)
	if err != nil {
		return ownership.EnqueueOwners(o.Scheme, owner)
	}
	e.syncer.Waits.Watch()
	h := &ownerHandler{syncer: e.syncer, options: o, ownerKind: gvk.GroupKind()}
	h.EventHandler = handler.EnqueueRequestsFromMapFunc(h.requests)
	return h
}

type ownerHandler struct {
	handler.EventHandler
	syncer    *syncer.Syncer
	options   *syncer.Options
	ownerKind schema.GroupKind
}

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Create implements handler.EventHandler. The object may have been restored for an owner that has been finalized.
func (h *ownerHandler) Create(ctx context.Context, e event.CreateEvent, queue requestQueue) {
	h.noteClaims(e.Object)
	h.EventHandler.Create(ctx, e, queue)
}

// Update implements handler.EventHandler, as Create does.
func (h *ownerHandler) Update(ctx context.Context, e event.UpdateEvent, queue requestQueue) {
	h.noteClaims(e.ObjectNew)
	h.EventHandler.Update(ctx, e, queue)
}

func (h *ownerHandler) noteClaims(obj client.Object) {
	if !object.IsNil(obj) && obj.GetDeletionTimestamp() == nil {
		h.syncer.NoteClaims(obj)
	}
}

// requests names the owners that have a trusted claim on obj, and those that wait for it.
func (h *ownerHandler) requests(ctx context.Context, obj client.Object) (requests []reconcile.Request) {
	if object.IsNil(obj) {
		return nil
	}
	isOfKind := func(owner ownership.Ref) bool {
		return owner.Group == h.ownerKind.Group && owner.Kind == h.ownerKind.Kind
	}
	enqueue := func(owner ownership.Ref) {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}})
	}

	trust := h.options.Trust
	claims, _ := ownership.Claims(obj) // an unreadable claim names nobody, and must not hide the others
	if trust != nil && len(claims) > 0 {
		obj = object.Copy(obj) // the policy must not get the cache's. One copy serves for all: a binding may have hundreds of sharers.
	}
	// The policy is about claims, which anybody can forge. That an owner waits is this process's own knowledge.
	if gvk, err := object.Kind(obj, h.options.Scheme); err == nil {
		h.syncer.Client.NoteServed(gvk)
		for _, owner := range h.syncer.Waits.For(ctx, kinds.Key{Kind: unique.Make(gvk.GroupKind()), Object: client.ObjectKeyFromObject(obj)}) {
			if isOfKind(owner) {
				enqueue(owner)
			}
		}
	}
	for _, c := range claims {
		if isOfKind(c.Owner) && (trust == nil || trust(c.Owner, obj)) {
			enqueue(c.Owner)
		}
	}
	return requests
}
