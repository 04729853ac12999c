package writer

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/merge"
)

// review notes on each entry which of its changes the reply lacks, and reports whether any does.
func (b *batch) review(reply client.Object) (contested bool) {
	k := b.entries[0].queued.job.Kind
	sent, stored := k.Read(b.next), k.Read(reply)
	if merge.SameRules(sent.Rules, stored.Rules) {
		stored.Rules = sent.Rules // regrouped at most
	}
	differing := fields.IDs(fields.Diff(&sent, &stored))
	for _, entry := range b.entries {
		if !entry.stores() || entry.decision.Opaque {
			continue
		}
		t := entry.target()
		entry.lostClaim = t.HasClaim(b.next) && !t.HasClaim(reply)
		entry.altered = nil
		if len(differing) > 0 {
			entry.altered = slices.DeleteFunc(slices.Clone(entry.diff()), func(c fields.Change) bool { return !differing.Has(c.ID()) })
		}
		if entry.contested() {
			contested = true
			entry.substitutes = b.amendment(entry, true).Substitutes(reply)
		}
	}
	return contested
}

// canReview is false for a reply that is not the object: the fake client's to a dry run is blank, and one to the removal
// of the last finalizer may be the object as it was.
func (b *batch) canReview(reply client.Object) bool {
	if b.base == nil || b.op == plan.Recreate {
		return true
	}
	deletes := b.base.GetDeletionTimestamp() != nil && len(b.next.GetFinalizers()) == 0
	return reply.GetResourceVersion() != "" && !deletes
}

func (b *batch) amendment(entry *batchEntry, certain bool) *plan.Amend {
	before := entry.builtOn()
	if b.op == plan.Recreate {
		before = nil
	}
	return plan.NewAmend(entry.target(), before, entry.decision.Next, b.next, certain)
}

func (e *batchEntry) contested() bool { return len(e.altered) > 0 || e.lostClaim }

// countAltered counts what the last review has found.
func (b *batch) countAltered() (n int) {
	for _, entry := range b.entries {
		n += len(entry.altered)
		if entry.lostClaim {
			n++
		}
	}
	return n
}

func (e *batchEntry) contestedError(undone bool) error {
	altered := e.altered
	if e.lostClaim {
		altered = append(slices.Clip(altered), fields.Change{Field: "claim"})
	}
	consequence := "that is not tried again until a dry run shows that it would hold"
	if undone {
		consequence = "it was deleted again, since no clean-up would have found it"
	} else if slices.ContainsFunc(altered, func(c fields.Change) bool { return c.Field == "record" }) {
		consequence = "what is no longer wanted cannot be pruned"
	}
	return errs.Errorf(errs.ErrContested, "admission alters its %s, so %s: want what the cluster's webhooks and policies allow, or exempt it from them",
		describeChanges(altered), consequence)
}

// storedChanges returns the entry's changes as the server has stored them.
func (e *batchEntry) storedChanges(base, stored client.Object) []fields.Change {
	if !e.contested() {
		return e.diff()
	}
	job := &e.queued.job
	actual := map[string]fields.Change{}
	if !job.DryRun {
		for _, change := range diff(job.Kind, base, stored) {
			actual[change.ID()] = change
		}
	}
	altered := fields.IDs(e.altered)
	changes := slices.DeleteFunc(slices.Clone(e.diff()), func(c fields.Change) bool {
		_, isStored := actual[c.ID()] // an amendment may have taken it back
		return altered.Has(c.ID()) || !isStored && !job.DryRun
	})
	for _, change := range fields.Diff(&fields.Fields{}, &fields.Fields{Metadata: fields.Metadata{Namespace: job.Key.Namespace}, Subjects: e.substitutes}) {
		if actual[change.ID()].Action == fields.Added {
			changes = append(changes, change)
		}
	}
	return changes
}

// describeChanges names the first few entries, never their values.
func describeChanges(changes []fields.Change) string {
	const most = 5
	var names []string
	for _, change := range changes {
		names = append(names, strings.TrimSpace(change.Field+" "+object.Quote(change.Key)))
	}
	names = slices.Compact(names)
	if more := len(names) - most; more > 0 {
		names = append(names[:most], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
