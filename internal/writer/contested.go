package writer

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/subject"
)

// contestedChanges is what admission has altered of one caller's writes to one object.
type contestedChanges struct {
	// fingerprints has the value that each change set, by its ID. With another value it is a new change.
	fingerprints map[string]uint64
	lostClaim    bool
}

func (e *batchEntry) fingerprintOf(c fields.Change) uint64 {
	if c.Action == fields.Added {
		c.Action = fields.Updated // as it will be next time, now that admission has stored a value of its own
	}
	return e.fingerprintOfAll([]fields.Change{c})
}

func (known contestedChanges) has(entry *batchEntry, c fields.Change) bool {
	fingerprint, ok := known.fingerprints[c.ID()]
	return ok && fingerprint == entry.fingerprintOf(c)
}

func (known contestedChanges) hasAny(entry *batchEntry, changes []fields.Change) bool {
	return slices.ContainsFunc(changes, func(c fields.Change) bool { return known.has(entry, c) })
}

// wasContested reports whether the entry makes a change that admission has altered before.
func (w *worker) wasContested(entry *batchEntry) bool {
	known, ok := w.history.contested[entry.target().RecordKey]
	if !ok || !entry.stores() {
		return false
	}
	// Every write restores a lost claim. But where the cause is not the claim's, it must not stand in a revocation's way.
	return known.lostClaim && entry.decision.MayBackOff || known.hasAny(entry, entry.diff())
}

// isContestedAgain reports whether admission has altered a change of the entry's that it had altered before.
func (w *worker) isContestedAgain(entry *batchEntry) bool {
	known := w.history.contested[entry.target().RecordKey]
	return known.lostClaim && entry.lostClaim || known.hasAny(entry, entry.altered)
}

// presume takes the known changes for altered, whatever a dry run has shown. A webhook may let dry runs pass, or go by
// the name, which the dry run of a recreate cannot have.
func (known contestedChanges) presume(entry *batchEntry) {
	altered := fields.IDs(entry.altered)
	entry.altered = slices.DeleteFunc(slices.Clone(entry.diff()), func(c fields.Change) bool { return !altered.Has(c.ID()) && !known.has(entry, c) })
	entry.lostClaim = entry.lostClaim || known.lostClaim && entry.decision.MayBackOff
}

// achievesSomething reports whether a contested entry is worth a write, by the reply to its dry run. One label that
// admission rewrites must not hold up a revocation or a new password.
func (known contestedChanges) achievesSomething(entry *batchEntry, base, reply client.Object, distrustsDryRun bool) bool {
	if entry.lostClaim {
		return false // no clean-up would find what it adds
	}
	job := &entry.queued.job
	if base == nil {
		return true
	}
	newSubstitutes := subject.In(job.Key.Namespace).Absent(job.Kind.Read(base).Subjects, entry.substitutes)
	if len(newSubstitutes) > 0 && !distrustsDryRun {
		return true
	}
	effects, altered := fields.IDs(diff(job.Kind, base, reply)), fields.IDs(entry.altered)
	return slices.ContainsFunc(entry.diff(), func(c fields.Change) bool {
		// An amendment would put the record back, and the claim of a release.
		amended := c.IsBookkeeping() && (c.Field != "claim" || c.Action == fields.Removed)
		alteredAsBefore := altered.Has(c.ID()) && known.has(entry, c)
		return effects.Has(c.ID()) && !amended && !alteredAsBefore
	})
}

// noteContested brings the history up to date with an entry that has been stored.
func (w *worker) noteContested(entry *batchEntry) {
	h, caller := w.history, entry.target().RecordKey
	known, ok := h.contested[caller]
	if !entry.stores() || !ok && !entry.contested() {
		return
	}
	if !ok {
		known.fingerprints = map[string]uint64{}
	}
	for _, change := range entry.diff() {
		delete(known.fingerprints, change.ID())
	}
	for _, change := range entry.altered {
		known.fingerprints[change.ID()] = entry.fingerprintOf(change)
	}
	known.lostClaim = entry.lostClaim || known.lostClaim && !entry.decision.MayBackOff
	if len(known.fingerprints) == 0 && !known.lostClaim {
		delete(h.contested, caller)
		return
	}
	if h.contested == nil {
		h.contested = map[string]contestedChanges{}
	}
	h.contested[caller] = known
}
