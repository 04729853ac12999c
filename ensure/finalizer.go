package ensure

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// FinalizerName returns the finalizer that Sync puts on owners: "rbackit/" and a hash of the manager's name.
func (e *Ensurer) FinalizerName() string {
	if e == nil || e.core == nil {
		return ""
	}
	return e.core.finalizerName
}

func finalizerOf(manager string) string { return "rbackit/" + claim.Hash(manager) }

// ownerFinalizer gives the owner of one Sync its finalizer, if garbage collection alone would leave a member behind.
type ownerFinalizer struct {
	core    *core
	opts    *settings
	holder  *plan.Holder
	managed managedKinds

	// tried is set once the Sync has tried to add it, and checked once it has asked whether one that was there can be removed.
	// err is the failure of either.
	tried, checked bool
	err            error
}

// needsFinalizer reports whether the garbage collector would leave the call's object, going by the call alone.
func (c *call) needsFinalizer() bool { return c.getsNoReference() || c.asksToLinger() }

// getsNoReference reports whether the call's object may get no ownerReference to its owner, as far as that can be told without
// seeing it. So one that may turn out to be a contribution counts. A retained one does not: it is meant to stay.
func (c *call) getsNoReference() bool {
	if c.retained {
		return false
	}
	return !c.holder.CanOwnIn(c.key.Namespace) || c.opts.flags.has(shared|metadataOnly) || c.opts.foreign == Contribute
}

// asksToLinger reports whether a member would be created with something that keeps the garbage collector from it.
func (c *call) asksToLinger() bool {
	if c.retained || c.desired == nil || object.IsLiveCopy(c.desired) {
		return false
	}
	owner := &c.holder.Owner
	isOther := func(ref metav1.OwnerReference) bool { return ref.Kind != owner.Kind || ref.Name != owner.Name }
	return slices.ContainsFunc(c.desired.GetOwnerReferences(), isOther) || c.kind.Grants() && len(c.desired.GetFinalizers()) > 0
}

// checkOwnerHasFinalizer refuses a single call whose object nothing would clean up. Such a call adds no finalizer itself, since
// the operator may never call Finalize.
func (co *core) checkOwnerHasFinalizer(c *call) error {
	switch {
	case !c.needsFinalizer() || c.opts.flags.has(withoutFinalizer) || c.holder.IsOwner(c.kind, c.key):
		return nil
	case !co.hasFinalizer(c.opts.owner):
		return errs.Errorf(ErrInvalid, "the garbage collector would not remove it with %s: use a Set, or put Ensurer.FinalizerName on the owner "+
			"and call Finalize, or give %s if you clean up in another way", c.holder.Owner, withoutFinalizer)
	case !c.kind.Grants() && !co.family.manages(c.kind):
		return errs.Errorf(ErrInvalid, "its kind is not among those given to %s, so Finalize would leave it: add it there, "+
			"or give %s if you clean up in another way", manages, withoutFinalizer)
	}
	return nil
}

// isPresent reports whether the owner has the finalizer. The user's copy shows a new one only if it was current.
func (f *ownerFinalizer) isPresent() bool {
	return f.tried && f.err == nil || f.core.hasFinalizer(f.opts.owner)
}

// isWantedFor reports whether the Sync is to add the finalizer if the call's object needs one.
func (f *ownerFinalizer) isWantedFor(c *call) bool {
	return !c.opts.flags.has(withoutFinalizer|dryRun) && !f.isPresent() && !f.core.finalized.Has(f.holder.Owner.UID)
}

// before runs ahead of a member's write.
func (f *ownerFinalizer) before(ctx context.Context, c *call, running *pool) error {
	switch {
	case !c.needsFinalizer() || c.opts.flags.has(withoutFinalizer|dryRun):
		return nil
	case !f.tried && f.isPresent():
		return f.checkRemovable(ctx)
	case !f.isWantedFor(c):
		return nil
	}
	if !f.tried {
		// The user's copy of the owner is about to change. An earlier call may be reading it, in a MergeWith function, or may
		// be about to find that it is stale.
		running.wait()
		if err := c.guard.err(); err != nil {
			return err
		}
	}
	start := c.opts.now()
	err := f.add(ctx)
	c.took += since(start)
	return err
}

// checkRemovable is for a finalizer that the owner has already. It makes no request unless a list has been refused before.
func (f *ownerFinalizer) checkRemovable(ctx context.Context) error {
	if !f.checked {
		f.checked = true
		if slices.ContainsFunc(f.managed, f.core.inventory.wasRefused) {
			f.err = f.checkLists(ctx)
		}
	}
	if f.err != nil {
		return errs.Errorf(nil, "it would outlive its owner, whose finalizer cannot be removed: %w", f.err)
	}
	return nil
}

// isMissingFor reports whether the garbage collector would leave a stored member, and the owner has yet to get the finalizer.
func (f *ownerFinalizer) isMissingFor(c *call, stored client.Object) bool {
	h := f.holder
	return stored != nil && h.OutlivesOwner(c.kind, stored) && h.MayHold(stored) && !h.HasRetainOn(stored) && f.isWantedFor(c)
}

