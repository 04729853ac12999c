package syncer

import (
	"context"
	"slices"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
)

// HolderFor returns the Holder of a single call that has an owner.
func (sy *Syncer) HolderFor(o *Options) (*plan.Holder, error) {
	h, err := sy.holderOf(o.Owner)
	if err == nil && len(o.Formers) > 0 {
		h.Formers = formersOf(h, withoutScoped(o.Formers))
	}
	return h, err
}

// Do gives a single call its Outcome, and leaves the report to the caller. Only a failure takes more than the one step.
func (sy *Syncer) Do(ctx context.Context, c *Call) {
	if c.Refusal != nil {
		c.Outcome = sy.followUpFailure(ctx, *c, Outcome{Err: c.Refusal})
		return
	}
	r := runner{Syncer: sy}
	c.Outcome = r.write(ctx, c, &Step{}, c.Request)
	if c.Outcome.Err != nil {
		c.Outcome = sy.followUpFailure(ctx, *c, c.Outcome)
	}
}

// followUpFailure takes a copy of the Call, so that one that succeeds need not be on the heap.
func (sy *Syncer) followUpFailure(ctx context.Context, c Call, failure Outcome) Outcome {
	c.Outcome = Outcome{}
	state := newState(&Set{Options: c.Options}, sy.Client.ListsIn)
	state.Record([]Step{{Call: &c, Action: write}}, []Outcome{failure})
	for r := sy.newRunner(state); len(state.followUps) > 0; {
		steps := state.followUps
		state.Record(steps, r.Run(ctx, steps))
	}
	return c.Outcome
}

// CheckReach refuses an object outside its owner's namespace that no policy will be asked about. The namespace may come from
// the owner's spec, whose author would act with the operator's permissions in all of the cluster.
func (c *Call) CheckReach() error {
	if c.Holder.CanOwnIn(c.Key.Namespace) || len(c.Options.ReachPolicies) > 0 {
		return nil
	}
	return errs.Errorf(errs.ErrInvalid, "it is outside the namespace of %s, and no policy says where that may write: "+
		"give ensure.Allow with access.Namespaces, or with access.Anywhere if the operator chooses the place", c.Holder.Owner)
}

// CheckCleanUp refuses a single call whose object nothing would clean up. Such a call adds no finalizer itself, since the
// operator may never call Finalize.
func (sy *Syncer) CheckCleanUp(c *Call) error {
	switch {
	case !c.needsFinalizer() || c.Holder.IsOwner(c.Kind, c.Key):
		return nil
	case !slices.Contains(c.Options.Owner.GetFinalizers(), sy.finalizer):
		return errs.Errorf(errs.ErrInvalid, "the garbage collector would not remove it with %s: use a Set, or put Ensurer.FinalizerName on the owner "+
			"and call Finalize, or give ensure.WithoutFinalizer if you clean up in another way", c.Holder.Owner)
	case !c.Kind.Grants() && !sy.Family.manages(c.Kind):
		return errs.Errorf(errs.ErrInvalid, "its kind is not among those given to ensure.Manages, so Finalize would leave it: add it there, "+
			"or give ensure.WithoutFinalizer if you clean up in another way")
	}
	return nil
}
