package faults_test

import (
	"errors"

	"github.com/rbackit/rbackit/ensure"
)

// The paths that the launchers must take, or their rules have had nothing to judge.
const (
	withheldForInvalid   = "withheld for an invalid member"
	withheldForDenied    = "withheld for a member that admission denies"
	withheldForOversized = "withheld for a member that is too large"
	withheldForFault     = "withheld for a member that met a fault"
	withheldForForeign   = "withheld for a foreign member"
	withheldForSkipped   = "withheld for a skipped account"
	withheldForKept      = "withheld for a kept, foreign account"
	withheldForAbsent    = "withheld for a kept member that does not exist"
	unchangedDespite     = "unchanged despite a failed member"
	rolledDespiteOption  = "rolled despite a failed optional member"
	rolledDespiteSkipped = "rolled despite skipped data"
	sparedForRefused     = "spared for a refused Deployment"
	sparedForWithheld    = "spared for a withheld Deployment"
	sparedForKept        = "spared for a kept Deployment"
	sparedForPredecessor = "spared for a Deployment whose successor is withheld"
	sparedForUncreated   = "spared for a Deployment whose successor is refused"
	sparedInUse          = "spared the "
	prunedOnceUnused     = "pruned the unused "
	finalizedInUse       = "finalized while in use"
)

func launchPaths() []string {
	paths := []string{
		withheldForInvalid, withheldForDenied, withheldForOversized, withheldForFault, withheldForForeign, withheldForSkipped, withheldForKept,
		withheldForAbsent, unchangedDespite, rolledDespiteOption, rolledDespiteSkipped,
		sparedForRefused, sparedForWithheld, sparedForKept, sparedForPredecessor, sparedForUncreated, finalizedInUse,
	}
	for _, kind := range []string{"ServiceAccount", "ConfigMap", "Secret"} {
		paths = append(paths, sparedInUse+kind, prunedOnceUnused+kind)
	}
	return paths
}

// notePaths counts a Sync by what has become of the Deployment, and of the objects that are no longer wanted.
func (l *launcher) notePaths(c *launch) {
	if c.interrupted {
		return
	}
	deployment, obstacles := l.app.deployment, l.obstacles(c)
	if len(obstacles) == 1 { // of several, any might have been enough
		l.noteObstacle(c, obstacles[0])
	}
	rolled := !l.app.stopped && l.wasWritten(c, deployment.at)
	for _, p := range l.app.used {
		operation := l.resultAt(c, p.at).Operation
		l.launches.addThoseTaken(map[string]bool{
			rolledDespiteOption:  rolled && p.optional && operation == ensure.Failed,
			rolledDespiteSkipped: rolled && !p.optional && operation == ensure.Skipped,
		})
	}
	for at, stored := range l.stored {
		// After a fault, pruning is postponed whether or not anything is in use.
		spared := stored != nil && !isForeign(stored) && !l.app.has(at) && len(l.usersOf(at)) > 0 && !c.disturbed()
		forMember := spared && isUsedBy(l.stored[deployment.at], at)
		l.launches.addThoseTaken(map[string]bool{
			sparedInUse + at.kind:      spared,
			sparedForRefused:           forMember && deployment.quirk == banned && len(obstacles) == 0,
			sparedForWithheld:          forMember && len(obstacles) > 0,
			sparedForKept:              forMember && deployment.quirk == kept,
			sparedForPredecessor:       spared && l.awaitsSuccessor(c) && len(obstacles) > 0,
			sparedForUncreated:         spared && l.awaitsSuccessor(c) && len(obstacles) == 0,
			prunedOnceUnused + at.kind: rolled && l.wasDeleted(c, at) && isUsedBy(c.before[deployment.at], at),
		})
	}
}

func (l *launcher) noteObstacle(c *launch, p part) {
	if l.isAsDesired(l.app.deployment) {
		l.launches.add(unchangedDespite)
		return
	}
	cause, foreign := l.resultAt(c, p.at), isForeign(l.stored[p.at])
	l.launches.addThoseTaken(map[string]bool{
		withheldForInvalid:   !foreign && p.quirk == invalid,
		withheldForDenied:    !foreign && p.quirk == banned,
		withheldForOversized: !foreign && p.quirk == oversized,
		withheldForFault:     !foreign && p.quirk == plain && mentionsFault(cause.Err),
		withheldForForeign:   cause.Operation == ensure.Failed && errors.Is(cause.Err, ensure.ErrNotOwned),
		withheldForSkipped:   foreign && cause.Operation == ensure.Skipped,
		withheldForKept:      foreign && p.quirk == kept,
		withheldForAbsent:    !foreign && p.quirk == kept,
	})
}
