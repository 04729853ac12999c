package ensure

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/writer"
)

// A revocation does not depend on an addition. This file has the two ways in which it otherwise would: a binding whose
// write fails as a whole, and a role that gains rules while subjects that are about to go are still bound to it.

// revokeDespite follows a call that has failed for a lasting reason, and removes the subjects that it would have.
func (co *core) revokeDespite(ctx context.Context, c *call, failure *writer.Outcome) {
	request := co.revokeRequest(c)
	if request == nil || failure.Absent || ctx.Err() != nil || c.guard.isStale() {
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

// revokeAhead takes the unwanted subjects and bindings off roles that are about to gain rules. It returns why a role must
// wait, by its key.
func (r *syncRun) revokeAhead(ctx context.Context, roles sets.Set[kinds.Key]) map[kinds.Key]error {
	waits := map[kinds.Key]error{}
	holdUp := func(role kinds.Key, cause error) {
		if roles.Has(role) && waits[role] == nil {
			waits[role] = errs.Errorf(nil, "it gains no rules while subjects that are no longer wanted may be bound to it: %w", cause)
		}
	}
	if cause := r.cleanup.bindingsUnknown; cause != nil {
		for role := range roles {
			holdUp(role, cause)
		}
	}
	for _, c := range r.bindingCalls() {
		stored, err := r.core.get(ctx, c)
		if err != nil {
			for role := range roles {
				holdUp(role, c.failed(err).Err)
			}
		}
		if stored == nil {
			continue
		}
		role := kinds.RoleOf(c.kind.Read(stored).RoleRef, c.key.Namespace)
		if !roles.Has(role) {
			continue
		}
		if err := r.revokeAheadFrom(ctx, c, stored); err != nil {
			holdUp(role, err)
		}
	}
	return waits
}

// bindingCalls returns the calls of the bindings that the Set holds and no longer wants, and then of those that it adds.
func (r *syncRun) bindingCalls() (calls []*call) {
	for _, c := range r.cleanup.calls {
		if c.kind.IsBinding() {
			calls = append(calls, c)
		}
	}
	for _, m := range r.members {
		if m.call.kind.IsBinding() && !m.keep && m.sameAs == nil {
			calls = append(calls, &m.call)
		}
	}
	return calls
}

func (r *syncRun) revokeAheadFrom(ctx context.Context, c *call, stored client.Object) error {
	if c.intent == releasing {
		c.listed = stored
		return r.cleanup.releaseOne(ctx, c)
	}
	m := r.byKey[c.objectKey()]
	request := r.core.revokeRequest(c)
	if request == nil {
		if m.err == nil || stored.GetAnnotations()[c.holder.ClaimKey] == "" {
			return nil
		}
		return c.failed(m.err).Err // nobody can tell which of its subjects are wanted
	}
	m.revokedAhead = r.core.write(ctx, c, request)
	if m.revokedAhead.Err != nil {
		return c.failed(m.revokedAhead.Err).Err
	}
	return nil
}
