package syncer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/inventory"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// IsFormerManager reports whether former stands for all that a manager has, whatever the owner and scope.
func IsFormerManager(former ownership.Claim) bool {
	return former.Owner == ownership.Ref{} && former.Scope == ""
}

// formersOf completes the claims given to Succeeds, for h. Outside a Set, each stands for every scope.
func formersOf(h *plan.Holder, claims []ownership.Claim) (formers []*plan.Holder) {
	for _, given := range claims {
		former := plan.NewHolder(cmp.Or(given.Manager, h.Manager), formerOwner(given.Owner, h.Owner), h.ScopeHash)
		if h.InSet() {
			former.Scope = cmp.Or(given.Scope, h.Scope)
			former.ScopeHash = claim.Hash(former.Scope)
		}
		isFormer := func(other *plan.Holder) bool { return inventory.TagOf(other) == inventory.TagOf(former) }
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

// standsFor reports whether a claim that was given to Succeeds stands for found, whatever the owner that succeeds it.
func standsFor(given, found ownership.Claim) bool {
	found.Owner.UID = ""
	return given.Manager == found.Manager && given.Scope == "" && formerOwner(given.Owner, found.Owner) == found.Owner
}

// formerManagers returns the other managers that the holder succeeds for its own owner, and whose finalizers that owner may have.
func formerManagers(set *Set) (managers []string) {
	h, owner := set.Holder, set.Options.Owner
	for _, former := range h.Formers {
		isRenamed := former.Manager != h.Manager && former.HasOwnerOf(h)
		mayHave := !object.IsLiveCopy(owner) || slices.Contains(owner.GetFinalizers(), finalizerOf(former.Manager))
		if isRenamed && mayHave && !slices.Contains(managers, former.Manager) {
			managers = append(managers, former.Manager)
		}
	}
	return managers
}

// formerHold is what a former manager may hold for an owner.
type formerHold struct {
	manager string
	owner   ownership.Ref
}

// dropFormerFinalizers follows a Sync without a failure. A former manager's finalizer covers all its scopes, so it stays
// while a live list shows anything of that manager's. That answer serves for a while, unless a Sync changes something.
func (sy *Syncer) dropFormerFinalizers(ctx context.Context, s *State) error {
	const recheck = 5 * time.Minute
	changed := func(c *Call) bool { return c.Outcome.changed() }
	for _, manager := range formerManagers(s.Set) {
		hold := formerHold{manager, s.Holder.Owner}
		hasChanged := slices.ContainsFunc(s.members, changed) || slices.ContainsFunc(s.reported, changed)
		if s.Options.DryRun || sy.formerHolds.Has(hold) && !hasChanged {
			continue
		}
		sy.formerHolds.Delete(hold)
		former := plan.NewHolder(manager, s.Holder.Owner, sy.emptyScopeHash)
		holds, err := sy.holdsAnything(ctx, &Set{Options: s.Options, Holder: former, Managed: s.Managed})
		if !holds && err == nil {
			request := plan.Finalizer{Name: finalizerOf(manager), Remove: true}
			if !s.Options.WithoutFinalizer { // single calls may have taken over what it was there for, and they add none
				request.Successor = sy.finalizer
			}
			err = sy.changeFinalizer(ctx, s.Set, request)
		}
		if err != nil {
			return err
		}
		if holds || !object.IsLiveCopy(s.Options.Owner) { // an owner that was built by hand never shows that the finalizer has gone
			sy.formerHolds.Set(hold, struct{}{}, recheck)
		}
	}
	return nil
}

// holdsAnything reports whether a Finalize of set would have something to release.
func (sy *Syncer) holdsAnything(ctx context.Context, set *Set) (bool, error) {
	state := newState(set, sy.Client.ListsIn)
	sy.newRunner(state).findHeld(ctx, sy.familyKinds(set), true)
	for _, c := range state.releases {
		stored, err := sy.Get(ctx, c)
		if errors.As(err, new(*kube.OtherVersion)) {
			return true, nil
		}
		if err != nil {
			return false, c.explain(err)
		}
		if d := plan.Decide(c.Request, stored); d.Op != plan.None || d.Err != nil && !d.Skip {
			return true, nil
		}
	}
	return false, errors.Join(state.gaps.Errs...)
}
