package writer

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
)

// Two controllers that want different things undo each other's writes as fast as their watches go, and neither sees an
// error. So a caller that keeps storing the very same change is slowed down, and told why.
const (
	mostRepeats  = 10
	repeatWindow = 10 * time.Second
	firstDelay   = time.Second
	longestDelay = time.Minute
	// quietPeriod without the change ends a fight.
	quietPeriod = 5 * time.Minute
)

// repeat is the last change that one caller stored.
type repeat struct {
	fingerprint uint64
	// times are when it was stored, oldest first, and at most mostRepeats.
	times []time.Time
	// delay is the pause after the last of them; zero until the caller backs off.
	delay time.Duration
}

func (r *repeat) last() time.Time { return r.times[len(r.times)-1] }

// fingerprint identifies the entry's change, if that is one which may wait.
func (e *batchEntry) fingerprint() (fingerprint uint64, mayWait bool) {
	if !e.stores() || !e.decision.MayBackOff || slices.ContainsFunc(e.diff(), fields.Change.Revokes) {
		return 0, false
	}
	if a := e.decision.Application; a != nil {
		return fingerprintOf(a), true
	}
	after := e.queued.job.Kind.Read(e.decision.Next)
	return fields.Fingerprint(e.diff(), &after), true
}

// checkBackOff refuses the entry's change while its caller backs off from it.
func (w *worker) checkBackOff(entry *batchEntry) error {
	r := w.history.repeats[entry.target().RecordKey]
	if r == nil || time.Since(r.last()) >= r.delay {
		return nil
	}
	if fingerprint, mayWait := entry.fingerprint(); !mayWait || fingerprint != r.fingerprint {
		return nil
	}
	what := "another writer keeps deleting it"
	if entry.before != nil {
		what = "another writer keeps undoing the change to its " + describeChanges(entry.diff())
		if rivals := entry.target().Rivals(w.stored, w.client.Manager()); len(rivals) > 0 {
			what += ", probably " + strings.Join(rivals, " or ")
		}
	}
	return errs.Errorf(errs.ErrContested, "%s, so it is written less and less often, down to once a minute: make the two agree, and call again", what)
}

// noteChange counts a change that has been stored.
func (w *worker) noteChange(entry *batchEntry) {
	h, caller, now := w.history, entry.target().RecordKey, time.Now()
	maps.DeleteFunc(h.repeats, func(_ string, r *repeat) bool { return now.Sub(r.last()) >= quietPeriod })
	fingerprint, mayWait := entry.fingerprint()
	if !mayWait {
		delete(h.repeats, caller)
		return
	}
	r := h.repeats[caller]
	if r == nil || r.fingerprint != fingerprint {
		if h.repeats == nil {
			h.repeats = map[string]*repeat{}
		}
		r = &repeat{fingerprint: fingerprint}
		h.repeats[caller] = r
	}
	r.times = append(r.times[max(0, len(r.times)+1-mostRepeats):], now)
	if r.delay > 0 {
		r.delay = min(2*r.delay, longestDelay)
	} else if len(r.times) == mostRepeats && now.Sub(r.times[0]) <= repeatWindow {
		r.delay = firstDelay
	}
}
