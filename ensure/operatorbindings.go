package ensure

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/internal/writer"
)

// A Set may hold the binding that the operator's own permissions come from. It is released last.

// operatorsBindings returns the bindings to be released that bind the operator itself, and their roles.
func (cl *cleanup) operatorsBindings(ctx context.Context) (own []*call, ownRoles sets.Set[kinds.Key]) {
	self := cl.operator(ctx)
	if self == nil {
		return nil, nil
	}
	ownRoles = sets.New[kinds.Key]()
	for _, c := range cl.calls {
		if _, done := cl.finished[c]; done || !c.kind.IsBinding() || c.listed == nil {
			continue
		}
		if subject.In(c.key.Namespace).Binds(c.kind.Read(c.listed).Subjects, self.Username, self.Groups) {
			own = append(own, c)
			ownRoles.Insert(roleOf(c, c.listed))
		}
	}
	return own, ownRoles
}

// narrowToOperator takes the other subjects off a binding of the operator itself, whose turn may be long in coming. If that
// fails, the release still follows.
func (cl *cleanup) narrowToOperator(ctx context.Context, c *call) {
	self, in := cl.core.client.Self(ctx), subject.In(c.key.Namespace)
	relying, hasOthers := fields.WithoutItems(c.kind.Read(c.listed).Subjects, func(s rbacv1.Subject) bool {
		return !in.Binds([]rbacv1.Subject{s}, self.Username, self.Groups)
	})
	if !hasOthers || cl.whyWait(c) != "" {
		return
	}
	request := &plan.Revoke{Target: cl.core.target(c), Wanted: relying, Exact: true}
	if cl.guard == nil { // the Collector's owner may have come back, and renewed its claim
		request.Claim = c.listed.GetAnnotations()[c.holder.ClaimKey]
	}
	var outcome writer.Outcome
	cl.start(ctx, c, func(ctx context.Context) { outcome = cl.core.write(ctx, c, request) }, func() {
		if len(outcome.Changes) > 0 {
			c.revokedAhead, c.listed = &outcome, outcome.Stored
		}
	})
}

// operator returns who the operator is. It asks only if something else is to be released than bindings and their roles, and
// otherwise returns nil. If it asks, it has read those bindings.
func (cl *cleanup) operator(ctx context.Context) *authenticationv1.UserInfo {
	var bindings, others []*call
	for _, c := range cl.calls {
		if _, done := cl.finished[c]; !done && c.kind.IsBinding() {
			bindings = append(bindings, c)
		} else if !done {
			others = append(others, c)
		}
	}
	if len(bindings) == 0 || len(others)+len(cl.errs) == 0 {
		return nil
	}
	for _, c := range bindings {
		if c.listed == nil {
			var stored client.Object // the binding's release reports an error
			cl.pool.start(ctx, func(ctx context.Context) { stored, _ = cl.core.get(ctx, c) }, func() { c.listed = stored })
		}
	}
	cl.pool.wait()
	roles := sets.New[kinds.Key]()
	for _, c := range bindings {
		if c.listed != nil {
			roles.Insert(roleOf(c, c.listed))
		}
	}
	if len(cl.errs) == 0 && !slices.ContainsFunc(others, func(c *call) bool { return !roles.Has(c.objectKey()) }) {
		return nil
	}
	return cl.core.client.Self(ctx)
}

// failedWithinReachOf reports whether a list has failed, or the release of an object that binding may grant access to.
func (cl *cleanup) failedWithinReachOf(binding *call) bool {
	namespace := binding.key.Namespace
	for c, err := range cl.finished {
		inReach := namespace == "" || c.key.Namespace == namespace || c.kind.IsNamespace() && c.key.Name == namespace
		if err != nil && inReach {
			return true
		}
	}
	return len(cl.errs) > 0
}
