package ensure

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// afterFailure does the parts of a failed call that must not depend on the rest: it revokes, and it protects what is retained.
func (co *core) afterFailure(ctx context.Context, c *call, outcome *writer.Outcome) {
	if outcome.Err == nil || outcome.Absent || c.look.HasStopped() || c.guard.isStale() || outcome.Stop == plan.AtNewRules {
		return
	}
	co.revokeAfterFailure(ctx, c, outcome)
	co.retainAfterFailure(ctx, c, outcome)
}

// retainAfterFailure stores Retain. Say that one edit adds the option and breaks the object, and the next drops the object.
func (co *core) retainAfterFailure(ctx context.Context, c *call, outcome *writer.Outcome) {
	request := co.retainRequest(c)
	goesAnyway := c.kind.IsRole() && isDenial(outcome.Err)
	if request == nil || goesAnyway || outcome.Stored != nil && !request.MayApply(outcome.Stored) {
		return
	}
	c.addTo(outcome, co.write(ctx, c, request), "it may not be retained yet")
}

// revokeAfterFailure follows a call that has failed for a lasting reason, and removes the subjects that it would have.
func (co *core) revokeAfterFailure(ctx context.Context, c *call, outcome *writer.Outcome) {
	request := co.revokeRequest(c)
	if request == nil || errors.Is(outcome.Err, errOutOfReach) {
		return
	}
	// Without a claim nothing is the caller's to revoke, and a read that failed would only turn Skipped into Failed.
	if stored := outcome.Stored; stored != nil && !c.holder.MayHold(stored) {
		return
	}
	// A binding that waits for another member or for a policy has not failed itself, whatever happened to those.
	waits := isWithheld(c, outcome.Err) || isObjection(outcome.Err)
	if errs.IsTransient(outcome.Err) && !waits || c.kind.CheckKey(c.key) != nil {
		return
	}
	// The owner will not wait for this binding (see mayBeForged), so this may be the last chance to revoke.
	if request.ForRelease && c.guard != nil && outcome.Stored != nil && c.holder.IsUnprovenOn(c.kind, outcome.Stored) {
		request.ForRelease, request.Exact = false, true
	}
	// What admission stores in place of a wanted subject is as good as wanted.
	request.Wanted = slices.Concat(request.Wanted, outcome.Substitutes)
	c.addTo(outcome, co.write(ctx, c, request), "its stale subjects are still bound")
}

// addTo adds a further write to the outcome of a call that has failed. consequence says what it means if that has failed too.
func (c *call) addTo(outcome *writer.Outcome, further writer.Outcome, consequence string) {
	outcome.Stored = cmp.Or(further.Stored, outcome.Stored)
	outcome.Conflicts += further.Conflicts
	outcome.BatchSize = max(outcome.BatchSize, further.BatchSize)
	outcome.Changes = fields.Combine(outcome.Changes, further.Changes)
	if further.Err == nil || further.Err.Error() == outcome.Err.Error() {
		return
	}
	outcome.Skip = false
	err := errs.Errorf(nil, "%w; and %s: %w", c.kind.Explain(outcome.Err), consequence, c.kind.Explain(further.Err))
	if isObjection(outcome.Err) {
		err = objection{err}
	}
	outcome.Err = err
}
