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
// Result for each added member, in the order of adding; then one for each change to a kept member, or
// failure of one; and then one for each release. If the owner is being deleted, Sync is [Ensurer.Finalize], whatever was added.
//
// A member fails alone: it is Failed and not pruned, and the errors are joined. A binding that fails still loses its stale
// subjects. A member that is terminating, or whose namespace is, is Skipped. Members that name one object count as one if
// they are alike, and otherwise fail.
//
// A member that has failed may be the new name of an unwanted object. So while one cannot be identified (nil, unnamed), only
// roles and bindings are pruned. A transient error (conflict, timeout, 429, 5xx) postpones pruning in its namespace, but that
// of a binding only if a binding there is affected, and that of a role only if a role or binding is.
//
// Sync writes Namespaces and CRDs; then ServiceAccounts and roles; then bindings; then the rest. Before a role gains
// rules, its stale subjects and bindings go. A binding whose role is in the Set, and failed or is foreign, is not created
// and gains no subject. A ServiceAccount in that state is not bound, and gets no token Secret.
//
// [Ensurer.FinalizerName] goes on the owner if garbage collection might not cover a member. That member fails if the finalizer
// cannot be added, or could never be removed, unless it is retained. If the owner that was given to For was current, it gets
// the new finalizers and resourceVersion, so that a status update can follow.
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
	co.family.noteSync(s.ensurer.coverage.group, s.opts, h, len(s.members) == 0)
	byKey := make(map[kinds.Key]*member, len(s.members))
	run := syncRun{
		core: co, byKey: byKey,
		cleanup:   newCleanup(co, s.opts, h, co.ownKinds(s.opts, managed), byKey),
		finalizer: ownerFinalizer{core: co, opts: s.opts, holder: h, managed: managed},
	}
	run.prepare(s, managed)
	run.police(s.opts)
	results, err := run.sync(ctx)
	for _, m := range run.members {
		co.recycle(m.call.request)
	}
	if err == nil && !run.cleanup.guard.isStale() {
		err = co.dropFormerFinalizers(ctx, s.opts, h, managed, results)
	}
	return results, err
}

// syncRun is one Sync.
type syncRun struct {
	core *core
	// given is all that the Set was given, and members those that could be identified. byKey has the first for each object.
	given     []member
	members   []*member
	byKey     map[kinds.Key]*member
	cleanup   *cleanup
	finalizer ownerFinalizer
	// unusable holds the members that nothing may rely on, and nil for kept ones that have been found usable.
	unusable map[kinds.Key]*Result
	// deniedAccounts holds the ServiceAccounts that policies have refused, and keptResults what there is to say of kept members.
	deniedAccounts map[subject.ID]*member
	keptResults    []Result
}

func (r *syncRun) sync(ctx context.Context) ([]Result, error) {
	defer r.cleanup.pool.abandon()
	r.cleanup.findHeld(ctx, false)
	if err := r.cleanup.guard.checkListed(ctx, r.cleanup.held); err != nil {
		return r.failAll(ctx, err)
	}
	takenOver := r.takeOverKept(ctx)
	for stage := kinds.Containers; stage <= kinds.Rest; stage++ {
		r.ensureStage(ctx, stage)
	}
	finalizerErr := r.finalizer.settle(ctx, r.members, r.cleanup.held)
	r.cleanup.noteMembers(r.members)
	r.cleanup.release(ctx)
	results := r.memberResults(ctx)
	results = append(results, slices.Concat(takenOver, r.keptResults, r.cleanup.results)...)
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
	results := make([]Result, 0, len(r.given))
	for i := range r.given {
		m := &r.given[i]
		if m.unidentified {
			m.call.report(ctx, &m.result)
		}
		switch first := m.sameAs; {
		case m.keep && m.unidentified:
			r.keptResults = append(r.keptResults, m.result)
			continue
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
		if m.keep { // first, since it copies the call, which is another goroutine's while it is judged
			r.retainKept(ctx, m)
		}
		if m.keep && !m.judged && m.call.isPoliced() {
			r.judgeKept(ctx, m)
		}
		if m.keep || m.result.Operation != "" {
			continue
		}
		r.ensure(ctx, m, true, func(outcome *writer.Outcome) {
			if outcome.Stop == plan.AtNewRules {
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
	if len(gaining) > 0 {
		r.widen(ctx, gaining)
	}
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
		r.core.afterFailure(ctx, c, &outcome)
		switch {
		case !c.isPoliced():
		case outcome.Stop == plan.AtNewRules:
			r.judgeGaining(ctx, m, &outcome)
		default:
			r.judgeStored(ctx, m, &outcome)
			outcome.Err = cmp.Or(outcome.Err, m.lostSubject)
		}
	}, func() { finish(&outcome) })
}

// retainKept stores Retain for a kept member whose claim lacks it.
func (r *syncRun) retainKept(ctx context.Context, m *member) {
	listed, isHeld := r.cleanup.held[m.call.objectKey()]
	if !isHeld || m.call.kind.Grants() || r.core.retainRequest(&m.call) == nil {
		return
	}
	// What a former scope has may be about to go to another Set.
	c, h := m.call, *m.call.holder
	h.Formers = slices.DeleteFunc(slices.Clone(h.Formers), func(former *plan.Holder) bool { return former.Scope != h.Scope })
	c.holder, c.roles = &h, nil
	request := r.core.retainRequest(&c)
	request.Kept = true
	if listed != nil && !request.MayApply(listed) {
		return
	}
	var outcome writer.Outcome
	r.cleanup.start(ctx, &c, func(ctx context.Context) { outcome = r.core.write(ctx, &c, request) }, func() {
		if result := c.result(&outcome); result.Operation != Unchanged {
			c.report(ctx, &result)
			m.result, r.keptResults = result, append(r.keptResults, result)
		}
	})
}

// hasBindings reports whether the Set may hold a binding.
func (r *syncRun) hasBindings() bool {
	isManagedBinding := func(m managedKind) bool { return m.kind.IsBinding() && !m.unmanaged }
	isBinding := func(c *call) bool { return c.kind.IsBinding() }
	return slices.ContainsFunc(r.cleanup.managed, isManagedBinding) || slices.ContainsFunc(r.cleanup.calls, isBinding)
}

// finish gives m its Result, and notes what follows from a failure.
func (r *syncRun) finish(ctx context.Context, m *member, outcome *writer.Outcome) {
	c := &m.call
	m.result = c.result(outcome)
	m.awaitsFinalizer = outcome.Err == nil && r.finalizer.isMissingFor(c, outcome.Stored)
	if !m.awaitsFinalizer {
		c.report(ctx, &m.result)
	}
	if isDenial(outcome.Err) {
		r.noteDenial(m)
	}
	if m.result.Operation != Failed && !errors.Is(m.result.Err, ErrNotOwned) {
		return
	}
	r.noteUsable(c.objectKey(), &m.result)
	if namespace := c.key.Namespace; errs.IsTransient(m.result.Err) {
		r.cleanup.postponed[namespace] = max(r.cleanup.postponed[namespace], urgencyOf(c.kind))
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
