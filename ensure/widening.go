package ensure

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/internal/writer"
)

// Roles are written before bindings. So one edit that widens a role and drops a subject would give that subject the new
// rules: for a moment, or for good if the binding then fails.

// widening is what one Sync does before some of its roles gain rules.
type widening struct {
	*syncRun
	roles sets.Set[kinds.Key]
	// waits says why a role must wait, and unread holds the namespaces in which a binding could not be read.
	waits  map[kinds.Key]error
	unread sets.Set[string]
	self   *authenticationv1.UserInfo
	// wanted is built when it is first needed.
	wanted sets.Set[grant]
}

// grant is a subject that an added binding gives a role: in a namespace, or everywhere if that is empty.
type grant struct {
	role      kinds.Key
	namespace string
	subject   subject.ID
}

// revokeAhead takes the unwanted subjects and bindings off roles that are about to gain rules. It returns why a role must
// wait, by its key.
func (r *syncRun) revokeAhead(ctx context.Context, roles sets.Set[kinds.Key]) map[kinds.Key]error {
	w := widening{syncRun: r, roles: roles, waits: map[kinds.Key]error{}, unread: sets.New[string]()}
	for role := range roles {
		w.holdUp(role, r.cleanup.bindingsUnknown)
	}
	w.judgeAhead(ctx)
	w.self = r.cleanup.operator(ctx)
	for calls := range slices.Chunk(r.bindingCalls(), max(1, r.cleanup.pool.limit)) {
		for i, stored := range w.read(ctx, calls) {
			switch c := calls[i]; {
			case stored == nil || !roles.Has(roleOf(c, stored)):
			case c.intent == releasing:
				w.releaseAhead(ctx, c, stored)
			default:
				w.pruneAhead(ctx, r.byKey[c.objectKey()], stored)
			}
		}
		r.cleanup.pool.wait()
	}
	return w.waits
}

// holdUp makes role wait, unless cause is nil.
func (w *widening) holdUp(role kinds.Key, cause error) {
	if cause != nil && w.waits[role] == nil {
		w.waits[role] = errs.Errorf(nil, "it gains no rules while subjects that are no longer wanted may be bound to it: %w", cause)
	}
}

// read returns the binding of each call, or nil.
func (w *widening) read(ctx context.Context, calls []*call) []client.Object {
	stored := make([]client.Object, len(calls))
	for i, c := range calls {
		var err error
		w.cleanup.pool.start(ctx, func(ctx context.Context) { stored[i], err = w.core.get(ctx, c) }, func() { w.noteReadError(c, err) })
	}
	w.cleanup.pool.wait()
	return stored
}

// noteReadError holds up every role that the binding may refer to.
func (w *widening) noteReadError(c *call, err error) {
	if err == nil || w.unread.Has(c.key.Namespace) {
		return
	}
	if !w.cleanup.isHeld(c.objectKey()) && !errs.IsTransient(err) {
		return
	}
	w.unread.Insert(c.key.Namespace)
	cause := c.failed(err).Err
	for role := range w.roles {
		if role.Object.Namespace == "" || role.Object.Namespace == c.key.Namespace {
			w.holdUp(role, cause)
		}
	}
}

// bindingCalls returns the calls of the bindings that the Set holds and no longer wants, and then of those that it adds.
func (r *syncRun) bindingCalls() (calls []*call) {
	for _, c := range r.cleanup.calls {
		if c.kind.IsBinding() {
			calls = append(calls, c)
		}
	}
	for _, m := range r.members {
		c := &m.call
		if c.kind.IsBinding() && !m.keep && !m.denied && m.sameAs == nil && r.core.canReach(c) {
			calls = append(calls, c)
		}
	}
	return calls
}

// releaseAhead releases an unwanted binding. One that somebody still relies on only loses its other subjects, and goes in
// its turn: it has been renamed and its successor is not there yet, or it is the operator's own.
func (w *widening) releaseAhead(ctx context.Context, c *call, stored client.Object) {
	c.listed = stored
	role, in, bound := roleOf(c, stored), subject.In(c.key.Namespace), c.kind.Read(stored).Subjects
	relying, _ := fields.WithoutItems(bound, func(s rbacv1.Subject) bool {
		isOperator := w.self != nil && in.Binds([]rbacv1.Subject{s}, w.self.Username, w.self.Groups)
		return !isOperator && !w.isWanted(role, c.key.Namespace, in.ID(s))
	})
	// An adopted binding has no claim, under which it could lose only some.
	if len(relying) == 0 || len(relying) < len(bound) && !c.holder.MayHold(stored) {
		w.cleanup.startRelease(ctx, c)
		w.cleanup.pool.then(func() { w.holdUp(role, w.cleanup.finished[c]) })
		return
	}
	w.writeAhead(ctx, c, role, &plan.Revoke{Target: w.core.target(c), Wanted: relying, Exact: true})
}

// isWanted reports whether an added binding gives the subject that role in namespace, or everywhere.
func (w *widening) isWanted(role kinds.Key, namespace string, id subject.ID) bool {
	if w.wanted == nil {
		w.wanted = grantsOf(w.members)
	}
	return w.wanted.Has(grant{role, namespace, id}) || w.wanted.Has(grant{role, "", id})
}

func grantsOf(members []*member) sets.Set[grant] {
	grants := sets.New[grant]()
	for _, m := range members {
		c := &m.call
		if !c.kind.IsBinding() || c.desired == nil || c.opts.flags.has(metadataOnly) || m.denied || m.sameAs != nil {
			continue
		}
		role := roleOf(c, c.desired)
		for _, s := range c.kind.Read(c.desired).Subjects {
			grants.Insert(grant{role, c.key.Namespace, subject.In(c.key.Namespace).ID(s)})
		}
	}
	return grants
}

// pruneAhead removes the stale subjects of a wanted binding.
func (w *widening) pruneAhead(ctx context.Context, m *member, stored client.Object) {
	c := &m.call
	role, request := roleOf(c, stored), w.core.revokeRequest(c)
	switch {
	case request == nil:
		// A member that cannot be understood is left as it is, with subjects that may not be wanted.
		if m.err != nil && plan.Decide(&plan.Revoke{Target: w.core.target(c), Wanted: m.mayWant}, stored).Op != plan.None {
			w.cleanup.pool.then(func() { w.holdUp(role, c.failed(m.err).Err) })
		}
	case !c.holder.MayHold(stored) || roleOf(c, c.desired) == role:
		w.writeAhead(ctx, c, role, request)
	default: // it is to have another role, so none of its subjects is wanted for this one
		w.ensure(ctx, m, false, func(outcome *writer.Outcome) {
			w.finish(ctx, m, outcome)
			now := outcome.Stored
			revoked := outcome.Absent || now != nil && (roleOf(c, now) != role || len(c.kind.Read(now).Subjects) == 0)
			if !revoked {
				w.holdUp(role, m.result.Err)
			}
		})
	}
}

func (w *widening) writeAhead(ctx context.Context, c *call, role kinds.Key, request *plan.Revoke) {
	var outcome writer.Outcome
	w.cleanup.start(ctx, c, func(ctx context.Context) { outcome = w.core.write(ctx, c, request) }, func() {
		if len(outcome.Changes) > 0 {
			c.revokedAhead, c.listed = &outcome, nil
		}
		if outcome.Err != nil {
			w.holdUp(role, c.failed(outcome.Err).Err)
		}
	})
}
