package plan

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
)

// Retain stores in the owner's claim that the object is to be retained, and takes off the ownerReference by which the garbage
// collector would delete it. It is for a member that is kept, or whose own write has failed.
type Retain struct {
	Target    Target
	Ownership Ownership
	// Kept says that the member has no options of its own this time, so that a stored Disposable stands.
	Kept bool
}

// About implements Request.
func (r *Retain) About() *Target { return &r.Target }

// Validate implements Request.
func (*Retain) Validate() error { return nil }

// Detach implements Request.
func (r *Retain) Detach() Request { return r }

// MayApply reports whether Plan could find something to do. The metadata of obj is enough.
func (r *Retain) MayApply(obj client.Object) bool {
	t := &r.Target
	if t.isOwner() || t.Holder.HasRetainOn(obj) {
		return false
	}
	if own := t.ownClaim(obj); own != nil {
		staysDisposable := own.Disposable && r.Kept
		isCallers := !t.isInOtherScope(own) && !t.looksCopied(obj, own)
		return own.Mode == claim.Exclusive && !staysDisposable && isCallers
	}
	return slices.ContainsFunc(t.Holder.Formers, func(former *Holder) bool { return former.MayHold(obj) }) || r.adopts(obj)
}

// adopts reports whether obj is from before the operator made claims, and its owner controls it.
func (r *Retain) adopts(obj client.Object) bool {
	t := &r.Target
	if !t.isUnclaimed(obj) || !t.Holder.Controls(obj) {
		return false
	}
	return t.trustsHolder(obj) && !t.OwnerFinalized
}

// Plan implements Request.
func (r *Retain) Plan(live client.Object) Decision {
	t := &r.Target
	if live == nil || !r.MayApply(live) {
		return Decision{}
	}
	own := t.ownClaim(live)
	if own == nil && !r.adopts(live) {
		return Decision{}
	}
	if stop := t.checkUID(own); stop != nil {
		return *stop
	}
	f, c := t.Kind.Read(live), t.nextClaim(own, claim.Exclusive, r.Ownership)
	if !c.retain {
		return Decision{}
	}
	t.setReferences(&f, &c, nil)
	t.setClaim(&f, &c)
	return t.write(live, &f, true)
}

func wasRetained(obj client.Object) bool {
	_, ok := obj.GetAnnotations()[claim.RetainedAnnotation]
	return ok
}

// formerClaim returns the claim that a retained object had.
func (t *Target) formerClaim(live client.Object) (claim.Claim, error) {
	return claim.DecodeRetained(live.GetAnnotations()[claim.RetainedAnnotation], t.dependent())
}

// wasRetainedForItsData is false for an object that has stayed only because its owner was deleted with --cascade=orphan.
func (t *Target) wasRetainedForItsData(live client.Object) bool {
	former, err := t.formerClaim(live)
	return wasRetained(live) && (err != nil || former.Retain)
}

// wasRetainedForHolder reports whether the caller's owner, or one that it succeeds, has let go of live.
func (t *Target) wasRetainedForHolder(live client.Object) bool {
	former, err := t.formerClaim(live)
	isFormer := func(h *Holder) bool { return h.ClaimKey == former.Key() }
	return err == nil && (isFormer(t.Holder) || slices.ContainsFunc(t.Holder.Formers, isFormer))
}

// mayTakeBack reports whether live is a retained object that the caller's owner gets without Adopt.
func (t *Target) mayTakeBack(live client.Object) bool {
	switch live.GetAnnotations()[claim.RetainedAnnotation] {
	case "":
		return false
	case claim.RetainedForNobody:
		return t.Holder.Owner.Namespace == t.Key.Namespace
	}
	return t.wasRetainedForHolder(live)
}

func (t *Target) retainedForAnother(live client.Object) error {
	whose := "an owner that it does not name"
	if former, err := t.formerClaim(live); err == nil {
		whose = describeClaim(&former)
	}
	return errs.Errorf(errs.ErrNotOwned,
		"it was retained for %s, so %s cannot have it: use another name, or ensure.WhenForeign(ensure.Adopt) if it is meant for this owner",
		whose, t.Holder.Owner)
}
