package writer

import (
	"context"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
)

// queues holds the jobs that wait for each object. A key is present for as long as a worker serves it.
type queues struct {
	mu      sync.Mutex
	waiting map[kinds.Key][]*queuedJob
}

// push reports whether no worker serves the key, in which case the caller must start one.
func (q *queues) push(key kinds.Key, queued *queuedJob) (unserved bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting == nil {
		q.waiting = map[kinds.Key][]*queuedJob{}
	}
	waiting, served := q.waiting[key]
	q.waiting[key] = append(waiting, queued)
	return !served
}

// take returns all waiting jobs, in arrival order. If there are none, the key is no longer served.
func (q *queues) take(key kinds.Key) []*queuedJob {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := q.waiting[key]
	if len(waiting) == 0 {
		delete(q.waiting, key)
	} else {
		q.waiting[key] = nil
	}
	return waiting
}

func (q *queues) hasWaiting(key kinds.Key) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting[key]) > 0
}

// queuedJob is a Job that waits for its object's worker.
type queuedJob struct {
	job Job
	ctx context.Context
	// cached is what the caller found in the cache, if hasCached. It is nil for "no such object".
	cached    client.Object
	hasCached bool
	// outsideCache says that the cache does not watch the object.
	outsideCache bool
	conflicts    int

	mu        sync.Mutex // held while the worker runs the caller's functions
	left      bool       // the caller has returned
	committed bool       // the caller must wait for the outcome
	outcome   chan Outcome
}

// submit has the object's worker do the job, and waits for it.
func (w *Writer) submit(ctx context.Context, queued *queuedJob) Outcome {
	outcome := w.await(ctx, queued)
	outcome.Queued = true
	return outcome
}

func (w *Writer) await(ctx context.Context, queued *queuedJob) Outcome {
	queued.ctx, queued.outcome = ctx, make(chan Outcome, 1)
	job := &queued.job
	key := job.key()
	if job.DryRun {
		w.newWorker(key, true).serve([]*queuedJob{queued})
		return <-queued.outcome
	}
	job.Request = job.Request.Detach()
	// The worker has a goroutine of its own, so that no caller has to outstay its context for the sake of others.
	if w.queues.push(key, queued) {
		go w.drain(key)
	}
	select {
	case outcome := <-queued.outcome:
		return outcome
	case <-ctx.Done():
	}
	if queued.leave() && len(queued.outcome) == 0 {
		return Outcome{Err: errs.Errorf(nil, "%w: the change may still be stored, so call again", ctx.Err())}
	}
	return <-queued.outcome
}

// drain serves one object until nobody waits for it.
func (w *Writer) drain(key kinds.Key) {
	worker := w.newWorker(key, false)
	jobs := w.queues.take(key)
	defer func() {
		if len(jobs) == 0 {
			return
		}
		// The client or a retry policy panicked, or a function ended the goroutine, as a failing test does.
		err := errs.Errorf(nil, "the write was aborted by a panic or runtime.Goexit (%v): the change may be stored, so call again", recover())
		for _, queued := range jobs {
			queued.finish(Outcome{Err: err})
		}
		go w.drain(key)
	}()
	for ; len(jobs) > 0; jobs = w.queues.take(key) {
		worker.serve(jobs)
	}
}

// finish gives the caller its outcome, unless it has one.
func (q *queuedJob) finish(outcome Outcome) {
	select {
	case q.outcome <- outcome:
	default:
	}
}

// leave lets the caller return without its outcome, unless the job is committed.
func (q *queuedJob) leave() (left bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.left = !q.committed
	return q.left
}

// commit binds the caller to wait, unless it has left.
func (q *queuedJob) commit() (committed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.committed = !q.left
	return q.committed
}

// decide plans the job, and asks its Veto, unless its caller may have left.
func (q *queuedJob) decide(live client.Object, decide func(client.Object) plan.Decision) (_ plan.Decision, vetoed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.ctx.Err(); err != nil {
		return plan.Decision{Err: err}, false
	}
	d := decide(live)
	if err := q.job.veto(q.ctx, live, &d); err != nil {
		return plan.Decision{Err: err}, true
	}
	return d, false
}

// sharedContext has the values of the first job's context, and ends when the contexts of all have.
func sharedContext(jobs []*queuedJob) (context.Context, context.CancelFunc) {
	if len(jobs) == 1 {
		return jobs[0].ctx, func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(jobs[0].ctx))
	var ended atomic.Int64
	stops := make([]func() bool, len(jobs))
	for i, queued := range jobs {
		stops[i] = context.AfterFunc(queued.ctx, func() {
			if ended.Add(1) == int64(len(jobs)) {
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
