package syncer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/uses"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// waitLifetime starts again with each blocked call, and a manager resyncs every ten hours.
const waitLifetime = 24 * time.Hour

// Waits remembers which owners wait for which objects. Such an object has no claim that would lead a handler to the owner.
//
// An owner is known by its name alone. It is forgotten when it is finalized or, since one without a finalizer goes without a word,
// when the cache no longer has it.
type Waits struct {
	client  *kube.Client
	watched atomic.Bool

	mu       sync.Mutex // for the inner maps and sets
	byObject expiring.Map[kinds.Key, map[ownership.Ref]waiter]
	byOwner  expiring.Map[ownership.Ref, sets.Set[kinds.Key]]
}

// waiter is one owner's wait for one object.
type waiter struct {
	until time.Time
	// cachedAs is the owner's kind, in the form in which the client's cache has had it. It is nil if that cache leaves it out.
	cachedAs *kinds.Kind
}

// Watch is for a new handler. Without one, nothing is remembered.
func (w *Waits) Watch() { w.watched.Store(true) }

// For returns the owners that wait for an object, and have not gone.
func (w *Waits) For(ctx context.Context, key kinds.Key) (owners []ownership.Ref) {
	waiters, ok := w.byObject.Get(key)
	if !ok {
		return nil
	}
	w.mu.Lock()
	waiters = maps.Clone(waiters)
	w.mu.Unlock()
	for owner, wait := range waiters {
		switch {
		case time.Now().After(wait.until):
			w.end(key, owner)
		case wait.cachedAs != nil && w.client.PeekCache(ctx, wait.cachedAs, keyOf(owner)) == kube.NotInCache:
			w.forget(owner)
		default:
			owners = append(owners, owner)
		}
	}
	return owners
}

// wholeKind is the key, without a name, under which owners wait for a kind to be served.
func wholeKind(k *kinds.Kind) kinds.Key { return k.KeyOf(client.ObjectKey{}) }

// ForKind returns the owners of one kind that wait for k to be served.
func (w *Waits) ForKind(ctx context.Context, k, ownerKind *kinds.Kind) []ownership.Ref {
	return slices.DeleteFunc(w.For(ctx, wholeKind(k)), func(owner ownership.Ref) bool {
		return owner.Group != ownerKind.GVK.Group || owner.Kind != ownerKind.GVK.Kind
	})
}

// EndForKind has an owner no longer wait for k.
func (w *Waits) EndForKind(k *kinds.Kind, owner ownership.Ref) { w.end(wholeKind(k), owner) }

// cachedFormOf looks for the owner in the form that the reconciler has read it in. Another would start a second informer.
func (w *Waits) cachedFormOf(ctx context.Context, o *Options) *kinds.Kind {
	k, err := w.client.KindOf(o.Owner, true)
	if err != nil || !object.IsLiveCopy(o.Owner) || o.Reads.IsUncached(k) {
		return nil
	}
	if _, isLoose := o.Owner.(*unstructured.Unstructured); isLoose { // the client reads those from the server
		return nil
	}
	if w.client.PeekCache(ctx, k, client.ObjectKeyFromObject(o.Owner)) != kube.InCache {
		return nil
	}
	return k
}

func keyOf(owner ownership.Ref) client.ObjectKey {
	return client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}
}

// note takes the outcome of a write for c, and reports whether its owner has begun to wait.
func (w *Waits) note(ctx context.Context, c *Call, request plan.Request, outcome *writer.Outcome) (began bool) {
	if !w.watched.Load() || c.Holder == nil {
		return false
	}
	switch request.(type) {
	case *plan.Revoke, *plan.Retain: // they follow a failure, and do not end it
		return false
	}
	if c.Intent.Removes() || c.Options.DryRun || outcome.Stop == plan.AtWithheld { // what withholds it has been noted
		return false
	}
	owner := nameOf(c.Holder)
	if outcome.Err == nil {
		w.end(c.objectKey(), owner)
		return false
	}

	err := c.Kind.Explain(outcome.Err)
	mayBeNamespace := errors.Is(err, errs.ErrTerminating) || errors.Is(err, errs.ErrMissing)
	isInTheWay := errors.Is(err, errs.ErrNotOwned) || errors.Is(err, errs.ErrImmutable)
	if !mayBeNamespace && !isInTheWay {
		return false
	}
	wait := waiter{until: time.Now().Add(waitLifetime), cachedAs: w.cachedFormOf(ctx, c.Options)}
	if mayBeNamespace && c.Key.Namespace != "" {
		began = w.begin(uses.Namespace(c.Key.Namespace), owner, wait)
	}
	if errors.Is(err, errs.ErrUnserved) {
		w.begin(wholeKind(c.Kind), owner, wait)
	}
	return w.begin(c.objectKey(), owner, wait) || began
}

func nameOf(h *plan.Holder) ownership.Ref {
	owner := h.Owner
	owner.UID = ""
	return owner
}

// begin reports whether the owner was not waiting for that object yet.
func (w *Waits) begin(key kinds.Key, owner ownership.Ref, wait waiter) (isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	waiters, ok := w.byObject.Get(key)
	if !ok {
		waiters = map[ownership.Ref]waiter{}
	}
	now := time.Now()
	if isNew = now.After(waiters[owner].until); isNew { // an object without events must not collect owners for ever
		maps.DeleteFunc(waiters, func(_ ownership.Ref, other waiter) bool { return now.After(other.until) })
	}
	waiters[owner] = wait
	w.byObject.Set(key, waiters, waitLifetime)

	keys, ok := w.byOwner.Get(owner)
	if !ok {
		keys = sets.New[kinds.Key]()
	}
	w.byOwner.Set(owner, keys.Insert(key), waitLifetime)
	return isNew
}

// end has an owner no longer wait for an object.
func (w *Waits) end(key kinds.Key, owner ownership.Ref) {
	waiters, ok := w.byObject.Get(key)
	if !ok {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(waiters, owner)
	keys, _ := w.byOwner.Get(owner)
	keys.Delete(key)
}

// forget has an owner wait for nothing.
func (w *Waits) forget(owner ownership.Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	keys, _ := w.byOwner.Get(owner)
	for key := range keys {
		waiters, _ := w.byObject.Get(key)
		delete(waiters, owner)
	}
	w.byOwner.Delete(owner)
}
