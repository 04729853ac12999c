package writer

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// batch is the jobs that one write answers.
type batch struct {
	op plan.Op
	// base is the stored object, or nil, and next is what all the jobs together make of it.
	base, next client.Object
	patch      *kube.Patch // for a Write on an existing object
	custom     bool        // a MergeWith function changed something
	entries    []batchEntry
}

// batchEntry is one job's part in a batch.
type batchEntry struct {
	queued *queuedJob
	// before is the object as the jobs ahead of this one want it, which decision was made on.
	before   client.Object
	decision plan.Decision
}

// planBatch lets each job build on what those before it want. It stops at a delete or a recreate, which runs alone.
func planBatch(base client.Object, jobs []*queuedJob) batch {
	b := batch{base: base, next: base}
	for _, queued := range jobs {
		d := queued.decide(b.next)
		alone := d.Op == plan.Delete || d.Op == plan.Recreate
		if alone && len(b.entries) > 0 {
			break
		}
		b.entries = append(b.entries, batchEntry{queued: queued, before: b.next, decision: d})
		if d.Op != plan.None {
			b.op, b.next = d.Op, d.Next
			b.custom = b.custom || len(d.Custom) > 0
		}
		if alone {
			return b
		}
	}
	if b.op != plan.Write || base == nil {
		return b
	}
	if k := jobs[0].job.Kind; b.custom {
		b.patch = kube.MergePatch(k, base, b.next)
	} else {
		b.patch = kube.JSONPatch(k, base, b.next)
	}
	if b.patch == nil {
		b.op = plan.None // the jobs cancel out
	}
	return b
}

// outcome is the Outcome of one job of a batch that went through, and left stored.
func (b *batch) outcome(entry batchEntry, stored client.Object) Outcome {
	d, job := entry.decision, &entry.queued.job
	outcome := Outcome{Stored: stored, Err: d.Err, Skip: d.Skip, Conflicts: entry.queued.conflicts}
	if b.op != plan.None {
		outcome.BatchSize, outcome.BaseVersion = len(b.entries), object.Version(b.base)
	}
	// A MergeWith function may unset a field that the server then defaults again, so that nothing new is stored.
	serverIgnored := b.custom && b.patch != nil && !job.DryRun && object.Version(stored) == object.Version(b.base)
	switch {
	case d.Op == plan.None || serverIgnored:
		return outcome
	case d.Op == plan.Delete:
		outcome.Effect = Deleted
		return outcome
	case d.Op == plan.Recreate:
		outcome.Effect = Recreated
	case entry.before == nil:
		outcome.Effect = Created
	default:
		outcome.Effect = Patched
	}
	outcome.Changes = diff(job.Kind, entry.before, d.Next)
	for _, field := range d.Custom {
		if field != "metadata" || len(outcome.Changes) == 0 {
			outcome.Changes = append(outcome.Changes, fields.Change{Field: field, Action: fields.Updated})
		}
	}
	return outcome
}

// diff lists the differences between two objects of one kind. before may be nil.
func diff(k *kinds.Kind, before, after client.Object) []fields.Change {
	var from fields.Fields
	if before != nil {
		from = k.Read(before)
	}
	to := k.Read(after)
	return fields.Diff(&from, &to)
}
