package writer

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/retry"
)

// recreate deletes the stored object and creates next.
func (w *worker) recreate(ctx context.Context, next client.Object) error {
	k, old := w.first.job.Kind, w.stored
	// The server checks permissions and validity first, so AlreadyExists means that the real create will pass.
	if _, err := w.client.Create(ctx, next, w.options(true), old); err != nil && !apierrors.IsAlreadyExists(err) {
		return errs.Errorf(nil, "it is left as it is, since its replacement would be refused: %w", k.Explain(err))
	}
	if w.dryRun {
		return w.delete(ctx, old)
	}
	if !w.first.commit() {
		return w.first.ctx.Err()
	}
	// From here on, stopping would leave people without their access.
	const limit = time.Minute
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()

	sent, deleteErr := retryTransient(ctx, func() error { return w.delete(ctx, old) })
	if deleteErr != nil && sent == 1 {
		return w.unmaskRace(ctx, deleteErr, old, false)
	}
	// If the delete had to be repeated, the first one may have landed, whatever the last was told. The create will tell.
	_, err := retryTransient(ctx, func() error { return w.create(ctx, next) })
	if err == nil {
		return nil
	}
	if !apierrors.IsAlreadyExists(err) {
		former := k.With(k.Blank(w.key.Object), k.Read(old))
		_, restoreErr := retryTransient(ctx, func() error { return w.create(ctx, former) })
		if restoreErr == nil {
			return errs.Errorf(nil, "the old object was put back, since creating its replacement failed: %w", k.Explain(err))
		}
		if !apierrors.IsAlreadyExists(restoreErr) {
			return errs.Errorf(nil, "it was deleted, could not be put back (%v), and is missing until a call succeeds: %w", restoreErr, k.Explain(err))
		}
	}
	return w.checkRecreated(ctx, old, deleteErr, err)
}

// checkRecreated finds out what has the name, after a create was told AlreadyExists. It may be the old object, a
// stranger's, or the work of the create's own first attempt, whose answer was lost.
func (w *worker) checkRecreated(ctx context.Context, old client.Object, deleteErr, createErr error) error {
	if err := w.read(ctx); err != nil {
		return err
	}
	if deleteErr != nil && object.Version(w.stored) == object.Version(old) {
		return deleteErr
	}
	if d := plan.Decide(w.first.job.Request, w.stored); d.Op == plan.None && d.Err == nil {
		return nil
	}
	return createErr
}

// retryTransient repeats a request that fails for a transient reason other than a race, and says how often it was sent.
func retryTransient(ctx context.Context, request func() error) (sent int, err error) {
	policy := retry.Policy{Attempts: 6, Retriable: func(err error) bool { return errs.IsTransient(err) && !retry.IsRace(err) }}
	err = policy.Do(ctx, func(_ context.Context, attempt int) error {
		sent = attempt
		return request()
	})
	return sent, err
}
