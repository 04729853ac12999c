package ensure

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/internal/writer"
)

// This file is what a denial does to a Set: what grants access goes, and all else stays. A member that is not written is
// judged as stored, or whoever can break a spec could keep a grant for ever.

// police prepares a Sync in which some member has policies. Then all are judged: a binding goes with its denied role.
func (r *syncRun) police(opts *settings) {
	if !slices.ContainsFunc(r.members, func(m *member) bool { return m.call.isPoliced() }) {
		return
	}
	roles := &roleSource{core: r.core, opts: opts, members: r.byKey}
	for _, m := range r.members {
		m.call.roles = roles
	}
}

// judgeKept starts the judging of a kept member, which gets a Result unless it is left as it is.
func (r *syncRun) judgeKept(ctx context.Context, m *member) {
	m.judged = true
	if !m.call.grantsOrIsGranted() && !r.cleanup.isHeld(m.call.objectKey()) {
		return // a denial would revoke nothing, and looking for an absent object costs a request
	}
	var outcome writer.Outcome
	r.cleanup.start(ctx, &m.call, func(ctx context.Context) {
		outcome = writer.Outcome{}
		r.judgeStored(ctx, m, &outcome)
	}, func() {
		if outcome.Err != nil {
			r.finish(ctx, m, &outcome)
			r.keptResults = append(r.keptResults, m.result)
		}
	})
}

// judgeStored follows the write of a member, or stands in for it, and adds to its outcome.
func (r *syncRun) judgeStored(ctx context.Context, m *member, outcome *writer.Outcome) {
	c := m.call
	c.kind, c.desired = c.kind.Whole(), nil
	unwritten := m.keep || outcome.Err != nil && c.grantsOrIsGranted()
	mayBindDenied := len(r.deniedAccounts) > 0 && c.kind.IsBinding()
	if !unwritten && !mayBindDenied {
		return
	}
	if isDenial(outcome.Err) || c.look.HasStopped() || c.guard.isStale() {
		return
	}
	stored, err := outcome.Stored, error(nil)
	if c.kind != m.call.kind {
		stored, c.listed, c.live = nil, nil, true
	}
	if stored == nil && !outcome.Absent && r.core.canReach(&c) {
		stored, err = r.core.get(ctx, &c)
	}
	switch {
	case err != nil:
		outcome.Err = cmp.Or(outcome.Err, error(objection{couldNotTell(c.kind.Explain(err))}))
		return
	case c.kind == kinds.ServiceAccount: // a subject outlives its account, and may be a stranger's
		stored = cmp.Or(stored, c.kind.Blank(c.key))
	case stored == nil || !c.holder.MayHold(stored) && !c.holder.Controls(stored) && !r.cleanup.isHeld(c.objectKey()):
		return
	}
	if unwritten {
		err = r.core.judgeOf(&c).ask(ctx, stored)
	}
	if isDenial(err) && outcome.Err != nil && !m.keep {
		err = objection{errs.Errorf(nil, "%w; and as it is stored, %w", c.kind.Explain(outcome.Err), err)}
	}
	if isDenial(err) || outcome.Err == nil && err != nil {
		outcome.Err, outcome.Skip = err, false
	}
	if mayBindDenied && !isDenial(err) {
		r.revokeDeniedAccounts(ctx, &c, stored, m.lostSubject != nil, outcome)
	}
}

func (c *call) grantsOrIsGranted() bool {
	return c.kind.Stage() == kinds.Identities || c.kind.Stage() == kinds.Bindings
}

// canReach is false for a member that no request can be about.
func (co *core) canReach(c *call) bool {
	return c.kind.CheckKey(c.key) == nil && co.client.ListsIn(c.key.Namespace)
}

// revokeDeniedAccounts is for a binding whose own write has not pruned them: it is kept, could not be understood, or was
// bound to them before it had a record. They need no record if it was added with one of them, and is the Set's alone.
func (r *syncRun) revokeDeniedAccounts(ctx context.Context, c *call, stored client.Object, askedFor bool, outcome *writer.Outcome) {
	wanted, cause := r.withoutDeniedAccounts(c, c.kind.Read(stored).Subjects)
	if cause == nil {
		return
	}
	revocation := r.core.write(ctx, c, &plan.Revoke{Target: r.core.target(c), Wanted: wanted, Exact: askedFor})
	if revocation.Err != nil {
		cause = errs.Errorf(nil, "%w; but it is still bound: %w", cause, c.kind.Explain(revocation.Err))
	} else if len(revocation.Changes) == 0 {
		return // somebody else has bound it
	}
	outcome.Changes = fields.Combine(outcome.Changes, revocation.Changes)
	outcome.Stored = cmp.Or(revocation.Stored, outcome.Stored)
	outcome.Err, outcome.Skip = cmp.Or(outcome.Err, cause), false
}

