package ensure

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/ownwrites"
	"github.com/rbackit/rbackit/retry"
)

// writer is the write path. It serves the calls on one object, one batch at a time.
type writer struct {
	*cluster
	key ownwrites.Key
	dry bool // it stores nothing, and stays out of the memory

	// lead is the first call of the batch. Its kind and options are used for the requests.
	lead *ticket
	// stored is the object as last seen, or nil if there was none.
	stored client.Object
	source source
	// awaited is whether calls had queued behind the last batch before it was answered.
	awaited bool
}

// source is where writer.stored came from, in rising order of authority.
type source uint8

const (
	unknown source = iota
	fromCache
	fromServer
	// confirmed is from the server, since the calls now being served arrived.
	confirmed
)

// serve answers each of tickets.
func (w *writer) serve(tickets []*ticket) {
	// A call that came after the answers starts afresh, or its requests would depend on how soon this writer retires.
	if !w.awaited {
		w.stored, w.source = nil, unknown
	}
	w.source = min(w.source, fromServer)
	for len(tickets) > 0 {
		n := 1
		for n < len(tickets) && tickets[n].kind.sameForm(tickets[0].kind) && tickets[n].opts.retriesLike(tickets[0].opts) {
			n++
		}
		tickets = tickets[w.serveBatch(tickets[:n]):]
	}
}

// serveBatch answers as many of tickets as can share a write, at least one, and returns how many.
func (w *writer) serveBatch(tickets []*ticket) (served int) {
	w.begin(tickets)
	ctx, cancel := sharedContext(tickets)
	defer cancel()

	var b batch
	err := w.lead.opts.retryPolicy().Do(ctx, func(ctx context.Context, attempt int) (err error) {
		if attempt > 2 {
			w.source = unknown // there has been a pause
		}
		b, err = w.try(ctx, tickets)
		if retry.IsRace(err) {
			for _, t := range b.turns {
				t.stats.Conflicts++
			}
		}
		return err
	})
	if len(b.turns) > 0 {
		tickets = tickets[:len(b.turns)]
	}
	w.awaited = w.queues.hasWaiting(w.key)
	switch {
	case err == nil:
		for _, t := range b.turns {
			w.answer(t.ticket, b.result(t, w.stored))
		}
	case len(tickets) > 1 && !retry.IsRace(err):
		// One call may have spoilt it for all.
		for i := range tickets {
			w.serveBatch(tickets[i : i+1])
		}
	default:
		for _, t := range tickets {
			result := t.result(verdict{err: err}, w.stored)
			result.Stats = t.stats
			w.answer(t, result)
		}
	}
	return len(tickets)
}

// begin picks the state that a batch builds on: what the last write returned, or else what the first caller saw.
func (w *writer) begin(tickets []*ticket) {
	lead := tickets[0]
	if w.lead != nil && !w.lead.kind.sameForm(lead.kind) {
		w.stored, w.source = nil, unknown
	}
	w.lead = lead
	if w.source == unknown && lead.hinted && w.memory.Trusts(w.key, versionOf(lead.hint)) {
		w.stored, w.source = lead.hint, fromCache
	}
	for _, t := range tickets {
		t.hinted = false
		w.track(t)
	}
}

// track lets the next Sync or Finalize find the object, even if no list shows it yet.
func (w *writer) track(t *ticket) {
	if t.intent == ensuring && t.holder != nil && !w.dry {
		w.memory.Tag(w.key, t.holder.claimKey)
		w.memory.Tag(w.key, t.holder.tag())
	}
}

func (w *writer) answer(t *ticket, result Result) {
	if t.intent == releasing && t.holder != nil && !w.dry && result.Operation != Failed {
		tag := t.holder.claimKey
		if result.Operation == Skipped { // another scope may hold it
			tag = t.holder.tag()
		}
		w.memory.Untag(w.key, tag)
	}
	w.track(t) // again, in case a release earlier in the batch undid it
	t.finish(result)
}

// try is one attempt: read if need be, plan, write.
func (w *writer) try(ctx context.Context, tickets []*ticket) (b batch, err error) {
	if !w.dry {
		defer w.memory.Idle(w.key)
	}
	if w.source != unknown {
		b = w.plan(tickets)
	}
	// Without a write, no lock proves that the state was current. A replacement must not copy what a cache trimmed.
	if w.source == unknown || w.source < confirmed && (b.step == stay || b.step == replace) {
		if err := w.read(ctx); err != nil {
			return batch{}, err
		}
		b = w.plan(tickets)
	}

	cached := w.source == fromCache
	switch {
	case b.step == stay:
		return b, nil
	case b.step == replace:
		return b, w.replace(ctx, b.next)
	case b.step == remove:
		return b, w.remove(ctx)
	case b.base == nil:
		err = w.create(ctx, b.next)
	default:
		err = w.patch(ctx, b.patch, b.next)
	}
	return b, w.unmaskRace(ctx, err, b.base, cached)
}

// plan marks the object first. A caller may leave between its turn and the write, and its next call must not overtake.
func (w *writer) plan(tickets []*ticket) batch {
	if w.dry {
		return planBatch(w.stored, tickets)
	}
	w.memory.Sending(w.key, "")
	b := planBatch(w.stored, tickets)
	if b.step == stay {
		w.memory.Idle(w.key)
	}
	return b
}

// unmaskRace turns the refusal of a write on base into a Conflict if base was out of date. The server checks rights,
// roles and patch paths before it checks for a race, and a 404 may be about the object or about its role.
func (w *writer) unmaskRace(ctx context.Context, err error, base client.Object, cached bool) error {
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
		return err
	}
	if readErr := w.read(ctx); readErr != nil {
		if isPassing(readErr) {
			return readErr // the refusal alone would be taken for a lasting one
		}
		return err
	}
	// A cache's transform may have dropped a field that the patch took for absent.
	if versionOf(w.stored) != versionOf(base) || cached && base != nil && apierrors.IsInvalid(err) {
		return w.lead.lostRace(errors.New("it changed before the write"))
	}
	return err
}
