package ensure

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
)

// Finalize releases all that owner holds under this manager, in every scope, and then removes the finalizer. It lists
// from the API server, does not wait for dependents to vanish, and works for an owner that is already gone, of which it
// needs only the type and the name. If a release fails, the finalizer stays and the error names the object.
//
// It covers the kinds and former managers of every Ensurer that was derived from the same [New]. With a copy of an owner
// that has been replaced by another of that name, it does nothing. For five minutes after it has run for an owner that is
// being deleted, nothing is created for that owner.
//
// If owner is being deleted with --cascade=orphan, what the garbage collector leaves is retained (see [Retain]). Roles and
// bindings stay only in a namespaced owner's own namespace.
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
	h.Adopt, h.ChecksUID = s.adopt, true
	for _, obj := range s.adoptControlled {
		k, err := e.core.client.KindOf(obj, false)
		if !errors.Is(err, ErrInvalid) && managed.find(k.ID) == nil {
			err = errs.Errorf(ErrInvalid, "%s is not among the kinds given to %s: add it there", k.GVK.Kind, manages)
		}
		if errors.Is(err, ErrInvalid) {
			return nil, nil, errs.About("owner", client.ObjectKeyFromObject(s.owner), errs.Errorf(nil, "%s: %w", adoptControlled, err))
		}
		h.AdoptControlled = append(h.AdoptControlled, k.ID)
	}
	return h, managed, nil
}

func (co *core) finalize(ctx context.Context, s *settings, h *plan.Holder, managed managedKinds) ([]Result, error) {
	// Another worker may still be syncing a copy from before the deletion, and nothing would clean up after it.
	if s.owner.GetDeletionTimestamp() != nil && h.Owner.UID != "" && !s.flags.has(dryRun) {
		co.finalized.Set(h.Owner.UID, struct{}{}, 5*time.Minute)
	}
	h.Formers = co.formersOf(h, co.family.withFormers(s.formers))
	cl := newCleanup(co, s, h, co.familyKinds(s, h, managed), nil)
	cl.findHeld(ctx, true)
	if err := cl.guard.checkListed(ctx, cl.held); cl.guard.isStale() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	cl.release(ctx)
	if err := joinFailures(cl.results, cl.errs); err != nil || cl.guard.isStale() {
		return cl.results, err
	}
	if h.Deleting && !s.flags.has(dryRun) {
		co.family.forget(h)
	}
	return cl.results, co.removeFinalizers(ctx, s, h)
}

// removeFinalizers removes those of the manager and of the ones that it succeeds.
func (co *core) removeFinalizers(ctx context.Context, s *settings, h *plan.Holder) error {
	for _, manager := range append(formerManagers(h, s), co.manager) {
		name := finalizerOf(manager)
		if s.flags.has(dryRun) || s.flags.has(withoutFinalizer) && !slices.Contains(s.owner.GetFinalizers(), name) {
			continue
		}
		err := co.changeFinalizer(ctx, s, h, plan.Finalizer{Name: name, Remove: true})
		wentWithItsKind := meta.IsNoMatchError(err) || runtime.IsNotRegisteredError(err)
		if err != nil && !wentWithItsKind {
			return err
		}
	}
	return nil
}
