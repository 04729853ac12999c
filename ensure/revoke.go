package ensure

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/writer"
)

// revokeDespite follows a call that has failed for a lasting reason, and removes the subjects that it would have: a
// revocation does not depend on an addition.
func (co *core) revokeDespite(ctx context.Context, c *call, failure *writer.Outcome) {
	request := co.revokeRequest(c)
	if request == nil || failure.Absent || c.guard.isStale() {
		return
	}
	// A binding that waits for another member has not failed itself, whatever happened to that one.
	if errs.IsTransient(failure.Err) && !isWithheld(c, failure.Err) || c.kind.CheckKey(c.key) != nil {
		return
	}
	// What admission stores in place of a wanted subject is as good as wanted.
	request.Wanted = slices.Concat(request.Wanted, failure.Substitutes)
	revocation := co.write(ctx, c, request)
	failure.Stored = cmp.Or(revocation.Stored, failure.Stored)
	failure.Conflicts += revocation.Conflicts
	failure.BatchSize = max(failure.BatchSize, revocation.BatchSize)
	failure.Changes = mergeChanges(failure.Changes, revocation.Changes)
	if revocation.Err != nil && revocation.Err.Error() != failure.Err.Error() {
		failure.Skip = false
		failure.Err = errs.Errorf(nil, "%w; and its stale subjects are still bound: %w", c.kind.Explain(failure.Err), c.kind.Explain(revocation.Err))
	}
}

// mergeChanges lists the changes of two writes on one object, each entry once.
func mergeChanges(first, second []fields.Change) []fields.Change {
	listed := sets.New[string]()
	for _, change := range first {
		listed.Insert(change.ID())
	}
	second, _ = fields.WithoutItems(second, func(change fields.Change) bool { return listed.Has(change.ID()) })
	return slices.Concat(first, second)
}
