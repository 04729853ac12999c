package writer

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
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
	// send is a Procedure's way to store next. It may be nil.
	send    func(ctx context.Context, next, base client.Object, opts kube.WriteOptions) (client.Object, error)
	custom  bool // a MergeWith function changed something
	entries []*batchEntry
	// undone says that the object was created and deleted again.
	undone bool
}

// batchEntry is one job's part in a batch.
type batchEntry struct {
	queued *queuedJob
	// before is the object as the jobs ahead of this one want it, which decision was made on.
	before   client.Object
	decision plan.Decision
	// vetoed says that the decision is only the error of the job's Veto.
	vetoed bool

	// changes is what the job changes, once diff has been called.
	changes []fields.Change
	// altered is those of them that admission has undone, and substitutes what it has put in their place.
	altered     []fields.Change
	substitutes []rbacv1.Subject
	lostClaim   bool
}

func (e *batchEntry) target() *plan.Target { return e.queued.job.Request.About() }

// stores reports whether the job has a part in the object that is sent.
func (e *batchEntry) stores() bool {
	return e.decision.Op == plan.Write || e.decision.Op == plan.Recreate
}

// builtOn is before, with all that counts as the caller's under the caller's own claim and record.
func (e *batchEntry) builtOn() client.Object { return cmp.Or(e.decision.Inherited, e.before) }

func (e *batchEntry) diff() []fields.Change {
	if e.changes == nil {
		e.changes = diff(e.queued.job.Kind, e.before, e.decision.Next)
	}
	return e.changes
}

// planBatch lets each job build on what those before it want. It stops at a delete or a recreate, which runs alone.
func (w *worker) planBatch(jobs []*queuedJob) batch {
	base := w.stored
	b := batch{base: base, next: base}
	for _, queued := range jobs {
		entry := &batchEntry{queued: queued, before: b.next}
		entry.decision, entry.vetoed = queued.decide(b.next, queued.job.decide)
		w.backOff(entry)
		d := entry.decision
		alone := d.Op == plan.Delete || d.Op == plan.Recreate
		if alone && len(b.entries) > 0 {
			break
		}
		b.entries = append(b.entries, entry)
		if d.Op != plan.None {
			b.op, b.next = d.Op, d.Next
			b.custom = b.custom || len(d.Custom) > 0
		}
		if alone {
			return b
		}
	}
	w.addPatch(&b)
	return b
}

// addPatch gives a batch that writes to an existing object its patch.
func (w *worker) addPatch(b *batch) {
	if b.op != plan.Write || b.base == nil {
		return
	}
	if k := w.first.job.Kind; b.custom {
		b.patch = kube.MergePatch(k, b.base, b.next)
	} else {
		b.patch = kube.JSONPatch(k, b.base, b.next, w.source == fromCache)
	}
	if b.patch == nil {
		b.op = plan.None // the jobs cancel out
	}
}

// needsLive reports whether the batch, if it was planned on a cache's copy, could go wrong for what that copy lacks.
func (b *batch) needsLive() bool {
	if b.op == plan.Delete {
		lingers := len(b.base.GetFinalizers()) > 0 // so all that it grants must be seen and taken out
		return lingers || b.entries[0].decision.NeedsLive
	}
	if b.patch == nil {
		return b.entries[0].decision.NeedsLive
	}
	return b.patch.NeedsLive || b.mayHideVersions() || slices.ContainsFunc(b.entries, func(e *batchEntry) bool {
		return e.stores() && (e.decision.NeedsLive || e.target().NeedsLive(e.builtOn(), e.decision.Next))
	})
}

// outcome is the Outcome of one job of a batch that the server has accepted, and that left stored.
func (b *batch) outcome(entry *batchEntry, stored client.Object) Outcome {
	d, job := entry.decision, &entry.queued.job
	outcome := Outcome{Stored: stored, Absent: stored == nil, Conflicts: entry.queued.conflicts}
	if b.op != plan.None {
		outcome.BatchSize, outcome.BaseVersion = len(b.entries), object.Version(b.base)
	}
	if entry.contested() {
		outcome.Err, outcome.Substitutes = entry.contestedError(b.undone), entry.substitutes
	} else {
		outcome.Err, outcome.Skip, outcome.Vetoed = d.Err, d.Skip, entry.vetoed
		outcome.Stop, outcome.ClaimedUID = d.Stop, d.ClaimedUID
	}
	// The server keeps the version if a patch leaves the object as it was: admission has undone all of it, a cache hid
	// that it was so already, or a MergeWith function has unset a field that the server defaults again.
	keptVersion := b.patch != nil && !job.DryRun && object.Version(stored) == object.Version(b.base)
	storedNothing := b.undone || keptVersion
	switch {
	case d.Op == plan.None || storedNothing:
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
	outcome.Changes = entry.storedChanges(b.base, stored)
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
