package ensure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// isFormerManager reports whether former stands for all that a manager has, whatever the owner and scope.
func isFormerManager(former ownership.Claim) bool {
	return former.Owner == ownership.Ref{} && former.Scope == ""
}

// formersOf completes the claims given to Succeeds, for h. Outside a Set, each stands for every scope.
func (co *core) formersOf(h *plan.Holder, claims []ownership.Claim) (formers []*plan.Holder) {
	for _, given := range claims {
		former := plan.NewHolder(cmp.Or(given.Manager, h.Manager), formerOwner(given.Owner, h.Owner), co.emptyScopeHash)
		if h.InSet() {
			former.Scope = cmp.Or(given.Scope, h.Scope)
			former.ScopeHash = claim.Hash(former.Scope)
		}
		isFormer := func(other *plan.Holder) bool { return tagOf(other) == tagOf(former) }
		if !isFormer(h) && !slices.ContainsFunc(formers, isFormer) {
			formers = append(formers, former)
		}
	}
	return formers
}

// withoutScoped is for single calls. One that took over a claim in a former scope would not know its new name, and the Set
// that does would no longer find it.
func withoutScoped(claims []ownership.Claim) []ownership.Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(c ownership.Claim) bool { return c.Scope != "" })
}

func formerOwner(given, own ownership.Ref) ownership.Ref {
	if given.Kind != "" && given.Name != "" {
		return given
	}
	return ownership.Ref{
		Group: cmp.Or(given.Group, own.Group), Kind: cmp.Or(given.Kind, own.Kind),
		Namespace: cmp.Or(given.Namespace, own.Namespace), Name: cmp.Or(given.Name, own.Name),
	}
}

// formerManagers returns the other managers that h succeeds for its own owner, and whose finalizers that owner may have.
func formerManagers(h *plan.Holder, s *settings) (managers []string) {
	for _, former := range h.Formers {
		mayHave := !object.IsLiveCopy(s.owner) || slices.Contains(s.owner.GetFinalizers(), finalizerOf(former.Manager))
		if mayHave && former.Manager != h.Manager && former.HasOwnerOf(h) && !slices.Contains(managers, former.Manager) {
			managers = append(managers, former.Manager)
		}
	}
	return managers
}

// formerHold is a former manager that still holds something for an owner.
type formerHold struct {
	manager string
	owner   types.UID
}

// dropFormerFinalizers follows a Sync without a failure. A former manager's finalizer covers all its scopes, so it stays
// while a live list shows anything of that manager's. That answer serves for a while, unless a Sync changes something.
func (co *core) dropFormerFinalizers(ctx context.Context, s *settings, h *plan.Holder, managed managedKinds, results []Result) error {
	const recheck = 5 * time.Minute
	for _, manager := range formerManagers(h, s) {
		hold := formerHold{manager, h.Owner.UID}
		if s.flags.has(dryRun) || co.formerHolds.Has(hold) && !slices.ContainsFunc(results, Result.Changed) {
			continue
		}
		co.formerHolds.Delete(hold)
		holds, err := co.holdsAnything(ctx, s, plan.NewHolder(manager, h.Owner, co.emptyScopeHash), managed)
		if holds {
			co.formerHolds.Set(hold, struct{}{}, recheck)
		} else if err == nil {
			err = co.changeFinalizer(ctx, s, h, plan.Finalizer{Name: finalizerOf(manager), Remove: true})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holdsAnything reports whether a Finalize for h would have something to release.
func (co *core) holdsAnything(ctx context.Context, s *settings, h *plan.Holder, managed managedKinds) (bool, error) {
	all, err := co.familyKinds(s, managed)
	if err != nil {
		return false, err
	}
	cl := newCleanup(co, s, h, all, nil)
	cl.findHeld(ctx, true)
	for _, c := range cl.calls {
		stored, err := co.get(ctx, c)
		if err != nil {
			return false, c.failed(err).Err
		}
		if d := plan.Decide(c.request, stored); d.Op != plan.None || d.Err != nil && !d.Skip {
			return true, nil
		}
	}
	return false, joinFailures(nil, cl.errs)
}
