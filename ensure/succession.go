package ensure

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/kube"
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

// standsFor reports whether a claim that was given to Succeeds stands for found, whatever the owner that succeeds it.
func standsFor(given, found ownership.Claim) bool {
	found.Owner.UID = ""
	return given.Manager == found.Manager && given.Scope == "" && formerOwner(given.Owner, found.Owner) == found.Owner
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

// takeOverKept moves the kept members that a former owner has. It leaves those of a former manager or scope, which are in
// no danger, and which another Set may be about to take.
func (r *syncRun) takeOverKept(ctx context.Context) (results []Result) {
	h := *r.cleanup.holder
	h.Formers = slices.DeleteFunc(slices.Clone(h.Formers), h.HasOwnerOf)
	if len(h.Formers) == 0 {
		return nil
	}
	for _, m := range r.members {
		if !m.keep || m.sameAs != nil || m.err != nil {
			continue
		}
		c := m.call
		c.holder = &h
		r.takeOver(ctx, &c, func(result Result) {
			if result.Operation != Unchanged {
				c.report(ctx, &result)
				m.result, results = result, append(results, result)
			}
		})
	}
	r.cleanup.pool.wait()
	return results
}

func (r *syncRun) takeOver(ctx context.Context, c *call, finish func(Result)) {
	owning, err := standingOwnership(c)
	if err == nil {
		c.retained = isRetained(owning)
		c.request = &plan.Takeover{Target: r.core.target(c), Ownership: owning}
		err = cmp.Or(c.guard.err(), r.finalizer.before(ctx, c, &r.cleanup.pool))
	}
	if err != nil {
		r.cleanup.pool.then(func() { finish(c.failed(err)) })
		return
	}
	var result Result
	r.cleanup.start(ctx, c, func(ctx context.Context) { result = r.core.run(ctx, c) }, func() { finish(result) })
}

// formerHold is what a former manager may hold for an owner.
type formerHold struct {
	manager string
	owner   ownership.Ref
}

// dropFormerFinalizers follows a Sync without a failure. A former manager's finalizer covers all its scopes, so it stays
// while a live list shows anything of that manager's. That answer serves for a while, unless a Sync changes something.
func (co *core) dropFormerFinalizers(ctx context.Context, s *settings, h *plan.Holder, managed managedKinds, results []Result) error {
	const recheck = 5 * time.Minute
	for _, manager := range formerManagers(h, s) {
		hold := formerHold{manager, h.Owner}
		if s.flags.has(dryRun) || co.formerHolds.Has(hold) && !slices.ContainsFunc(results, Result.Changed) {
			continue
		}
		co.formerHolds.Delete(hold)
		holds, err := co.holdsAnything(ctx, s, plan.NewHolder(manager, h.Owner, co.emptyScopeHash), managed)
		if !holds && err == nil {
			request := plan.Finalizer{Name: finalizerOf(manager), Remove: true}
			if !s.flags.has(withoutFinalizer) { // single calls may have taken over what it was there for, and they add none
				request.Successor = finalizerOf(co.manager)
			}
			err = co.changeFinalizer(ctx, s, h, request)
		}
		if err != nil {
			return err
		}
		if holds || !object.IsLiveCopy(s.owner) { // an owner that was built by hand never shows that the finalizer has gone
			co.formerHolds.Set(hold, struct{}{}, recheck)
		}
	}
	return nil
}

// holdsAnything reports whether a Finalize for h would have something to release.
func (co *core) holdsAnything(ctx context.Context, s *settings, h *plan.Holder, managed managedKinds) (bool, error) {
	cl := newCleanup(co, s, h, co.familyKinds(s, h, managed), nil)
	cl.findHeld(ctx, true)
	for _, c := range cl.calls {
		stored, err := co.get(ctx, c)
		if errors.As(err, new(*kube.OtherVersion)) {
			return true, nil
		}
		if err != nil {
			return false, c.failed(err).Err
		}
		if d := plan.Decide(c.request, stored); d.Op != plan.None || d.Err != nil && !d.Skip {
			return true, nil
		}
	}
	return false, joinFailures(nil, cl.errs)
}
