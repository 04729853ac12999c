package ensure

import (
	"context"
	"time"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/writer"
)

// This file decides where a call of a Sync runs: on the caller's goroutine if the cache settles it, and otherwise in the pool.

// cachedKind is a kind that a cache has listed in this Sync. A client does not say otherwise which reads cost a request.
type cachedKind struct {
	kind   *kinds.Kind
	source kube.Source
}

// start is pool.start for a call, after a first look at the cache. So work may run twice, and only its last run counts.
func (cl *cleanup) start(ctx context.Context, c *call, work func(context.Context), finish func()) {
	if cl.settles(ctx, c, work) {
		cl.pool.then(finish)
		return
	}
	cl.hasWaited = true
	cl.pool.startOn(ctx, c.objectKey(), func(ctx context.Context) { c.timed(ctx, work) }, finish)
}

// settles runs work as far as that takes no request, and reports whether that was all of it.
func (cl *cleanup) settles(ctx context.Context, c *call, work func(context.Context)) bool {
	cached := cl.cachedKinds[c.kind.ID]
	if cached.kind == nil {
		return false
	}
	sameForm := cached.kind.SameForm(c.kind)
	listed := cl.held[c.objectKey()]
	// Informers ask the server about an object that they lack, and a manager's client about any Unstructured.
	isFree := sameForm && listed != nil || cached.source == kube.ManagersCache && (sameForm || c.kind.Form != kinds.Unstructured)
	if !isFree {
		return false
	}
	// The listed copy saves a read. But once the Sync has waited for the server, the cache may have a newer one.
	if c.intent == ensuring && sameForm && !cl.hasWaited && !c.opts.reads.IsUncached(c.kind) {
		c.listed = listed
		defer func() { c.listed = nil }()
	}
	c.look = &writer.Look{}
	c.timed(ctx, work)
	settled := !c.look.HasStopped()
	c.look.End()
	return settled
}

// timed counts the time of work as the call's. Its wait for room in the pool, or for its turn to be reported, is not.
func (c *call) timed(ctx context.Context, work func(context.Context)) {
	start := c.opts.now()
	work(ctx)
	c.took += since(start)
}

// since takes what settings.now has returned.
func since(start time.Time) time.Duration {
	if start.IsZero() {
		return 0
	}
	return time.Since(start)
}
