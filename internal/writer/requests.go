package writer

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
)

// The worker's requests. Each keeps worker.stored and the memory of own writes true.

func (w *worker) read(ctx context.Context) error {
	job := &w.first.job
	w.source = unknown
	live, err := w.client.GetLive(ctx, job.Reads, job.Kind, job.Key)
	if err != nil {
		return err
	}
	w.stored, w.source = live, confirmed
	if !w.dryRun && !job.Reads.IsUncached(job.Kind) {
		w.memory.Read(w.key, object.Version(live))
	}
	return nil
}

// put stores the batch's object in place of base, which is nil for none.
func (w *worker) put(ctx context.Context, b *batch, base client.Object, dryRun bool) (client.Object, error) {
	switch {
	case b.send != nil:
		return b.send(ctx, b.next, base, w.options(dryRun))
	case base == nil:
		return w.client.Create(ctx, w.first.job.Kind, b.next, w.options(dryRun))
	}
	return w.client.Patch(ctx, b.patch, w.options(dryRun))
}

func (w *worker) create(ctx context.Context, next client.Object) error {
	return w.send(nil, func() (client.Object, error) {
		return w.client.Create(ctx, w.first.job.Kind, next, w.options(w.dryRun))
	})
}

func (w *worker) patch(ctx context.Context, patch *kube.Patch) error {
	return w.send(w.stored, func() (client.Object, error) { return w.client.Patch(ctx, patch, w.options(w.dryRun)) })
}

func (w *worker) delete(ctx context.Context, live client.Object) error {
	k := w.first.job.Kind
	opts := w.options(w.dryRun)
	// A client in read-your-writes mode waits for its cache to see a delete, which is for ever if that lacks the object.
	opts.Uncached = opts.Uncached || w.first.cached == nil || w.first.job.Live
	err := w.send(live, func() (client.Object, error) { return nil, w.client.Delete(ctx, k, live, opts) })
	// Other kinds may be deleted gracefully, or get a finalizer from the server.
	mayLinger := w.dryRun || len(live.GetFinalizers()) > 0 || k.Form != kinds.BuiltIn
	if err == nil && mayLinger {
		w.source = unknown
	}
	return err
}

// send makes a request that changes base, and returns what is then stored. Nil stands for no object.
func (w *worker) send(base client.Object, request func() (client.Object, error)) error {
	if w.dryRun {
		var err error
		w.reply, err = request()
		return err
	}
	w.source = unknown
	w.memory.Sending(w.key, object.Version(base))
	answered := false
	defer func() {
		if !answered { // after a panic too
			w.memory.Lost(w.key, object.Version(base))
		}
	}()
	reply, err := request()
	answered = err == nil || errs.IsRefusal(err)
	switch {
	case err == nil:
		w.memory.Stored(w.key, object.Version(reply))
		w.stored, w.source, w.reply = reply, confirmed, reply
	case answered:
		w.memory.Idle(w.key)
	}
	return err
}

func (w *worker) options(dryRun bool) kube.WriteOptions {
	job := &w.first.job
	opts := kube.WriteOptions{DryRun: dryRun, Uncached: job.Reads.IsUncached(job.Kind) || w.first.outsideCache}
	if job.Kind.Form != kinds.BuiltIn || w.stored == w.first.cached {
		opts.Partial = job.Reads
	}
	return opts
}
