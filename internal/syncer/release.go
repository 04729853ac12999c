package syncer

import (
	"cmp"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
	"github.com/rbackit/rbackit/internal/uses"
	"github.com/rbackit/rbackit/internal/writer"
)

// rank orders releases.
type rank uint8

const (
	// bindings go first, so that access ends soon.
	bindings rank = iota
	// workloads go before what they use, which stays if they cannot.
	workloads
	others
	// containers are Namespaces and CRDs, which take others' objects along.
	containers
)

func rankOf(k *kinds.Kind) rank {
	switch k.Stage() {
	case kinds.Bindings:
		return bindings
	case kinds.Containers:
		return containers
	}
	if uses.RunsPods(k) {
		return workloads
	}
	return others
}

// releaseRank returns the phase that makes the releases of one rank, but for those that the operator itself relies on.
func releaseRank(r rank) Phase {
	return func(s *State) []Step {
		operatorsRoles := s.operatorsRoles()
		return s.releasesOf(func(c *Call) bool {
			return rankOf(c.Kind) == r && !s.bindsOperator(c) && !operatorsRoles.Has(c.objectKey())
		})
	}
}

// releasesOf returns the steps of the selected releases that are pending, one for each object. The Collector releases an object
// once for each owner, and each time the version that it has read: together, all but one would conflict.
func (s *State) releasesOf(selected func(*Call) bool) (steps []Step) {
	objects, usage := sets.New[kinds.Key](), sync.OnceValue(s.findUsage)
	for _, c := range s.releases {
		if c.status == pending && !objects.Has(c.objectKey()) && selected(c) {
			objects.Insert(c.objectKey())
			step := s.releaseOf(c)
			if mayBeUsed(c) && usage().inUse[c] != nil {
				step.Withheld = &plan.Withheld{Err: usage().inUse[c], Skip: true}
			}
			steps = append(steps, step)
		}
	}
	return steps
}

func (s *State) releaseOf(c *Call) Step {
	if reason := s.whyWait(c); reason != "" {
		return postponement(c, reason)
	}
	return Step{Call: c, Action: write}
}

func postponement(c *Call, reason string) Step {
	return Step{Call: c, Action: postpone, Err: errs.Errorf(nil, "its release is postponed, since %s", reason)}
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
func (s *State) whyWait(c *Call) string {
	// Nothing is to take the place of a denied member.
	mayBeRenamed := c.Intent != revoke && s.postponed[c.Key.Namespace] >= urgencyOf(c.Kind)
	mayBeUnidentified := !c.Kind.Grants() && (s.Incomplete || s.Unscoped.Has(c.Kind.ID))
	// Without the verb "bind", the operator could never change a binding again once its role is gone.
	mayBeBound := c.Kind.IsRole() && (s.gaps.Bindings != nil || s.neededRoles.Has(c.objectKey()))
	successor := s.successors[kindIn{c.Kind.ID, c.Key.Namespace}]
	switch {
	case mayBeRenamed:
		return "a member of the Set failed there with a transient error: try again"
	case successor != nil:
		return successor.name() + " could not be created, and may be its new name: mend that member, or leave it out"
	case mayBeUnidentified:
		return "it may be a member of the Set that could not be identified: mend that member"
	case mayBeBound:
		return "a binding that may refer to it has not been released: try again"
	}
	return ""
}

// endRelease decides whether a release is reported, and whether later ones must wait for its object.
func (s *State) endRelease(c *Call) {
	o := &c.Outcome
	switch {
	case o.Err == nil && o.Effect == writer.Unchanged:
		c.status = ignored
	case o.Err == nil: // also if another call has found the copy of the owner stale
	case s.ownerStale: // the object is not this owner's to report on
		c.status = ignored
	case o.Verdict == policy.Denied && c.inSet(): // as a Result it would let a forger keep the owner from ever being ready
		c.status = ignored
	case o.Verdict == policy.Denied: // it is reported, but Finalize does not wait for it
	case o.Skip && errors.Is(o.Err, errs.ErrNotOwned):
		o.Err, o.Skip, c.status = nil, false, ignored
	case mayBeForged(c):
		o.Skip = true
		o.Err = errs.Errorf(nil, "%w; its claim does not name the owner's UID and may be forged, so the owner does not wait for it", o.Err)
	default:
		c.status = stillHeld
	}

	if c.status != stillHeld || !c.Kind.IsBinding() {
		return
	}
	if binding := cmp.Or(o.Stored, c.seenWhole()); binding != nil {
		s.neededRoles.Insert(c.roleOf(binding))
	} else {
		s.gaps.Bindings = o.Err
	}
}

// mayBeForged reports whether the operator may not release an object that nothing proves to be the owner's. Anybody could
// otherwise keep an owner from being deleted, with a claim on a binding of their own.
func mayBeForged(c *Call) bool {
	o := &c.Outcome
	if c.Intent != prune || !o.Failed() || errs.IsTransient(o.Err) {
		return false
	}
	// Without the verb "bind", the server's refusal for a binding whose role is missing is a 404.
	lacksRole := c.Kind.IsBinding() && apierrors.IsNotFound(o.Err) && errors.Is(o.Err, errs.ErrMissing)
	refused := apierrors.IsForbidden(o.Err) || lacksRole
	return refused && c.lastSeen() != nil && c.Holder.IsUnprovenOn(c.Kind, c.lastSeen())
}

// isOutOfReach reports whether a Sync has left the object of a release alone, since its owner may not write there.
func (c *Call) isOutOfReach() bool { return c.status == ignored && c.Outcome.Verdict == policy.Denied }

// released returns the objects that the holder no longer has.
func (s *State) released() (keys []kinds.Key) {
	for _, c := range s.releases {
		isGone := c.hasEnded() && c.Outcome.Err == nil || c.isOutOfReach()
		if isGone && !c.Options.DryRun {
			keys = append(keys, c.objectKey())
		}
	}
	return keys
}
