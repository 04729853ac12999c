package writer

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// pendingAmendment is an amendment that has yet to be carried out.
type pendingAmendment struct {
	amend *plan.Amend
	// unanswered is set for a write that got no reply. It may still land, for as long as the object is at baseVersion.
	unanswered  bool
	baseVersion string
}

func (w *worker) addAmendment(pending pendingAmendment) {
	const most = 256 // an object that stays unreachable must not fill the memory
	kept := w.history.amendments
	w.setAmendments(append(kept[max(0, len(kept)+1-most):], pending))
}

func (w *worker) setAmendments(amendments []pendingAmendment) {
	if (len(amendments) > 0) != (len(w.history.amendments) > 0) {
		w.memory.Unsettled(w.key, len(amendments) > 0)
	}
	w.history.amendments = amendments
}

// noteUnanswered has the next read stand in for the reply that a batch did not get, in case admission has altered it.
func (w *worker) noteUnanswered(b *batch) {
	if w.dryRun || !w.first.job.Kind.IsBinding() {
		return
	}
	for _, entry := range b.entries {
		key := entry.target().RecordKey
		hasRecord := func(obj client.Object) bool { return obj != nil && obj.GetAnnotations()[key] != "" }
		if entry.stores() && (hasRecord(b.next) || hasRecord(b.base)) {
			w.addAmendment(pendingAmendment{amend: b.amendment(entry, false), unanswered: true, baseVersion: object.Version(b.base)})
		}
	}
}

// dropUnanswered is for when a write on base has been stored, so that an earlier one on that version never will be.
func (w *worker) dropUnanswered(base client.Object) {
	w.setAmendments(slices.DeleteFunc(slices.Clone(w.history.amendments), func(p pendingAmendment) bool {
		return p.unanswered && p.baseVersion == object.Version(base)
	}))
}

// amend carries out the pending amendments. It must come before any other write, which would hide what they look for.
func (w *worker) amend(ctx context.Context) error {
	k := w.first.job.Kind
	if len(w.history.amendments) == 0 || !w.history.amendments[0].amend.Kind().SameForm(k) {
		return nil
	}
	if w.source != confirmed {
		if err := w.read(ctx); err != nil {
			return err
		}
	}
	base, next := w.stored, w.stored
	var waiting []pendingAmendment
	for _, pending := range w.history.amendments {
		if pending.unanswered && pending.baseVersion == object.Version(base) {
			waiting = append(waiting, pending)
		} else if d := pending.amend.Plan(next); d.Op == plan.Write {
			next = d.Next
		}
	}
	if next != base {
		waiting = nil
		if patch := kube.JSONPatch(k, base, next, false); patch != nil {
			err := w.unmaskRace(ctx, w.patch(ctx, patch), base, false)
			if err != nil && !errs.IsRefusal(err) {
				return err
			}
		}
	}
	w.setAmendments(waiting)
	return nil
}
