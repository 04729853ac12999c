package syncer

import (
	"context"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/internal/uses"
	"github.com/rbackit/rbackit/internal/writer"
)

// A member is withheld if a member that it uses has failed. Otherwise a binding would grant foreign rules, a pod would run as a
// foreign account, or a Deployment would roll for a ConfigMap that was never stored.

// anyMayWithhold is false if every member is added, and none has had an error, has been waited for, or exists only in a dry run.
func (s *State) anyMayWithhold() bool {
	return s.Incomplete || s.Options.DryRun || slices.ContainsFunc(s.members, func(m *Call) bool {
		return m.Intent == Keep || m.Outcome.Err != nil || s.hasTaken(m, awaitCRD)
	})
}

// usedBy returns the members that m, as desired, cannot do without: its Namespace, its CRD, and what its content refers to.
func (s *State) usedBy(m *Call) (used []*Call) {
	if m.Intent != Ensure || m.Refusal != nil {
		return nil
	}
	used = append(used, s.byKey[uses.Namespace(m.Key.Namespace)], s.crdOf(m))
	var references []uses.Reference
	if !m.Options.MetadataOnly {
		references = uses.Of(m.Kind, m.Key.Namespace, m.Desired)
	}
	for _, reference := range references {
		switch other := s.byKey[reference.Key]; {
		case reference.Optional:
		case other == nil && uses.RunsPods(m.Kind): // it may have been meant, but lacks its namespace
			used = append(used, s.unplaced[kinds.Key{Kind: reference.Key.Kind, Object: client.ObjectKey{Name: reference.Key.Object.Name}}])
		default:
			used = append(used, other)
		}
	}
	return slices.DeleteFunc(used, func(other *Call) bool { return other == nil })
}

// checkUsed returns the steps that find out whether the selected calls can rely on the kept members that they use. Keeping a
// role or a ServiceAccount does not make it the Set's, and keeping a ConfigMap does not make it exist.
func (s *State) checkUsed(calls []*Call, selected func(*Call) bool) (steps []Step) {
	seen := sets.New[*Call]()
	for _, c := range calls {
		if !selected(c) {
			continue
		}
		for _, used := range s.usedBy(c) {
			isKnown := isUnusable(&used.Outcome) || s.hasTaken(used, checkKept)
			if used.Intent != Keep || isKnown || seen.Has(used) {
				continue
			}
			request := &plan.Kept{Target: used.target(), Foreign: used.Options.Foreign}
			switch stage := used.Kind.Stage(); {
			case stage == kinds.Identities || used.Refusal != nil:
			case stage == kinds.Inputs && (used.seen == nil || used.found == foundInCache): // a cache may list what the last Sync has deleted
				request.Foreign = plan.Contribute // anybody's will do
			default:
				continue
			}
			seen.Insert(used)
			steps = append(steps, Step{Call: used, Action: checkKept, Request: request, Err: used.Refusal})
		}
	}
	return steps
}

// whyUnusable returns the Outcome for which user may not rely on the member used, or nil.
func (s *State) whyUnusable(used, user *Call) *Outcome {
	if used.Kind.Stage() == kinds.Containers {
		if cause := s.whyTakesNothing(used); cause != nil {
			return cause
		}
	}
	cause := &used.Outcome
	if used.Kind.IsRole() && errors.Is(cause.Err, errs.ErrTerminating) { // until it has gone, it has its old rules
		return cause
	}
	if !used.hasEnded() || !isUnusable(cause) {
		cause = s.whyKeptIsUnusable(used, user)
	}
	switch {
	case cause == nil:
		return nil
	case used.Kind.Stage() == kinds.Identities: // a foreign one withholds also if it is skipped
		return cause
	case cause.Skip: // the user has said that a foreign one will do
		return nil
	case used.Kind.HoldsOthers() && !cause.Absent && used.isUsableAsItIs():
		return nil
	}
	return cause
}

// whyTakesNothing says why the server would refuse what goes in a Namespace or under a CRD that has not failed, or returns nil.
func (s *State) whyTakesNothing(container *Call) *Outcome {
	o := &container.Outcome
	awaited, _ := s.outcome(container, awaitCRD)
	switch {
	case awaited.Err != nil:
		return &awaited
	case container.Options.DryRun && o.Effect == writer.Created:
		return &Outcome{Err: container.explain(errs.Errorf(nil, "a dry run does not create it, so the server can check nothing that needs it")), Skip: true}
	case container.Kind.ID == kinds.CRD && o.Skip && errors.Is(o.Err, errs.ErrTerminating): // the server's refusal would blame a permission
		return o
	}
	return nil
}

// whyKeptIsUnusable returns what checkUsed has found wrong with a kept member, or nil.
func (s *State) whyKeptIsUnusable(kept, user *Call) *Outcome {
	checked, _ := s.outcome(kept, checkKept)
	// The operator need not have the permission to read what it only keeps, and mounts.
	isMerelyUnread := kept.Kind.Stage() == kinds.Inputs && kept.Refusal == nil && !errs.IsTransient(checked.Err)
	switch {
	case checked.Err != nil && !isMerelyUnread:
		return &checked
	case checked.Absent && uses.RunsPods(user.Kind): // a binding may name what is yet to come, but a pod would not start
		return &Outcome{Err: kept.explain(errs.Errorf(errs.ErrMissing, "it is kept, but does not exist: add it to the Set")), Absent: true}
	}
	return nil
}

// isUsableAsItIs reports whether a Namespace, CRD or volume claim whose write has failed exists, and is not foreign. A label or a
// size that was refused takes nothing from those who use it.
func (c *Call) isUsableAsItIs() bool {
	o := &c.Outcome
	acceptsForeign := c.Options.MetadataOnly || c.Options.Foreign == plan.Contribute || c.Options.Foreign == plan.Skip
	switch {
	case acceptsForeign:
		return true
	case o.Stored == nil: // it also counts as found if an earlier Sync has only tried to create it
		return c.seen != nil
	}
	isOwn := c.Holder.MayHold(o.Stored) || c.Holder.Controls(o.Stored)
	return isOwn && !errors.Is(o.Err, errs.ErrNotOwned)
}

// withheld says what of m must wait, or returns nil. A binding goes on without an unusable ServiceAccount, unless it has no
// other subject.
func (s *State) withheld(m *Call) *plan.Withheld {
	if lost := s.lostSubject[m]; lost != nil && len(m.Kind.Read(m.Desired).Subjects) == 0 {
		return &plan.Withheld{Err: lost}
	}
	var subjects *plan.Withheld
	for _, used := range s.usedBy(m) {
		cause := s.whyUnusable(used, m)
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

// holdBack is the veto of a withheld member other than a binding, whose finer rules are the plan's. One that would not have been
// written anyway has not failed. And a role that exists is still written, since it may lose rules, and revocation waits for nothing.
func holdBack(k *kinds.Kind, withheld *plan.Withheld) writer.Veto {
	return func(_ context.Context, live client.Object, d plan.Decision) error {
		if d.Op == plan.None || d.Err != nil || k.IsRole() && live != nil {
			return nil
		}
		return withheld.Err
	}
}
