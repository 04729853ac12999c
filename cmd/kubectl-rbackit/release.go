package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

// outcome is what became of a confirmed plan.
type outcome struct {
	Released         int      `json:"released"`
	Failures         []string `json:"failures,omitempty"`
	FinalizerRemoved bool     `json:"finalizerRemoved"`
}

func release(ctx context.Context, c *cluster, opts *options) (report, error) {
	covered, err := c.coveredKinds(opts.kinds)
	if err != nil {
		return nil, err
	}
	r, err := c.resolveOwner(ctx, opts.kind, opts.name)
	if err != nil {
		return nil, err
	}
	pl := newPlanner(c, r, opts.manager, covered)
	p, err := pl.plan(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(p.Items)+len(p.Unlisted) == 0 && p.Finalizer == "":
		return nil, fmt.Errorf("%s has no claim and no finalizer of the manager %q: tree and orphans show its managers", p.Owner, p.Manager)
	case opts.confirm == "":
		return p, incomplete(p.Unlisted)
	case opts.confirm != p.Digest:
		// The right digest is not shown: it is to be had only together with its plan.
		return nil, fmt.Errorf("nothing was released for %s, since its plan has changed or the digest is wrong: run release without --confirm, and read the plan", r)
	}
	p.Outcome = &outcome{}
	if err := releaseObjects(ctx, pl, p, covered); err != nil {
		return p, err
	}
	return p, freeOwner(ctx, pl, p)
}

func (c *cluster) coveredKinds(typed []string) (covered []*kinds.Kind, _ error) {
	if len(typed) == 0 {
		return kinds.AllBuiltIn(), nil
	}
	for _, name := range typed {
		k, err := c.resolveKind(name)
		if err != nil {
			return nil, fmt.Errorf("%w: correct --kinds", err)
		}
		covered = append(covered, k)
	}
	return covered, nil
}

// freeOwner removes the finalizer, if the plan says so and a second look finds nothing left.
func freeOwner(ctx context.Context, pl *planner, p *releasePlan) error {
	if p.leavesClaims() {
		return cmp.Or(incomplete(p.Unlisted), fmt.Errorf("%s still holds the objects marked %s: the plan says what to do", pl.owner, keep))
	}
	left, err := pl.plan(ctx)
	switch {
	case err != nil:
		return err
	case left.leavesClaims() || slices.ContainsFunc(left.Items, step.writes):
		return cmp.Or(incomplete(left.Unlisted), fmt.Errorf("%s has gained claims since the plan was made: stop its operator, and make a new plan", pl.owner))
	case p.Finalizer != remove:
		return nil
	}
	if err := pl.cluster.removeFinalizer(ctx, p.Owner, p.Manager); err != nil {
		return errors.New(describeFailure(pl.owner.Kind, pl.owner.key(), fmt.Errorf("cannot remove the finalizer of %s: %w", pl.owner, err)))
	}
	p.Outcome.FinalizerRemoved = true
	return nil
}

// describeFailure withholds what the server says about a Secret, unless it is a plain lack of permission: a webhook may quote
// the Secret, in a denial or when it breaks. The library masks the present values, but not very short ones, nor earlier ones
// in the last-applied annotation.
func describeFailure(kind string, key client.ObjectKey, err error) string {
	const withheld = ", in words that may quote the Secret: try it with kubectl and --dry-run=server, " + sameConnection + ", to see them"
	switch code := int(errs.StatusOf(err).Code); {
	case kind != kinds.Secret.GVK.Kind:
	case errs.IsDenial(err) || apierrors.IsInvalid(err):
		return object.Name(kind, key) + ": admission refused the change" + withheld
	case code != 0 && code != http.StatusForbidden:
		return fmt.Sprintf("%s: the server answered %d %s%s", object.Name(kind, key), code, http.StatusText(code), withheld)
	}
	return err.Error()
}

func (p *releasePlan) writeText(t *text) {
	t.row(fmt.Sprintf("%s, manager %s", p.Owner, object.Quote(p.Manager)))
	if len(p.Items) > 0 {
		t.row()
		t.row("ACTION", "OBJECT", "DETAIL")
	}
	for _, s := range p.Items {
		details := s.Changes
		if s.Reason != "" {
			details = append(slices.Clip(details), s.Reason)
		}
		t.row(string(s.Action), s.Object.String(), strings.Join(details, ", "))
	}
	t.row()
	if p.Outcome != nil {
		for _, failure := range p.Outcome.Failures {
			t.row("Failed: " + failure)
		}
		t.row(fmt.Sprintf("Objects released: %d.", p.Outcome.Released))
	}
	switch {
	case p.Finalizer == "":
	case p.Outcome == nil && p.Finalizer == remove:
		t.row("The owner's finalizer will be removed.")
	case p.Outcome != nil && p.Outcome.FinalizerRemoved:
		t.row("The owner's finalizer was removed.")
	default:
		t.row("The owner's finalizer stays.")
	}
	if p.Outcome == nil {
		t.row("Nothing has been changed. To carry this out, repeat the command with --confirm " + p.Digest)
	}
}
