package syncer

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/inventory"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
	"github.com/rbackit/rbackit/internal/writer"
)

// write has the writer carry out request, for a step of c.
func (r *runner) write(ctx context.Context, c *Call, step *Step, request plan.Request) Outcome {
	o := c.Options
	job := writer.Job{Kind: request.About().Kind, Key: c.Key, Request: request, Live: true, Reads: &o.Reads, Retry: o.Retry, DryRun: o.DryRun}
	if job.Kind == c.Kind { // otherwise the call has only metadata, and a cache may have no more
		job.Listed, job.Live = step.Object, c.Live
		if job.Listed == nil {
			job.Listed = r.listed(c)
		}
	}
	switch request := request.(type) {
	case *plan.Ensure:
		request.StopAtNewRules = step.Action == writeUpToNewRules
	case *plan.Apply:
		job.Procedure = r.applier
	}
	gate := r.addPolicies(c, &job)
	if step.Withheld != nil {
		withhold(&job, step.Withheld)
	}
	job.Veto = both(job.Veto, o.Confirm)
	if c.Holder != nil {
		r.tag(c, &job)
	}

	outcome := r.submit(ctx, c, &job)
	if outcome.Err == nil {
		r.Waits.note(ctx, c, request, &outcome)
		return outcomeOf(&outcome)
	}

	if c.Intent.releases() && r.findOtherWayToRead(ctx, c, &job, &outcome) {
		outcome = r.submit(ctx, c, &job)
	}
	verdict := classifyVeto(&outcome, gate, step.Withheld)
	// The object may have gone just after it was read, and the Handler then found nobody to enqueue. A cache has an event
	// before its handlers do, so a second look closes that gap.
	if r.Waits.note(ctx, c, request, &outcome) && outcome.Effect == writer.Unchanged {
		job.Listed = nil
		outcome = r.submit(ctx, c, &job)
		verdict = classifyVeto(&outcome, gate, step.Withheld)
		r.Waits.note(ctx, c, request, &outcome)
	}

	result := outcomeOf(&outcome)
	result.Verdict = verdict
	if c.Intent.releases() && verdict == policy.Denied { // the owner may not write there
		result.Skip = true
	}
	result.StaleOwner = outcome.Err != nil && errors.Is(outcome.Err, r.staleErr())
	return result
}

// classifyVeto returns the Verdict if policies have vetoed a job. If other members have, it marks the outcome as withheld. gate and
// withheld may be nil.
func classifyVeto(outcome *writer.Outcome, gate *policy.Gate, withheld *plan.Withheld) policy.Verdict {
	switch {
	case !outcome.Vetoed:
	case gate != nil && gate.Verdict != policy.Allowed:
		return gate.Verdict
	case withheld != nil:
		outcome.Stop, outcome.Skip = plan.AtWithheld, withheld.Skip
	}
	return policy.Allowed
}

// withhold has job leave undone what must wait for other members.
func withhold(job *writer.Job, withheld *plan.Withheld) {
	if _, releases := job.Request.(*plan.Release); releases {
		job.Veto = both(job.Veto, keepInUse(job.Kind, withheld))
	} else if ensuring, ok := job.Request.(*plan.Ensure); ok && job.Kind.IsBinding() {
		ensuring.Withheld = withheld
	} else {
		job.Veto = both(job.Veto, holdBack(job.Kind, withheld))
	}
}

// addPolicies has the policies asked about each plan of job, and returns their Gate if there is one.
func (r *runner) addPolicies(c *Call, job *writer.Job) (gate *policy.Gate) {
	switch job.Request.(type) {
	case *plan.Ensure, *plan.Apply, *plan.Metadata:
		if len(c.Options.Policies) > 0 || r.state != nil && r.state.hasPolicies {
			gate = &policy.Gate{Question: r.questionAbout(c), Request: job.Request}
			job.Veto = gate.CheckWrite
		}
	case *plan.Release:
		if c.Intent.hasOwnerCopy() {
			gate = &policy.Gate{Question: r.questionAbout(c), Request: job.Request}
			gate.Question.Policies = c.Options.ReachPolicies
			job.Veto = gate.CheckRelease
		}
	}
	return gate
}

// both asks second if first has no objection. Either may be nil.
func both(first, second writer.Veto) writer.Veto {
	if second == nil {
		return first
	}
	if first == nil {
		return second
	}
	return func(ctx context.Context, live client.Object, d plan.Decision) error {
		if err := first(ctx, live, d); err != nil {
			return err
		}
		return second(ctx, live, d)
	}
}

// tag has the writer remember what the job claims or releases, for an inventory whose lists may not show that yet.
func (r *runner) tag(c *Call, job *writer.Job) {
	switch job.Request.(type) {
	case *plan.Ensure, *plan.Apply, *plan.Metadata, *plan.Takeover, *plan.Retain:
		job.Tag = inventory.TagOf(c.Holder)
	case *plan.Release:
		job.Tag, job.Untag = inventory.TagOf(c.Holder), true
	}
	job.Request.About().OwnerFinalized = r.finalized.Has(c.Holder.Owner.UID)
}

// submit is writer.Do. A plan may stop at a question that only a live read of the owner can answer, and goes on with the answer.
func (r *runner) submit(ctx context.Context, c *Call, job *writer.Job) (outcome writer.Outcome) {
	for {
		if err := r.staleErr(); err != nil {
			return writer.Outcome{Err: err}
		}
		outcome = r.writer.Do(ctx, job)
		if outcome.Queued {
			r.hasWaited.Store(true)
		}
		if outcome.Effect == writer.Deleted && !job.DryRun {
			r.applier.Forget(job.Kind.KeyOf(job.Key))
		}
		switch outcome.Stop {
		case plan.AtOtherUID:
			if err := r.checkPredecessor(ctx, outcome.ClaimedUID); err != nil {
				return writer.Outcome{Err: err}
			}
			job.Request.About().Predecessor = outcome.ClaimedUID
		case plan.AtLostReference:
			if outcome.Err = r.checkNotOrphaned(ctx, c.Holder, c.Options); outcome.Err != nil {
				return outcome
			}
			job.Request.About().OwnerLives = true
		default:
			return outcome
		}
	}
}

// findOtherWayToRead changes the job of a release whose object could not be read, and reports whether it is worth another try.
func (r *runner) findOtherWayToRead(ctx context.Context, c *Call, job *writer.Job, failure *writer.Outcome) bool {
	var other *kube.OtherVersion
	if errors.As(failure.Err, &other) { // a removal needs only metadata, so any version will do
		job.Kind, job.Listed, job.Live = other.Served, nil, true
		job.Request.About().Kind = other.Served
		return true
	}

	// A claim may be forged on an object that the operator can list, but not get. Only the object can show that.
	wasNotRead := failure.Stored == nil && !failure.Absent
	if !c.Intent.hasOwnerCopy() || !wasNotRead || !apierrors.IsForbidden(failure.Err) {
		return false
	}
	listed, _ := r.Client.ListOne(ctx, job.Reads, job.Kind, job.Key) // with an error, the first one stands
	job.Listed, job.Live = listed, true
	return kube.IsWhole(job.Kind, listed)
}