// withoutDeniedAccounts also returns why a subject is left out, if one is.
func (r *syncRun) withoutDeniedAccounts(c *call, subjects []rbacv1.Subject) (rest []rbacv1.Subject, cause error) {
	rest, _ = fields.WithoutItems(subjects, func(s rbacv1.Subject) bool {
		account := r.deniedAccounts[subject.In(c.key.Namespace).ID(s)]
		if account != nil && cause == nil {
			cause = errs.Errorf(nil, "a subject is left out: %w", account.result.Err)
		}
		return account != nil
	})
	return rest, cause
}

// unwantDeniedAccounts takes them out of the desired bindings, so that each way of pruning removes them.
func (r *syncRun) unwantDeniedAccounts() {
	if len(r.deniedAccounts) == 0 {
		return
	}
	for _, m := range r.members {
		c := &m.call
		request, ok := c.request.(*plan.Ensure)
		if !ok || !c.kind.IsBinding() {
			continue
		}
		f := c.kind.Read(c.desired)
		if f.Subjects, m.lostSubject = r.withoutDeniedAccounts(c, f.Subjects); m.lostSubject != nil {
			c.desired = c.kind.With(c.desired, f)
			request.Desired = c.desired
		}
	}
}

// noteDenial runs when m has its Result.
func (r *syncRun) noteDenial(m *member) {
	c := &m.call
	m.denied = true
	switch k := c.kind.Whole(); {
	case k == kinds.ServiceAccount:
		if r.deniedAccounts == nil {
			r.deniedAccounts = map[subject.ID]*member{}
		}
		r.deniedAccounts[subject.ID{Kind: rbacv1.ServiceAccountKind, Namespace: c.key.Namespace, Name: c.key.Name}] = m
	case (k.IsRole() || k.IsBinding()) && r.core.canReach(c):
		// Also if no list has shown it: a cache may lag, or filter by a label that somebody has taken off.
		r.cleanup.addDenied(c)
	}
}

// judgeGaining judges a role that waits to gain rules as it would then be stored, before its bindings are judged by it.
func (r *syncRun) judgeGaining(ctx context.Context, m *member, outcome *writer.Outcome) {
	if err := r.core.judgeOf(&m.call).ask(ctx, m.wouldStore(outcome.Stored)); isDenial(err) {
		outcome.Err, outcome.Stop = err, plan.NotStopped
	}
}

// judgeAhead judges the bindings of roles that are about to gain rules, so that a denied one is gone by then.
func (w *widening) judgeAhead(ctx context.Context) {
	for _, m := range w.members {
		c := m.call
		c.kind = c.kind.Whole()
		if !c.isPoliced() || !c.kind.IsBinding() || m.sameAs != nil || !w.core.canReach(&c) {
			continue
		}
		stored, err := w.core.get(ctx, &c)
		if w.noteReadError(&c, err); stored == nil || !w.roles.Has(roleOf(&c, stored)) {
			continue
		}
		if _, isWhole := c.request.(*plan.Ensure); isWhole && m.err == nil {
			if err := w.core.judgeOf(&c).ask(ctx, m.wouldStore(stored)); isDenial(err) {
				w.finish(ctx, m, &writer.Outcome{Stored: stored, Err: err})
			}
			continue
		}
		// The others gain no subject, so they can have their turn now.
		if m.keep {
			w.judgeKept(ctx, m)
		} else {
			w.ensure(ctx, m, false, func(outcome *writer.Outcome) { w.finish(ctx, m, outcome) })
		}
		w.cleanup.pool.wait()
		if now := m.result.stored; !m.denied && m.result.Err != nil && w.bindsDeniedAccount(&c, cmp.Or(now, stored)) {
			w.holdUp(roleOf(&c, stored), m.result.Err)
		}
	}
}

func (r *syncRun) bindsDeniedAccount(c *call, binding client.Object) bool {
	_, cause := r.withoutDeniedAccounts(c, c.kind.Read(binding).Subjects)
	return cause != nil
}
