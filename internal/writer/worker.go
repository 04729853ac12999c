package writer

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/writer/ownwrites"
)

// worker serves the jobs on one object, one batch at a time.
type worker struct {
	client    *kube.Client
	memory    *ownwrites.Memory
	queues    *queues
	histories *expiring.Map[kinds.Key, *history]
	key       kinds.Key
	dryRun    bool // it stores nothing, and stays out of the memory

	// first is the first job of the batch. Its kind and settings are used for the requests.
	first *queuedJob
	// stored is the object as last seen, or nil if there was none.
	stored client.Object
	source source
	// reply is the answer to the last create or patch, also in a dry run.
	reply   client.Object
	history *history
	// awaited is whether jobs had queued behind the last batch before it was answered.
	awaited bool
}

func (w *Writer) newWorker(key kinds.Key, dryRun bool) *worker {
	return &worker{client: w.client, memory: w.memory, queues: &w.queues, histories: &w.histories, key: key, dryRun: dryRun}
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
	w.loadHistory()
	defer w.saveHistory()
	for len(jobs) > 0 {
		if jobs[0].job.Procedure != nil {
			w.serveProcedure(jobs[0])
			jobs = jobs[1:]
			continue
		}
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
			w.answer(entry.queued, w.success(&b, entry))
		}
	case len(jobs) > 1 && !errs.IsRace(err):
		// The server may have refused the write for the sake of one job, so let each find out alone.
		for i := range jobs {
			w.serveBatch(jobs[i : i+1])
		}
	default:
		for _, queued := range jobs {
			w.answer(queued, w.failure(&b, queued, err))
		}
	}
	return len(jobs)
}

// success is the Outcome of a job whose batch the server has accepted.
func (w *worker) success(b *batch, entry *batchEntry) Outcome {
	outcome := b.outcome(entry, w.stored)
	if outcome.Effect != Unchanged && !w.dryRun {
		w.noteChange(entry)
	}
	return outcome
}

// failure is the Outcome of a job whose batch has ended in err.
func (w *worker) failure(b *batch, queued *queuedJob, err error) Outcome {
	if errors.Is(err, errWouldBeAltered) { // it is alone in its batch
		entry := b.entries[0]
		return Outcome{Stored: w.stored, Absent: w.stored == nil, Err: entry.contestedError(false), Substitutes: entry.substitutes, Conflicts: queued.conflicts}
	}
	return Outcome{Stored: w.stored, Absent: w.stored == nil && w.source == confirmed, Err: err, Conflicts: queued.conflicts}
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
