package plan

import (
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
	// Retain keeps an object that would be deleted, although its claim does not say so.
	Retain bool
	// Denied is for a member of the Set, which may have been refused before the Set could take it: from a single call of
	// its owner's, or from before the operator made claims.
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
		return Decision{Err: errs.Errorf(errs.ErrNotOwned, "%s: release that with ensure.OwnedBy, or delete the object by hand", blocking)}
	case t.Holder == nil:
		return r.planDelete(live)
	case (t.matchesAdoption(live) || r.Denied && t.isUnclaimed(live) && t.Holder.Controls(live)) && t.trustsHolder(live):
		return r.planLast(live, &claims)
	case !r.covers(live, &claims):
		return t.notHeld()
	}
	if err := t.checkUID(claims.own); err != nil {
		return Decision{Err: err}
	}
	own := claims.own
	switch {
	case t.Kind.IsBinding(): // whatever its annotations were made to say, a grant is never retained
	case own == nil && record.IsRetained(live.GetAnnotations()[t.RecordKey]):
		return t.notHeld() // the claim is damaged, but its record still shows that nothing may be removed
	case own != nil && own.Retain:
		return r.planRetain(live, &claims)
	}
	if own != nil && own.Mode != claim.Contributor && blocking == "" && !t.isOwner() {
		return r.planLast(live, &claims)
	}
	return r.planLeave(live, &claims)
}

// planLast is for an object that nobody else holds.
func (r *Release) planLast(live client.Object, claims *existingClaims) Decision {
	if r.Retain {
		return r.planRetain(live, claims)
	}
	return r.planDelete(live)
}

// planRetain takes off what ties the object to its owner, and nothing else.
func (r *Release) planRetain(live client.Object, claims *existingClaims) Decision {
	t := &r.Target
	f := t.Kind.Read(live)
	f.Annotations = t.records(&f).Abandon()
	f.Annotations, _ = merge.Annotations(f.Annotations, map[string]string{claim.RetainedAnnotation: "true"})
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
		return !h.InSet() || claims.own.Scope == h.Scope || r.Denied && claims.own.Scope == ""
	}
	// Of an unreadable claim only the label is left to tell the scope.
	inScope := !h.InSet() || live.GetLabels()[h.ClaimKey] == h.ScopeHash
	return claims.ownUnreadable != nil && inScope && r.Target.trustsHolder(live)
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
	// The server would for ever refuse to remove data from an immutable object, and the owner could never go.
	immutable := f.IsImmutable()
	contributed := claims.own != nil && claims.own.Mode == claim.Contributor
	// An owner that once adopted itself has recorded all of its own content.
	adoptedItself := t.isOwner() && !contributed
	removable := func(entry record.Entry) bool { return !adoptedItself && (!immutable || entry.Field != record.Data) }
	changed := t.revise(live, &f, record.Revision{ShouldDrop: anyEntry}, removable)
	changed = r.detach(&f, claims) || changed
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
