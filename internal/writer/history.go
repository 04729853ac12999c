package writer

import "time"

// history is what the workers of one object hand on to each other. Only the current worker touches it.
type history struct {
	// contested holds the changes that admission has altered, by the record key of the caller that made them.
	contested map[string]contestedChanges
	// refilled says that admission has put back what was taken out of the object before its deletion.
	refilled bool
	// dryRunWasWrongAt is when a write was last altered although its dry run was not.
	dryRunWasWrongAt time.Time
	// amendments have yet to be carried out.
	amendments []pendingAmendment
	// repeats holds each caller's latest changes, by its record key.
	repeats map[string]*repeat
}

// loadHistory gives the worker the history of its object. A dry run gets an empty one, which is not kept.
func (w *worker) loadHistory() {
	w.history = &history{}
	if known, ok := w.histories.Get(w.key); ok && !w.dryRun {
		w.history = known
	}
}

func (w *worker) saveHistory() {
	// Forgetting a contested change costs one more altered write, so that is kept for longer than a resync period.
	const contestedLifetime = 24 * time.Hour
	switch h := w.history; {
	case w.dryRun:
	case len(h.contested) > 0 || h.refilled || len(h.amendments) > 0:
		w.histories.Set(w.key, h, contestedLifetime)
	case len(h.repeats) > 0:
		w.histories.Set(w.key, h, quietPeriod)
	default:
		w.histories.Delete(w.key)
	}
}
