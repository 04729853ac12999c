package ensure

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/retry"
)

// replace deletes the stored object and creates next.
func (w *writer) replace(ctx context.Context, next client.Object) error {
	k, old := w.lead.kind, w.stored
	// The server checks rights and validity first, so AlreadyExists means that the real create will pass.
	if err := w.client.Create(ctx, object.Copy(next), w.options(true)); err != nil && !apierrors.IsAlreadyExists(err) {
		return fail(nil, "it is left as it is, since its replacement would be refused: %w", explain(k, redact(err, old, next)))
	}
	if w.dry {
		return w.delete(ctx, old)
	}
	if !w.lead.commit() {
		return w.lead.ctx.Err()
	}
	// From here on, stopping would leave people without their access.
	const limit = time.Minute
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()

	sent, deleteErr := insist(ctx, func() error { return w.delete(ctx, old) })
	if deleteErr != nil && sent == 1 {
		return w.unmaskRace(ctx, deleteErr, old, false)
	}
	// A delete that had to be repeated may have landed, whatever was said last. The create will tell.
	_, err := insist(ctx, func() error { return w.create(ctx, next) })
	if err == nil {
		return nil
	}
	if !apierrors.IsAlreadyExists(err) {
		former := k.with(k.blank(w.lead.key), k.read(old))
		_, restoreErr := insist(ctx, func() error { return w.create(ctx, former) })
		if restoreErr == nil {
			return fail(nil, "the old object was put back, since creating its replacement failed: %w", explain(k, err))
		}
		if !apierrors.IsAlreadyExists(restoreErr) {
			return fail(nil, "it was deleted, could not be put back (%v), and is missing until a call succeeds: %w", restoreErr, explain(k, err))
		}
	}
	return w.checkReplaced(ctx, old, deleteErr, err)
}

// checkReplaced finds out what has the name, after a create was told that something has: perhaps its own first attempt.
func (w *writer) checkReplaced(ctx context.Context, old client.Object, deleteErr, createErr error) error {
	if err := w.read(ctx); err != nil {
		return err
	}
	if deleteErr != nil && versionOf(w.stored) == versionOf(old) {
		return deleteErr
	}
	if v := w.lead.plan(w.stored); v.step == stay && v.err == nil {
		return nil
	}
	return createErr
}

// insist repeats a request that fails for a passing reason other than a race, and says how often it was sent.
func insist(ctx context.Context, request func() error) (sent int, err error) {
	policy := retry.Policy{Attempts: 6, Retriable: func(err error) bool { return isPassing(err) && !retry.IsRace(err) }}
	err = policy.Do(ctx, func(_ context.Context, attempt int) error {
		sent = attempt
		return request()
	})
	return sent, err
}
