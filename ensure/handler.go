package ensure

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// Handler returns the handler to watch each managed kind with, where Owns would stand. owner is an empty object of the
// owners' kind. It is [ownership.EnqueueOwners] with the Ensurer's scheme and [Trust] policy, which in a watch
// of metadata gets a PartialObjectMetadata.
//
// It also enqueues an owner when an object that blocked one of its calls changes, comes or goes: a stranger's of the same
// name, one that is being deleted, or one that [UpdateOnly] waits for. In a watch of Namespaces, that includes a missing
// one. It must be made before those calls, from any Ensurer of the same [New].
func (e *Ensurer) Handler(owner client.Object) handler.EventHandler {
	s := e.settings(nil)
	if e == nil || e.core == nil {
		return ownership.EnqueueOwners(nil, owner)
	}
	blocked := &e.core.blocked
	blocked.watched.Store(true)
	waiting := func(obj client.Object) []ownership.Ref { return blocked.by(obj, s.scheme) }
	opts := []ownership.HandlerOption{ownership.Reading(waiting)}
	if s.trust != nil {
		// The policy is about claims, which anybody can forge. That an owner waits is this process's own knowledge.
		opts = append(opts, ownership.Trusting(func(owner ownership.Ref, obj client.Object) bool {
			return s.trust(owner, object.Copy(obj)) || slices.Contains(waiting(obj), owner)
		}))
	}
	return ownership.EnqueueOwners(s.scheme, owner, opts...)
}

// blockedLifetime starts again with each blocked call, and a manager resyncs every ten hours.
const blockedLifetime = 24 * time.Hour

// blocked remembers which owners wait for which objects. Such an object has no claim that would lead to the owner.
type blocked struct {
	// watched is set once there is a Handler. Without one, nothing is remembered.
	watched atomic.Bool

	mu sync.Mutex // for the inner maps
	// expiries says until when each owner waits.
	expiries expiring.Map[kinds.Key, map[ownership.Ref]time.Time]
}

// writeWatched is writeOwned for an Ensurer that has a Handler.
func (co *core) writeWatched(ctx context.Context, c *call, job *writer.Job) writer.Outcome {
	outcome := co.writeOwned(ctx, c, job)
	// The object may have gone just after it was read, and the Handler then found nobody to enqueue. A cache has an event
	// before its handlers do, so a second look closes that gap.
	if co.blocked.note(c, job.Request, outcome.Err) && outcome.Effect == writer.Unchanged {
		outcome = co.writeOwned(ctx, c, job)
		co.blocked.note(c, job.Request, outcome.Err)
	}
	return outcome
}

// note reports whether the call's owner has begun to wait.
func (b *blocked) note(c *call, request plan.Request, err error) (began bool) {
	switch request.(type) {
	case *plan.Revoke, *plan.Retain: // they follow a failure, and do not end it
		return false
	}
	if c.intent != ensuring || c.opts.flags.has(dryRun) {
		return false
	}
	if err == nil {
		b.remove(c.objectKey(), c.holder.Owner)
		return false
	}
	err = c.kind.Explain(err)
	isAny := func(classes ...error) bool {
		return slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) })
	}
	if isWithheld(c, err) || !isAny(ErrNotOwned, ErrImmutable, ErrTerminating, ErrMissing) {
		return false
	}
	if c.key.Namespace != "" && isAny(ErrTerminating, ErrMissing) {
		namespace := kinds.Key{Kind: unique.Make(schema.GroupKind{Kind: "Namespace"}), Object: client.ObjectKey{Name: c.key.Namespace}}
		began = b.add(namespace, c.holder.Owner)
	}
	return b.add(c.objectKey(), c.holder.Owner) || began
}

func (b *blocked) add(key kinds.Key, owner ownership.Ref) (added bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	owners, ok := b.expiries.Get(key)
	if !ok {
		owners = map[ownership.Ref]time.Time{}
	}
	added = !owners[owner].After(now)
	if added {
		maps.DeleteFunc(owners, func(_ ownership.Ref, expiry time.Time) bool { return !expiry.After(now) })
	}
	owners[owner] = now.Add(blockedLifetime)
	b.expiries.Set(key, owners, blockedLifetime)
	return added
}

func (b *blocked) remove(key kinds.Key, owner ownership.Ref) {
	if owners, ok := b.expiries.Get(key); ok {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(owners, owner)
	}
}

// by returns the owners that wait for obj.
func (b *blocked) by(obj client.Object, scheme *runtime.Scheme) []ownership.Ref {
	gvk, err := object.Kind(obj, scheme)
	if err != nil {
		return nil // no call can have been about it
	}
	owners, ok := b.expiries.Get(kinds.Key{Kind: unique.Make(gvk.GroupKind()), Object: client.ObjectKeyFromObject(obj)})
	if !ok {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(owners))
}
