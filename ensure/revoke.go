package ensure

import (
	"cmp"
	"context"
	"slices"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/writer"
)

// revokeIfFailed follows a call that has failed for a lasting reason, and removes the subjects that it would have: a
// revocation does not depend on an addition.
func (co *core) revokeIfFailed(ctx context.Context, c *call, outcome *writer.Outcome) {
	if outcome.Err == nil || c.look.HasStopped() {
		return
	}
	request := co.revokeRequest(c)
	if request == nil || outcome.Absent || c.guard.isStale() {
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
	// What admission stores in place of a wanted subject is as good as wanted.
	request.Wanted = slices.Concat(request.Wanted, outcome.Substitutes)
	revocation := co.write(ctx, c, request)
	outcome.Stored = cmp.Or(revocation.Stored, outcome.Stored)
	outcome.Conflicts += revocation.Conflicts
	outcome.BatchSize = max(outcome.BatchSize, revocation.BatchSize)
	outcome.Changes = fields.Combine(outcome.Changes, revocation.Changes)
	if revocation.Err != nil && revocation.Err.Error() != outcome.Err.Error() {
		outcome.Skip = false
		err := errs.Errorf(nil, "%w; and its stale subjects are still bound: %w", c.kind.Explain(outcome.Err), c.kind.Explain(revocation.Err))
		if isObjection(outcome.Err) {
			err = objection{err}
		}
		outcome.Err = err
	}
}
