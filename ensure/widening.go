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
)

// Roles are written before bindings. So one edit that widens a role and drops a subject would give that subject the new
// rules: for a moment, or for good if the binding then fails.

// revokeAhead takes the unwanted subjects and bindings off roles that are about to gain rules. It returns why a role must
// wait, by its key.
func (r *syncRun) revokeAhead(ctx context.Context, roles sets.Set[kinds.Key]) map[kinds.Key]error {
	waits := map[kinds.Key]error{}
	holdUp := func(role kinds.Key, cause error) {
		if cause != nil && waits[role] == nil {
			waits[role] = errs.Errorf(nil, "it gains no rules while subjects that are no longer wanted may be bound to it: %w", cause)
		}
	}
	for role := range roles {
		holdUp(role, r.cleanup.bindingsUnknown)
	}
	self := r.cleanup.operator(ctx)
	for _, c := range r.bindingCalls() {
		stored, err := r.core.get(ctx, c)
		if _, held := r.cleanup.held[c.objectKey()]; err != nil && (held || errs.IsTransient(err)) {
			for role := range roles {
				if role.Object.Namespace == "" || role.Object.Namespace == c.key.Namespace {
					holdUp(role, c.failed(err).Err)
				}
			}
		}
		if stored == nil || !roles.Has(roleOf(c, stored)) {
			continue
		}
		if c.intent == releasing {
			holdUp(roleOf(c, stored), r.releaseAhead(ctx, c, stored, self))
		} else {
			holdUp(roleOf(c, stored), r.pruneAhead(ctx, r.byKey[c.objectKey()], stored))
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
		c := &m.call
		if c.kind.IsBinding() && !m.keep && m.sameAs == nil && c.kind.CheckKey(c.key) == nil && r.core.client.ListsIn(c.key.Namespace) {
			calls = append(calls, c)
		}
	}
	return calls
}

// releaseAhead releases an unwanted binding. One that somebody still relies on only loses its other subjects, and goes in
// its turn: it has been renamed and its successor is not there yet, or it is the operator's own.
func (r *syncRun) releaseAhead(ctx context.Context, c *call, stored client.Object, self *authenticationv1.UserInfo) error {
	c.listed = stored
	in, bound := subject.In(c.key.Namespace), c.kind.Read(stored).Subjects
	wanted := r.subjectsWantedFor(roleOf(c, stored), c.key.Namespace)
	relying, _ := fields.WithoutItems(bound, func(s rbacv1.Subject) bool {
		one := []rbacv1.Subject{s}
		return !wanted.Has(in.ID(s)) && (self == nil || !in.Binds(one, self.Username, self.Groups))
	})
	// An adopted binding has no claim, under which it could lose only some.
	if len(relying) == 0 || len(relying) < len(bound) && !c.holder.MayHold(stored) {
		return r.cleanup.releaseOne(ctx, c)
	}
	return r.writeAhead(ctx, c, &plan.Revoke{Target: r.core.target(c), Wanted: relying, Exact: true})
}

// subjectsWantedFor returns whom the added bindings give role in namespace, or everywhere.
func (r *syncRun) subjectsWantedFor(role kinds.Key, namespace string) sets.Set[subject.ID] {
	wanted := sets.New[subject.ID]()
	for _, m := range r.members {
		c := &m.call
		if !c.kind.IsBinding() || c.desired == nil || c.opts.flags.has(metadataOnly) || !slices.Contains([]string{"", namespace}, c.key.Namespace) {
			continue
		}
		if roleOf(c, c.desired) == role {
			for _, s := range c.kind.Read(c.desired).Subjects {
				wanted.Insert(subject.In(c.key.Namespace).ID(s))
			}
		}
	}
	return wanted
}

// pruneAhead removes the stale subjects of a wanted binding.
func (r *syncRun) pruneAhead(ctx context.Context, m *member, stored client.Object) error {
	c := &m.call
	held := c.holder.MayHold(stored)
	request := r.core.revokeRequest(c)
	switch {
	case request == nil:
		// A member that cannot be understood is left as it is, with subjects that may not be wanted.
		if m.err != nil && plan.Decide(&plan.Revoke{Target: r.core.target(c), Wanted: m.mayWant}, stored).Op != plan.None {
			return c.failed(m.err).Err
		}
		return nil
	case !held || roleOf(c, c.desired) == roleOf(c, stored):
		return r.writeAhead(ctx, c, request)
	}
	// It is to have another role, so none of its subjects is wanted for this one.
	start := c.opts.now()
	outcome := r.ensure(ctx, m, false)
	r.finish(ctx, m, &outcome, start)
	if now := outcome.Stored; outcome.Absent || now != nil && (roleOf(c, now) != roleOf(c, stored) || len(c.kind.Read(now).Subjects) == 0) {
		return nil
	}
	return m.result.Err
}

func (r *syncRun) writeAhead(ctx context.Context, c *call, request *plan.Revoke) error {
	outcome := r.core.write(ctx, c, request)
	if len(outcome.Changes) > 0 {
		c.revokedAhead, c.listed = &outcome, nil
	}
	if outcome.Err != nil {
		return c.failed(outcome.Err).Err
	}
	return nil
}
