package ensure

import (
	"cmp"
	"context"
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
	return finalizerOf(e.core.manager)
}

func finalizerOf(manager string) string { return "rbackit/" + claim.Hash(manager) }

// ownerFinalizer gives the owner of one Sync its finalizer, if garbage collection alone would leave a member behind.
type ownerFinalizer struct {
	core    *core
	opts    *settings
	holder  *plan.Holder
	managed managedKinds

	tried bool
	err   error
}

// need is how much a member needs its owner to have the finalizer.
type need uint8

const (
	notNeeded need = iota
	neededIfUsable
	needed
)

// needOf knows the causes that can be told without seeing the object. So a member that may turn out to be a
// contribution counts.
func (f *ownerFinalizer) needOf(c *call) need {
	flags := c.opts.flags
	switch {
	case flags.has(withoutFinalizer|dryRun) || f.core.finalized.Has(f.holder.Owner.UID):
		return notNeeded
	case !f.holder.CanOwnIn(c.key.Namespace) || flags.has(shared|metadataOnly) || c.opts.foreign == Contribute:
		return needed
	case asksToLinger(c) && !f.core.unfinalizable.Has(ownerKind(f.holder, f.opts).ID):
		return neededIfUsable
	}
	return notNeeded
}

// before runs ahead of a member's write.
func (f *ownerFinalizer) before(ctx context.Context, c *call, running *pool) error {
	need := f.needOf(c)
	if need == notNeeded {
		return nil
	}
	if !f.tried && !f.core.hasFinalizer(f.opts.owner) {
		// The user's copy of the owner is about to change. An earlier call may be reading it, in a MergeWith function, or may
		// be about to find that it is stale.
		running.wait()
		if err := c.guard.err(); err != nil {
			return err
		}
	}
	start := c.opts.now()
	var err error
	if need == needed {
		f.warnIfUnusable(ctx)
		err = f.add(ctx)
	} else {
		err = f.addIfUsable(ctx)
	}
	c.took += since(start)
	if err != nil {
		return errs.Errorf(nil, "it would outlive its owner, which did not get its finalizer: %w", err)
	}
	return nil
}

// asksToLinger reports whether a member would be created with something that keeps the garbage collector from it.
func asksToLinger(c *call) bool {
	if request, ok := c.request.(*plan.Ensure); ok && request.Ownership.Retain {
		return true
	}
	if request, ok := c.request.(*plan.Apply); ok && request.Ownership.Retain {
		return true
	}
	if c.desired == nil || object.IsLiveCopy(c.desired) {
		return false
	}
	grants := c.kind.IsBinding() || c.kind.IsRole()
	owner := c.holder.Owner
	isOther := func(ref metav1.OwnerReference) bool { return ref.Kind != owner.Kind || ref.Name != owner.Name }
	return slices.ContainsFunc(c.desired.GetOwnerReferences(), isOther) || grants && len(c.desired.GetFinalizers()) > 0
}

// settle runs after the members' writes, for what others have put on the stored objects.
func (f *ownerFinalizer) settle(ctx context.Context, members []*member, held map[kinds.Key]client.Object) error {
	has := f.core.hasFinalizer(f.opts.owner)
	switch {
	case f.opts.flags.has(dryRun) || f.tried:
		return nil
	case has && f.core.dropsFinalizer:
		return f.core.changeFinalizer(ctx, f.opts, f.holder, plan.Finalizer{Remove: true})
	case has || f.core.finalized.Has(f.holder.Owner.UID):
		return nil
	}
	for _, m := range members {
		stored := m.result.stored
		if stored == nil {
			stored = held[m.call.objectKey()]
		}
		outlives := stored != nil && f.holder.OutlivesOwner(m.call.kind, stored)
		if outlives && !m.call.opts.flags.has(withoutFinalizer) && f.holder.MayHold(stored) {
			return f.addIfUsable(ctx)
		}
	}
	return nil
}

func (f *ownerFinalizer) add(ctx context.Context) error {
	if !f.tried && !f.core.hasFinalizer(f.opts.owner) {
		f.tried, f.err = true, f.core.changeFinalizer(ctx, f.opts, f.holder, plan.Finalizer{})
	}
	return f.err
}

// addIfUsable is add for an operator that may never have needed a finalizer, and so may lack the permissions for one.
// A finalizer that Finalize cannot remove would block the owner's deletion for ever, so it only logs then.
func (f *ownerFinalizer) addIfUsable(ctx context.Context) error {
	co, owners := f.core, ownerKind(f.holder, f.opts).ID
	if co.hasFinalizer(f.opts.owner) || co.unfinalizable.Has(owners) {
		return nil
	}
	err := f.checkLists(ctx)
	if err == nil {
		err = f.add(ctx)
	}
	if err == nil || errs.IsTransient(err) {
		return err
	}
	if apierrors.IsForbidden(err) {
		co.unfinalizable.Set(owners, struct{}{}, recheckPermissions)
	}
	log.FromContext(ctx).Error(err, "A dependent will outlive its owner, which cannot be given a finalizer", "owner", f.holder.Owner.String())
	return nil
}

// warnIfUnusable tells an operator that has only Roles, when it first adds a finalizer, that it could never remove it.
func (f *ownerFinalizer) warnIfUnusable(ctx context.Context) {
	co := f.core
	if f.tried || co.client.IsLimited() || co.hasFinalizer(f.opts.owner) || co.listsChecked.Swap(true) {
		return
	}
	if err := f.checkLists(ctx); errs.IsTransient(err) {
		co.listsChecked.Store(false)
	} else if err != nil {
		log.FromContext(ctx).Error(err, "Finalize will fail, and the finalizer will block the deletion of owners", "owner", f.holder.Owner.String())
	}
}

const recheckPermissions = 5 * time.Minute

// checkLists returns the first error that the lists of Finalize would end in.
func (f *ownerFinalizer) checkLists(ctx context.Context) error {
	co := f.core
	for _, k := range f.managed {
		if co.listable.Has(k.ID) {
			continue
		}
		if err := co.client.CheckList(ctx, &f.opts.reads, k); err != nil {
			return co.listError(k, err)
		}
		co.listable.Set(k.ID, struct{}{}, recheckPermissions)
	}
	return nil
}

func (co *core) hasFinalizer(owner client.Object) bool {
	return slices.Contains(owner.GetFinalizers(), finalizerOf(co.manager))
}

// changeFinalizer completes request, and carries it out on the owner. Its Name defaults to the manager's finalizer.
func (co *core) changeFinalizer(ctx context.Context, s *settings, h *plan.Holder, request plan.Finalizer) error {
	owner, key := s.owner, client.ObjectKeyFromObject(s.owner)
	k := ownerKind(h, s)
	request.UID, request.Name = h.Owner.UID, cmp.Or(request.Name, finalizerOf(co.manager))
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
