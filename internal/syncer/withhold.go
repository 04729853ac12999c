package syncer

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/internal/uses"
)

// A member waits for the members that it uses. Otherwise it would grant foreign rules, or grant to a foreign account.

// anyMayWithhold is false if every member is added, and none has had an error.
func (s *State) anyMayWithhold() bool {
	return slices.ContainsFunc(s.members, func(m *Call) bool { return m.Intent == Keep || m.Outcome.Err != nil })
}

// usedBy returns the members that m, as desired, cannot do without.
func (s *State) usedBy(m *Call) (used []*Call) {
	if _, isWhole := m.Request.(*plan.Ensure); !isWhole || m.Intent != Ensure || m.Refusal != nil || m.Kind.Form != kinds.BuiltIn {
		return nil
	}
	for _, reference := range uses.Of(m.Kind, m.Key.Namespace, m.Desired) {
		if other := s.byKey[reference.Key]; other != nil && !reference.Optional {
			used = append(used, other)
		}
	}
	return used
}

// checkUsed returns the steps that find out whether the selected calls can rely on the kept members that they use. Keeping an
// object does not make it the Set's.
func (s *State) checkUsed(calls []*Call, selected func(*Call) bool) (steps []Step) {
	seen := sets.New[*Call]()
	for _, c := range calls {
		if !selected(c) {
			continue
		}
		for _, used := range s.usedBy(c) {
			isKnown := isUnusable(&used.Outcome) || s.hasTaken(used, checkKept)
			if used.Intent == Keep && !isKnown && !seen.Has(used) {
				seen.Insert(used)
				request := &plan.Kept{Target: used.target(), Foreign: used.Options.Foreign}
				steps = append(steps, Step{Call: used, Action: checkKept, Request: request, Err: used.Refusal})
			}
		}
	}
	return steps
}

// whyUnusable returns the Outcome for which nothing may rely on the member used, or nil.
func (s *State) whyUnusable(used *Call) *Outcome {
	if used.hasEnded() && isUnusable(&used.Outcome) {
		return &used.Outcome
	}
	if checked, _ := s.outcome(used, checkKept); checked.Err != nil {
		return &checked
	}
	return nil
}

// withheld says what of m must wait, or returns nil. A binding goes on without an unusable ServiceAccount, unless it has no
// other subject.
func (s *State) withheld(m *Call) *plan.Withheld {
	if lost := s.lostSubject[m]; lost != nil && len(m.Kind.Read(m.Desired).Subjects) == 0 {
		return &plan.Withheld{Err: lost}
	}
	var subjects *plan.Withheld
	for _, used := range s.usedBy(m) {
		cause := s.whyUnusable(used)
		switch {
		case cause == nil:
		case !m.Kind.IsBinding():
			return withheldFor(used, cause, "it is not written")
		case used.Kind.ID != kinds.ServiceAccount.ID:
			return withheldFor(used, cause, "it is not created, and gets no new subjects,")
		default:
			if subjects == nil {
				subjects = withheldFor(used, cause, "a subject is left out")
				subjects.Subjects = sets.New[subject.ID]()
			}
			subjects.Subjects.Insert(subject.ID{Kind: rbacv1.ServiceAccountKind, Namespace: used.Key.Namespace, Name: used.Key.Name})
			subjects.Skip = subjects.Skip && cause.Skip
		}
	}
	return subjects
}

func withheldFor(used *Call, cause *Outcome, consequence string) *plan.Withheld {
	return &plan.Withheld{Err: errs.Errorf(nil, "%s until %s can be ensured: %w", consequence, used.name(), cause.Err), Skip: cause.Skip}
}
