package faults_test

// The paths that the stewards must take, or their rules have had nothing to judge.
const (
	judgedInFull     = "judged in full"
	retainedSecret   = "generated value retained"
	retainedVolume   = "volume claim retained"
	disposedOf       = "Disposable deleted"
	takenBack        = "retained and taken back"
	refusedRival     = "refused to another owner"
	becameDisposable = "made Disposable"
	becameRetained   = "no longer Disposable"
	retainedInvalid  = "Retain stored for a failed member"
	retainedKept     = "Retain stored for a kept member"
	revokedByConsent = "revoked for want of consent"
	revokedByCeiling = "revoked by AtMost"
	sparedDenied     = "denied data kept"
	orphanedEarly    = "orphaned before the garbage collector"
	orphanedLate     = "orphaned after the garbage collector"
	syncedStale      = "synced with a copy from before the orphaning"
	sparedCopy       = "copied claim ignored"
)

// estatePaths leaves out those that take a garbage collector, if there is none. It never lists orphanedEarly, which only
// the winner of a race can take.
func estatePaths(collectsGarbage bool) []string {
	paths := []string{
		retainedSecret, retainedVolume, disposedOf, takenBack, refusedRival, becameDisposable, becameRetained, retainedInvalid, retainedKept,
		revokedByConsent, revokedByCeiling, sparedDenied, sparedCopy, judgedInFull,
	}
	if collectsGarbage {
		paths = append(paths, orphanedLate, syncedStale)
	}
	return paths
}

func (s *steward) notePaths(c *review, t change) {
	if !isAlive(t.before) {
		return
	}
	retained, deleted := !isRetained(t.before) && isRetained(t.after), !isAlive(t.after)
	denied := t.wanted && !c.finalizes() && s.isDenied(t.asset)
	s.estates.addThoseTaken(map[string]bool{
		retainedSecret:   retained && t.generated && !s.orphaned,
		retainedVolume:   retained && t.at.kind == volumeClaim && !s.orphaned,
		disposedOf:       deleted && t.irreplaceable(),
		takenBack:        isRetained(t.before) && !isRetained(t.after),
		revokedByConsent: denied && deleted && !s.hasConsent(t.asset),
		revokedByCeiling: denied && deleted && s.hasConsent(t.asset),
		sparedDenied:     denied && !t.grants(),
		orphanedEarly:    retained && t.grants() && isOrphaning(c.owner),
		orphanedLate:     retained && t.grants() && !isOrphaning(c.owner),
		syncedStale:      c.stale && s.orphaned && t.isAtHome(),
	})
}
