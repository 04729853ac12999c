package plan

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/merge"
)

// Release takes the owner's claim and entries off an object, and deletes it if nobody else holds it. Without an owner it
// deletes an object that nobody holds.
type Release struct {
	Target Target
	// Anchor is the one in the caller's options, for a claim that names none. It may be nil.
	Anchor *metav1.OwnerReference
	// Retain keeps an object whose claim does not say what becomes of it. Disposable deletes one that has no claim, whatever
	// its kind.
	Retain, Disposable bool
	// Denied is for a member of the Set, which may have been refused before the Set could take it: from a single call of
	// its owner's, from before the operator made claims, or as it was retained. A denied role is never retained.
	Denied bool
	// Precondition, if set, makes the release fail with a Conflict unless the object is still at this version.
	Precondition client.Object
}

// About implements Request.
func (r *Release) About() *Target { return &r.Target }

// Validate implements Request.
func (*Release) Validate() error { return nil }

// Detach implements Request.
func (r *Release) Detach() Request { return r }

// Plan implements Request.
func (r *Release) Plan(live client.Object) Decision {
	if live == nil {
		return Decision{}
	}
	t := &r.Target
	if !r.meetsPrecondition(live) {
		return Decision{Err: t.Kind.Conflict(t.Key, "it changed after its owner was looked up")}
	}
	claims := t.existingClaims(live)
	blocking := claims.blockingClaim()
	switch {
	case t.Holder == nil && blocking != "":
		return Decision{Err: errs.Errorf(errs.ErrNotOwned, "%s: release that with ensure.OwnedBy, which needs only the owner's name, or delete the object by hand", blocking)}
	case t.Holder == nil:
		return r.planDelete(live)
	case r.isUnclaimedMember(live) && t.trustsHolder(live):
		return r.planLast(live, &claims)
	case !r.covers(live, &claims):
		return t.notHeld()
	}
	if stop := t.checkUID(claims.own); stop != nil {
		return *stop
	}
	own := claims.own
	switch {
	case own == nil && !t.Kind.IsBinding() && record.IsRetained(live.GetAnnotations()[t.RecordKey]):
		return t.notHeld() // the claim is damaged, but its record still shows that nothing may be removed
	case own == nil || t.isOwner():
		return r.planLeave(live, &claims)
	case own.Mode == claim.Exclusive && r.retains(live, own):
		return r.planRetain(live, &claims)
	case blocking != "":
		return r.planLeave(live, &claims)
	case own.Mode != claim.Contributor:
		return r.planLast(live, &claims)
	case own.Created || own.Inherited:
		return r.planCreated(live, &claims)
	}
	return r.planLeave(live, &claims)
}

// isUnclaimedMember reports whether live counts as the Set's without a claim.
func (r *Release) isUnclaimedMember(live client.Object) bool {
	t := &r.Target
	if t.matchesAdoption(live) {
		return true
	}
	if !r.Denied || t.isOwner() || claim.Any(live.GetAnnotations()) {
		return false
	}
	return t.isUnclaimed(live) && t.Holder.Controls(live) || t.wasRetainedForHolder(live)
}

// planLast is for an object that nobody else holds.
func (r *Release) planLast(live client.Object, claims *existingClaims) Decision {
	if r.retains(live, claims.own) {
		return r.planRetain(live, claims)
	}
	return r.planDelete(live)
}

// retains reports whether live stays whole. own is nil for an object that has no claim.
func (r *Release) retains(live client.Object, own *claim.Claim) bool {
	t := &r.Target
	switch {
	case t.isOrphaned(live, own):
		return true
	case t.Kind.IsBinding() || r.Denied: // a forged Retain must not keep a grant
		return false
	case own == nil:
		return r.Retain || t.Kind.HoldsOthers() && !r.Disposable
	}
	return own.Retains(t.dependent()) || r.Retain && !own.Disposable
}

// isOrphaned reports whether the owner is being deleted with --cascade=orphan, and live is to stay for that. The owner has
// the finalizer "orphan" until the garbage collector has stripped the references, so one of the two shows it.
func (t *Target) isOrphaned(live client.Object, own *claim.Claim) bool {
	h := t.Holder
	sharesOrContributes := own != nil && own.Mode != claim.Exclusive
	if !h.Deleting || !h.CanOwnIn(t.Key.Namespace) || sharesOrContributes {
		return false
	}
	// Whoever may edit a binding can strip its reference, and so make it look orphaned. A tenant must not keep the grants of
	// a cluster-scoped owner in that way.
	if t.Kind.Grants() && h.Owner.Namespace == "" {
		return false
	}
	return h.Orphaning || own != nil && h.lostReference(live, own)
}

