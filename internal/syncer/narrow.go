package syncer

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
	"github.com/rbackit/rbackit/internal/subject"
)

// Roles are written before bindings. So one edit that widens a role and drops a subject would give that subject the new
// rules: for a moment, or for good if the binding then fails. Instead the role's write stops at the new rules. This file takes
// the unwanted subjects and bindings off it, and widen.go then writes it.

// recordNewRules has a role wait. It is judged as it would then be stored, before its bindings are judged by it.
func (s *State) recordNewRules(role *Call, o *Outcome) {
	role.status, role.Outcome.Stored = gainsRules, o.Stored
	if s.hasPolicies && s.ownerErr == nil {
		s.followUps = append(s.followUps, Step{Call: role, Action: judgeAhead, Object: role.wouldStore(role.Outcome.Stored)})
	}
}

// recordVerdictAhead ends a member that is denied. Any other verdict is left to its write.
func (s *State) recordVerdictAhead(m *Call, o *Outcome) {
	if o.Verdict == policy.Denied {
		read, _ := s.outcome(m, readAhead)
		o.Stored = cmp.Or(m.Outcome.Stored, read.Stored)
		s.recordTurn(m, o)
		s.end(m)
	}
}

// gainingRoles returns the roles that wait to gain rules, or nil.
func (s *State) gainingRoles() (roles sets.Set[kinds.Key]) {
	for _, m := range s.members {
		if m.status != gainsRules {
			continue
		}
		if roles == nil {
			roles = sets.New[kinds.Key]()
		}
		roles.Insert(m.objectKey())
	}
	return roles
}

// readBindings finds out which bindings the roles that gain rules have. It reads the unwanted ones, and the members that are to
// be written or judged.
func readBindings(s *State) (steps []Step) {
	if s.gainingRoles() == nil {
		return nil
	}
	for _, c := range slices.Concat(s.releases, s.members) {
		if c.status != pending || s.hasTaken(c, readAhead) {
			continue
		}
		isWritten := c.Kind.IsBinding() && c.Intent != Keep
		isJudged := s.hasPolicies && c.Kind.Whole().IsBinding()
		if c.Intent.releases() && isWritten || (isWritten || isJudged) && s.canReach(c) {
			steps = append(steps, Step{Call: c, Action: readAhead})
		}
	}
	return steps
}

// boundBinding is a binding of a role that gains rules, as it was read.
type boundBinding struct {
	*Call
	stored client.Object
	role   kinds.Key
}

// bindingsOf returns those of roles: first the unwanted ones, and then the members.
func (s *State) bindingsOf(roles sets.Set[kinds.Key]) (bound []boundBinding) {
	if len(roles) == 0 {
		return nil
	}
	for _, c := range slices.Concat(s.releases, s.members) {
		if read, _ := s.outcome(c, readAhead); read.Stored != nil && roles.Has(c.roleOf(read.Stored)) {
			bound = append(bound, boundBinding{c, read.Stored, c.roleOf(read.Stored)})
		}
	}
	return bound
}

// judgeBindings judges the bindings that have, or are to have, a role that gains rules. A denied one is then gone in time, and does
// not pass for the new name of an unwanted binding, whose subjects would stay for its sake.
func judgeBindings(s *State) (steps []Step) {
	gaining := s.gainingRoles()
	if !s.hasPolicies || gaining == nil {
		return nil
	}
	var addNoSubjects []*Call
	for _, m := range s.members {
		read, wasRead := s.outcome(m, readAhead)
		if m.status != pending || !wasRead || read.Err != nil {
			continue
		}
		isBound := read.Stored != nil && gaining.Has(m.roleOf(read.Stored))
		_, isWhole := m.Request.(*plan.Ensure)
		switch {
		case !isWhole || m.Refusal != nil:
			if isBound {
				addNoSubjects = append(addNoSubjects, m)
			}
		case s.hasTaken(m, judgeAhead):
		case isBound || gaining.Has(m.roleOf(m.Desired)):
			steps = append(steps, Step{Call: m, Action: judgeAhead, Object: cmp.Or(m.wouldStore(read.Stored), m.Desired)})
		}
	}
	if len(steps) > 0 {
		return steps
	}
	// Kept, invalid and metadata-only bindings add no subjects, so they are safe to write before the role.
	return s.turnsOf(addNoSubjects, isPending)
}

// findOperatorBeforeNarrowing is findOperatorsBindings if a role gains rules, since the operator must not lose its own access.
func findOperatorBeforeNarrowing(s *State) []Step {
	if s.gainingRoles() == nil {
		return nil
	}
	return findOperatorsBindings(s)
}

// narrowBindings takes the unwanted subjects and bindings off the roles that gain rules.
func narrowBindings(s *State) (steps []Step) {
	bound := s.bindingsOf(s.gainingRoles())
	if len(bound) == 0 {
		return nil
	}
	wanted := s.wantedGrants()
	for _, b := range bound {
		switch {
		case s.hasTaken(b.Call, narrow) || b.status == denied:
		case b.Intent.releases():
			if b.status == pending {
				steps = append(steps, s.narrowUnwanted(b, wanted))
			}
		case !b.isMoving():
			if request := b.revocation(); request != nil {
				steps = append(steps, Step{Call: b.Call, Action: narrow, Request: request})
			}
		}
	}
	return steps
}

// narrowUnwanted releases an unwanted binding. One that somebody still relies on only loses its other subjects, and goes in
// its turn: it has been renamed and its successor is not there yet, or it is the operator's own.
func (s *State) narrowUnwanted(b boundBinding, wanted sets.Set[grant]) Step {
	subjects := b.Kind.Read(b.stored).Subjects
	relying, hasOthers := fields.WithoutItems(subjects, func(bound rbacv1.Subject) bool {
		id := subject.In(b.Key.Namespace).ID(bound)
		isWanted := wanted.Has(grant{b.role, b.Key.Namespace, id}) || wanted.Has(grant{b.role, "", id})
		return !isWanted && !s.isOperator(b.Call, bound)
	})
	// An adopted binding has no claim, under which it could lose only some.
	if len(relying) == 0 || hasOthers && !b.Holder.MayHold(b.stored) {
		return s.releaseOf(b.Call)
	}
	return Step{Call: b.Call, Action: narrow, Request: &plan.Revoke{Target: b.target(), Wanted: relying, Exact: true}}
}

// grant is a subject that an added binding gives a role: in a namespace, or everywhere if that is empty.
type grant struct {
	role      kinds.Key
	namespace string
	subject   subject.ID
}

func (s *State) wantedGrants() sets.Set[grant] {
	grants := sets.New[grant]()
	for _, m := range s.members {
		saysWhatItGrants := m.Kind.IsBinding() && m.Desired != nil && !m.Options.MetadataOnly
		if !saysWhatItGrants || m.status == denied {
			continue
		}
		for _, wanted := range m.Kind.Read(m.Desired).Subjects {
			grants.Insert(grant{m.roleOf(m.Desired), m.Key.Namespace, subject.In(m.Key.Namespace).ID(wanted)})
		}
	}
	return grants
}

// recordNarrowing counts what a binding has lost as a part of its own write, which is yet to come.
func recordNarrowing(c *Call, o *Outcome) {
	if !o.changed() || c.hasEnded() {
		return
	}
	c.Outcome.addWrite(o)
	if c.Intent.releases() {
		c.seen = o.Stored
	}
}
