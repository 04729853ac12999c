package ensure

import (
	"context"

	"github.com/rbackit/rbackit/retry"
)

// remove deletes the stored object. One that finalizers would keep goes on granting, so it is emptied first.
func (w *writer) remove(ctx context.Context) error {
	k, live := w.lead.kind, w.stored
	var emptying error
	if f := k.read(live); len(f.Finalizers) > 0 && f.Revoke() {
		empty := k.with(live, f)
		emptying = w.unmaskRace(ctx, w.patch(ctx, patchBetween(k, live, empty, false), empty), live, false)
		if retry.IsRace(emptying) {
			return emptying
		}
		live = w.stored
	}
	if live.GetDeletionTimestamp() == nil {
		if err := w.unmaskRace(ctx, w.delete(ctx, live), live, false); err != nil {
			return err
		}
	}
	if emptying != nil {
		return fail(nil, "it is deleted, but grants access until its finalizers %q are done, since emptying it failed: %w",
			live.GetFinalizers(), explain(k, emptying))
	}
	return nil
}
