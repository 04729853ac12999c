package policy

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
)

// Gate has policies judge each plan of one writer.Job. Judging each plan, and not once before the job, leaves no gap in
// which the object could change.
type Gate struct {
	Question Question
	Request  plan.Request
	// Verdict is the last one.
	Verdict Verdict

	// hasAllowed says that a plan on allowedOn, which is nil for no object, has passed.
	hasAllowed bool
	allowedOn  client.Object
}

// CheckWrite is the writer.Veto of a Request that ensures an object.
func (g *Gate) CheckWrite(ctx context.Context, live client.Object, d plan.Decision) (err error) {
	_, applies := g.Request.(*plan.Apply)
	_, metadataOnly := g.Request.(*plan.Metadata)
	refused := d.Op == plan.None && d.Err != nil

	next := live
	switch {
	case g.hasAllowed && (applies || live == g.allowedOn): // the worker plans again on what the cache had
		return nil
	case refused && (d.Stop == plan.AtOtherUID || metadataOnly): // nothing is written, and there is no object to speak of
		return nil
	case applies || refused:
		next = g.Question.Desired
	case d.Op != plan.None:
		next = d.Next
	}
	g.Verdict, err = Evaluate(ctx, &g.Question, next)
	g.hasAllowed, g.allowedOn = err == nil, live
	return err
}

// CheckRelease is the writer.Veto of a release in Sync or Finalize, whose Question has the policies that say where the owner
// may write. Whoever can annotate or label an object can make it look like the owner's, so without proof it is changed only
// there. A claim on a role or binding is believed anywhere, since a restored grant must not stay for ever.
func (g *Gate) CheckRelease(ctx context.Context, live client.Object, d plan.Decision) (err error) {
	if d.Op == plan.None {
		return nil
	}
	q, h := &g.Question, g.Request.About().Holder
	unproven := h.AdoptsByLabel(live) || !q.Kind.Grants() && h.IsUnprovenOn(q.Kind, live)
	switch {
	case !unproven:
		g.Verdict = Allowed
	case len(q.Policies) > 0:
		g.Verdict, err = Evaluate(ctx, q, live)
	case h.CanOwnIn(q.Key.Namespace):
		g.Verdict = Allowed
	default:
		g.Verdict = Denied
	}
	if g.Verdict == Denied {
		return errs.Errorf(errs.ErrNotOwned, "nothing proves that it is the owner's, and the owner may not write there, so it is left alone")
	}
	return err
}
