package syncer

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
)

// A Set may hold the binding that the operator's own permissions come from. Other releases may need what it grants, so it goes
// after them.

// findOperatorsBindings reads the unwanted bindings, and asks who the operator is. That matters only if something else is to be
// released than bindings and their roles, or may be.
func findOperatorsBindings(s *State) (steps []Step) {
	var pendingBindings, rest []*Call
	for _, c := range s.releases {
		switch {
		case c.status != pending:
		case c.Kind.IsBinding():
			pendingBindings = append(pendingBindings, c)
		default:
			rest = append(rest, c)
		}
	}
	hasGaps := len(s.gaps.Errs) > 0
	if len(pendingBindings) == 0 || len(rest) == 0 && !hasGaps {
		return nil
	}

	roles := sets.New[kinds.Key]()
	for _, c := range pendingBindings {
		if binding := c.seenWhole(); binding != nil {
			roles.Insert(c.roleOf(binding))
		} else if !s.hasTaken(c, readAhead) { // if that fails, so does the release, which reports it
			steps = append(steps, Step{Call: c, Action: readAhead})
		}
	}
	matters := hasGaps || slices.ContainsFunc(rest, func(c *Call) bool { return !roles.Has(c.objectKey()) })
	if len(steps) == 0 && matters && !s.hasTaken(nil, identifyOperator) {
		return []Step{{Action: identifyOperator}}
	}
	return steps
}

// isOperator reports whether the operator is known to be this subject of the binding c.
func (s *State) isOperator(c *Call, bound rbacv1.Subject) bool {
	return s.operator != nil && subject.In(c.Key.Namespace).Binds([]rbacv1.Subject{bound}, s.operator.Username, s.operator.Groups)
}

// bindsOperator reports whether c releases a binding of the operator itself.
func (s *State) bindsOperator(c *Call) bool {
	if s.operator == nil || !c.Kind.IsBinding() || c.seenWhole() == nil {
		return false
	}
	return subject.In(c.Key.Namespace).Binds(c.Kind.Read(c.seen).Subjects, s.operator.Username, s.operator.Groups)
}

func (s *State) operatorsRoles() sets.Set[kinds.Key] {
	roles := sets.New[kinds.Key]()
	for _, c := range s.releases {
		if s.bindsOperator(c) {
			roles.Insert(c.roleOf(c.seen))
		}
	}
	return roles
}

// narrowOperatorsBindings takes the other subjects off them, since their turn may be long in coming. If that fails, the release
// still follows.
func narrowOperatorsBindings(s *State) (steps []Step) {
	for _, c := range s.releases {
		if c.status != pending || !s.bindsOperator(c) || s.hasTaken(c, narrowToOperator) {
			continue
		}
		relying, hasOthers := fields.WithoutItems(c.Kind.Read(c.seen).Subjects, func(bound rbacv1.Subject) bool { return !s.isOperator(c, bound) })
		if !hasOthers || s.whyWait(c) != "" {
			continue
		}
		request := &plan.Revoke{Target: c.target(), Wanted: relying, Exact: true}
		if c.Intent == collect { // the owner may have come back, and renewed its claim
			request.Claim = c.seen.GetAnnotations()[c.Holder.ClaimKey]
		}
		steps = append(steps, Step{Call: c, Action: narrowToOperator, Request: request})
	}
	return steps
}

// releaseOperatorsBindings releases one at a time: RoleBindings before ClusterRoleBindings, which may grant the permission to
// delete them.
func releaseOperatorsBindings(s *State) []Step {
	for _, c := range slices.Backward(s.releases) {
		switch {
		case c.status != pending || !s.bindsOperator(c):
		case s.hasFailureWithinReachOf(c):
			return []Step{postponement(c, "it grants the operator access that a failed release may need: try again")}
		default:
			return []Step{s.releaseOf(c)}
		}
	}
	return nil
}

// hasFailureWithinReachOf reports whether a list has failed, or the release of an object that binding may grant access to.
func (s *State) hasFailureWithinReachOf(binding *Call) bool {
	namespace := binding.Key.Namespace
	return len(s.gaps.Errs) > 0 || slices.ContainsFunc(s.releases, func(c *Call) bool {
		isThatNamespace := c.Kind.IsNamespace() && c.Key.Name == namespace
		inReach := namespace == "" || c.Key.Namespace == namespace || isThatNamespace
		return c.status == stillHeld && inReach
	})
}

// releaseOperatorsRoles releases all that is left.
func releaseOperatorsRoles(s *State) []Step { return s.releasesOf(isPending) }
