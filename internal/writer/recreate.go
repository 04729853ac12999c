package writer

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/retry"
)

// recreate deletes the stored object and creates the batch's.
func (w *worker) recreate(ctx context.Context, b *batch) error {
	k, old := w.first.job.Kind, w.stored
	former := k.With(k.Blank(w.key.Object), k.Read(old))
	if k.Form != kinds.BuiltIn {
		former = object.CopyForCreate(old)
	}
	err := w.checkCreate(ctx, b.next, old)
	// Setting blockOwnerDeletion takes a permission on the owner that the reference's author had, and we may lack.
	if unblocked, changed := withoutBlocking(k, b.next); changed && apierrors.IsForbidden(err) {
		former, _ = withoutBlocking(k, former)
		b.next, b.entries[0].decision.Next = unblocked, unblocked
		if b.send == nil { // a Procedure names the cause of its write itself
			b.entries[0].changes = nil
		}
		err = w.checkCreate(ctx, b.next, old)
	}
	if errs.IsOverQuota(err) {
		return errs.Errorf(nil, "it is left as it is, since the quota has no room to try its replacement beside it (%w): have the quota raised, or delete it by hand", err)
	}
	if err != nil {
		return errs.Errorf(nil, "it is left as it is, since its replacement would be refused: %w", k.Explain(err))
	}
	if w.dryRun {
		err := w.delete(ctx, old)
		w.reply = b.next // the server shows no replacement of an object that exists
		return err
	}
	if !w.first.commit() {
		return w.first.ctx.Err()
	}
	// From here on, stopping would leave people without their access.
	ctx, cancel := uncancellable(ctx)
	defer cancel()

	sent, deleteErr := retryTransient(ctx, func() error { return w.delete(ctx, old) })
	if deleteErr != nil && sent == 1 {
		return w.unmaskRace(ctx, deleteErr, old, false)
	}
	// If the delete had to be repeated, the first one may have landed, whatever the last was told. The create will tell.
	_, err = retryTransient(ctx, func() error {
		return w.send(nil, func() (client.Object, error) { return w.put(ctx, b, nil, false) })
	})
	if err == nil {
		return nil
	}
	if !isTaken(err) {
		_, restoreErr := retryTransient(ctx, func() error { return w.create(ctx, former) })
		if restoreErr == nil {
			return errs.Errorf(nil, "the old object was put back, since creating its replacement failed: %w", k.Explain(err))
		}
		if !isTaken(restoreErr) {
			return errs.Errorf(nil, "it was deleted, could not be put back (%v), and is missing until a call succeeds: %w", restoreErr, k.Explain(err))
		}
	}
	w.noteUnanswered(b) // what has the name may be the work of an attempt whose reply was lost
	return w.checkRecreated(ctx, old, deleteErr, err)
}

// checkCreate is a dry run. The server checks permissions and validity first, so AlreadyExists means that it would pass.
func (w *worker) checkCreate(ctx context.Context, next, old client.Object) error {
	_, err := w.client.Create(ctx, w.first.job.Kind, next, w.options(true), old)
	if isTaken(err) {
		return nil
	}
	return err
}

// isTaken reports whether a create has found an object of that name. A webhook may give any reason for its denial.
func isTaken(err error) bool { return apierrors.IsAlreadyExists(err) && !errs.IsDenial(err) }

func withoutBlocking(k *kinds.Kind, obj client.Object) (_ client.Object, changed bool) {
	f := k.Read(obj)
	f.OwnerReferences = slices.Clone(f.OwnerReferences)
	for i, ref := range f.OwnerReferences {
		if ptr.Deref(ref.BlockOwnerDeletion, false) {
			f.OwnerReferences[i].BlockOwnerDeletion, changed = nil, true
		}
	}
	return k.With(obj, f), changed
}

// checkRecreated finds out what has the name, after a create was told AlreadyExists. It may be the old object, a
// foreign one, or the work of the create's own first attempt, whose answer was lost.
func (w *worker) checkRecreated(ctx context.Context, old client.Object, deleteErr, createErr error) error {
	if err := w.read(ctx); err != nil {
		return err
	}
	if deleteErr != nil && object.Version(w.stored) == object.Version(old) {
		return deleteErr
	}
	if w.stored != nil && w.stored.GetUID() == old.GetUID() && w.stored.GetDeletionTimestamp() != nil {
		return errs.Errorf(errs.ErrTerminating, "it has been deleted so as to be replaced, and takes time to go: call again once it has")
	}
	if d := w.first.job.decide(w.stored); d.Op == plan.None && d.Err == nil {
		w.reply = w.stored
		return nil
	}
	return createErr
}

// retryTransient repeats a request that fails for a transient reason other than a race, and says how often it was sent.
func retryTransient(ctx context.Context, request func() error) (sent int, err error) {
	policy := retry.Policy{Attempts: 6, Retriable: func(err error) bool { return errs.IsTransient(err) && !errs.IsRace(err) }}
	err = policy.Do(ctx, func(_ context.Context, attempt int) error {
		sent = attempt
		return request()
	})
	return sent, err
}

// insistent is the policy for work that must not be left half done: it repeats every transient failure.
func insistent() retry.Policy { return retry.Policy{Attempts: 6, Retriable: errs.IsTransient} }

// uncancellable is the context for such work.
func uncancellable(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}
