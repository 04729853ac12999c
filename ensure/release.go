package ensure

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/writer"
)

// release runs the calls that have not run yet: bindings first, so that access ends soon; then the rest; and last
// Namespaces and CRDs, which take others' objects along.
//
// The exception is a binding of the operator itself. The other releases may need what it grants, so it goes after them.
func (cl *cleanup) release(ctx context.Context) {
	defer cl.pool.abandon()
	slices.SortStableFunc(cl.calls, compareCalls)
	own, ownRoles := cl.operatorsBindings(ctx)
	var first, last []*call
	for _, c := range cl.calls {
		if ownRoles.Has(c.objectKey()) {
			last = append(last, c)
		} else if !slices.Contains(own, c) {
			first = append(first, c)
		}
	}
	for _, c := range own {
		cl.narrowToOperator(ctx, c)
	}
	cl.releaseByRank(ctx, first)
	slices.Reverse(own) // RoleBindings before ClusterRoleBindings, which may grant the permission to delete them
	for _, c := range own {
		if cl.failedWithinReachOf(c) {
			cl.postpone(ctx, c, "it grants the operator access that a failed release may need")
		} else {
			cl.startRelease(ctx, c)
		}
		cl.pool.wait()
	}
	cl.releaseByRank(ctx, last)
	cl.forgetReleased()
}

// releaseByRank runs sorted calls. Those of one rank have ended before the next begins.
func (cl *cleanup) releaseByRank(ctx context.Context, calls []*call) {
	for i, c := range calls {
		if i > 0 && releaseRank(c.kind) != releaseRank(calls[i-1].kind) {
			cl.pool.wait()
		}
		cl.startRelease(ctx, c)
	}
	cl.pool.wait()
}

func compareCalls(a, b *call) int {
	return cmp.Or(cmp.Compare(releaseRank(a.kind), releaseRank(b.kind)), cmp.Compare(a.kind.GVK.Kind, b.kind.GVK.Kind),
		cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
}

func releaseRank(k *kinds.Kind) int {
	switch k.Stage() {
	case kinds.Bindings:
		return 0
	case kinds.Containers:
		return 2
	}
	return 1
}

func roleOf(c *call, binding client.Object) kinds.Key {
	return kinds.RoleOf(c.kind.Read(binding).RoleRef, c.key.Namespace)
}

// startRelease starts c, unless it has run or must wait. In its turn, finished gets why the object is still held.
func (cl *cleanup) startRelease(ctx context.Context, c *call) {
	if _, done := cl.finished[c]; done {
		return
	}
	if reason := cl.whyWait(c); reason != "" {
		cl.postpone(ctx, c, reason)
		return
	}
	var result Result
	cl.start(ctx, c, func(ctx context.Context) { result = cl.run(ctx, c) }, func() { cl.finish(ctx, c, result) })
}

// urgency ranks kinds by how soon an unwanted object should go. A member that has failed for the moment may be the new name
// of one, so a release in its namespace waits, unless it is more urgent than that member's would be.
type urgency uint8

const (
	grantsNothing urgency = iota + 1
	grantsRules
	grantsToSubjects
)

func urgencyOf(k *kinds.Kind) urgency {
	switch whole := k.Whole(); {
	case whole.IsBinding():
		return grantsToSubjects
	case whole.IsRole():
		return grantsRules
	}
	return grantsNothing
}

// whyWait returns why c is not released in this pass, or "".
func (cl *cleanup) whyWait(c *call) string {
	switch {
	case !c.denied && cl.postponed[c.key.Namespace] >= urgencyOf(c.kind):
		return "a member of the Set failed there with a transient error"
	case !c.kind.Grants() && (cl.incomplete || cl.unsure.Has(c.kind.ID)):
		return "it may be a member of the Set that could not be identified"
	case cl.isRoleNeeded(c):
		return "a binding that may refer to it has not been released"
	}
	return ""
}

// isRoleNeeded keeps the role of a binding that could not be released, and all roles if it is not known which that is.
// Without the verb "bind", the operator could never change that binding again once its role is gone.
func (cl *cleanup) isRoleNeeded(c *call) bool {
	return c.kind.IsRole() && (cl.bindingsUnknown != nil || cl.neededRoles.Has(c.objectKey()))
}

func (cl *cleanup) postpone(ctx context.Context, c *call, reason string) {
	err := errs.Errorf(nil, "its release is postponed, since %s: try again", reason)
	cl.pool.then(func() { cl.finish(ctx, c, c.result(&writer.Outcome{Stored: c.listed, Err: err, Skip: true})) })
}

func (cl *cleanup) finish(ctx context.Context, c *call, result Result) {
	if cl.finished == nil {
		cl.finished, cl.neededRoles = map[*call]error{}, sets.New[kinds.Key]()
	}
	// A release that went through while another found the copy stale is reported all the same.
	if cl.guard.isStale() && result.Err != nil {
		cl.finished[c] = cl.guard.err()
		return // the object is not this owner's to report on
	}
	// stillHeld is what later releases wait for.
	stillHeld, reported := result.Err, result.Operation != Unchanged
	switch outOfReach := errors.Is(result.Err, errOutOfReach); {
	case outOfReach && c.holder.InSet(): // as a Result it would let a forger keep the owner from ever being ready
		log.FromContext(ctx).Info(result.String())
		result.Err, stillHeld, reported = nil, nil, false
	case outOfReach:
		stillHeld = nil
	case result.Operation == Skipped && errors.Is(result.Err, ErrNotOwned):
		result.Err, stillHeld, reported = nil, nil, false
	case cl.mayBeForged(c, &result):
		result.Operation, stillHeld = Skipped, nil
		result.Err = errs.Errorf(nil, "%w; its claim does not name the owner's UID and may be forged, so the owner does not wait for it", result.Err)
	}
	cl.finished[c] = stillHeld
	if result.Err == nil && !result.DryRun {
		cl.noteReleased(c)
	}
	if !reported {
		return
	}
	if c.kind.IsBinding() && stillHeld != nil {
		if binding := cmp.Or(result.stored, c.listed); binding != nil {
			cl.neededRoles.Insert(roleOf(c, binding))
		} else {
			cl.bindingsUnknown = result.Err
		}
	}
	c.report(ctx, &result)
	cl.results = append(cl.results, result)
}

// mayBeForged reports whether the operator may not release an object that nothing proves to be the owner's. Anybody could
// otherwise keep an owner from being deleted, with a claim on a binding of their own. Without the verb "bind", the server's
// refusal for a binding whose role is missing is a 404.
func (cl *cleanup) mayBeForged(c *call, result *Result) bool {
	if cl.guard == nil || c.denied || result.Operation != Failed || errs.IsTransient(result.Err) {
		return false
	}
	refused := apierrors.IsForbidden(result.Err) || c.kind.IsBinding() && apierrors.IsNotFound(result.Err) && errors.Is(result.Err, ErrMissing)
	seen := cmp.Or(result.stored, cl.held[c.objectKey()])
	return refused && seen != nil && c.holder.IsUnprovenOn(c.kind, seen)
}

func (cl *cleanup) noteReleased(c *call) {
	cl.released = append(cl.released, c.objectKey())
	for _, former := range c.holder.Formers {
		cl.core.writer.Untag(c.objectKey(), tagOf(former))
	}
}
