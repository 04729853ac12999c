package writer

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer/ownwrites"
)

// Writer carries out jobs. It is safe for concurrent use, and runs no goroutine while it has none.
type Writer struct {
	client *kube.Client
	queues queues
	// memory is a separate allocation: its timers keep it alive for minutes, and must not keep the client alive too.
	memory    *ownwrites.Memory
	histories expiring.Map[kinds.Key, *history]
}

// New returns a Writer that makes its requests through c.
func New(c *kube.Client) *Writer { return &Writer{client: c, memory: &ownwrites.Memory{}} }

// Do answers job from the cache where it can, and otherwise waits for the object's worker to do it.
func (w *Writer) Do(ctx context.Context, job *Job) Outcome {
	cached, trusted, readErr := w.getCached(ctx, job)
	var d plan.Decision
	if trusted {
		d = job.decide(cached)
		// A filtered cache lacks objects that exist. Only a create can rely on its NotFound, since the server checks it.
		trusted = cached != nil || d.Op == plan.Write
	}
	settled := trusted && d.Op == plan.None
	if settled && d.Err == nil {
		err := job.veto(ctx, cached, &d)
		return Outcome{Stored: cached, Err: err, Vetoed: err != nil}
	}
	outsideCache := errors.Is(readErr, kube.ErrNotCached)
	if outsideCache {
		readErr = nil
	}
	if err := cmp.Or(job.Kind.CheckKey(job.Key), job.Request.Validate(), readErr, ctx.Err()); err != nil {
		return Outcome{Err: err}
	}
	if trusted {
		err := job.veto(ctx, cached, &d)
		// A Procedure may want a write only because of what the cache has stripped. Then there is nothing to veto.
		mayBeNeedless := job.Procedure != nil && d.NeedsLive
		if err != nil && !mayBeNeedless {
			return Outcome{Stored: cached, Err: err, Vetoed: true}
		}
		trusted = err == nil
	}
	if settled {
		return Outcome{Stored: cached, Err: d.Err, Skip: d.Skip, Stop: d.Stop, ClaimedUID: d.ClaimedUID}
	}
	if err := w.client.CheckLive(ctx, job.Reads, job.Kind, job.Key.Namespace); err != nil {
		return Outcome{Err: err}
	}
	return w.submit(ctx, &queuedJob{job: *job, cached: cached, hasCached: trusted, outsideCache: outsideCache})
}

// Get returns the object of a job that needs no Request, or nil if there is none: as listed or cached if that can be
// trusted, and otherwise live.
func (w *Writer) Get(ctx context.Context, job *Job) (client.Object, error) {
	cached, trusted, err := w.getCached(ctx, job)
	failed := err != nil && !errors.Is(err, kube.ErrNotCached)
	if failed || trusted && cached != nil {
		return cached, err
	}
	return w.client.GetLive(ctx, job.Reads, job.Kind, job.Key)
}

// Tagged yields, in no order, the objects that jobs with tag have recently written, or are writing. It holds a read lock
// while it yields, so the body of the loop must not call the Writer, nor wait for a goroutine that does.
func (w *Writer) Tagged(tag Tag) iter.Seq[kinds.Key] { return w.memory.Tagged(tag.String()) }

// Untag takes an object off the list under tag, when a job with another tag has dealt with it.
func (w *Writer) Untag(key kinds.Key, tag Tag) { w.memory.Untag(key, tag.String()) }

// getCached returns the job's object as far as that costs no request; nil if there is none. trusted is false if there is
// no cache to ask, or if the cache may not have seen our own last write yet.
func (w *Writer) getCached(ctx context.Context, job *Job) (cached client.Object, trusted bool, err error) {
	cached = job.Listed
	if cached == nil {
		if job.Live || job.Reads.IsUncached(job.Kind) || job.Kind.Form == kinds.Owner {
			return nil, false, nil
		}
		cached, err = w.client.GetCached(ctx, job.Kind, job.Key)
		if err != nil {
			return nil, false, err
		}
	}
	return cached, w.memory.Trusts(job.key(), object.Version(cached)), nil
}
