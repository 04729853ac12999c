package syncer

import (
	"cmp"
	"errors"
	"slices"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
	"github.com/rbackit/rbackit/internal/uses"
	"github.com/rbackit/rbackit/internal/writer"
)

// Record notes how steps went. It is the only change to a State once its phases have begun.
func (s *State) Record(steps []Step, outcomes []Outcome) {
	s.followUps = nil
	if i := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.StaleOwner }); i >= 0 {
		s.ownerErr, s.ownerStale = outcomes[i].Err, true
	}
	releases, hasDenial := len(s.releases), false
	for i := range steps {
		step, o := &steps[i], &outcomes[i]
		c := step.Call
		if c != nil {
			c.Outcome.Took += o.Took
		}
		s.record(step.Action, c, o)
		hasDenial = hasDenial || c != nil && c.status == denied
	}
	if hasDenial {
		s.leaveOutDeniedAccounts()
	}
	if len(s.releases) > releases {
		s.sortReleases()
	}
}

func (s *State) record(action Action, c *Call, o *Outcome) {
	switch action {
	case write, writeUpToNewRules:
		if o.Stop == plan.AtNewRules {
			s.recordNewRules(c, o)
			return
		}
		s.recordTurn(c, o)
		s.followUp(c, written)
	case keep:
		s.turns = append(s.turns, c)
		s.followUp(c, written)
	case refuse:
		s.recordTurn(c, o)
		s.end(c)
	case postpone:
		o.Stored, o.Skip = c.seenWhole(), true
		s.recordTurn(c, o)
		s.end(c)
	case awaitFinalizer:
		s.recordAwaited(c, o)

	case revokeAfterFailure:
		recordFurtherWrite(c, o, "its stale subjects are still bound")
		s.followUp(c, revoked)
	case takeOverWithheld:
		recordFurtherWrite(c, o, "its former owner may still have it")
		s.followUp(c, takenOver)
	case retainAfterFailure:
		recordFurtherWrite(c, o, "it may not be retained yet")
		s.followUp(c, retained)
	case readStored:
		s.recordStored(c, o)
	case judgeStored:
		recordVerdictOnStored(c, o)
		s.followUp(c, judged)
	case dropDeniedSubjects:
		s.recordDroppedSubjects(c, o)
		s.followUp(c, followedUp)

	case readAhead:
		s.journal[entry{c, action}] = *o
		if c.Intent.releases() && o.Stored != nil {
			c.seen = o.Stored
		}
	case judgeAhead:
		s.journal[entry{c, action}] = *o
		s.recordVerdictAhead(c, o)
	case narrow, narrowToOperator:
		s.journal[entry{c, action}] = *o
		recordNarrowing(c, o)
	case awaitCRD, readUser, readInput:
		s.journal[entry{c, action}] = *o
	case checkKept:
		o.conclude(c)
		s.journal[entry{c, action}] = *o

	case checkOwnerUID:
		s.journal[entry{nil, action}] = *o
		s.ownerErr = o.Err
	case addFinalizer, tryFinalizer, checkFinalizer, removeFinalizer:
		s.finalizer.record(action, o.Err)
	case identifyOperator:
		s.journal[entry{nil, action}] = *o
		s.operator = o.Reply().Operator
	}
}

// recordTurn makes o the Call's own Outcome.
func (s *State) recordTurn(c *Call, o *Outcome) {
	c.Outcome = c.Outcome.followedBy(o)
	s.turns = append(s.turns, c)
}

// end gives a Call its last status, and notes what follows from it for others.
func (s *State) end(c *Call) {
	o := &c.Outcome
	if len(s.lostSubject) > 0 {
		o.Err = cmp.Or(o.Err, s.lostSubject[c])
	}
	o.conclude(c)
	c.status = done
	switch c.Intent {
	case prune, revoke, collect:
		s.endRelease(c)
	case protect:
		s.endProtection(c)
	case Ensure, Keep:
		if c.inSet() {
			s.endMember(c)
		}
	}
}

func (s *State) endMember(m *Call) {
	o := &m.Outcome
	switch {
	case o.Err == nil && m.Intent == Keep:
		m.status = ignored
	case o.Err == nil && s.lacksFinalizerFor(m, o.Stored):
		m.status = awaitsFinalizer
	case o.Verdict == policy.Denied:
		m.status = denied
		s.revokeDenied(m)
	}
	if m.mayBeSuccessor() {
		s.successors[kindIn{m.Kind.ID, m.Key.Namespace}] = m
	}
	if isUnusable(o) && errs.IsTransient(o.Err) {
		s.postponed[m.Key.Namespace] = max(s.postponed[m.Key.Namespace], urgencyOf(m.Kind))
	}
}

// mayBeSuccessor reports whether an unwanted object must stay because this member, which is not there, may be its new name. That is
// so if it is withheld. It is so for a workload whatever has failed, or a slip in a rename would stop its pods; but if a quota has
// refused it, the old one may be what is in the way.
func (c *Call) mayBeSuccessor() bool {
	o := &c.Outcome
	if o.Stop == plan.AtWithheld {
		return o.Stored == nil && !c.Kind.Grants()
	}
	if !o.Failed() || c.Intent != Ensure || !uses.RunsPods(c.Kind) {
		return false
	}
	// A member also counts as found if an earlier Sync has only tried to write it, so it must have been seen.
	seen := c.lastSeen()
	exists := seen != nil && !o.Absent
	isHeld := exists && (c.found != notFound || c.Holder.MayHold(seen))
	return !isHeld && !errs.IsOverQuota(o.Err)
}

// isUnusable reports whether a member has failed, or is foreign.
func isUnusable(o *Outcome) bool {
	return o.Err != nil && (!o.Skip || errors.Is(o.Err, errs.ErrNotOwned))
}

// endProtection hands on to the kept member what its takeover or retention has stored.
func (s *State) endProtection(c *Call) {
	if c.Outcome.Err == nil && c.Outcome.Effect == writer.Unchanged {
		c.status = ignored
		return
	}
	s.byKey[c.objectKey()].Outcome.Stored = c.Outcome.Stored
}
