package plan

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
)

// Ownership is how an owner wants to hold its object.
type Ownership struct {
	Shared bool
	// Retain keeps the object when it is released. It excludes Shared and Contribute.
	Retain  bool
	Foreign ForeignPolicy
	// Anchor is the ownerReference to set where none to the owner can be. It may be nil.
	Anchor *metav1.OwnerReference
}

func (o Ownership) mode() claim.Mode {
	if o.Shared {
		return claim.Shared
	}
	return claim.Exclusive
}

// refusal is the Decision for an object that the owner cannot have.
func (o Ownership) refusal(err error) Decision {
	return Decision{Err: err, Skip: o.Foreign == Skip && errors.Is(err, errs.ErrNotOwned)}
}

// checkOwnership decides whether the caller may write the whole of an existing object, and under which claim.
func (t *Target) checkOwnership(live client.Object, o Ownership) (desiredClaim, error) {
	current, claims, err := t.readClaims(live, o)
	if claims == nil {
		return current, err
	}
	if t.isOwner() { // Ensure lets only a contribution get here
		return t.nextClaim(claims.own, claim.Contributor, o), nil
	}
	wanted := wantsExclusive
	if o.Shared {
		wanted = wantsShared
	}
	other, description := t.rivalOn(live, claims)
	switch decideOwnership(t.standingOn(live, claims, o.Foreign), other, wanted, o.Foreign) {
	case hold:
		return t.nextClaim(claims.own, o.mode(), o), nil
	case contribute:
		return t.nextClaim(claims.own, claim.Contributor, o), nil
	}
	if other == nobody {
		return desiredClaim{}, errs.Errorf(errs.ErrNotOwned,
			"it exists, and %s does not hold it: use another name, or ensure.WhenForeign with Adopt or Contribute", t.Holder.Owner)
	}
	return desiredClaim{}, errs.Errorf(errs.ErrNotOwned,
		"%s, so %s cannot have it: use another name, or ensure.Shared for every owner", description, t.Holder.Owner)
}

// nextClaim returns the claim that takes the place of own, which may be nil.
func (t *Target) nextClaim(own *claim.Claim, mode claim.Mode, o Ownership) desiredClaim {
	anchor := t.anchorFor(mode, o)
	if own == nil {
		return t.desiredClaim(mode, t.Holder.Scope, anchor, o.Retain)
	}
	// A single call on a member of a Set leaves the anchor and Retain to that Set, as it does the scope.
	retain := o.Retain
	if own.Scope != t.Holder.Scope && !t.Holder.InSet() && mode == own.Mode {
		retain = retain || own.Retain
		if o.Anchor == nil && !retain || own.Retain {
			anchor = own.Anchor
		}
	}
	next := t.desiredClaim(mode, t.scopeOver(own), anchor, retain)
	if former := t.anchorOfClaim(own, o); former != anchor {
		next.formerAnchor = former
	}
	return next
}

// checkMetadataOwnership is checkOwnership for labels and annotations alone, which anybody may contribute.
func (t *Target) checkMetadataOwnership(live client.Object, o Ownership) (desiredClaim, error) {
	current, claims, err := t.readClaims(live, o)
	switch {
	case claims == nil:
		return current, err
	case claims.own != nil:
		return t.desiredClaim(claims.own.Mode, claims.own.Scope, t.anchorOfClaim(claims.own, o), claims.own.Retain), nil
	}
	return t.desiredClaim(claim.Contributor, t.Holder.Scope, claim.Anchor{}, false), nil
}

// readClaims returns the claims on live if there is a decision to make. There is none without an owner, if the wanted
// claim is in place already, or with an error.
func (t *Target) readClaims(live client.Object, o Ownership) (desiredClaim, *existingClaims, error) {
	h := t.Holder
	if h == nil {
		return desiredClaim{}, nil, nil
	}
	if !t.trustsHolder(live) {
		return desiredClaim{}, nil, t.distrusted()
	}
	// Comparing text is enough in the usual case, and spares each of hundreds of sharers from parsing all their claims.
	wanted, stored := t.nextClaim(nil, o.mode(), o), live.GetAnnotations()[h.ClaimKey]
	if (stored == wanted.text || stored == wanted.withoutAnchor) && !t.isOwner() {
		return wanted, nil, nil
	}
	claims := t.existingClaims(live)
	if claims.own == nil && t.OwnerFinalized {
		return desiredClaim{}, nil, t.ownerFinalized()
	}
	if err := t.checkUID(claims.own); err != nil {
		return desiredClaim{}, nil, err
	}
	if claims.ownUnreadable != nil {
		return desiredClaim{}, nil, errs.Errorf(errs.ErrNotOwned,
			"the claim %s cannot be read, as %v: upgrade the operator, or remove that annotation", h.ClaimKey, claims.ownUnreadable)
	}
	if own := claims.own; own != nil && own.Scope != "" && own.Scope != t.scopeOver(own) {
		return desiredClaim{}, nil, errs.Errorf(errs.ErrNotOwned,
			"%s holds it in scope %q, not %q: add it to one Set only", h.Owner, own.Scope, h.Scope)
	}
	return desiredClaim{}, &claims, nil
}

// scopeOver returns the scope that the caller would give an existing claim: a call outside a Set leaves it as it is.
func (t *Target) scopeOver(own *claim.Claim) string {
	if t.Holder.InSet() {
		return t.Holder.Scope
	}
	return own.Scope
}

func (t *Target) standingOn(live client.Object, claims *existingClaims, policy ForeignPolicy) standing {
	own, controller := claims.own, metav1.GetControllerOfNoCopy(live)
	switch {
	case own != nil && own.Mode == claim.Exclusive:
		return holdsExclusive
	case own != nil && own.Mode == claim.Shared:
		return holdsShared
	case wasRetained(live) && policy != Contribute: // a caller that only means to add to it must not come to delete it
		return entitled
	case own == nil && (controller != nil && t.isOwnController(*controller) || t.matchesAdoption(live)):
		return entitled
	}
	return stranger
}

func (t *Target) isOwnController(ref metav1.OwnerReference) bool {
	return t.refersToOwner(ref) || t.refersToFormer(ref)
}

func (t *Target) rivalOn(live client.Object, claims *existingClaims) (_ rival, description string) {
	switch {
	case claims.exclusive != nil:
		return exclusiveHolder, claims.blockingClaim()
	case claims.shared != nil:
		return sharer, claims.blockingClaim()
	case claims.unreadable != "":
		return unreadable, claims.blockingClaim()
	}
	if ref := metav1.GetControllerOfNoCopy(live); ref != nil && !t.isOwnController(*ref) {
		return controller, fmt.Sprintf("it is controlled by %s %s", ref.Kind, object.Quote(ref.Name))
	}
	return nobody, ""
}
