package plan

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
)

// Takeover moves an object that a Set keeps from a former owner to the caller's, and leaves its content as it is.
type Takeover struct {
	Target    Target
	Ownership Ownership
}

// About implements Request.
func (r *Takeover) About() *Target { return &r.Target }

// Validate implements Request.
func (*Takeover) Validate() error { return nil }

// Detach implements Request.
func (r *Takeover) Detach() Request { return r }

// Plan implements Request. It wants nothing but what Decide does for a successor.
func (*Takeover) Plan(client.Object) Decision { return Decision{} }

// succeed returns live as the successor of its former holders sees it, or nil if that is no different.
func succeed(request Request, live client.Object) client.Object {
	t := request.About()
	inherited := t.inherit(live)
	// These set no ownerReferences by themselves, so the object would be deleted with the former owner, or with its anchor.
	switch r := request.(type) {
	case *Takeover:
		return cmp.Or(t.rewriteOwnerRefs(live, inherited, r.Ownership, true), inherited)
	case *Metadata:
		return cmp.Or(t.rewriteOwnerRefs(live, inherited, r.Ownership, false), inherited)
	}
	return inherited
}

// rewriteOwnerRefs returns a former owner's object with the references and the claim that o calls for, and nil for any
// other object. An unclaimed one gets a claim only if wantsWhole: otherwise a caller that only labels it would later delete it.
func (t *Target) rewriteOwnerRefs(live, inherited client.Object, o Ownership, wantsWhole bool) client.Object {
	if live == nil || t.Holder == nil || len(t.Holder.Formers) == 0 {
		return nil
	}
	obj := cmp.Or(inherited, live)
	own, controller := t.ownClaim(obj), metav1.GetControllerOfNoCopy(obj)
	// An apply moves the claim before the reference, and may have been stopped between the two.
	controlledByFormer := controller != nil && t.refersToFormer(*controller)
	var c desiredClaim
	switch {
	case own != nil && own.Mode != claim.Contributor:
		if !t.changedOwner(live, obj) && !controlledByFormer || t.isInOtherScope(own) {
			return nil
		}
		o.Retain, o.Disposable = own.Retain || o.Retain && !own.Disposable, own.Disposable
		c = t.nextClaim(own, own.Mode, o)
	case !controlledByFormer:
		return nil
	case own == nil && wantsWhole:
		o.Foreign = Refuse
		var refusal *Decision
		if c, refusal = t.checkOwnership(obj, o, byMerge); refusal != nil {
			return nil // it is not this Set's, and keeping it does not make it so
		}
	default:
		return t.withOwnerAsController(obj)
	}
	f := t.Kind.Read(obj)
	t.setReferences(&f, &c, o.Anchor)
	t.setClaim(&f, &c)
	return t.Kind.With(obj, f)
}

// changedOwner reports whether the claim of a former owner on before is gone from after.
func (t *Target) changedOwner(before, after client.Object) bool {
	return slices.ContainsFunc(t.Holder.Formers, func(former *Holder) bool {
		return !former.HasOwnerOf(t.Holder) && former.MayHold(before) && !former.MayHold(after)
	})
}

// withOwnerAsController puts the owner in the place of a former one. It returns nil for an object that somebody holds.
func (t *Target) withOwnerAsController(obj client.Object) client.Object {
	if claims := t.existingClaims(obj); claims.blockingClaim() != "" || !t.trustsHolder(obj) {
		return nil
	}
	f := t.Kind.Read(obj)
	if !t.setReferences(&f, &desiredClaim{mode: claim.Exclusive}, nil) {
		return nil
	}
	return t.Kind.With(obj, f)
}
