package syncer

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
)

// widenRoles writes the roles that gain rules, now that their bindings have been narrowed.
//
// A binding that is to have another role moves before its old role is written, since none of its subjects is wanted there. If
// its new role gains rules too it moves after that, since its subjects must not get that role's old rules.
func widenRoles(s *State) (steps []Step) {
	gaining := s.gainingRoles()
	if gaining == nil {
		return nil
	}
	var ready, waiting []*Call
	beingLeft := sets.New[kinds.Key]()
	for _, b := range s.bindingsOf(gaining) {
		switch {
		case b.status != pending || !b.isMoving() || s.hasTaken(b.Call, narrow):
		case gaining.Has(b.roleOf(b.Desired)) && b.Options.Recreate: // without the option its write fails, and grants nothing
			waiting = append(waiting, b.Call)
			beingLeft.Insert(b.role)
		default:
			ready = append(ready, b.Call)
		}
	}
	if len(ready) > 0 {
		return s.turnsOf(ready, isPending)
	}

	heldUp := s.heldUpRoles(gaining)
	var free []*Call
	for _, m := range s.members {
		switch key := m.objectKey(); {
		case m.status != gainsRules || beingLeft.Has(key):
		case heldUp[key] != nil:
			err := errs.Errorf(nil, "it gains no rules while subjects that are no longer wanted may be bound to it: %w", heldUp[key])
			steps = append(steps, Step{Call: m, Action: refuse, Err: err})
		default:
			free = append(free, m)
		}
	}
	if len(steps) > 0 {
		return steps
	}
	if len(free) > 0 {
		return s.turnsOf(free, func(*Call) bool { return true })
	}

	// Every role waits for a binding, and that for a role, as when two bindings swap their roles. The bindings lose their
	// subjects for now, and are written in their usual turn.
	for _, c := range waiting {
		request := c.revocation()
		request.Wanted = nil
		steps = append(steps, Step{Call: c, Action: narrow, Request: request})
	}
	return steps
}

// isMoving reports whether the binding is the Set's, and is wanted with another role than it has.
func (b boundBinding) isMoving() bool {
	return b.Intent == Ensure && b.revocation() != nil && b.Holder.MayHold(b.stored) && b.roleOf(b.Desired) != b.role
}

// heldUpRoles says, for each of the gaining roles that may still have an unwanted subject, why that is.
func (s *State) heldUpRoles(gaining sets.Set[kinds.Key]) map[kinds.Key]error {
	heldUp, unread := map[kinds.Key]error{}, s.unreadBindings()
	for role := range gaining {
		heldUp[role] = cmp.Or(s.gaps.Bindings, unread[role.Object.Namespace])
	}
	for _, b := range s.bindingsOf(gaining) {
		heldUp[b.role] = cmp.Or(heldUp[b.role], s.whyStillBound(b))
	}
	return heldUp
}

// unreadBindings returns, by namespace, the error for a binding that may be the Set's and could not be read. Any of them may
// refer to a ClusterRole, so the empty namespace has the first of all.
func (s *State) unreadBindings() map[string]error {
	unread := map[string]error{}
	for _, calls := range [][]*Call{s.releases, s.members} {
		for _, c := range calls {
			read, _ := s.outcome(c, readAhead)
			mayBeHeld := c.found != notFound || c.Intent == revoke && s.byKey[c.objectKey()].found != notFound
			if read.Err != nil && (mayBeHeld || errs.IsTransient(read.Err)) {
				unread[c.Key.Namespace] = cmp.Or(unread[c.Key.Namespace], c.explain(read.Err))
				unread[""] = cmp.Or(unread[""], unread[c.Key.Namespace])
			}
		}
	}
	return unread
}

// whyStillBound returns nil if the binding no longer gives its role to a subject that is not wanted.
func (s *State) whyStillBound(b boundBinding) error {
	o, whole := &b.Outcome, b.Kind.Whole()
	now := b.stored
	if o.Stored != nil && b.Kind == whole {
		now = o.Stored
	}
	narrowed, wasNarrowed := s.outcome(b.Call, narrow)
	_, bindsDeniedAccount := s.withoutDeniedAccounts(b.Call, whole.Read(now).Subjects)

	switch {
	case b.status == denied: // its release stands for it
		return nil
	case b.status == stillHeld:
		return o.Err
	case !b.Intent.releases() && o.Err != nil && bindsDeniedAccount != nil:
		return o.Err
	case wasNarrowed && narrowed.Err != nil:
		return b.explain(narrowed.Err)
	case wasNarrowed || b.Intent != Ensure || !b.Kind.IsBinding():
		return nil
	case b.isMoving():
		hasLeft := o.Absent || b.roleOf(now) != b.role || len(whole.Read(now).Subjects) == 0
		if hasLeft {
			return nil
		}
		return o.Err
	case b.Refusal != nil:
		// A member that cannot be understood is left as it is, with subjects that may not be wanted.
		if plan.Decide(&plan.Revoke{Target: b.target(), Wanted: s.mayWant[b.Call]}, now).Op != plan.None {
			return b.explain(b.Refusal)
		}
	}
	return nil
}