// planRetain takes off what ties the object to its owner, and nothing else.
func (r *Release) planRetain(live client.Object, claims *existingClaims) Decision {
	t := &r.Target
	f := t.Kind.Read(live)
	// An orphaned binding keeps its record, so that an owner that takes it back can still revoke.
	if !t.Kind.IsBinding() {
		f.Annotations = t.records(&f).Abandon()
	}
	former := claim.Claim{Scope: t.Holder.Scope, Mode: claim.Exclusive}
	if claims.own != nil {
		former = *claims.own
	}
	former.Manager, former.Dependent = t.Holder.Manager, t.dependent()
	if !t.isOrphaned(live, claims.own) {
		former.Mode, former.Retain = claim.Exclusive, true
	}
	former.Owner = cmp.Or(former.Owner, claim.Owner(t.Holder.Owner))
	f.Annotations, _ = merge.Annotations(f.Annotations, map[string]string{claim.RetainedAnnotation: former.Encode()})
	r.detach(&f, claims)
	return t.write(live, &f, true)
}

// meetsPrecondition also compares the claim, which an earlier request of the same batch may have renewed.
func (r *Release) meetsPrecondition(live client.Object) bool {
	if r.Precondition == nil {
		return true
	}
	key := r.Target.Holder.ClaimKey
	return live.GetResourceVersion() == r.Precondition.GetResourceVersion() && live.GetAnnotations()[key] == r.Precondition.GetAnnotations()[key]
}

// covers reports whether the object has a trusted claim of the owner, in a scope that the release is for.
func (r *Release) covers(live client.Object, claims *existingClaims) bool {
	h := r.Target.Holder
	if claims.own != nil {
		return r.coversScope(claims.own) && !r.Target.looksCopied(live, claims.own)
	}
	// Of an unreadable claim only the label is left to tell the scope.
	inScope := !h.InSet() || live.GetLabels()[h.ClaimKey] == h.ScopeHash
	return claims.ownUnreadable != nil && inScope && r.Target.trustsHolder(live)
}

func (r *Release) coversScope(own *claim.Claim) bool {
	h := r.Target.Holder
	deniedFromSingleCall := r.Denied && own.Scope == ""
	return !h.InSet() || own.Scope == h.Scope || deniedFromSingleCall
}

func (t *Target) looksCopied(live client.Object, own *claim.Claim) bool {
	controller := metav1.GetControllerOfNoCopy(live)
	return own.LooksCopied(t.dependent(), controller) && !t.isOwnController(*controller)
}

func (t *Target) notHeld() Decision {
	return Decision{Err: errs.Errorf(errs.ErrNotOwned, "%s does not hold it, so it is left alone", t.Holder.Owner), Skip: true}
}

func (r *Release) planDelete(live client.Object) Decision {
	if f := r.Target.Kind.Read(live); live.GetDeletionTimestamp() != nil && !f.Revoke() {
		return Decision{} // it grants nothing, and clean-up never waits for others' finalizers
	}
	return Decision{Op: Delete}
}

// planLeave takes the owner's part off an object that stays.
func (r *Release) planLeave(live client.Object, claims *existingClaims) Decision {
	t := &r.Target
	f := t.Kind.Read(live)
	contributed := claims.own != nil && claims.own.Mode == claim.Contributor
	// An owner that once adopted itself has recorded all of its own content.
	adoptedItself := t.isOwner() && !contributed
	// The server would for ever refuse to remove data from an immutable object, or a key that a Secret's type calls for, and
	// the owner could never go.
	before := f
	removable := func(entry record.Entry) bool { return !adoptedItself && !before.Requires(entry) }
	changed := t.revise(live, &f, record.Revision{ShouldDrop: anyEntry}, removable)
	changed = r.detach(&f, claims) || changed
	if changed && !claim.Any(f.Annotations) { // no pods rely on the key any more
		f.DropKeys(nil, []string{claim.DigestKeyAnnotation})
	}
	return t.write(live, &f, changed)
}

// detach takes the owner's claim out of f, with the ownerReferences that are there for its sake.
func (r *Release) detach(f *fields.Fields, claims *existingClaims) (changed bool) {
	t := &r.Target
	contributed := claims.own != nil && claims.own.Mode == claim.Contributor
	// A contributor set no ownerReference. If another manager holds the object for the same owner, the one there is its.
	if !contributed && !claims.heldUnderAnotherManager {
		changed = t.dropFormerReferences(f, nil)
		changed = t.dropOwnerReference(f, claim.Anchor{}) || changed
	}
	if claims.own != nil {
		t.dropAnchorReference(f, t.anchorOfClaim(claims.own, Ownership{Anchor: r.Anchor}))
		f.Labels, f.Annotations, _ = claim.Unstamp(f.Labels, f.Annotations, t.Holder.ClaimKey)
		changed = true
	}
	return changed
}
