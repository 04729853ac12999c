package syncer

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// The owner gets the finalizer if garbage collection alone would leave a member behind. A Sync tries to add it at most once.

// finalizerState is what a Sync knows of its owner's finalizer.
type finalizerState struct {
	status finalizerStatus
	// err is why it is unobtainable or unremovable, or why a superfluous one could not be removed.
	err error
	// failedBefore says that an earlier Sync could not add it, for a lasting reason.
	failedBefore bool
}

type finalizerStatus uint8

const (
	// needless is for a dry run, for an owner whose Finalize has begun, and for an operator that does without.
	needless finalizerStatus = iota
	// superfluous is there, although the operator does without.
	superfluous
	missing
	unobtainable
	present
	// unchecked is there, but a list has been refused, so that Finalize may be unable to remove it.
	unchecked
	unremovable
)

func (f *finalizerState) record(action Action, err error) {
	switch {
	case action == removeFinalizer:
		f.status, f.err = needless, err
	case err == nil:
		f.status = present
	case action == checkFinalizer:
		f.status, f.err = unremovable, errs.Errorf(nil, "it would outlive its owner, whose finalizer cannot be removed: %w", err)
	default:
		f.status, f.err = unobtainable, errs.Errorf(nil, "it would outlive its owner, which cannot be given its finalizer: %w", err)
	}
}

// needsFinalizer reports whether the garbage collector would leave the Call's object, as far as that can be told without seeing
// it. So one that may turn out to be a contribution counts. A retained one does not: it is meant to stay.
func (c *Call) needsFinalizer() bool {
	o := c.Options
	owning, _ := c.ownership()
	mayContribute := o.Foreign == plan.Contribute
	if o.WithoutFinalizer || owning.Retain && !mayContribute {
		return false
	}
	holdsAlone := !o.Shared && !o.MetadataOnly && !mayContribute
	getsReference := holdsAlone && c.Holder.CanOwnIn(c.Key.Namespace)
	return !getsReference || c.mayOutliveOwner()
}

// mayOutliveOwner reports whether the object would be created with something that keeps the garbage collector from it.
func (c *Call) mayOutliveOwner() bool {
	if c.Desired == nil || object.IsLiveCopy(c.Desired) {
		return false
	}
	owner := &c.Holder.Owner
	isOther := func(ref metav1.OwnerReference) bool { return ref.Kind != owner.Kind || ref.Name != owner.Name }
	goesOnGranting := c.Kind.Grants() && len(c.Desired.GetFinalizers()) > 0
	return goesOnGranting || slices.ContainsFunc(c.Desired.GetOwnerReferences(), isOther)
}

// waitsForFinalizer reports whether c may be written only once the owner has a finalizer that can be removed.
func (c *Call) waitsForFinalizer() bool {
	_, onlyRetains := c.Request.(*plan.Retain)
	return c.Refusal == nil && !onlyRetains && c.Intent != Keep && c.needsFinalizer()
}

// finalizerBefore returns the step that must come before the write of c, if there is one.
func (s *State) finalizerBefore(c *Call) (_ Step, isDue bool) {
	switch s.finalizer.status {
	case missing:
		return Step{Call: c, Action: addFinalizer}, c.waitsForFinalizer()
	case unchecked:
		return Step{Call: c, Action: checkFinalizer}, c.waitsForFinalizer()
	}
	return Step{}, false
}

// finalizerErrFor returns why c may not be written after that step.
func (s *State) finalizerErrFor(c *Call) error {
	hasFailed := s.finalizer.status == unobtainable || s.finalizer.status == unremovable
	if hasFailed && c.waitsForFinalizer() {
		return s.finalizer.err
	}
	return nil
}

// mayGetFinalizerFor reports whether the owner lacks the finalizer, and is to get it if m has a use for it.
func (s *State) mayGetFinalizerFor(m *Call) bool {
	isAbsent := s.finalizer.status == missing || s.finalizer.status == unobtainable
	return isAbsent && !m.Options.WithoutFinalizer
}

// lacksFinalizerFor reports whether the garbage collector would leave a stored member, and the owner has no finalizer.
func (s *State) lacksFinalizerFor(m *Call, stored client.Object) bool {
	if stored == nil || !s.mayGetFinalizerFor(m) {
		return false
	}
	return s.Holder.OutlivesOwner(m.Kind, stored) && s.Holder.MayHold(stored) && !s.Holder.HasRetainOn(stored)
}

// finalizerWouldHelp reports whether it has a use for a member that can do without: it takes the claim off a retained one, and
// revokes a grant whose cluster-scoped owner is deleted with --cascade=orphan.
func (s *State) finalizerWouldHelp(m *Call) bool {
	stored := m.lastSeen()
	if stored == nil || !s.mayGetFinalizerFor(m) {
		return false
	}
	couldBeOrphaned := s.Holder.Owner.Namespace == "" && m.Kind.Grants() && s.Holder.MayHold(stored)
	return couldBeOrphaned || s.Holder.HasRetainOn(stored)
}

// lastSeen returns a member as its write has left it, or else as listed. It may be nil, or the metadata alone.
func (c *Call) lastSeen() client.Object { return cmp.Or(c.Outcome.Stored, c.seen) }

// settleFinalizer follows the writes, for what others have put on the stored members, and for retained ones.
func settleFinalizer(s *State) (steps []Step) {
	switch s.finalizer.status {
	case superfluous:
		return []Step{{Action: removeFinalizer}}
	case missing:
		if slices.ContainsFunc(s.members, func(m *Call) bool { return s.lacksFinalizerFor(m, m.lastSeen()) }) {
			return []Step{{Action: addFinalizer}}
		}
		if !s.finalizer.failedBefore && slices.ContainsFunc(s.members, s.finalizerWouldHelp) {
			return []Step{{Action: tryFinalizer}}
		}
	}
	for _, m := range s.members {
		if m.status == awaitsFinalizer {
			steps = append(steps, Step{Call: m, Action: awaitFinalizer, Err: s.finalizer.err})
		}
	}
	return steps
}

func (s *State) recordAwaited(m *Call, o *Outcome) {
	if o.Err != nil {
		m.Outcome.Err = m.explain(o.Err)
	}
	m.status = done
	s.turns = append(s.turns, m)
}

// finalizerFailure returns what is wrong with the finalizer, unless a failed member says so already.
func (s *State) finalizerFailure() error {
	if s.finalizer.status == needless {
		return s.finalizer.err
	}
	if s.finalizer.status != unobtainable || s.ownerErr != nil {
		return nil
	}
	for _, m := range s.members {
		saysSo := errors.Is(m.Outcome.Err, s.finalizer.err)
		if !saysSo && s.lacksFinalizerFor(m, m.lastSeen()) {
			return m.explain(s.finalizer.err)
		}
	}
	return nil
}
