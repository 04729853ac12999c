package plan

import (
	"cmp"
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
	// Retain keeps an object that is held exclusively when it is released. Disposable deletes it, whatever its kind.
	Retain, Disposable bool
	Foreign            ForeignPolicy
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

// refuse is refusal, for a check that returns nil when it passes.
func (o Ownership) refuse(err error) *Decision {
	d := o.refusal(err)
	return &d
}

// checkOwnership decides whether the caller may write the whole of an existing object, and under which claim.
func (t *Target) checkOwnership(live client.Object, o Ownership) (desiredClaim, *Decision) {
	current, claims, refusal := t.readClaims(live, o)
	if refusal != nil {
		return current, refusal
	}
	if claims != nil {
		var err error
		if current, err = t.decideClaim(live, claims, o); err != nil {
			return current, o.refuse(err)
		}
		current.replacesCopy = claims.ownCopied
		current.joinsSharers = current.mode == claim.Shared && claims.shared != nil && (claims.own == nil || claims.own.Mode != claim.Shared)
	}
	return current, t.checkReference(live, &current)
}

func (t *Target) decideClaim(live client.Object, claims *existingClaims, o Ownership) (desiredClaim, error) {
	if t.isOwner() { // Ensure lets only a contribution get here
		return t.nextClaim(claims.own, claim.Contributor, o), nil
	}
	if t.wasCreatedToContribute(live, claims.own, o) {
		creator := *claims.own
		creator.Anchor, creator.Created = t.anchorOfClaim(claims.own, o), true
		return t.nextClaim(&creator, claim.Contributor, o), nil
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
	switch {
	case other != nobody:
		return desiredClaim{}, errs.Errorf(errs.ErrNotOwned,
			"%s, so %s cannot have it: use another name, ensure.Shared for every owner, or ensure.Succeeds if the other has gone", description, t.Holder.Owner)
	case wasRetained(live):
		return desiredClaim{}, t.retainedForAnother(live)
	}
	return desiredClaim{}, errs.Errorf(errs.ErrNotOwned,
		"it exists, and %s does not hold it: use another name, or ensure.WhenForeign with Adopt or Contribute", t.Holder.Owner)
}

// wasCreatedToContribute knows the older claim that Contribute left on what it created: an exclusive one, under which others'
// data would be deleted. A binding without a record stays exclusive, or the owner's stale subjects would pass for others'.
func (t *Target) wasCreatedToContribute(live client.Object, own *claim.Claim, o Ownership) bool {
	if own == nil || !own.IsOlder() || own.Mode != claim.Exclusive || own.Scope != t.Holder.Scope {
		return false
	}
	unrecordedBinding := t.Kind.IsBinding() && live.GetAnnotations()[t.RecordKey] == ""
	return o.Foreign == Contribute && !o.Shared && !unrecordedBinding
}

// firstClaim returns the claim on an object that the caller creates.
func (t *Target) firstClaim(o Ownership) desiredClaim {
	if o.Foreign == Contribute && !o.Shared {
		return t.desiredClaim(claim.Claim{Scope: t.Holder.Scope, Mode: claim.Contributor, Created: true, Disposable: o.Disposable})
	}
	return t.nextClaim(nil, o.mode(), o)
}

// nextClaim returns the claim that takes the place of own, which may be nil.
func (t *Target) nextClaim(own *claim.Claim, mode claim.Mode, o Ownership) desiredClaim {
	next := claim.Claim{
		Scope: t.Holder.Scope, Mode: mode, Anchor: t.anchorFor(mode, o),
		Retain: o.Retain && mode == claim.Exclusive, Disposable: o.Disposable,
	}
	if own == nil {
		return t.desiredClaim(next)
	}
	next.Scope = t.scopeOver(own)
	if mode == claim.Contributor {
		next.Created, next.Inherited = own.Created, own.Inherited
	}
	// A single call on a member of a Set leaves the anchor and the object's fate to that Set, as it does the scope.
	if own.Scope != t.Holder.Scope && !t.Holder.InSet() && mode == own.Mode {
		next.Retain, next.Disposable = own.Retain || next.Retain && !own.Disposable, own.Disposable
		if next.Retain {
			next.Anchor = claim.Anchor{}
		} else {
			next.Anchor = cmp.Or(next.Anchor, own.Anchor)
		}
	}
	desired := t.desiredClaim(next)
	if former := t.anchorOfClaim(own, o); former != next.Anchor {
		desired.formerAnchor = former
	}
	return desired
}

// checkMetadataOwnership is checkOwnership for labels and annotations alone, which anybody may contribute.
func (t *Target) checkMetadataOwnership(live client.Object, o Ownership) (desiredClaim, *Decision) {
	current, claims, refusal := t.readClaims(live, o)
	switch {
	case claims == nil:
		return current, refusal
	case claims.own != nil:
		same := *claims.own
		same.Anchor = t.anchorOfClaim(claims.own, o)
		if same.Owner.UID != t.Holder.Owner.UID {
			same.Unreferenced = t.lacksReference(live, &same)
		}
		next := t.desiredClaim(same)
		// Only a call that wants the whole object can tell what becomes of an older holder's claim, or that it is no copy.
		if same.IsOlder() && same.Holds() {
			same.Owner, same.Anchor = claim.Owner(t.Holder.Owner), claims.own.Anchor
			next.text = same.Encode()
		}
		return next, nil
	}
	next := t.desiredClaim(claim.Claim{Scope: t.Holder.Scope, Mode: claim.Contributor})
	next.replacesCopy = claims.ownCopied
	return next, nil
}

// withoutCopiedRecord returns live as the caller is to plan on it. A record names no kind, so one that came with a claim
// from an object of the same name would pass for the caller's, and have others' entries pruned.
func (t *Target) withoutCopiedRecord(live client.Object, c *desiredClaim) client.Object {
	if !c.replacesCopy {
		return live
	}
	f := t.Kind.Read(live)
	f.DropKeys(nil, []string{t.RecordKey})
	return t.Kind.With(live, f)
}

// readClaims returns the claims on live if there is a decision to make. There is none without an owner, if the wanted
// claim is in place already, or with an error.
func (t *Target) readClaims(live client.Object, o Ownership) (desiredClaim, *existingClaims, *Decision) {
	h := t.Holder
	if h == nil {
		return desiredClaim{}, nil, nil
	}
	if !t.trustsHolder(live) {
		return desiredClaim{}, nil, o.refuse(t.distrusted())
	}
	// Comparing text is enough in the usual case, and spares each of hundreds of sharers from parsing all their claims.
	wanted, stored := t.nextClaim(nil, o.mode(), o), live.GetAnnotations()[h.ClaimKey]
	if stored == wanted.text && !t.isOwner() {
		return wanted, nil, nil
	}
	claims := t.existingClaims(live)
	if claims.own == nil && t.OwnerFinalized {
		return desiredClaim{}, nil, o.refuse(t.ownerFinalized())
	}
	if stop := t.checkUID(claims.own); stop != nil {
		return desiredClaim{}, nil, stop
	}
	if claims.ownUnreadable != nil {
		return desiredClaim{}, nil, o.refuse(errs.Errorf(errs.ErrNotOwned,
			"the claim %s cannot be read, as %v: upgrade the operator, or remove that annotation", h.ClaimKey, claims.ownUnreadable))
	}
	if own := claims.own; own != nil && t.isInOtherScope(own) {
		return desiredClaim{}, nil, o.refuse(errs.Errorf(errs.ErrNotOwned,
			"%s holds it in scope %q, not %q: add it to one Set only", h.Owner, own.Scope, h.Scope))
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

// isInOtherScope reports whether own is for another Set of the owner than the caller's.
func (t *Target) isInOtherScope(own *claim.Claim) bool {
	return own.Scope != "" && own.Scope != t.scopeOver(own)
}

func (t *Target) standingOn(live client.Object, claims *existingClaims, policy ForeignPolicy) standing {
	own, controller := claims.own, metav1.GetControllerOfNoCopy(live)
	switch {
	case own != nil && own.Mode == claim.Exclusive:
		return holdsExclusive
	case own != nil && own.Mode == claim.Shared:
		return holdsShared
	// A caller that only means to add to the object must not come to delete it.
	case policy != Contribute && (own != nil && own.Created || t.mayTakeBack(live)):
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