// wouldHelp reports whether the finalizer has a use for a member that can do without: it takes the claim off a retained one, and
// revokes a grant whose cluster-scoped owner is deleted with --cascade=orphan.
func (f *ownerFinalizer) wouldHelp(c *call, stored client.Object) bool {
	if stored == nil {
		return false
	}
	h := f.holder
	couldBeOrphaned := h.Owner.Namespace == "" && c.kind.Grants() && h.MayHold(stored)
	return (couldBeOrphaned || h.HasRetainOn(stored)) && f.isWantedFor(c)
}

// settle runs after the members' writes, for what others have put on the stored objects, and for retained ones. It reports the
// members that have waited for it, and returns the error of any other.
func (f *ownerFinalizer) settle(ctx context.Context, members []*member, held map[kinds.Key]client.Object) (failure error) {
	if f.core.dropsFinalizer && !f.opts.flags.has(dryRun) && f.isPresent() {
		return f.core.changeFinalizer(ctx, f.opts, f.holder, plan.Finalizer{Remove: true})
	}
	for _, m := range members {
		c, stored := &m.call, m.result.stored
		if stored == nil {
			stored = held[c.objectKey()]
		}
		var err error
		switch {
		case m.sameAs != nil || c.guard.isStale():
		case f.isMissingFor(c, stored):
			err = f.add(ctx)
		case f.wouldHelp(c, stored):
			f.addIfPossible(ctx)
		}
		if err != nil && m.awaitsFinalizer {
			m.result.Operation, m.result.Err = Failed, errs.About(m.result.Kind, c.key, err)
		} else if err != nil && m.result.Operation != Failed {
			failure = cmp.Or(failure, errs.About(c.kind.GVK.Kind, c.key, err))
		}
		if m.awaitsFinalizer {
			c.report(ctx, &m.result)
		}
	}
	return failure
}

// add tries once in each Sync. It adds no finalizer that Finalize could not remove, which would block the owner's deletion.
func (f *ownerFinalizer) add(ctx context.Context) error {
	if !f.tried {
		f.tried, f.err = true, f.checkLists(ctx)
		if f.err == nil {
			f.err = f.core.changeFinalizer(ctx, f.opts, f.holder, plan.Finalizer{})
		}
	}
	if f.err != nil {
		return errs.Errorf(nil, "it would outlive its owner, which cannot be given its finalizer: %w", f.err)
	}
	return nil
}

// recheckPermissions is how long what is known of the operator's permissions serves.
const recheckPermissions = 5 * time.Minute

// addIfPossible ignores a failure, and remembers a lasting one, so that the Set still comes to rest.
func (f *ownerFinalizer) addIfPossible(ctx context.Context) {
	owner := f.holder.Owner
	if f.core.unfinalizable.Has(owner) {
		return
	}
	if err := f.add(ctx); err != nil && !errs.IsTransient(err) {
		f.core.unfinalizable.Set(owner, struct{}{}, time.Hour)
	}
}

// checkLists returns the first lasting error that the lists of Finalize would end in. An API that is down will come back.
func (f *ownerFinalizer) checkLists(ctx context.Context) error {
	co := f.core
	for _, m := range co.familyKinds(f.opts, f.holder, f.managed) {
		if m.optional || m.unmanaged || co.listable.Has(m.kind.ID) {
			continue
		}
		switch err := co.client.CheckList(ctx, &m.opts.reads, m.kind); {
		case err == nil:
			co.listable.Set(m.kind.ID, struct{}{}, recheckPermissions)
			co.inventory.forgetRefusal(m.kind)
		case apierrors.IsForbidden(err) || errors.Is(err, ErrInvalid):
			return co.listError(m.kind, err)
		}
	}
	return nil
}

func (co *core) hasFinalizer(owner client.Object) bool {
	return slices.Contains(owner.GetFinalizers(), co.finalizerName)
}

// changeFinalizer completes request, and carries it out on the owner. Its Name defaults to the manager's finalizer.
func (co *core) changeFinalizer(ctx context.Context, s *settings, h *plan.Holder, request plan.Finalizer) error {
	owner, key := s.owner, client.ObjectKeyFromObject(s.owner)
	k := ownerKind(h, s)
	request.UID, request.Name = h.Owner.UID, cmp.Or(request.Name, co.finalizerName)
	request.Target = plan.Target{Kind: k, Key: key, RecordKey: request.Name}
	job := writer.Job{Kind: k, Key: key, Request: &request, Reads: &s.reads, Retry: s.retry}
	// The caller's copy saves a read if it calls for a write, which the server checks. One that shows nothing to do
	// proves nothing: it may be from before the finalizer was added.
	if slices.Contains(owner.GetFinalizers(), request.Name) == request.Remove && owner.GetResourceVersion() != "" {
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
