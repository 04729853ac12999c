package writer

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// Procedure carries out a job that may take several writes, and has its object to itself meanwhile.
type Procedure interface {
	// Decide stands in for plan.Decide. An Op other than None says only that Run has work to do.
	Decide(request plan.Request, live client.Object) plan.Decision
	// Run makes one attempt, on the object's worker. After a lost race it is called again.
	Run(ctx context.Context, turn *Turn) error
}

// Write is what a Procedure wants to do next. The zero values leave that to the Decision, as for any job.
type Write struct {
	plan.Decision
	// Patch is sent in place of the difference to Next.
	Patch *kube.Patch
	// Send stores next, in place of a create or a patch. Changes tells by the reply what that has changed.
	Send    func(ctx context.Context, next, base client.Object, opts kube.WriteOptions) (reply client.Object, err error)
	Changes func(reply client.Object) []fields.Change
	// Cause is what calls for the write, by which a fight is told and described.
	Cause []fields.Change
}

// Turn is a Procedure's hold on its object. It adds up what the writes have done, for the job's Outcome.
type Turn struct {
	worker *worker
	queued *queuedJob
	// write and batch are the last plan.
	write   Write
	batch   batch
	outcome Outcome
}

func (w *worker) serveProcedure(queued *queuedJob) {
	w.begin([]*queuedJob{queued})
	t := &Turn{worker: w, queued: queued}
	err := w.retry(queued.ctx, func(ctx context.Context) error {
		err := queued.job.Procedure.Run(ctx, t)
		if errs.IsRace(err) {
			queued.conflicts++
		}
		return err
	})
	if err != nil {
		t.add(w.failure(&t.batch, queued, err))
	}
	w.awaited = w.queues.hasWaiting(w.key)
	w.answer(queued, t.outcome)
}

// Job returns the job, whose Request shares no memory with the user.
func (t *Turn) Job() *Job { return &t.queued.job }

// Plan runs decide on the object, which it reads if need be. It is the only place for a function of the user's. If there is
// nothing to write, also because of a veto or the back-off, the job has its answer, and the Procedure must return.
func (t *Turn) Plan(ctx context.Context, decide func(live client.Object) Write) (writes bool, err error) {
	w := t.worker
	t.batch, err = w.prepare(ctx, func() batch {
		entry := &batchEntry{queued: t.queued, before: w.stored}
		t.write = Write{}
		entry.decision, entry.vetoed = t.queued.decide(w.stored, func(live client.Object) plan.Decision {
			t.write = decide(live)
			return t.write.Decision
		})
		entry.changes = t.write.Cause
		w.backOff(entry)
		b := batch{op: entry.decision.Op, base: w.stored, next: entry.decision.Next, entries: []*batchEntry{entry}}
		if b.op == plan.None {
			return b
		}
		if b.patch, b.send = t.write.Patch, t.write.Send; b.patch == nil && b.send == nil {
			w.addPatch(&b)
		}
		return b
	})
	if err == nil && t.batch.op == plan.None {
		t.add(t.batch.outcome(t.batch.entries[0], w.stored))
	}
	return t.batch.op != plan.None, err
}

// Store makes the planned write, with all checks of admission, and returns the server's reply.
func (t *Turn) Store(ctx context.Context) (client.Object, error) {
	w, b := t.worker, &t.batch
	if err := w.store(ctx, b); err != nil {
		return nil, err
	}
	step := b.outcome(b.entries[0], w.stored)
	if step.Effect != Unchanged && t.write.Changes != nil {
		step.Changes = t.write.Changes(w.reply)
	}
	if step.Effect == Patched && len(step.Changes) == 0 {
		step.Effect = Unchanged
	}
	t.add(step)
	return w.reply, step.Err
}

// Confirm returns the planned-on object as the server has it, and a Conflict if that has changed.
func (t *Turn) Confirm(ctx context.Context) (client.Object, error) {
	w := t.worker
	if w.source != confirmed {
		if err := w.read(ctx); err != nil {
			return nil, err
		}
	}
	if object.Version(w.stored) != object.Version(t.batch.base) {
		return nil, t.Job().Kind.Conflict(w.key.Object, "it changed before the write")
	}
	return w.stored, nil
}

// Prepare sends a patch that lets the planned write pass, and counts as a part of it. changes tells by the reply what it
// has changed.
func (t *Turn) Prepare(ctx context.Context, patch *kube.Patch, changes func(reply client.Object) []fields.Change) error {
	w, base := t.worker, t.batch.base
	if err := w.patch(ctx, patch); err != nil {
		return w.unmaskRace(ctx, err, base, false)
	}
	if changed := changes(w.reply); len(changed) > 0 {
		t.add(Outcome{Effect: Patched, Changes: changed, Stored: w.stored, BatchSize: 1, BaseVersion: object.Version(base)})
	}
	return nil
}

// TryPatch is a dry run.
func (t *Turn) TryPatch(ctx context.Context, patch *kube.Patch) error {
	_, err := t.worker.client.Patch(ctx, patch, t.worker.options(true))
	return err
}

// TryCreate is a dry run. If the name is taken it passes all the same, without a reply.
func (t *Turn) TryCreate(ctx context.Context, obj client.Object) (reply client.Object, err error) {
	if reply, err = t.worker.client.Create(ctx, t.Job().Kind, obj, t.worker.options(true)); isTaken(err) {
		return nil, nil
	}
	return reply, err
}

// add notes the outcome of a step. The first that changes the object counts for the back-off: what a later one has to mend
// says nothing about the fight.
func (t *Turn) add(step Outcome) {
	sofar := t.outcome
	if sofar.Effect == Unchanged && step.Effect != Unchanged && !t.worker.dryRun {
		t.worker.noteChange(t.batch.entries[0])
	}
	if sofar.Effect != Unchanged && step.Effect != Recreated {
		step.Effect = sofar.Effect
	}
	step.Changes = fields.Combine(sofar.Changes, step.Changes)
	if len(step.Changes) > 1 { // "metadata" stands for a change that nothing else names
		step.Changes = slices.DeleteFunc(step.Changes, func(c fields.Change) bool { return c.Field == "metadata" })
	}
	step.BatchSize, step.BaseVersion = max(sofar.BatchSize, step.BatchSize), cmp.Or(sofar.BaseVersion, step.BaseVersion)
	t.outcome = step
}
