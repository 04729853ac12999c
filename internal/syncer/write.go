package syncer

import (
	"cmp"

	"github.com/rbackit/rbackit/internal/kinds"
)

// writeStage returns the phase that writes the members of one stage, in the order of adding.
func writeStage(stage kinds.Stage) Phase {
	return func(s *State) []Step {
		return s.turnsOf(s.members, func(m *Call) bool { return m.status == pending && m.Kind.Stage() == stage && s.hasTurn(m) })
	}
}

// hasTurn is false for a kept member about which there is nothing to ask the policies. A denial would revoke nothing of one
// that neither grants nor is held, and looking for an absent object costs a request.
func (s *State) hasTurn(m *Call) bool {
	if m.Intent != Keep {
		return true
	}
	return s.hasPolicies && (m.grantsOrIsGranted() || m.found != notFound)
}

// turnsOf returns the steps that give the selected calls their turn, or what must be done before the first of them can have it.
func (s *State) turnsOf(calls []*Call, selected func(*Call) bool) []Step {
	count := 0
	for _, c := range calls {
		if selected(c) {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	// It is rare that a member could withhold another, and at rest it would be a waste to look at what each one uses.
	mayWithhold := s.anyMayWithhold()
	if mayWithhold {
		if checks := s.checkUsed(calls, selected); len(checks) > 0 {
			return checks
		}
	}

	steps := make([]Step, 0, count)
	for _, c := range calls {
		if !selected(c) {
			continue
		}
		// The finalizer changes the user's copy of the owner, which a MergeWith function or a policy may be reading. And the
		// calls before this one may find that copy stale. So they end first, and the finalizer has the runner to itself.
		if finalizer, isDue := s.finalizerBefore(c); isDue {
			if len(steps) == 0 {
				return []Step{finalizer}
			}
			break
		}
		steps = append(steps, s.turnOf(c, mayWithhold))
	}
	return steps
}

func (s *State) turnOf(c *Call, mayWithhold bool) Step {
	if c.Intent == Keep {
		return Step{Call: c, Action: keep}
	}
	step := Step{Call: c, Action: write, Err: cmp.Or(c.Refusal, s.finalizerErrFor(c))}
	if step.Err != nil || c.Intent != Ensure {
		return step
	}
	if mayWithhold {
		step.Withheld = s.withheld(c)
	}
	if s.inputs != nil {
		s.addDigest(&step)
	}
	if c.Kind.IsRole() && c.status == pending && s.mayHoldBindings && !c.Options.DryRun {
		step.Action = writeUpToNewRules
	}
	return step
}

// refuseMembers takes the place of every phase once nothing may be written for the given copy of the owner.
func refuseMembers(s *State) (steps []Step) {
	for _, m := range s.members {
		switch {
		case m.status == awaitsFinalizer:
			steps = append(steps, Step{Call: m, Action: awaitFinalizer})
		case m.Intent == Ensure && !m.hasEnded():
			steps = append(steps, Step{Call: m, Action: refuse, Err: s.ownerErr})
		}
	}
	return steps
}
