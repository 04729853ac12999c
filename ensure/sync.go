package ensure

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/internal/writer"
)

// Sync ensures the Set's members, and releases what this manager, owner and scope hold and no longer want. It returns a
// Result for each added member, in the order of adding; then one for each kept member that it takes over from a former
// owner, or that [Allow] objects to; and then one for each release. If the owner is being deleted, Sync is [Ensurer.Finalize], whatever was added.
//
// A member that cannot be identified (nil, unnamed, of a kind outside [Manages]) fails the Sync, which then only
// revokes what [Allow] denies. Any other failure is that member's alone: it is Failed and not pruned, and the errors are joined. A binding that fails
// still loses its stale subjects. A member that is terminating, or whose namespace is, is Skipped. A transient error
// (conflict, timeout, 429, 5xx) postpones pruning in its namespace. Members that name one object count as one if they are
// alike, and otherwise fail.
//
// Sync writes Namespaces and CRDs; then ServiceAccounts and roles; then bindings; then the rest. Before a role gains
// rules, its stale subjects and bindings go. A binding whose role is in the Set, and failed or is foreign, is not created
// and gains no subject. A ServiceAccount in that state is not bound, and gets no token Secret.
//
// [Ensurer.FinalizerName] goes on the owner if garbage collection might not cover a member. If the owner that was given
// to For was current, it gets the new finalizers and resourceVersion, so that a status update can follow.
func (s *Set) Sync(ctx context.Context) ([]Result, error) {
	h, managed, err := s.ensurer.prepareOwner(s.settings())
	if err != nil {
		return nil, err
	}
	co := s.ensurer.core
	if s.opts.owner.GetDeletionTimestamp() != nil {
		return co.finalize(ctx, s.opts, h, managed)
	}
	h.Scope, h.ScopeHash = s.scopeName(), claim.Hash(s.scopeName())
	h.Formers = co.formersOf(h, s.opts.formers)
	members, byKey, err := s.prepare(h, managed)
	if err != nil && len(s.opts.policies) > 0 {
		run := syncRun{core: co, cleanup: newCleanup(co, s.opts, h, managed.withSettings(s.opts), nil)}
		results, revokeErr := run.revokeDenied(ctx, s.opts)
		return results, errors.Join(err, revokeErr)
	}
	if err != nil {
		return nil, err
	}
	s.ensurer.reach.noteSync(s.opts)
	run := syncRun{
		core: co, members: members, byKey: byKey,
		cleanup:   newCleanup(co, s.opts, h, managed.withSettings(s.opts), byKey),
		finalizer: ownerFinalizer{core: co, opts: s.opts, holder: h, managed: managed},
	}
	run.police(s.opts)
	results, err := run.sync(ctx)
	for _, m := range members {
		co.recycle(m.call.request)
	}
	if err == nil && !run.cleanup.guard.isStale() {
		err = co.dropFormerFinalizers(ctx, s.opts, h, managed, results)
	}
	return results, err
}

// syncRun is one Sync.
type syncRun struct {
	core      *core
	members   []*member
	byKey     map[kinds.Key]*member
	cleanup   *cleanup
	finalizer ownerFinalizer
	// unusable holds the members that nothing may rely on, and nil for kept ones that have been found usable.
	unusable map[kinds.Key]*Result
	// deniedAccounts holds the ServiceAccounts that policies have refused, and keptResults what they say of kept members.
	deniedAccounts map[subject.ID]*member
	keptResults    []Result
}

func (r *syncRun) sync(ctx context.Context) ([]Result, error) {
	defer r.cleanup.pool.abandon()
	for _, m := range r.members {
		m.call.guard = r.cleanup.guard
	}
	r.cleanup.findHeld(ctx, false)
	if err := r.cleanup.guard.checkListed(ctx, r.cleanup.held); err != nil {
		return r.failAll(ctx, err)
	}
	takenOver := r.takeOverKept(ctx)
	for stage := kinds.Containers; stage <= kinds.Rest; stage++ {
		r.ensureStage(ctx, stage)
	}
	var finalizerErr error
	if !r.cleanup.guard.isStale() {
		finalizerErr = r.finalizer.settle(ctx, r.members, r.cleanup.held)
	}
	r.cleanup.noteMembers(ctx, r.members)
	r.cleanup.release(ctx)
	results := append(r.memberResults(ctx), slices.Concat(takenOver, r.keptResults, r.cleanup.results)...)
	return results, joinFailures(results, append(r.cleanup.errs, finalizerErr))
}

// failAll ends a Sync that may write nothing.
func (r *syncRun) failAll(ctx context.Context, err error) ([]Result, error) {
	for _, m := range r.members {
		if !m.keep && m.sameAs == nil {
			r.finish(ctx, m, &writer.Outcome{Err: err})
		}
	}
	results := r.memberResults(ctx)
	return results, cmp.Or(joinFailures(results, nil), err)
}

