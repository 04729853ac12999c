package syncer

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/uses"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// waitLifetime starts again with each blocked call, and a manager resyncs every ten hours.
const waitLifetime = 24 * time.Hour

// Waits remembers which owners wait for which objects. Such an object has no claim that would lead a handler to the owner.
type Waits struct {
	watched atomic.Bool

	mu sync.Mutex // for the inner maps
	// expiries says until when each owner waits.
	expiries expiring.Map[kinds.Key, map[ownership.Ref]time.Time]
}

// Watch is for a new handler. Without one, nothing is remembered.
func (w *Waits) Watch() { w.watched.Store(true) }

// For returns the owners that wait for an object.
func (w *Waits) For(key kinds.Key) []ownership.Ref {
	owners, ok := w.expiries.Get(key)
	if !ok {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(owners))
}

// End has an owner no longer wait for an object.
func (w *Waits) End(key kinds.Key, owner ownership.Ref) {
	if owners, ok := w.expiries.Get(key); ok {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(owners, owner)
	}
}

// note takes the outcome of a write for c, and reports whether its owner has begun to wait.
func (w *Waits) note(c *Call, request plan.Request, outcome *writer.Outcome) (began bool) {
	if !w.watched.Load() || c.Holder == nil || c.Intent.Removes() || c.Options.DryRun {
		return false
	}
	switch request.(type) {
	case *plan.Revoke, *plan.Retain: // they follow a failure, and do not end it
		return false
	}
	if outcome.Err == nil {
		w.End(c.objectKey(), c.Holder.Owner)
		return false
	}
	if outcome.Stop == plan.AtWithheld { // it waits for another member, which has been noted
		return false
	}

	err := c.Kind.Explain(outcome.Err)
	mayBeNamespace := errors.Is(err, errs.ErrTerminating) || errors.Is(err, errs.ErrMissing)
	isInTheWay := errors.Is(err, errs.ErrNotOwned) || errors.Is(err, errs.ErrImmutable)
	if !mayBeNamespace && !isInTheWay {
		return false
	}
	if mayBeNamespace && c.Key.Namespace != "" {
		began = w.begin(uses.Namespace(c.Key.Namespace), c.Holder.Owner)
	}
	return w.begin(c.objectKey(), c.Holder.Owner) || began
}

// begin reports whether the owner was not waiting for that object yet.
func (w *Waits) begin(key kinds.Key, owner ownership.Ref) (isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	owners, ok := w.expiries.Get(key)
	if !ok {
		owners = map[ownership.Ref]time.Time{}
	}
	isNew = !owners[owner].After(now)
	if isNew {
		maps.DeleteFunc(owners, func(_ ownership.Ref, expiry time.Time) bool { return !expiry.After(now) })
	}
	owners[owner] = now.Add(waitLifetime)
	w.expiries.Set(key, owners, waitLifetime)
	return isNew
}
