package syncer

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/inventory"
	"github.com/rbackit/rbackit/internal/kinds"
)

// syncPhases is the order of a Sync. docs/ownership.md says the same to users.
func syncPhases() []Phase {
	return slices.Concat([]Phase{
		// Nothing is written for a copy of an owner that has been replaced.
		checkOwner,

		// Kept members are made safe from the garbage collector.
		takeOverKept,
		retainKept,

		// Members are written after what they use, and not if that has failed. The owner gets its finalizer before the first that needs it.
		writeStage(kinds.Containers),
		awaitCRDs,
		writeStage(kinds.Identities),

		// A role that would gain rules has stopped there. Those who are no longer wanted lose it first.
		readBindings,
		judgeBindings,
		readBindings, // of the releases that those verdicts have added
		findOperatorBeforeNarrowing,
		narrowBindings,
		widenRoles,

		writeStage(kinds.Bindings),
		writeStage(kinds.Inputs),
		readInputs, // of workloads that restart when those change
		writeStage(kinds.Rest),

		// The stored members may show a need for the finalizer that the desired ones did not.
		settleFinalizer,
	}, releasePhases())
}

// releasePhases is the order in which unwanted objects go: in a Sync, a Finalize, a sweep and the plugin's release.
func releasePhases() []Phase {
	return []Phase{
		// The operator's own bindings go last, but their other subjects go at once.
		findOperatorsBindings,
		narrowOperatorsBindings,

		releaseRank(bindings),
		releaseRank(workloads),
		readUsers, // a Sync leaves what is still in use
		releaseRank(others),
		releaseRank(containers),

		releaseOperatorsBindings,
		releaseOperatorsRoles,
	}
}

// Summary is what a Sync, a Finalize or a sweep has to say, beside the Outcomes of the added members.
type Summary struct {
	// Kept are the changes to kept members, and their failures.
	Kept     []*Call
	Released []*Call
	// Errs are the failures that are no Call's.
	Errs []error
}

// Sync gives each added member of set its Outcome, and releases what the holder has and no longer wants. covered is that of the
// Ensurer that has made the Set.
func (sy *Syncer) Sync(ctx context.Context, set *Set, covered *Coverage) Summary {
	sy.Family.noteSync(covered, set)
	defer sy.cleanUps.Delete(set.Holder.ClaimKey)
	state := newState(set, sy.Client.ListsIn)
	r := sy.newRunner(state)

	r.findHeld(ctx, sy.ownKinds(set.Options, set.Managed), false)
	state.finalizer = sy.finalizerStateOf(set)
	state.addProtections()
	state.addRestarts(&sy.digestKeys)

	r.runPhases(ctx, syncPhases())

	sy.remember(ctx, state)
	state.rememberKeys(&sy.digestKeys)
	summary := state.summary()
	if state.hasSucceeded() {
		if err := sy.dropFormerFinalizers(ctx, state); err != nil {
			summary.Errs = append(summary.Errs, err)
		}
	}
	return summary
}

// findHeld tells the State what its holder has: from the API server if live is set, and otherwise from the cache where it can.
func (r *runner) findHeld(ctx context.Context, managed []managedKind, live bool) {
	s := r.state
	query := inventory.Query{Holder: s.Holder, Kinds: inventoryKinds(managed), Live: live, Concurrency: r.limit, LikelyNamespaces: s.likelyNamespaces}
	gaps, asked := r.inventory.Find(ctx, query, func(item inventory.Item) { s.addHeld(managed[item.KindIndex], item) })
	s.gaps = gaps
	s.sortReleases()
	r.hasWaited.Store(asked)
}

// runPhases takes the State through phases.
func (r *runner) runPhases(ctx context.Context, phases []Phase) {
	s := r.state
	for _, phase := range phases {
		for steps := s.Next(phase); len(steps) > 0; steps = s.Next(phase) {
			s.Record(steps, r.Run(ctx, steps))
		}
		for _, c := range s.takeEnded() {
			c.Options.Reporter.Report(ctx, c)
		}
	}
}

// remember brings the inventory up to date, for the next Sync.
func (sy *Syncer) remember(ctx context.Context, s *State) {
	h, known := s.Holder, sy.inventory.Known(s.Holder)
	var added []kinds.Key
	for _, m := range s.members {
		stored := m.Outcome.Stored
		if stored != nil && !known.Has(m.objectKey()) && stored.GetLabels()[h.ClaimKey] == h.ScopeHash {
			added = append(added, m.objectKey())
		}
	}
	sy.inventory.Remember(h, added)
	sy.inventory.Forget(h, s.released())

	for _, c := range s.releases {
		if c.isOutOfReach() { // it gets no Result, and no later Sync looks for it
			log.FromContext(ctx).Info(c.name()+" skipped", "reason", c.Outcome.Err.Error())
		}
	}
}

func (s *State) summary() (summary Summary) {
	for _, c := range s.reported {
		if c.Intent.Removes() {
			summary.Released = append(summary.Released, c)
		} else {
			summary.Kept = append(summary.Kept, c)
		}
	}
	if checked, _ := s.outcome(nil, checkOwnerUID); checked.Err != nil {
		if !slices.ContainsFunc(s.members, (*Call).hasEnded) { // otherwise the members say so
			summary.Errs = []error{checked.Err}
		}
		return summary
	}
	summary.Errs = append(slices.Clip(s.gaps.Errs), s.unreadUsers()...)
	if err := s.finalizerFailure(); err != nil {
		summary.Errs = append(summary.Errs, err)
	}
	return summary
}

// hasSucceeded reports whether the State has come to its end without a failure.
func (s *State) hasSucceeded() bool {
	failed := func(c *Call) bool { return c.Refusal != nil || c.Outcome.Failed() }
	sawAll := !s.Incomplete && len(s.gaps.Errs) == 0
	ownerIsSound := s.ownerErr == nil && s.finalizerFailure() == nil
	return sawAll && ownerIsSound && !slices.ContainsFunc(s.members, failed) && !slices.ContainsFunc(s.reported, failed)
}
