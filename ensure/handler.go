package ensure

import (
	"slices"
	"unique"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

// Handler returns the handler to watch each managed kind with, where Owns would stand. owner is an empty object of the
// owners' kind. It is [ownership.EnqueueOwners] with the Ensurer's scheme and [Trust] policy, which in a watch
// of metadata gets a PartialObjectMetadata.
//
// It also enqueues an owner when an object that blocked one of its calls changes, comes or goes: a foreign one of the same
// name, one that is being deleted, or one that [UpdateOnly] waits for. In a watch of Namespaces, that includes a missing
// one. It must be made before those calls, from any Ensurer of the same [New].
func (e *Ensurer) Handler(owner client.Object) handler.EventHandler {
	o := &e.settings(nil).options
	if e == nil || e.syncer == nil {
		return ownership.EnqueueOwners(nil, owner)
	}
	e.syncer.Waits.Watch()
	waiting := func(obj client.Object) []ownership.Ref {
		gvk, err := object.Kind(obj, o.Scheme)
		if err != nil {
			return nil // no call can have been about it
		}
		return e.syncer.Waits.For(kinds.Key{Kind: unique.Make(gvk.GroupKind()), Object: client.ObjectKeyFromObject(obj)})
	}
	opts := []ownership.HandlerOption{ownership.Reading(waiting)}
	if o.Trust != nil {
		// The policy is about claims, which anybody can forge. That an owner waits is this process's own knowledge.
		opts = append(opts, ownership.Trusting(func(owner ownership.Ref, obj client.Object) bool {
			return o.Trust(owner, object.Copy(obj)) || slices.Contains(waiting(obj), owner)
		}))
	}
	return ownership.EnqueueOwners(o.Scheme, owner, opts...)
}
