package faults_test

import (
	"bytes"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The rules for a steward's data. The model tells what may be deleted from the options of its calls, never from the claim.

// fate is what must become of an object when it is released.
type fate string

const (
	// inDoubt follows a call that may or may not have stored another choice.
	inDoubt fate = "in doubt"
	stays   fate = "stays"
	goes    fate = "goes"
)

func isAlive(obj client.Object) bool { return obj != nil && obj.GetDeletionTimestamp() == nil }

// isRetained reports whether obj, which may be nil, has been released and kept. An apply that takes it back stores the claim
// first, and removes the mark in a second write.
func isRetained(obj client.Object) bool {
	return isAlive(obj) && obj.GetAnnotations()[retainedAnnotation] != "" && len(claimsOn(obj)) == 0
}

func (s *steward) fateOf(at place, obj client.Object) fate {
	if !isAlive(obj) {
		return ""
	}
	return s.fates[identity{at, obj.GetUID()}]
}

// choice returns the fate that a call asks for, or nothing if it leaves the stored one. A choice to retain counts even if the
// member is not written. A choice to delete does not.
func (s *steward) choice(c *review, t change) fate {
	retainsByDefault := s.estate.retains && !t.irreplaceable()
	switch {
	case c.finalizes() || c.stale:
		return ""
	case !t.wanted && retainsByDefault && !s.estate.unnamed:
		return stays
	case !t.wanted:
		return ""
	case retainsByDefault || t.irreplaceable() && !t.disposable && t.quirk != kept:
		return stays
	case t.quirk == plain && s.hasConsent(t.asset):
		return goes
	}
	return ""
}

// settleFate takes in what a call has chosen for an object.
func (s *steward) settleFate(c *review, t change) {
	if !isAlive(t.after) {
		return
	}
	id, chosen := identity{t.at, t.after.GetUID()}, s.choice(c, t)
	former, known := s.fates[id]
	switch {
	case isRetained(t.after):
		s.fates[id] = stays
	case chosen == "" || chosen == former:
	case !known || s.isAcknowledged(c, t):
		s.fates[id] = chosen
		s.estates.addThoseTaken(map[string]bool{
			becameDisposable: known && chosen == goes && t.irreplaceable(),
			becameRetained:   former == goes && t.quirk == plain && t.irreplaceable(),
			retainedInvalid:  former == goes && t.wanted && t.quirk == invalid,
			retainedKept:     former == goes && t.wanted && t.quirk == kept,
		})
	default:
		s.fates[id] = inDoubt
	}
}

// isAcknowledged reports whether a call promises that its choice is stored. A member's Result does so even if another member has
// met a fault. That of a kept member may be about its policies alone.
func (s *steward) isAcknowledged(c *review, t change) bool {
	results := s.resultsAt(t.at, c.results)
	if len(results) == 0 || !t.wanted || t.quirk == kept {
		return s.isInformed(c) && !c.disturbed()
	}
	result := results[0]
	if result.Err == nil && result.Changed() { // the write was locked
		return true
	}
	return s.isInformed(c) && !c.interrupted && !mentionsFault(result.Err)
}

// checkLasts holds at all times: what is to stay is there, with its generated value, and out of the garbage collector's reach.
func (s *steward) checkLasts(at place, before, after client.Object) error {
	if !isSame(before, after) {
		if s.fateOf(at, before) == stays {
			return errLost(at)
		}
		return nil
	}
	if key := generatedKeys()[0]; !bytes.Equal(dataOf(before)[key], dataOf(after)[key]) {
		return fmt.Errorf("%v: the generated %s was overwritten", at, key)
	}
	if s.fateOf(at, after) == stays && len(after.GetOwnerReferences()) > 0 {
		return fmt.Errorf("%v cannot be made again or is orphaned, and has an ownerReference", at)
	}
	return nil
}

func errLost(at place) error {
	return fmt.Errorf("%v cannot be made again or is orphaned, and was deleted", at)
}

// isSame reports whether two versions are of one object, which is not being deleted.
func isSame(before, after client.Object) bool {
	return isAlive(before) && isAlive(after) && before.GetUID() == after.GetUID()
}

// checkSpared holds whatever a call has met: even what may be deleted stays until it is released.
func (s *steward) checkSpared(c *review, t change) error {
	if !isAlive(t.before) || isSame(t.before, t.after) {
		return nil
	}
	switch {
	case c.finalizes():
		// Without rbackit's finalizer the owner may have gone, and with it what the garbage collector had not heard of.
		if t.isAtHome() && isOrphaning(c.owner) && s.hasFinalizer(c.owner) {
			return errLost(t.at)
		}
	case c.stale || t.grants():
	case t.wanted:
		return fmt.Errorf("%v is wanted, and has not kept its UID", t.at)
	case s.estate.unnamed:
		return fmt.Errorf("%v was pruned, although it may be the member that has no name", t.at)
	case s.choice(c, t) == stays:
		return fmt.Errorf("%v was pruned by a Set with Retain, and was deleted", t.at)
	}
	return nil
}

// checkReleased expects an object to be gone, or to be retained without a claim if that may be its fate.
func (s *steward) checkReleased(a asset, stored client.Object) error {
	if isAlive(stored) && (!isRetained(stored) || a.grants() && !s.orphaned) {
		return fmt.Errorf("%v was not released: it is %s", a.at, describeAsset(stored))
	}
	return nil
}

// checkDisposed does not let a release get away with keeping what is to go.
func (s *steward) checkDisposed(c *review, t change) error {
	mayBeOrphaned := s.orphaned && t.isAtHome()
	if isRetained(t.after) && s.fateOf(t.at, t.before) == goes && s.choice(c, t) != stays && !mayBeOrphaned {
		return fmt.Errorf("%v was to be deleted, and was retained", t.at)
	}
	return nil
}

// checkBuried follows the end of an owner. Without a finalizer, it may leave what stays anyway, and what the garbage collector
// will delete or has orphaned.
func (s *steward) checkBuried() error {
	finalized := s.owner.GetDeletionTimestamp() != nil && s.hasFinalizer(s.owner)
	for _, a := range s.estate.assets {
		left := s.read(a.at)
		if err := s.checkLasts(a.at, s.stored[a.at], left); err != nil {
			return err
		}
		if s.orphaned && !a.isAtHome() && a.grants() && isAlive(left) {
			return fmt.Errorf("%v is outside its owner's namespace, and outlives it as an orphan", a.at)
		}
		if !isAlive(left) {
			continue
		}
		// A volume claim has a finalizer, but the garbage collector deletes it all the same.
		collected := len(left.GetOwnerReferences()) == 1
		mayStay := !a.grants() && s.fateOf(a.at, left) != goes || s.orphaned && a.isAtHome()
		if err := s.checkReleased(a, left); err != nil && (finalized || !collected && !mayStay) {
			return fmt.Errorf("its owner has gone, and %w", err)
		}
	}
	return nil
}

// audit reads all that must last, of former owners too.
func (s *steward) audit() {
	for id, f := range s.fates {
		if f != stays {
			continue
		}
		if stored := s.read(id.place); !isAlive(stored) || stored.GetUID() != id.uid {
			s.report(errLost(id.place))
		}
	}
	s.report(s.checkCopies(s.name))
}