func (r *syncRun) memberResults(ctx context.Context) []Result {
	results := make([]Result, 0, len(r.members))
	for _, m := range r.members {
		switch first := m.sameAs; {
		case m.keep:
			continue
		case first != nil && first.keep:
			m.result = m.call.failed(first.err)
			m.call.report(ctx, &m.result)
		case first != nil: // one write is logged once
			m.result = first.result
			for _, observe := range m.call.opts.observers {
				observe(ctx, m.result)
			}
		}
		results = append(results, m.result)
	}
	return results
}

func (r *syncRun) ensureStage(ctx context.Context, stage kinds.Stage) {
	var gaining []*member
	for _, m := range r.members {
		if m.sameAs != nil || m.call.kind.Stage() != stage {
			continue
		}
		if m.keep && !m.judged && m.call.isPoliced() {
			r.judgeKept(ctx, m)
		}
		if m.keep || m.result.Operation != "" {
			continue
		}
		r.ensure(ctx, m, true, func(outcome *writer.Outcome) {
			if errors.Is(outcome.Err, plan.ErrNewRules) {
				gaining = append(gaining, m)
			} else {
				r.finish(ctx, m, outcome)
			}
		})
	}
	r.cleanup.pool.wait()
	if stage == kinds.Identities {
		r.unwantDeniedAccounts()
	}
	if len(gaining) == 0 {
		return
	}
	roles := sets.New[kinds.Key]()
	for _, m := range gaining {
		roles.Insert(m.call.objectKey())
	}
	waits := r.revokeAhead(ctx, roles)
	for _, m := range gaining {
		if err := waits[m.call.objectKey()]; err != nil {
			r.cleanup.pool.then(func() { r.finish(ctx, m, &writer.Outcome{Err: err}) })
		} else {
			r.ensure(ctx, m, false, func(outcome *writer.Outcome) { r.finish(ctx, m, outcome) })
		}
	}
	r.cleanup.pool.wait()
}

// ensure starts the write of m, and has finish called in its turn.
func (r *syncRun) ensure(ctx context.Context, m *member, stopAtNewRules bool, finish func(*writer.Outcome)) {
	c := &m.call
	err := cmp.Or(c.guard.err(), m.err)
	if err == nil {
		err = r.finalizer.before(ctx, c, &r.cleanup.pool)
	}
	if request, ok := c.request.(*plan.Ensure); ok && err == nil {
		request.Withheld = r.withheld(ctx, c)
		if m.lostSubject != nil && len(c.kind.Read(c.desired).Subjects) == 0 {
			request.Withheld = &plan.Withheld{Err: m.lostSubject}
		}
		request.StopAtNewRules = stopAtNewRules && c.kind.IsRole() && !c.opts.flags.has(dryRun) && r.hasBindings()
	}
	var outcome writer.Outcome
	r.cleanup.start(ctx, c, func(ctx context.Context) {
		if err == nil {
			outcome = r.core.write(ctx, c, c.request)
		} else {
			outcome = writer.Outcome{Err: err}
		}
		r.core.revokeIfFailed(ctx, c, &outcome)
		if c.isPoliced() && !errors.Is(outcome.Err, plan.ErrNewRules) {
			r.judgeStored(ctx, m, &outcome)
			outcome.Err = cmp.Or(outcome.Err, m.lostSubject)
		}
	}, func() { finish(&outcome) })
}

// hasBindings reports whether the Set may hold a binding.
func (r *syncRun) hasBindings() bool {
	return slices.ContainsFunc(r.cleanup.managed, func(m managedKind) bool { return m.kind.IsBinding() })
}

// finish gives m its Result, and notes what follows from a failure.
func (r *syncRun) finish(ctx context.Context, m *member, outcome *writer.Outcome) {
	c := &m.call
	m.result = c.result(outcome)
	c.report(ctx, &m.result)
	if isDenial(outcome.Err) {
		r.noteDenial(m)
	}
	if m.result.Operation != Failed && !errors.Is(m.result.Err, ErrNotOwned) {
		return
	}
	r.noteUsable(c.objectKey(), &m.result)
	// The member may be the new name of an object that is about to be pruned, which should stay until the member is there.
	if errs.IsTransient(m.result.Err) && !isWithheld(c, m.result.Err) {
		r.cleanup.postponed.Insert(c.key.Namespace)
	}
}

// joinFailures has each failure once, although members that name one object share theirs.
func joinFailures(results []Result, failures []error) error {
	var seen sets.Set[error]
	for _, result := range results {
		if err := result.failure(); err != nil && !seen.Has(err) {
			if seen == nil {
				seen = sets.New[error]()
			}
			seen.Insert(err)
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
