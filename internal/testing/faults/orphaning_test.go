package faults_test

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// endOwner deletes a steward's owner, mostly with --cascade=orphan. Finalize then races with the garbage collector, or comes
// after it.
func (s *steward) endOwner() {
	// After a restart of the server, the garbage collector takes long to reconnect.
	mayWait := s.midway == nil
	switch choice := s.random.IntN(5); {
	case choice < 2 || !s.plane.HasControllers():
		s.remember("the owner is deleted")
		s.remove(s.ownerPlace)
	case choice == 2 || !mayWait:
		s.orphan()
	default:
		s.orphanBehindSync()
	}
}

func (s *steward) orphan() {
	s.remember("the owner is deleted with --cascade=orphan")
	s.orphaned, s.unseen = true, true
	s.persist(func() error {
		return client.IgnoreNotFound(s.admin.Delete(s.ctx, s.blank(s.ownerPlace), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	})
}

// orphanAndWait returns when the garbage collector has done its part. It may run on a goroutine of the current call.
func (s *steward) orphanAndWait() {
	s.orphan()
	s.await("the garbage collector", func() error {
		if owner := s.read(s.ownerPlace); owner != nil && isOrphaning(owner) {
			return errors.New(s.ownerPlace.name + " still has the finalizer orphan")
		}
		return nil
	})
	s.readOrphans()
}

// orphanBehindSync has a Sync with a new revision work from a copy of an owner that is orphaned meanwhile: before the call,
// or between its reads and its first write. A reference that it put back would get the member deleted after all.
func (s *steward) orphanBehindSync() {
	if !s.settled {
		s.estate.unnamed = false
		s.countedCall(s.ctx, &review{owner: s.owner, uncached: true})
	}
	if !s.settled { // that Sync might rightly prune, or create what the garbage collector then deletes
		s.orphanAndWait()
		return
	}
	if s.chance(2) {
		s.orphanAndWait()
	} else {
		s.process.arm(1, s.orphanAndWait)
	}
	s.estate.revision++
	s.countedCall(s.ctx, &review{owner: s.owner, uncached: s.chance(3), stale: true})
}

func isOrphaning(owner client.Object) bool {
	return slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// readOrphans notes the members from which the garbage collector has taken the owner's reference. One that it had not heard
// of in time keeps its reference, and nobody can tell that it was to stay.
func (s *steward) readOrphans() {
	for _, a := range s.estate.assets {
		stored := s.read(a.at)
		s.report(s.checkLasts(a.at, s.stored[a.at], stored))
		s.stored[a.at] = stored
		if isAlive(stored) && a.isAtHome() && len(stored.GetOwnerReferences()) == 0 {
			s.fates[identity{a.at, stored.GetUID()}] = stays
		}
	}
}
