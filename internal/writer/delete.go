package writer

import (
	"context"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/retry"
)

// revokeAndDelete deletes the stored object. A role or binding that finalizers keep goes on granting, so it is emptied first.
func (w *worker) revokeAndDelete(ctx context.Context) error {
	k, live := w.first.job.Kind, w.stored
	var emptyErr error
	if f := k.Read(live); len(f.Finalizers) > 0 && f.Revoke() {
		emptyErr = w.patch(ctx, kube.JSONPatch(k, live, k.With(live, f)))
		emptyErr = w.unmaskRace(ctx, emptyErr, live, false)
		if retry.IsRace(emptyErr) {
			return emptyErr
		}
		live = w.stored
	}
	if live.GetDeletionTimestamp() == nil {
		if err := w.unmaskRace(ctx, w.delete(ctx, live), live, false); err != nil {
			return err
		}
	}
	if emptyErr != nil {
		return errs.Errorf(nil, "it is deleted, but grants access until its finalizers %q are done, since emptying it failed: %w",
			live.GetFinalizers(), k.Explain(emptyErr))
	}
	return nil
}
