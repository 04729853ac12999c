package writer

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/applied"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/plan"
)

// knownLifetime is longer than a resync period. Forgetting costs a comparison or, in doubt, a request.
const knownLifetime = 24 * time.Hour

// serveApply takes a plan.Apply through its steps. It shares no write, since its body is all that its manager owns.
func (w *worker) serveApply(queued *queuedJob, request *plan.Apply) Outcome {
	const mostSteps = 12 // twice as many as there can be without a lost race
	jobs := []*queuedJob{queued}
	w.begin(jobs)
	progress := &request.Progress
	progress.Known, _ = w.known.Get(w.key)
	progress.DryRun = w.dryRun
	var total Outcome
	var refused *batchEntry
	removed := false
	for range mostSteps {
		b, err := w.attemptWithRetries(queued.ctx, jobs)
		if err != nil && w.noteRefusal(progress, &b, err) {
			refused = b.entries[0]
			continue
		}
		if err != nil {
			return total.then(w.failure(&b, queued, err))
		}
		entry := b.entries[0]
		step := b.outcome(entry, w.stored, w.reply)
		switch {
		case step.Effect == Unchanged || w.dryRun || removed:
		case b.op == plan.RemoveConflictingFields: // a fight over a replaced field is told by the apply that was refused
			w.noteChange(refused)
			removed = true
		default:
			w.noteChange(entry)
		}
		total = total.then(step)
		if total.Err == nil {
			w.noteProgress(progress, &entry.decision)
		}
		wasLastStep := b.op == plan.None || b.op == plan.Write || w.dryRun
		if total.Err != nil || wasLastStep {
			return total
		}
	}
	return total.then(Outcome{Stored: w.stored, Err: queued.job.Kind.Conflict(w.key.Object, "it changed after each step")})
}

// noteRefusal reports whether the plan has an answer to the error of a step.
func (w *worker) noteRefusal(progress *plan.Progress, b *batch, err error) bool {
	switch {
	case w.source != confirmed: // it is not known that the error was about the current version
		return false
	case b.op == plan.Send && b.base != nil && errs.RefusesChange(err):
		progress.Refused, progress.Refusal = b.entries[0].decision.Application.StateOf(b.base), err
		return true
	case b.op == plan.RemoveConflictingFields && errs.IsRefusal(err):
		progress.TriedRemoval = true
		return true
	}
	return false
}

// noteProgress notes what a step has achieved, or found.
func (w *worker) noteProgress(progress *plan.Progress, d *plan.Decision) {
	switch {
	case w.dryRun && d.Op != plan.None:
	case d.Op == plan.MigrateManagedFields:
		progress.MigratedVersion = w.stored.GetResourceVersion()
	case d.Op == plan.RemoveConflictingFields:
		progress.Refused, progress.TriedRemoval = nil, true
	case d.Application == nil:
		w.remember(progress, d.Known.At(w.stored))
	case !progress.Repeated && d.Application.NeedsAnother(w.stored):
		progress.Repeated = true
	default:
		w.remember(progress, d.Application.StateOf(w.stored))
	}
}

func (w *worker) remember(progress *plan.Progress, known *applied.State) {
	progress.Known = known
	w.known.Set(w.key, known, knownLifetime)
}

// then returns the Outcome of a job whose last step had the Outcome next, and whose earlier ones had o.
func (o Outcome) then(next Outcome) Outcome {
	if o.Effect != Unchanged && next.Effect != Recreated {
		next.Effect = o.Effect
	}
	next.Changes = fields.Combine(o.Changes, next.Changes)
	if len(next.Changes) > 1 {
		next.Changes = slices.DeleteFunc(next.Changes, func(c fields.Change) bool { return c.Field == "metadata" })
	}
	next.BatchSize, next.BaseVersion = max(o.BatchSize, next.BatchSize), cmp.Or(o.BaseVersion, next.BaseVersion)
	return next
}

func (w *worker) apply(ctx context.Context, body, base client.Object) error {
	return w.send(base, func() (client.Object, error) {
		return w.client.Apply(ctx, w.first.job.Kind, body, base, w.options(w.dryRun))
	})
}

// removeConflictingFields first creates a new body in a dry run. If that fails for the same cause, the body itself is invalid,
// and others' fields must not be removed for it.
func (w *worker) removeConflictingFields(ctx context.Context, b *batch) error {
	if removal := b.entries[0].decision.Removal; removal.Untried != nil {
		err := w.checkCreate(ctx, removal.Untried, b.base)
		if errs.IsTransient(err) || errs.ShareCause(err, removal.Refusal) {
			return err
		}
	}
	return w.patch(ctx, b.patch)
}

// appliedChanges returns what an apply has changed, by the server's reply: no plan can foresee defaults and removals.
func (b *batch) appliedChanges(entry *batchEntry, reply client.Object) []fields.Change {
	k, a := entry.queued.job.Kind, entry.decision.Application
	var before fields.Fields
	if b.base != nil {
		before = k.Read(b.base)
	}
	var changes []fields.Change
	var changed []string
	if hasReply(reply) {
		changes, changed = diff(k, b.base, reply), applied.ChangedFields(b.base, reply)
	} else {
		changed = a.Body.MissingFields(b.base)
	}
	if entry.queued.job.DryRun { // it ends after this step
		changes = fields.Combine(changes, fields.Diff(&before, &fields.Fields{Metadata: a.Metadata}))
	}
	if b.base == nil {
		return changes
	}
	for _, field := range changed {
		changes = append(changes, fields.Change{Field: field, Action: fields.Updated})
	}
	gotNewHash := a.IsNew(b.base) && (!hasReply(reply) || !a.IsNew(reply))
	if len(changes) == 0 && (gotNewHash || b.op == plan.Recreate) {
		return []fields.Change{{Field: "metadata", Action: fields.Updated}} // the hash alone
	}
	return changes
}

// hasReply is false for a dry run on the fake client, and for that of a recreate.
func hasReply(reply client.Object) bool {
	return reply.GetResourceVersion() != "" || reply.GetUID() != ""
}

// driftChanges names the cause of an apply, for the errors about one that keeps being undone.
func driftChanges(a *plan.Application) []fields.Change {
	if len(a.Drift) == 0 {
		return []fields.Change{{Field: "applied fields", Action: fields.Updated}}
	}
	changes := make([]fields.Change, len(a.Drift))
	for i, path := range a.Drift {
		changes[i] = fields.Change{Field: "field", Key: path, Action: fields.Updated}
	}
	return changes
}

// fingerprintOf is equal for applies of one body that mend the same fields.
func fingerprintOf(a *plan.Application) uint64 {
	return hashOf([]byte(a.Body.Hash + strings.Join(a.Drift, "\n")))
}
