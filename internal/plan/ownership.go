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

// writeMode is how a Request writes to its object.
type writeMode uint8

const (
	byMerge writeMode = iota
	byApply
	// metadataOnly writes labels and annotations, which anybody may contribute.
	metadataOnly
)

// checkOwnership decides whether the caller may write to an existing object. It returns the claim that the write is to
// leave, or else the Decision that refuses it.
func (t *Target) checkOwnership(live client.Object, o Ownership, mode writeMode) (desiredClaim, *Decision) {
	if t.Holder == nil {
		return desiredClaim{}, t.checkUnowned(live, o, mode)
	}
	if !t.trustsHolder(live) {
		return desiredClaim{}, o.refuse(t.distrusted())
	}
	c, inPlace := t.claimInPlace(live, o)
	if !inPlace {
		claims := t.existingClaims(live)
		if refusal := t.checkOwnClaim(&claims, o); refusal != nil {
			return desiredClaim{}, refusal
		}
		var err error
		if mode == metadataOnly {
			c = t.metadataClaim(live, claims.own, o)
		} else if c, err = t.decideClaim(live, &claims, o, mode); err != nil {
			return desiredClaim{}, o.refuse(err)
		}
		sharesAlready := claims.own != nil && claims.own.Mode == claim.Shared
		c.joinsSharers = c.mode == claim.Shared && claims.shared != nil && !sharesAlready
		c.replacesCopy = claims.ownCopied
	}
	if mode == metadataOnly { // it sets no ownerReference
		return c, nil
	}
	return c, t.checkReference(live, &c)
}

// checkUnowned is for a call without an owner. It may merge into a held object (see checkOthersParts), but not apply it:
// the holder may have applied as the same field manager, and all that it sent would go, its claim too.
func (t *Target) checkUnowned(live client.Object, o Ownership, mode writeMode) *Decision {
	if mode != byApply {
		return nil
	}
	claims := t.existingClaims(live)
	if blocking := claims.blockingClaim(); blocking != "" {
		return o.refuse(errs.Errorf(errs.ErrNotOwned,
			"%s, so a call without an owner cannot apply it: give ensure.OwnedBy, or use EnsureMetadata", blocking))
	}
	return nil
}

// claimInPlace returns the claim that o asks for, if live has it already. It only compares text, so that each of hundreds
// of sharers need not parse the claims of all the others.
func (t *Target) claimInPlace(live client.Object, o Ownership) (_ desiredClaim, ok bool) {
	wanted, stored := t.newClaim(o.mode(), o), live.GetAnnotations()[t.Holder.ClaimKey]
	t.complete(&wanted)
	if !wanted.EncodesTo(stored) || t.isOwner() {
		return desiredClaim{}, false
	}
	return desiredClaim{mode: wanted.Mode, retain: wanted.Retain, text: stored, scopeHash: t.Holder.ScopeHash}, true
}

// checkOwnClaim returns nil if the caller may make its claim, or change the one that it has.
func (t *Target) checkOwnClaim(claims *existingClaims, o Ownership) *Decision {
	h, own := t.Holder, claims.own
	switch {
	case own == nil && t.OwnerFinalized:
		return o.refuse(t.ownerFinalized())
	case claims.ownUnreadable != nil:
		return o.refuse(errs.Errorf(errs.ErrNotOwned,
			"the claim %s cannot be read, as %v: upgrade the operator, or remove that annotation", h.ClaimKey, claims.ownUnreadable))
	case own == nil:
		return nil
	}
	if stop := t.checkUID(own); stop != nil {
		return stop
	}
	if t.isInOtherScope(own) {
		return o.refuse(errs.Errorf(errs.ErrNotOwned, "%s holds it in scope %q, not %q: add it to one Set only", h.Owner, own.Scope, h.Scope))
	}
	return nil
}

// decideClaim returns the claim under which the caller may write the whole object.
func (t *Target) decideClaim(live client.Object, claims *existingClaims, o Ownership, mode writeMode) (desiredClaim, error) {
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
	share, policies := "ensure.Shared for every owner", "Adopt or Contribute"
	if mode == byApply { // which excludes Shared and Contribute
		share, policies = "EnsureMetadata for labels and annotations", "Adopt"
	}
	switch {
	case other != nobody:
		return desiredClaim{}, errs.Errorf(errs.ErrNotOwned,
			"%s, so %s cannot have it: use another name, %s, or ensure.Succeeds if the other has gone", description, t.Holder.Owner, share)
	case wasRetained(live):
		return desiredClaim{}, t.retainedForAnother(live)
	}
	return desiredClaim{}, errs.Errorf(errs.ErrNotOwned,
		"it exists, and %s does not hold it: use another name, or ensure.WhenForeign with %s", t.Holder.Owner, policies)
}

// wasCreatedToContribute recognises an object that an older release created under Contribute. It got an exclusive claim, so
// a release would delete it with others' data in it. A binding without a record stays exclusive: otherwise the owner's stale
// subjects would count as foreign, and never be removed.
func (t *Target) wasCreatedToContribute(live client.Object, own *claim.Claim, o Ownership) bool {
	isOlderExclusive := own != nil && own.IsOlder() && own.Mode == claim.Exclusive
	if !isOlderExclusive || own.Scope != t.Holder.Scope {
		return false
	}
	unrecordedBinding := t.Kind.IsBinding() && live.GetAnnotations()[t.RecordKey] == ""
	return o.Foreign == Contribute && !o.Shared && !unrecordedBinding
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
	createdIt := own != nil && own.Created
	controlsIt := controller != nil && t.isOwnController(*controller)
	switch {
	case own != nil && own.Mode == claim.Exclusive:
		return holdsExclusive
	case own != nil && own.Mode == claim.Shared:
		return holdsShared
	// A caller that only means to add to the object must not come to delete it.
	case policy != Contribute && (createdIt || t.mayTakeBack(live)):
		return entitled
	case own == nil && (controlsIt || t.matchesAdoption(live)):
		return entitled
	}
	return outsider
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
