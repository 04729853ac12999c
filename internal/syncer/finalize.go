package syncer

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/rbackit/rbackit/internal/plan"
)

// Finalize releases all that the owner holds, in every scope, and then removes the finalizer. covered is that of the Ensurer, and
// scope that of the Set whose options these are.
func (sy *Syncer) Finalize(ctx context.Context, o *Options, scope string, covered *Coverage) Summary {
	h, err := sy.holderOf(o.Owner)
	if err != nil {
		return Summary{Errs: []error{err}}
	}
	h.Formers = formersOf(h, sy.Family.withFormers(o.Formers))
	// Another worker may still be syncing a copy from before the deletion, and nothing would clean up after it.
	if h.Deleting && h.Owner.UID != "" && !o.DryRun {
		sy.finalized.Set(h.Owner.UID, struct{}{}, 5*time.Minute)
	}
	earlier, this := sy.cleanUpsOf(h), sy.cleanUpOf(h, o, scope, covered)
	if isGoing(o.Owner) && earlier.include(this) && !sy.mayHoldAgain(h, o.Owner) {
		return Summary{}
	}

	set := &Set{Options: o, Holder: h}
	if err := set.findKinds(sy.kindOf); err != nil {
		return Summary{Errs: []error{err}}
	}
	state := newState(set, sy.Client.ListsIn)
	r := sy.newRunner(state)
	r.findHeld(ctx, sy.familyKinds(set), true)
	r.runPhases(ctx, slices.Concat([]Phase{checkOwner}, releasePhases()))

	sy.remember(ctx, state)
	summary := state.summary()
	if checked, _ := state.outcome(nil, checkOwnerUID); checked.StaleOwner {
		return Summary{} // what has the owner's name is its successor's
	}
	if !state.hasSucceeded() || o.DryRun {
		return summary
	}
	sy.Waits.forget(nameOf(h))
	if h.Deleting {
		sy.Family.forget(h)
	}
	if err := sy.removeFinalizers(ctx, set); err != nil {
		summary.Errs = append(summary.Errs, err)
		return summary
	}
	// A release that was skipped is tried again.
	if isGoing(o.Owner) && !slices.ContainsFunc(summary.Released, func(c *Call) bool { return c.Outcome.Err != nil }) {
		earlier.add(this)
	}
	return summary
}

// removeFinalizers removes those of the manager and of the ones that it succeeds.
func (sy *Syncer) removeFinalizers(ctx context.Context, set *Set) error {
	for _, manager := range append(formerManagers(set), sy.Client.Manager()) {
		name := finalizerOf(manager)
		if set.Options.WithoutFinalizer && !slices.Contains(set.Options.Owner.GetFinalizers(), name) {
			continue
		}
		err := sy.changeFinalizer(ctx, set, plan.Finalizer{Name: name, Remove: true})
		wentWithItsKind := meta.IsNoMatchError(err) || runtime.IsNotRegisteredError(err)
		if err != nil && !wentWithItsKind {
			return err
		}
	}
	return nil
}

// Release releases what h has on the objects of these calls, and on no others, in the order of a Finalize. Each has its Kind, Key
// and Options, and is read from the API server.
func (sy *Syncer) Release(ctx context.Context, h *plan.Holder, releases []*Call) {
	state := newState(&Set{Options: &Options{}, Holder: h}, sy.Client.ListsIn)
	for _, c := range releases {
		c.Intent, c.Holder, c.Live = prune, h, true
		state.addRelease(c)
	}
	state.sortReleases()
	sy.newRunner(state).runPhases(ctx, releasePhases())
}
