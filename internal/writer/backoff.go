package writer

import (
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/plan"
)

// Two controllers that want different things undo each other's writes as fast as their watches go, and neither sees an
// error. So a caller that wants the same all along, and yet keeps storing changes, is slowed down, and told why.
const (
	mostRepeats  = 10
	repeatWindow = 10 * time.Second
	firstDelay   = time.Second
	longestDelay = time.Minute
	// quietPeriod without the change ends a fight.
	quietPeriod = 5 * time.Minute
)

// repeat is what one caller has stored since it last changed its mind.
type repeat struct {
	intent string
	// fingerprints are the latest changes. Only these are held back: any other may be what ends the fight.
	fingerprints []uint64
	// times are when a change was stored, oldest first, and at most mostRepeats.
	times []time.Time
	// delay is the pause after the last of them; zero until the caller backs off.
	delay time.Duration
}

func (r *repeat) last() time.Time { return r.times[len(r.times)-1] }

// fingerprint identifies the entry's change, if that is one which may wait.
func (e *batchEntry) fingerprint() (fingerprint uint64, mayWait bool) {
	if !e.stores() || !e.decision.MayBackOff {
		return 0, false
	}
	if isRevocation := slices.ContainsFunc(e.diff(), fields.Change.Revokes) && !e.gainsRules(); isRevocation {
		return 0, false
	}
	if len(e.decision.Custom) > 0 {
		patch, _ := client.MergeFrom(e.before).Data(e.decision.Next) // the plan has made it once
		return hashOf(patch), true
	}
	return e.fingerprintOfAll(e.diff()), true
}

// gainsRules tells a replacement of rules from a revocation. Two writers that want different rules each remove the other's.
func (e *batchEntry) gainsRules() bool {
	k := e.queued.job.Kind
	if !k.IsRole() || e.before == nil {
		return false
	}
	before, after := k.Read(e.before), k.Read(e.decision.Next)
	return fields.GainsRules(&before, &after)
}

// fingerprintOfAll leaves out generated values, which are new each time.
func (e *batchEntry) fingerprintOfAll(changes []fields.Change) uint64 {
	after := e.queued.job.Kind.Read(e.decision.Next)
	after.DropData(e.decision.Generated)
	return fields.Fingerprint(changes, &after)
}

func hashOf(text []byte) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(text) // a hash takes all
	return hash.Sum64()
}

// intent is plan.Intent. What a MergeWith function wants shows only in the change that it makes.
func (e *batchEntry) intent() (intent string, ok bool) {
	if e.decision.Opaque {
		fingerprint, _ := e.fingerprint()
		return strconv.FormatUint(fingerprint, 16), true
	}
	return plan.Intent(e.queued.job.Request)
}

// backOff refuses the entry's change while its caller backs off from it.
func (w *worker) backOff(entry *batchEntry) {
	if err := w.checkBackOff(entry); err != nil {
		entry.decision = plan.Decision{Err: err}
	}
}

func (w *worker) checkBackOff(entry *batchEntry) error {
	r := w.history.repeats[entry.target().RecordKey]
	if r == nil || time.Since(r.last()) >= r.delay {
		return nil
	}
	if fingerprint, mayWait := entry.fingerprint(); !mayWait || !slices.Contains(r.fingerprints, fingerprint) {
		return nil
	}
	if intent, _ := entry.intent(); intent != r.intent {
		return nil
	}
	what := "another writer keeps deleting it, or a policy denies what admission makes of it"
	if entry.before != nil {
		what = "another writer keeps undoing the change to its " + describeChanges(append(slices.Clip(entry.diff()), customChanges(entry.decision.Custom)...))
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
	intent, ok := entry.intent()
	if !ok {
		return
	}
	r := h.repeats[caller]
	if r == nil || r.intent != intent {
		delete(h.repeats, caller)
		r = &repeat{intent: intent}
	}
	fingerprint, mayWait := entry.fingerprint()
	if !mayWait {
		return
	}
	if h.repeats == nil {
		h.repeats = map[string]*repeat{}
	}
	h.repeats[caller] = r
	r.fingerprints = append(r.fingerprints[max(0, len(r.fingerprints)+1-mostRepeats):], fingerprint)
	r.times = append(r.times[max(0, len(r.times)+1-mostRepeats):], now)
	if r.delay > 0 {
		r.delay = min(2*r.delay, longestDelay)
	} else if len(r.times) == mostRepeats && now.Sub(r.times[0]) <= repeatWindow {
		r.delay = firstDelay
	}
}

// customChanges names the top-level fields that a MergeWith function has changed.
func customChanges(changed []string) (changes []fields.Change) {
	for _, field := range changed {
		changes = append(changes, fields.Change{Field: field, Action: fields.Updated})
	}
	return changes
}
