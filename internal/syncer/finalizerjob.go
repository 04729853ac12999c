package syncer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// This file makes the requests for the steps of finalizer.go.

// finalizerStateOf is for a Sync that has found what its holder has, and so knows which lists are refused.
func (sy *Syncer) finalizerStateOf(set *Set) (f finalizerState) {
	isThere := slices.Contains(set.Options.Owner.GetFinalizers(), sy.finalizer)
	switch {
	case set.Options.DryRun:
	case isThere && sy.dropsFinalizer:
		f.status = superfluous
	case isThere && slices.ContainsFunc(set.Managed, sy.inventory.WasRefused):
		f.status = unchecked
	case isThere:
		f.status = present
	case !sy.finalized.Has(set.Holder.Owner.UID):
		f.status, f.failedBefore = missing, sy.unfinalizable.Has(set.Holder.Owner)
	}
	return f
}

func (r *runner) takeFinalizerStep(ctx context.Context, action Action) error {
	set := r.state.Set
	if action == removeFinalizer {
		return r.changeFinalizer(ctx, set, plan.Finalizer{Remove: true})
	}
	// A finalizer that Finalize could not remove would block the owner's deletion.
	err := r.inventory.CheckListable(ctx, inventoryKinds(r.familyKinds(set)))
	if err == nil && action != checkFinalizer {
		err = r.changeFinalizer(ctx, set, plan.Finalizer{})
	}
	if action == tryFinalizer && err != nil && !errs.IsTransient(err) { // nothing fails for it, so the Set must come to rest
		r.unfinalizable.Set(set.Holder.Owner, struct{}{}, time.Hour)
	}
	r.hasWaited.Store(true)
	return err
}

// changeFinalizer completes request, and carries it out on the owner. Its Name defaults to the manager's finalizer.
func (sy *Syncer) changeFinalizer(ctx context.Context, set *Set, request plan.Finalizer) error {
	o := set.Options
	owner, key, k := o.Owner, client.ObjectKeyFromObject(o.Owner), ownerKind(set.Holder, o)
	request.UID, request.Name = set.Holder.Owner.UID, cmp.Or(request.Name, sy.finalizer)
	request.Target = plan.Target{Kind: k, Key: key, RecordKey: request.Name}
	job := writer.Job{Kind: k, Key: key, Request: &request, Reads: &o.Reads, Retry: o.Retry}
	// The caller's copy saves a read if it calls for a write, which the server checks. One that shows nothing to do
	// proves nothing: it may be from before the finalizer was added.
	callsForWrite := slices.Contains(owner.GetFinalizers(), request.Name) == request.Remove
	if callsForWrite && owner.GetResourceVersion() != "" {
		job.Listed = k.Blank(key)
		job.Listed.SetUID(owner.GetUID())
		job.Listed.SetResourceVersion(owner.GetResourceVersion())
		job.Listed.SetFinalizers(slices.Clone(owner.GetFinalizers()))
	}
	outcome := sy.writer.Do(ctx, &job)
	if outcome.Err != nil {
		return errs.About(k.GVK.Kind, key, k.Explain(outcome.Err))
	}
	// The caller's copy gets the new version only if it was current. On a stale one, that version would let the caller's
	// next update overwrite changes that it has not seen.
	if outcome.BaseVersion != "" && outcome.BaseVersion == owner.GetResourceVersion() {
		owner.SetFinalizers(slices.Clone(outcome.Stored.GetFinalizers()))
		owner.SetResourceVersion(outcome.Stored.GetResourceVersion())
	}
	if outcome.Effect != writer.Unchanged {
		change := "+finalizer "
		if request.Remove {
			change = "-finalizer "
		}
		log.FromContext(ctx).V(1).Info(object.Name(k.GVK.Kind, key) + " patched: " + change + request.Name)
	}
	return nil
}
