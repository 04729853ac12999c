package writer

import (
	"context"
	"errors"
)

// Look splits Do in two, for a caller that wants another goroutine to wait for the server, but no goroutine for a job
// that the cache settles. Until End, Do stops a job where it would be queued. Given the same Request again, Do then
// queues it without a second check, which would run the user's functions once more.
//
// The zero value is ready, and one goroutine uses it at a time.
type Look struct {
	ended   bool
	stopped *queuedJob
}

var errStopped = errors.New("the cache does not settle it")

// HasStopped reports whether a job waits to be done again, so that its Outcome means nothing. l may be nil.
func (l *Look) HasStopped() bool { return l != nil && !l.ended && l.stopped != nil }

// End lets jobs go on to the server.
func (l *Look) End() { l.ended = true }

// stop reports whether the job must not be queued yet.
func (l *Look) stop(queued *queuedJob) bool {
	if l == nil || l.ended {
		return false
	}
	l.stopped = queued
	return true
}

// resume returns job as it was stopped, or nil if it has to be checked.
func (l *Look) resume(ctx context.Context, job *Job) (queued *queuedJob) {
	if l != nil && l.stopped != nil && l.stopped.job.Request == job.Request && ctx.Err() == nil {
		queued, l.stopped = l.stopped, nil
	}
	return queued
}
