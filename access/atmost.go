package access

import (
	"context"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/rules"
)

// AtMost allows the roles, and the bindings of roles, that grant nothing beyond rules. A role counts as it would be stored,
// so with the rules that others have added. It allows every other kind.
//
// Aggregation would get round that. So it denies a ClusterRole to which the caller gives an aggregationRule, or a label
// with "aggregate-to-" in its key. The binding of an aggregated role, such as "view", counts by the rules that it has now.
//
// It bounds rules, not reach: beside it a namespaced owner still needs another policy to leave its namespace.
func AtMost(rules ...rbacv1.PolicyRule) Policy {
	// Package ensure knows this policy by its code. That of a method is in one place, but a literal's is copied when inlined.
	return (&ceiling{In("", rules...)}).allows
}

type ceiling struct{ bound Permissions }

func (c *ceiling) allows(ctx context.Context, r Request) error {
	g, err := wholeGrantOf(r.Object)
	if err != nil || g == nil {
		return err
	}
	name := "it"
	if g.kind.IsBinding() {
		g, err = roleOf(ctx, r)
		name = "its role"
	} else if g.kind == kinds.ClusterRole {
		err = checkAggregation(r.Object, g, r.Foreign)
	}
	if err != nil {
		return err
	}
	return checkBound(name, g.rules, c.bound)
}

// checkBound tries Covers, which is much cheaper than Beyond. That has the last word past the limit of work in Covers.
func checkBound(name string, wanted []rbacv1.PolicyRule, bound Permissions) error {
	if rules.Covers(bound.rules[""], wanted) {
		return nil
	}
	excess := "too many to list"
	if rules.CountActions(wanted) <= mostActions {
		beyond := In("", wanted...).Beyond(bound)
		if beyond.Empty() {
			return nil
		}
		excess = beyond.summary()
	}
	return errs.Errorf(ErrDenied, "%s has rules that the operator does not grant (%s): ask for less", name, excess)
}

func wholeGrantOf(obj client.Object) (*grant, error) {
	g, err := grantOf(obj)
	if g != nil && g.metadataOnly {
		return nil, errs.Errorf(errs.ErrInvalid, "metadata does not show what a %s grants: pass the whole object", g.kind.GVK.Kind)
	}
	return g, err
}

func roleOf(ctx context.Context, r Request) (*grant, error) {
	if r.Role == nil {
		return nil, errs.Errorf(errs.ErrInvalid, "the Request is about a binding, but has no Role: set it")
	}
	obj, err := r.Role(ctx)
	if err != nil {
		return nil, err
	}
	role, err := wholeGrantOf(obj)
	if err == nil && (role == nil || !role.kind.IsRole()) {
		err = errs.Errorf(errs.ErrInvalid, "the Request's Role returned a %T: return a Role or a ClusterRole", obj)
	}
	return role, err
}

func checkAggregation(obj client.Object, role *grant, foreign Foreign) error {
	if role.aggregated && !foreign.AggregationRule {
		return errs.Errorf(ErrDenied, "its aggregationRule could give it any rule: list the rules instead")
	}
	for _, label := range slices.Sorted(maps.Keys(obj.GetLabels())) {
		if strings.Contains(label, "aggregate-to-") && !slices.Contains(foreign.Labels, label) {
			return errs.Errorf(ErrDenied, "its label %s would give its rules to the subjects of another role: drop the label", object.Quote(label))
		}
	}
	return nil
}
