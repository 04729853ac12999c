// Package writer carries out a plan.Request on one object: from the cache if nothing differs, and otherwise by one write
// under an optimistic lock, which concurrent jobs on that object share. It knows nothing of owners, Sets or options.
//
// # The states of a job
//
//	checked    Do plans on the cache's copy, on the caller's goroutine. If there is nothing to write, that is the outcome.
//	queued     The job waits in its object's queue. The caller leaves if its context ends.
//	batched    The object's worker has planned it on what earlier jobs want, and sends one write for them all. After a lost
//	           race it reads and plans again; after a refusal it tries each job alone. The caller can still leave.
//	committed  Only for a recreate, from the delete on: the caller must wait, since stopping would leave no object.
//	answered   The outcome is in the job's channel.
//
// The server's reply to a write is compared with what was sent (admission.go, contested.go), and a write that others
// keep undoing is held back (backoff.go). Both keep a history of the object between jobs.
//
// A job with a Procedure shares no write. The worker runs that in place of a batch, and each of its writes gets the same checks.
//
// A dry run skips the queue, and is served on the caller's goroutine by a worker of its own.
//
// # Who touches what
//
// An object has at most one worker, which is started by the job that finds the queue unserved, and ends when the queue
// is empty. Only that goroutine touches the worker's fields, the object's history and a queued job's counters. The
// queues have one mutex, which is never held during a request. Each queued job has one, which is held while its plan
// runs, so that no function of a user runs after the user's call has returned.
//
// The worker tells the memory of own writes about each request. Do asks that memory whether the cache may be behind.
package writer
