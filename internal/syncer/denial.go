package syncer

import (
	"cmp"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
	"github.com/rbackit/rbackit/internal/subject"
)

// This file is what a denial does to a Set: what grants access goes, and all else stays. A member that is not written is
// judged as stored, or whoever can break a spec could keep a grant for ever.

// grantsOrIsGranted reports whether a denial of c would revoke something.
func (c *Call) grantsOrIsGranted() bool {
	return c.Kind.Grants() || c.Kind.ID == kinds.ServiceAccount.ID
}

// isJudgedAsStored reports whether the policies have yet to see the object that a member leaves.
func (s *State) isJudgedAsStored(m *Call) bool {
	if !s.hasPolicies || m.Outcome.Verdict == policy.Denied {
		return false
	}
	return m.Intent == Keep || m.Intent == Ensure && m.Outcome.Err != nil && m.grantsOrIsGranted()
}

// mayBindDeniedAccount reports whether m is a binding that stays, in a Set of which a ServiceAccount has been denied.
func (s *State) mayBindDeniedAccount(m *Call) bool {
	stays := !m.Intent.Removes() && m.Outcome.Verdict != policy.Denied
	return s.hasDeniedAccount && stays && m.Kind.Whole().IsBinding()
}

// readForPolicies reads the whole of a member whose write has not shown it.
func readForPolicies(s *State, m *Call) (Step, bool) {
	if !s.isJudgedAsStored(m) && !s.mayBindDeniedAccount(m) {
		return Step{}, false
	}
	isKnown := m.Outcome.Absent || m.Outcome.Stored != nil && m.Kind == m.Kind.Whole()
	return Step{Call: m, Action: readStored}, !isKnown && s.canReach(m)
}

func (s *State) recordStored(m *Call, o *Outcome) {
	if o.Err == nil {
		s.journal[entry{m, readStored}] = *o
		s.followUp(m, read)
		return
	}
	if m.Outcome.Err == nil {
		m.Outcome.Err, m.Outcome.Verdict = policy.CannotTell(m.Kind.Whole().Explain(o.Err)), policy.Unknown
	}
	s.followUp(m, followedUp)
}

// storedForPolicies returns the whole object that a member leaves, or nil if there is none that the Set could revoke.
func (s *State) storedForPolicies(m *Call) client.Object {
	whole := m.Kind.Whole()
	o, wasRead := s.outcome(m, readStored)
	if !wasRead && m.Kind == whole {
		o = m.Outcome
	}
	if whole == kinds.ServiceAccount { // a subject outlives its account, and may name a foreign one
		return cmp.Or(o.Stored, whole.Blank(m.Key))
	}
	if o.Stored == nil {
		return nil
	}
	if m.found != notFound || m.Holder.MayHold(o.Stored) || m.Holder.Controls(o.Stored) {
		return o.Stored
	}
	return nil
}

func judgeAsStored(s *State, m *Call) (Step, bool) {
	if !s.isJudgedAsStored(m) {
		return Step{}, false
	}
	stored := s.storedForPolicies(m)
	return Step{Call: m, Action: judgeStored, Object: stored}, stored != nil
}

func recordVerdictOnStored(m *Call, judged *Outcome) {
	o := &m.Outcome
	switch {
	case judged.Err == nil:
		return
	case o.Err == nil:
		o.Err = judged.Err
	case judged.Verdict == policy.Denied:
		o.Err = errs.Errorf(nil, "%w; and as it is stored, %w", m.Kind.Explain(o.Err), judged.Err)
	default:
		return // its own failure says more than a policy that could not tell
	}
	o.Verdict, o.Skip = judged.Verdict, false
}

// revokeDenied adds the release of a denied role or binding. It does so also if no list has shown it: a cache may lag, or filter
// by a label that somebody has taken off.
func (s *State) revokeDenied(m *Call) {
	whole := m.Kind.Whole()
	s.hasDeniedAccount = s.hasDeniedAccount || whole == kinds.ServiceAccount
	if (whole.IsRole() || whole.IsBinding()) && s.canReach(m) {
		s.addRelease(&Call{Intent: revoke, Kind: whole, Key: m.Key, Options: s.Options, Holder: s.Holder, Live: m.Live})
	}
}

// withoutDeniedAccounts returns the other subjects of the binding m, and why one is left out, if one is.
func (s *State) withoutDeniedAccounts(m *Call, subjects []rbacv1.Subject) (rest []rbacv1.Subject, cause error) {
	rest, _ = fields.WithoutItems(subjects, func(bound rbacv1.Subject) bool {
		id := subject.In(m.Key.Namespace).ID(bound)
		if id.Kind != rbacv1.ServiceAccountKind {
			return false
		}
		account := s.byKey[kinds.ServiceAccount.KeyOf(client.ObjectKey{Namespace: id.Namespace, Name: id.Name})]
		if account == nil || account.status != denied {
			return false
		}
		if cause == nil {
			cause = errs.Errorf(nil, "a subject is left out: %w", account.Outcome.Err)
		}
		return true
	})
	return rest, cause
}

// leaveOutDeniedAccounts takes them out of the desired bindings, so that each way of pruning removes them.
func (s *State) leaveOutDeniedAccounts() {
	if !s.hasDeniedAccount {
		return
	}
	for _, m := range s.members {
		if _, isWhole := m.Request.(*plan.Ensure); !isWhole || !m.Kind.IsBinding() || m.status != pending {
			continue
		}
		f := m.Kind.Read(m.Desired)
		rest, cause := s.withoutDeniedAccounts(m, f.Subjects)
		if cause != nil {
			f.Subjects = rest
			m.Desired, s.lostSubject[m] = m.Kind.With(m.Desired, f), cmp.Or(s.lostSubject[m], cause)
		}
	}
}

// revokeDeniedAccounts is for a binding whose own write has not pruned them: it is kept, could not be understood, or was
// bound to them before it had a record. They need no record if it was added with one of them, and is the Set's alone.
func revokeDeniedAccounts(s *State, m *Call) (Step, bool) {
	if !s.mayBindDeniedAccount(m) {
		return Step{}, false
	}
	stored := s.storedForPolicies(m)
	if stored == nil {
		return Step{}, false
	}
	request := &plan.Revoke{Target: m.target(), Exact: s.lostSubject[m] != nil}
	request.Target.Kind = m.Kind.Whole()
	var cause error
	request.Wanted, cause = s.withoutDeniedAccounts(m, request.Target.Kind.Read(stored).Subjects)
	return Step{Call: m, Action: dropDeniedSubjects, Request: request}, cause != nil
}

func (s *State) recordDroppedSubjects(m *Call, revocation *Outcome) {
	whole := m.Kind.Whole()
	_, cause := s.withoutDeniedAccounts(m, whole.Read(s.storedForPolicies(m)).Subjects)
	switch {
	case revocation.Err != nil:
		cause = errs.Errorf(nil, "%w; but it is still bound: %w", cause, whole.Explain(revocation.Err))
	case !revocation.changed():
		return // somebody else has bound it
	}
	o := &m.Outcome
	o.addWrite(revocation)
	o.Err, o.Skip = cmp.Or(o.Err, cause), false
}
