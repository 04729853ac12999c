package writer

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer/ownwrites"
	"github.com/rbackit/rbackit/retry"
)

// worker serves the jobs on one object, one batch at a time.
type worker struct {
	client *kube.Client
	memory *ownwrites.Memory
	queues *queues
	key    kinds.Key
	dryRun bool // it stores nothing, and stays out of the memory

	// first is the first job of the batch. Its kind and settings are used for the requests.
	first *queuedJob
	// stored is the object as last seen, or nil if there was none.
	stored client.Object
	source source
	// awaited is whether jobs had queued behind the last batch before it was answered.
	awaited bool
}

func (w *Writer) newWorker(key kinds.Key, dryRun bool) *worker {
	return &worker{client: w.client, memory: w.memory, queues: &w.queues, key: key, dryRun: dryRun}
}

// source is where worker.stored came from, in rising order of authority.
type source uint8

const (
	unknown source = iota
	fromCache
	fromServer
	// confirmed is from the server, since the jobs now being served arrived.
	confirmed
)

// serve answers each of jobs.
func (w *worker) serve(jobs []*queuedJob) {
	// A caller may get its outcome and call again before this worker has ended. That job must start from the cache, as it
	// would with a new worker, or the requests that it makes would depend on the scheduler.
	if !w.awaited {
		w.stored, w.source = nil, unknown
	}
	w.source = min(w.source, fromServer)
	for len(jobs) > 0 {
		n := 1
		for n < len(jobs) && jobs[n].job.canBatchWith(&jobs[0].job) {
			n++
		}
		served := w.serveBatch(jobs[:n])
		jobs = jobs[served:]
	}
}

// serveBatch answers as many of jobs as can share a write, at least one, and returns how many.
func (w *worker) serveBatch(jobs []*queuedJob) (served int) {
	w.begin(jobs)
	ctx, cancel := sharedContext(jobs)
	defer cancel()
	b, err := w.attemptWithRetries(ctx, jobs)
	if len(b.entries) > 0 {
		jobs = jobs[:len(b.entries)]
	}
	w.awaited = w.queues.hasWaiting(w.key)
	switch {
	case err == nil:
		for _, entry := range b.entries {
			w.answer(entry.queued, b.outcome(entry, w.stored))
		}
	case len(jobs) > 1 && !retry.IsRace(err):
		// The server may have refused the write for the sake of one job, so let each find out alone.
		for i := range jobs {
			w.serveBatch(jobs[i : i+1])
		}
	default:
		for _, queued := range jobs {
			w.answer(queued, Outcome{Stored: w.stored, Err: err, Conflicts: queued.conflicts})
		}
	}
	return len(jobs)
}

// begin picks the state that a batch builds on: what the last write returned, or else what the first caller saw.
func (w *worker) begin(jobs []*queuedJob) {
	first := jobs[0]
	if w.first != nil && !w.first.job.Kind.SameForm(first.job.Kind) {
		w.stored, w.source = nil, unknown
	}
	w.first = first
	if w.source == unknown && first.hasCached && w.memory.Trusts(w.key, object.Version(first.cached)) {
		w.stored, w.source = first.cached, fromCache
	}
	for _, queued := range jobs {
		queued.hasCached = false
		w.tag(&queued.job)
	}
}

// tag runs before the write, so that the object can be found even if the write's answer is lost.
func (w *worker) tag(job *Job) {
	if job.Tag.Group != "" && !job.Untag && !w.dryRun {
		w.memory.Tag(w.key, job.Tag.Group)
		w.memory.Tag(w.key, job.Tag.String())
	}
}

func (w *worker) answer(queued *queuedJob, outcome Outcome) {
	job := &queued.job
	switch {
	case !job.Untag || job.Tag.Group == "" || w.dryRun:
		w.tag(job) // again, in case a job earlier in the batch has taken it off
	case outcome.Err == nil:
		w.memory.Untag(w.key, job.Tag.Group)
	case outcome.Skip: // the object may belong to another member of the group
		w.memory.Untag(w.key, job.Tag.String())
	}
	queued.finish(outcome)
}

func (w *worker) attemptWithRetries(ctx context.Context, jobs []*queuedJob) (b batch, err error) {
	err = w.first.job.retryPolicy().Do(ctx, func(ctx context.Context, attempt int) (err error) {
		if attempt > 2 {
			w.source = unknown // we slept before this attempt, so the last read is probably stale
		}
		b, err = w.attempt(ctx, jobs)
		if retry.IsRace(err) {
			for _, entry := range b.entries {
				entry.queued.conflicts++
			}
		}
		return err
	})
	return b, err
}

// attempt reads if need be, plans, and writes.
func (w *worker) attempt(ctx context.Context, jobs []*queuedJob) (b batch, err error) {
	if !w.dryRun {
		defer w.memory.Idle(w.key)
	}
	if w.source != unknown {
		b = w.plan(jobs)
	}
	if w.mustRead(&b) {
		if err := w.read(ctx); err != nil {
			return batch{}, err
		}
		b = w.plan(jobs)
	}

	onCache := w.source == fromCache
	switch {
	case b.op == plan.None:
		return b, nil
	case b.op == plan.Recreate:
		return b, w.recreate(ctx, b.next)
	case b.op == plan.Delete:
		return b, w.revokeAndDelete(ctx)
	case b.base == nil:
		err = w.create(ctx, b.next)
	default:
		err = w.patch(ctx, b.patch)
	}
	return b, w.unmaskRace(ctx, err, b.base, onCache)
}

// mustRead reports whether b needs to be planned on a live read.
func (w *worker) mustRead(b *batch) bool {
	switch w.source {
	case unknown:
		return true
	case confirmed:
		return false
	}
	// A write is checked against its resourceVersion, but a no-op is not, so read before reporting one. A recreate copies
	// the old object, and would lose whatever a cache's transform has trimmed from it.
	return b.op == plan.None || b.op == plan.Recreate
}

// plan marks the object as being written first. A caller may leave between its plan and the write, and call again: that
// call must not be answered from the cache while the older write is still on its way.
func (w *worker) plan(jobs []*queuedJob) batch {
	if w.dryRun {
		return planBatch(w.stored, jobs)
	}
	w.memory.Sending(w.key, "")
	b := planBatch(w.stored, jobs)
	if b.op == plan.None {
		w.memory.Idle(w.key)
	}
	return b
}

// unmaskRace turns the refusal of a write on base into a Conflict if base was out of date. The server checks permissions,
// roles and patch paths before it checks the resourceVersion, and a 404 may be about the object or about its role.
func (w *worker) unmaskRace(ctx context.Context, err error, base client.Object, onCache bool) error {
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
		return err
	}
	if readErr := w.read(ctx); readErr != nil {
		if errs.IsTransient(readErr) {
			return readErr // the refusal alone would be taken for a lasting one
		}
		return err
	}
	// A cache's transform may have dropped a field that the patch took for absent.
	maybeTrimmed := onCache && base != nil && apierrors.IsInvalid(err)
	if maybeTrimmed || object.Version(w.stored) != object.Version(base) {
		return w.first.job.Kind.Conflict(w.key.Object, "it changed before the write")
	}
	return err
}
