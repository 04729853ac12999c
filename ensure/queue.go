package ensure

import (
	"context"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/ownwrites"
)

// queues holds the calls that wait for each object. A key is present while a goroutine serves it.
type queues struct {
	mu      sync.Mutex
	waiting map[ownwrites.Key][]*ticket
}

// push reports whether nobody serves the key, in which case the caller must see to it.
func (q *queues) push(key ownwrites.Key, t *ticket) (idle bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.waiting = map[ownwrites.Key][]*ticket{}
	}
	waiting, busy := q.waiting[key]
	q.waiting[key] = append(waiting, t)
	return !busy
}

// take returns all waiting calls, in arrival order. If there are none, the key is no longer served.
func (q *queues) take(key ownwrites.Key) []*ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := q.waiting[key]
	if q.waiting[key] = nil; len(waiting) == 0 {
		delete(q.waiting, key)
	}
	return waiting
}

func (q *queues) hasWaiting(key ownwrites.Key) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting[key]) > 0
}

// ticket is a call that waits for the writer.
type ticket struct {
	call
	ctx context.Context
	// hint is the caller's look at the cache, if hinted. It is nil for "no such object".
	hint   client.Object
	hinted bool
	stats  Stats

	mu        sync.Mutex // held while the writer runs the caller's functions
	left      bool       // the caller has returned
	committed bool       // the caller must wait for the result
	answer    chan Result
}

// submit has the object's writer do the call, and waits for it.
func (cl *cluster) submit(ctx context.Context, c call, hint client.Object, hinted bool) Result {
	t := &ticket{call: c, ctx: ctx, hint: hint, hinted: hinted, answer: make(chan Result, 1)}
	key := t.memoryKey()
	if t.on.has(dryRun) {
		(&writer{cluster: cl, key: key, dry: true}).serve([]*ticket{t})
		return <-t.answer
	}
	t.detach()
	// The writer has a goroutine of its own, so that no caller has to outstay its context for the sake of others.
	if cl.queues.push(key, t) {
		go cl.drain(key)
	}
	select {
	case result := <-t.answer:
		return result
	case <-ctx.Done():
	}
	if t.leave() && len(t.answer) == 0 {
		return t.result(verdict{err: fail(nil, "%w: the change may still be stored, so call again", ctx.Err())}, nil)
	}
	return <-t.answer
}

// drain serves one object until nobody waits for it.
func (cl *cluster) drain(key ownwrites.Key) {
	w := &writer{cluster: cl, key: key}
	tickets := cl.queues.take(key)
	defer func() {
		if len(tickets) == 0 {
			return
		}
		// The client or a retry policy panicked, or a function ended the goroutine, as a failing test does.
		err := fail(nil, "the write was aborted by a panic or runtime.Goexit (%v): the change may be stored, so call again", recover())
		for _, t := range tickets {
			t.finish(t.result(verdict{err: err}, nil))
		}
		go cl.drain(key)
	}()
	for ; len(tickets) > 0; tickets = cl.queues.take(key) {
		w.serve(tickets)
	}
}

// finish gives the caller its result, unless it has one.
func (t *ticket) finish(result Result) {
	select {
	case t.answer <- result:
	default:
	}
}

func (t *ticket) leave() (left bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = !t.committed
	return t.left
}

// commit binds the caller to wait, unless it has left.
func (t *ticket) commit() (committed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed = !t.left
	return t.committed
}

// planOn is plan for a caller that may have gone.
func (t *ticket) planOn(live client.Object) verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.ctx.Err(); err != nil {
		return verdict{err: err}
	}
	return t.plan(live)
}

// sharedContext has the values of the first ticket's context, and ends when the contexts of all have.
func sharedContext(tickets []*ticket) (context.Context, context.CancelFunc) {
	if len(tickets) == 1 {
		return tickets[0].ctx, func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(tickets[0].ctx))
	var ended atomic.Int64
	stops := make([]func() bool, len(tickets))
	for i, t := range tickets {
		stops[i] = context.AfterFunc(t.ctx, func() {
			if ended.Add(1) == int64(len(tickets)) {
				cancel()
			}
		})
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}
