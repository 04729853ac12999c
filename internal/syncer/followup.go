package syncer

import (
	"slices"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
)

// followUp takes a Call on from the status that it has reached: to the next step that follows its write, or to its end.
func (s *State) followUp(c *Call, reached status) {
	c.status = reached
	mayHaveMore := c.Outcome.Err != nil || s.hasPolicies
	if mayHaveMore && s.ownerErr == nil && c.Intent != protect {
		if step, ok := s.nextFollowUp(c); ok {
			s.followUps = append(s.followUps, step)
			return
		}
	}
	s.end(c)
}

func (s *State) nextFollowUp(c *Call) (Step, bool) {
	for _, next := range [...]struct {
		leadsTo status
		step    func(*State, *Call) (Step, bool)
	}{
		// The parts of a failed write that must not depend on the rest.
		{revoked, revokeStaleSubjects},
		{takenOver, leaveFormerOwner},
		{retained, storeRetain},
		// What policies make of a member that was not written: denial.go.
		{read, readForPolicies},
		{judged, judgeAsStored},
		{followedUp, revokeDeniedAccounts},
	} {
		if c.status < next.leadsTo {
			if step, ok := next.step(s, c); ok {
				return step, true
			}
		}
	}
	return Step{}, false
}

// revokeStaleSubjects follows a write that has failed for a lasting reason, and removes the subjects that it would have.
func revokeStaleSubjects(_ *State, c *Call) (Step, bool) {
	o := &c.Outcome
	if o.Err == nil || o.Absent {
		return Step{}, false
	}
	request := c.revocation()
	// A binding that waits for another member or for a policy has not failed itself, whatever happened to those.
	waits := o.Stop == plan.AtWithheld || o.Verdict != policy.Allowed
	switch {
	case request == nil || c.Kind.CheckKey(c.Key) != nil:
		return Step{}, false
	case errs.IsTransient(o.Err) && !waits:
		return Step{}, false
	case c.Intent.releases() && o.Verdict == policy.Denied: // the owner may not write there
		return Step{}, false
	case o.Stored != nil && !c.Holder.MayHold(o.Stored): // nothing is the caller's, and a failed read would turn Skipped into Failed
		return Step{}, false
	case c.Intent == collect && o.Stored == nil: // it may not have been found out that the owner is gone
		return Step{}, false
	}

	step := Step{Call: c, Action: revokeAfterFailure, Request: request}
	if c.Intent == collect { // the owner may have come back since, and renewed its claim
		request.Claim, step.Object = c.seen.GetAnnotations()[c.Holder.ClaimKey], o.Stored
	}
	// The owner will not wait for this binding (see mayBeForged), so this may be the last chance to revoke.
	if c.Intent.hasOwnerCopy() && o.Stored != nil && c.Holder.IsUnprovenOn(c.Kind, o.Stored) {
		request.ForRelease, request.Exact = false, true
	}
	// What admission stores in place of a wanted subject is as good as wanted.
	request.Wanted = slices.Concat(request.Wanted, o.Reply().Substitutes)
	return step, true
}

// leaveFormerOwner takes over a member that is withheld, with its content as it is. The Sync may report no error for it, and the
// former owner's deletion would then take it along.
func leaveFormerOwner(_ *State, c *Call) (Step, bool) {
	o := &c.Outcome
	if o.Stop != plan.AtWithheld || o.Stored == nil || c.Intent != Ensure {
		return Step{}, false
	}
	owning, _ := c.ownership()
	return Step{Call: c, Action: takeOverWithheld, Request: &plan.Takeover{Target: c.target(), Ownership: owning}}, len(c.Holder.Formers) > 0
}

// storeRetain follows a write that has failed. Say that one edit adds Retain and breaks the object, and the next drops the object.
func storeRetain(s *State, c *Call) (Step, bool) {
	o := &c.Outcome
	if o.Err == nil || o.Absent {
		return Step{}, false
	}
	request := c.retention()
	goesAnyway := c.Kind.IsRole() && o.Verdict == policy.Denied
	if request == nil || goesAnyway || !s.canReach(c) {
		return Step{}, false
	}
	if o.Stored != nil && !request.MayApply(o.Stored) {
		return Step{}, false
	}
	return Step{Call: c, Action: retainAfterFailure, Request: request}, true
}

// recordFurtherWrite adds to the Outcome of a Call that has failed. consequence says what it means if further has failed too.
func recordFurtherWrite(c *Call, further *Outcome, consequence string) {
	o := &c.Outcome
	o.addWrite(further)
	if further.Err == nil || further.Err.Error() == o.Err.Error() {
		return
	}
	o.Skip = false
	o.Err = errs.Errorf(nil, "%w; and %s: %w", c.Kind.Explain(o.Err), consequence, c.Kind.Explain(further.Err))
}
