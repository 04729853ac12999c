package writer

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// retry repeats attempt as the job's policy says.
func (w *worker) retry(ctx context.Context, attempt func(context.Context) error) error {
	policy := w.first.job.retryPolicy()
	if policy.Retriable == nil {
		policy.Retriable = errs.IsRace
	}
	return policy.Do(ctx, func(ctx context.Context, n int) error {
		if n > 2 {
			w.source = unknown // we slept before this attempt, so the last read is probably stale
		}
		if !w.dryRun {
			defer w.memory.Idle(w.key)
		}
		return attempt(ctx)
	})
}

func (w *worker) attemptWithRetries(ctx context.Context, jobs []*queuedJob) (b batch, err error) {
	err = w.retry(ctx, func(ctx context.Context) (err error) {
		b, err = w.attempt(ctx, jobs)
		if errs.IsRace(err) {
			for _, entry := range b.entries {
				entry.queued.conflicts++
			}
		}
		return err
	})
	return b, err
}

// attempt plans and writes.
func (w *worker) attempt(ctx context.Context, jobs []*queuedJob) (batch, error) {
	b, err := w.prepare(ctx, func() batch { return w.planBatch(jobs) })
	switch {
	case err != nil || b.op == plan.None:
		return b, err
	case b.op == plan.Delete:
		return b, w.revokeAndDelete(ctx)
	}
	return b, w.store(ctx, &b)
}

// prepare returns a batch that can be sent. It plans on what is known of the object, and on a live read if that will not do.
func (w *worker) prepare(ctx context.Context, planBatch func() batch) (b batch, err error) {
	if err := w.amend(ctx); err != nil {
		return batch{}, err
	}
	if w.source != unknown {
		b = w.plan(planBatch)
	}
	if w.mustRead(&b) {
		if err := w.read(ctx); err != nil {
			return batch{}, err
		}
		b = w.plan(planBatch)
	}
	relabelled, err := w.relabelFor(ctx, &b)
	if relabelled {
		b = w.plan(planBatch)
	}
	return b, err
}

// store sends a batch that leaves an object, and compares the reply with it.
func (w *worker) store(ctx context.Context, b *batch) error {
	onCache := w.source == fromCache && b.patch != nil
	if err := w.dryRunFirst(ctx, b); err != nil {
		return w.unmaskRace(ctx, err, b.base, onCache)
	}
	var err error
	if b.op == plan.Recreate {
		err = w.recreate(ctx, b)
	} else {
		err = w.send(b.base, func() (client.Object, error) { return w.put(ctx, b, b.base, w.dryRun) })
	}
	if err == nil {
		return w.accept(ctx, b)
	}
	if !errs.IsRefusal(err) && !errs.IsRace(err) {
		w.noteUnanswered(b)
	}
	if b.op == plan.Recreate {
		return err
	}
	return w.unmaskRace(ctx, err, b.base, onCache)
}

// mustRead reports whether b needs to be planned on a live read.
func (w *worker) mustRead(b *batch) bool {
	switch w.source {
	case unknown:
		return true
	case confirmed:
		return false
	}
	// A write is checked against its resourceVersion, but a no-op is not, so read before reporting one. A recreate copies
	// the old object, and would lose whatever a cache's transform has trimmed from it.
	if b.op == plan.None || b.op == plan.Recreate {
		return true
	}
	return w.source == fromCache && b.needsLive()
}

// plan marks the object as being written first. A caller may leave between its plan and the write, and call again: that
// call must not be answered from the cache while the older write is still on its way.
func (w *worker) plan(planBatch func() batch) batch {
	if w.dryRun {
		return planBatch()
	}
	w.memory.Sending(w.key, "")
	b := planBatch()
	if b.op == plan.None {
		w.memory.Idle(w.key)
	}
	return b
}

// unmaskRace turns the refusal of a write on base into a Conflict if base was out of date. The server checks permissions,
// roles and patch paths before it checks the resourceVersion, and a 404 may be about the object or about its role.
func (w *worker) unmaskRace(ctx context.Context, err error, base client.Object, onCache bool) error {
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
		return err
	}
	if readErr := w.read(ctx); readErr != nil {
		if errs.IsTransient(readErr) || errors.As(readErr, new(*kube.OtherVersion)) {
			return readErr // the refusal alone would be taken for a lasting one
		}
		return err
	}
	// A cache's transform may have dropped a field that the patch took for absent.
	maybeTrimmed := onCache && base != nil && apierrors.IsInvalid(err)
	if maybeTrimmed || object.Version(w.stored) != object.Version(base) {
		return w.first.job.Kind.Conflict(w.key.Object, "it changed before the write")
	}
	return err
}
