package writer

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// Admission may store something else than was sent: a webhook lower-cases a subject, puts a removed one back, or strips
// a label. The reply is the truth. A job whose change was altered fails, and writes again only after a dry run has shown
// that this would achieve something. Otherwise each reconcile would write, and the write would bring the next reconcile.

// errWouldBeAltered says that a dry run has shown a batch to be contested still. Its entries have the details.
var errWouldBeAltered = errs.Errorf(errs.ErrContested, "admission alters it")

// dryRunFirst makes a dry run of a batch that has a contested change in it.
func (w *worker) dryRunFirst(ctx context.Context, b *batch) error {
	if !slices.ContainsFunc(b.entries, w.wasContested) {
		return nil
	}
	var reply client.Object
	var err error
	if b.op != plan.Recreate {
		reply, err = w.put(ctx, b, b.base, true)
	} else {
		// Under its own name, the replacement of an object would be told AlreadyExists, without a reply to look at.
		renamed := object.Copy(b.next)
		renamed.SetGenerateName(renamed.GetName())
		renamed.SetName("")
		reply, err = w.client.Create(ctx, w.first.job.Kind, renamed, w.options(true), b.base)
	}
	if err != nil || !b.canReview(reply) {
		return err
	}
	b.review(reply)
	for _, entry := range b.entries {
		known := w.history.contested[entry.target().RecordKey]
		distrustsDryRun := time.Since(w.history.dryRunWasWrongAt) < longestDelay && w.wasContested(entry)
		if distrustsDryRun {
			known.presume(entry)
		}
		if entry.contested() && !known.achievesSomething(entry, b.base, reply, distrustsDryRun) {
			return errWouldBeAltered
		}
	}
	return nil
}

// accept deals with the reply to a batch that has been stored.
func (w *worker) accept(ctx context.Context, b *batch) error {
	reply := w.reply
	foreseen := b.countAltered()
	contested := b.canReview(reply) && b.review(reply)
	if w.dryRun {
		return nil
	}
	if b.countAltered() > foreseen && slices.ContainsFunc(b.entries, w.isContestedAgain) {
		w.history.dryRunWasWrongAt = time.Now()
	}
	w.dropUnanswered(b.base)
	for _, entry := range b.entries {
		w.noteContested(entry)
		if entry.contested() {
			w.addAmendment(pendingAmendment{amend: b.amendment(entry, true)})
		}
	}
	if !contested {
		return nil
	}
	// The callers' contexts may end now, and must not leave a grant behind that nobody knows of.
	ctx, cancel := uncancellable(ctx)
	defer cancel()
	// A recreated ConfigMap or Secret carries others' data, which is not ours to delete.
	recreatedFromDesired := b.op == plan.Recreate && w.first.job.Kind.Body != kinds.Data
	isOurs := b.base == nil || recreatedFromDesired
	if isOurs && slices.ContainsFunc(b.entries, func(e *batchEntry) bool { return e.lostClaim }) {
		return w.undoCreate(ctx, b, reply)
	}
	// If this fails, the amendments are kept for the next job.
	_ = insistent().Do(ctx, func(ctx context.Context, _ int) error { return w.amend(ctx) })
	return nil
}

// undoCreate deletes an object that was stored without its claim.
func (w *worker) undoCreate(ctx context.Context, b *batch, created client.Object) error {
	err := insistent().Do(ctx, func(ctx context.Context, attempt int) error {
		if attempt > 1 {
			if err := w.read(ctx); err != nil {
				return err
			}
		}
		if w.stored == nil || w.stored.GetUID() != created.GetUID() {
			return nil
		}
		return w.revokeAndDelete(ctx)
	})
	if err != nil {
		return errs.Errorf(errs.ErrContested, "admission has stripped its claim, so no clean-up will find it, and deleting it again failed (%v): delete it by hand", err)
	}
	b.undone = true
	w.setAmendments(nil)
	if slices.ContainsFunc(b.entries, func(e *batchEntry) bool { return !e.lostClaim }) && len(b.entries) > 1 {
		return errWouldBeAltered // the others may get through alone
	}
	return nil
}
