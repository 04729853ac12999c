package writer

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kube"
)

// revokeAndDelete deletes the stored object. A role or binding that finalizers keep goes on granting, so it is emptied first.
func (w *worker) revokeAndDelete(ctx context.Context) error {
	k, live := w.first.job.Kind, w.stored
	var emptied bool
	var emptyErr error
	if f := k.Read(live); len(f.Finalizers) > 0 && f.Revoke() {
		// An object whose deletion is refused must be left as it was, so ask before emptying it.
		if live.GetDeletionTimestamp() == nil && !w.dryRun {
			if err := w.client.Delete(ctx, k, live, w.options(true)); err != nil {
				return w.unmaskRace(ctx, err, live, false)
			}
		}
		emptyErr = w.empty(ctx, live, k.With(live, f))
		if errs.IsRace(emptyErr) {
			return emptyErr
		}
		live, emptied = w.stored, emptyErr == nil && !w.dryRun
	}
	if live.GetDeletionTimestamp() == nil {
		err := w.unmaskRace(ctx, w.delete(ctx, live), live, false)
		if emptied && errs.IsRefusal(err) {
			return errs.Errorf(nil, "it was emptied, but not deleted: %w", k.Explain(err))
		}
		if err != nil {
			return err
		}
	}
	if emptyErr != nil {
		return errs.Errorf(nil, "it is deleted, but grants access until its finalizers %q are done, since emptying it failed: %w",
			live.GetFinalizers(), k.Explain(emptyErr))
	}
	return nil
}

// empty turns live into a version that grants nothing. If admission has kept it from that before, a dry run comes first.
// Unlike dryRunFirst, it believes a dry run that has been wrong before: a patch in vain costs less than a late revocation.
func (w *worker) empty(ctx context.Context, live, empty client.Object) error {
	k := w.first.job.Kind
	patch := kube.JSONPatch(k, live, empty, false)
	if w.history.refilled {
		reply, err := w.client.Patch(ctx, patch, w.options(true))
		if err != nil {
			return w.unmaskRace(ctx, err, live, false)
		}
		if !slices.ContainsFunc(diff(k, live, reply), fields.Change.Revokes) {
			return checkEmpty(k.Read(live))
		}
	}
	if err := w.patch(ctx, patch); err != nil {
		return w.unmaskRace(ctx, err, live, false)
	}
	err := checkEmpty(k.Read(w.reply))
	w.history.refilled = err != nil
	return err
}

func checkEmpty(stored fields.Fields) error {
	if revoked := stored; revoked.Revoke() {
		return errs.Errorf(errs.ErrContested, "admission puts back its %s: exempt it from the cluster's webhooks and policies",
			describeChanges(fields.Diff(&stored, &revoked)))
	}
	return nil
}
