package ensure

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// FinalizerName returns the finalizer that Sync puts on owners: "rbackit/" and a hash of the manager's name.
func (e *Ensurer) FinalizerName() string {
	if e == nil || e.core == nil {
		return ""
	}
	return finalizerOf(e.core.manager)
}

func finalizerOf(manager string) string { return "rbackit/" + claim.Hash(manager) }

// Finalize releases all that owner holds under this manager, in every scope, and then removes the finalizer. It lists
// from the API server, does not wait for dependents to vanish, and works for an owner that is already gone, of which it
// needs only the type and the name. If a release fails, the finalizer stays and the error names the object.
//
// Call it first in Reconcile, when the owner is being deleted, so that no early return can block the deletion.
func (e *Ensurer) Finalize(ctx context.Context, owner client.Object) ([]Result, error) {
	s := e.For(owner).opts
	h, managed, err := e.prepareOwner(s)
	if err != nil {
		return nil, err
	}
	return e.core.finalize(ctx, s, h, managed)
}

// prepareOwner checks the settings of a Set.
func (e *Ensurer) prepareOwner(s *settings) (*plan.Holder, managedKinds, error) {
	managed, err := e.managedKinds(s)
	if err != nil {
		if s.owner != nil {
			err = errs.About("owner", client.ObjectKeyFromObject(s.owner), err)
		}
		return nil, nil, err
	}
	h, err := e.core.holderOf(s.owner)
	if err != nil {
		return nil, nil, err
	}
	h.Adopt = s.adopt
	return h, managed, nil
}

func (co *core) finalize(ctx context.Context, s *settings, h *plan.Holder, managed managedKinds) ([]Result, error) {
	cleanup := cleanup{core: co, opts: s}
	cleanup.findHeld(ctx, h, managed, true, nil)
	results := cleanup.release(ctx, co.run)
	if err := joinFailures(results, cleanup.errs); err != nil {
		return results, err
	}
	if s.flags.has(dryRun) || s.flags.has(withoutFinalizer) && !co.hasFinalizer(s.owner) {
		return results, nil
	}
	err := co.changeFinalizer(ctx, s, h, plan.Finalizer{Remove: true})
	if meta.IsNoMatchError(err) || runtime.IsNotRegisteredError(err) {
		return results, nil // the owner went with its kind
	}
	return results, err
}

func (co *core) addFinalizer(ctx context.Context, s *settings, h *plan.Holder) error {
	if co.hasFinalizer(s.owner) {
		return nil
	}
	return co.changeFinalizer(ctx, s, h, plan.Finalizer{})
}

func (co *core) hasFinalizer(owner client.Object) bool {
	return slices.Contains(owner.GetFinalizers(), finalizerOf(co.manager))
}

// changeFinalizer completes request, and carries it out on the owner.
func (co *core) changeFinalizer(ctx context.Context, s *settings, h *plan.Holder, request plan.Finalizer) error {
	owner, key := s.owner, client.ObjectKeyFromObject(s.owner)
	gvk := schema.GroupVersionKind{Group: h.Owner.Group, Version: h.Version, Kind: h.Owner.Kind}
	k := kinds.Other(gvk, key.Namespace != "", kinds.Owner, s.scheme)
	request.Kind, request.UID, request.Name = k, h.Owner.UID, finalizerOf(co.manager)
	job := writer.Job{Kind: k, Key: key, Request: &request, Reads: &s.reads, Retry: s.retry}
	// The caller's copy saves a read if it calls for a write, which the server checks. One that shows nothing to do
	// proves nothing: it may be from before the finalizer was added.
	if co.hasFinalizer(owner) == request.Remove && owner.GetResourceVersion() != "" {
		job.Listed = k.Blank(key)
		job.Listed.SetUID(owner.GetUID())
		job.Listed.SetResourceVersion(owner.GetResourceVersion())
		job.Listed.SetFinalizers(slices.Clone(owner.GetFinalizers()))
	}
	outcome := co.writer.Do(ctx, &job)
	// The caller's copy gets the new version only if it was current. On a stale one, that version would let the caller's
	// next update overwrite changes that it has not seen.
	if outcome.Err == nil && outcome.BaseVersion != "" && outcome.BaseVersion == owner.GetResourceVersion() {
		owner.SetFinalizers(slices.Clone(outcome.Stored.GetFinalizers()))
		owner.SetResourceVersion(outcome.Stored.GetResourceVersion())
	}
	result := (&call{opts: s, kind: k, key: key}).result(&outcome)
	if result.Changed() {
		log.FromContext(ctx).V(1).Info(result.String())
	}
	return result.failure()
}
