package plan

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
)

// CanOwnIn reports whether an object in namespace may have an ownerReference to the owner. The garbage collector
// deletes an object whose reference crosses namespaces.
func (h *Holder) CanOwnIn(namespace string) bool {
	return h.Owner.Namespace == "" || h.Owner.Namespace == namespace
}

// refersToOwner ignores the UID, which a restore from a backup changes.
func (t *Target) refersToOwner(ref metav1.OwnerReference) bool {
	return t.Holder.isReferredToBy(ref, t.Key.Namespace)
}

// isReferredToBy reports whether ref, on an object in namespace, is to the owner.
func (h *Holder) isReferredToBy(ref metav1.OwnerReference, namespace string) bool {
	return h.CanOwnIn(namespace) && refersTo(ref, h.Owner.Group, h.Owner.Kind, h.Owner.Name)
}

func refersTo(ref metav1.OwnerReference, group, kind, name string) bool {
	return ref.Name == name && ref.Kind == kind && groupOf(ref) == group
}

func groupOf(ref metav1.OwnerReference) string {
	version, _ := schema.ParseGroupVersion(ref.APIVersion)
	return version.Group
}

// refersDirectly reports whether a claim in this mode goes with an ownerReference to the owner.
func (t *Target) refersDirectly(mode claim.Mode) bool {
	return mode == claim.Exclusive && t.Holder.CanOwnIn(t.Key.Namespace)
}

// anchorFor returns the anchor that a claim in this mode needs, or none.
func (t *Target) anchorFor(mode claim.Mode, o Ownership) claim.Anchor {
	if o.Anchor == nil {
		return claim.Anchor{}
	}
	outlivesOwner := mode == claim.Contributor || mode == claim.Exclusive && o.Retain
	if outlivesOwner || t.refersDirectly(mode) || t.isAnchor(o.Anchor) {
		return claim.Anchor{}
	}
	return anchorOf(*o.Anchor)
}

// isAnchor reports whether the object is the anchor itself, which gets no reference to itself.
func (t *Target) isAnchor(anchor *metav1.OwnerReference) bool {
	return t.Key.Namespace == "" && refersTo(*anchor, t.Kind.GVK.Group, t.Kind.GVK.Kind, t.Key.Name)
}

// anchorOfClaim returns the anchor of a stored claim. One that names none may be from before claims did so, and is taken
// to have been made with the caller's options.
func (t *Target) anchorOfClaim(own *claim.Claim, o Ownership) claim.Anchor {
	o.Retain = own.Retain
	return cmp.Or(own.Anchor, t.anchorFor(own.Mode, o))
}

func anchorOf(ref metav1.OwnerReference) claim.Anchor {
	return claim.Anchor{Group: groupOf(ref), Kind: ref.Kind, Name: ref.Name}
}

// setReferences gives f the ownerReferences that go with the claim c. It needs an owner.
func (t *Target) setReferences(f *fields.Fields, c *desiredClaim, anchor *metav1.OwnerReference) (changed bool) {
	changed = t.dropAnchorReference(f, c.formerAnchor)
	if c.onlyAdds() {
		return changed
	}
	if c.retain || c.created { // with any reference, the garbage collector would delete it, whatever it holds
		changed = t.dropFormerReferences(f, nil) || changed
		return t.dropOwnerReference(f, claim.Anchor{}) || changed
	}
	changed = t.dropFormerReferences(f, anchor) || changed
	if t.refersDirectly(c.mode) {
		return t.setOwnerReference(f) || changed
	}
	// With a reference to one sharer, the garbage collector would delete the object when that one goes.
	if anchor == nil || t.isAnchor(anchor) {
		return t.dropOwnerReference(f, claim.Anchor{}) || changed
	}
	changed = t.dropOwnerReference(f, anchorOf(*anchor)) || changed
	return setReference(f, *anchor, false) || changed
}

// setOwnerReference makes the owner the controller of f, or a plain owner if f has another controller.
func (t *Target) setOwnerReference(f *fields.Fields) (changed bool) {
	owner := &t.Holder.Owner
	version := schema.GroupVersion{Group: owner.Group, Version: t.Holder.Version}
	// At rest the reference is in place, and its apiVersion need not be allocated.
	if i := slices.IndexFunc(f.OwnerReferences, t.refersToOwner); i >= 0 {
		ref := &f.OwnerReferences[i]
		stored, _ := schema.ParseGroupVersion(ref.APIVersion)
		if stored == version && ref.UID == owner.UID && isController(*ref) {
			return false
		}
	}
	// blockOwnerDeletion stays unset: it takes a further permission, and clean-up waits for no dependent.
	return setReference(f, metav1.OwnerReference{APIVersion: version.String(), Kind: owner.Kind, Name: owner.Name, UID: owner.UID}, true)
}

// dropAnchorReference removes the reference to an anchor that the caller no longer needs, unless another claim names it.
// Left in place, it would get the object deleted under its other holders when the anchor is uninstalled.
func (t *Target) dropAnchorReference(f *fields.Fields, anchor claim.Anchor) (changed bool) {
	if anchor == (claim.Anchor{}) || t.othersNeedReference(f, anchor) {
		return false
	}
	f.OwnerReferences, changed = fields.WithoutItems(f.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return anchorOf(ref) == anchor && !isController(ref) // an anchor is never made one, so that reference is somebody's own
	})
	return changed
}

// dropOwnerReference removes the reference to the owner, unless that is also the caller's anchor or another claim's.
func (t *Target) dropOwnerReference(f *fields.Fields, anchor claim.Anchor) (changed bool) {
	f.OwnerReferences, changed = fields.WithoutItems(f.OwnerReferences, func(ref metav1.OwnerReference) bool {
		if !t.refersToOwner(ref) {
			return false
		}
		return isController(ref) || anchorOf(ref) != anchor && !t.othersNeedReference(f, anchorOf(ref))
	})
	return changed
}

func (t *Target) othersNeedReference(f *fields.Fields, to claim.Anchor) bool {
	for key, other := range claim.All(f.Annotations, t.dependent()) {
		if key != t.Holder.ClaimKey && needsReference(other, to) {
			return true
		}
	}
	return false
}

func isController(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }

// needsReference reports whether an ownerReference to the named object is there for the sake of c.
func needsReference(c claim.Claim, to claim.Anchor) bool {
	owner := claim.Anchor{Group: c.Owner.Group, Kind: c.Owner.Kind, Name: c.Owner.Name}
	return to == c.Anchor || to == owner && goesWithOwner(&c)
}

// goesWithOwner reports whether an object with the claim c is meant to be deleted with its owner.
func goesWithOwner(c *claim.Claim) bool { return c.Mode == claim.Exclusive && !c.Retain }

// OutlivesOwner reports whether garbage collection alone would not end what an object of kind k grants or holds: it has
// no ownerReference to the owner, or another one beside it, or is a role or a binding that a finalizer would keep.
func (h *Holder) OutlivesOwner(k *kinds.Kind, obj client.Object) bool {
	refs := obj.GetOwnerReferences()
	if len(refs) != 1 || !refersTo(refs[0], h.Owner.Group, h.Owner.Kind, h.Owner.Name) {
		return true
	}
	return k.Grants() && len(obj.GetFinalizers()) > 0
}

// checkReference returns nil, or the Decision to stop AtLostReference. It runs before live is given the claim c.
func (t *Target) checkReference(live client.Object, c *desiredClaim) *Decision {
	getsReference := !c.retain && t.refersDirectly(c.mode)
	if t.OwnerLives || !getsReference || len(live.GetOwnerReferences()) > 0 {
		return nil
	}
	if own := t.ownClaim(live); own != nil && goesWithOwner(own) && t.Holder.lostReference(live, own) {
		return &Decision{Stop: AtLostReference, Err: errs.Errorf(nil, "it has lost its ownerReference")}
	}
	return nil
}

// lacksReference is for a claim that comes to name the owner's UID, without the ownerReference that would go with it.
func (t *Target) lacksReference(live client.Object, c *claim.Claim) bool {
	return !c.Retain && t.refersDirectly(c.Mode) && len(live.GetOwnerReferences()) == 0
}

// lostReference reports whether obj has no ownerReference, although its exclusive claim was made for this very owner. After
// a restore, which may drop references too, the claim has another UID.
func (h *Holder) lostReference(obj client.Object, own *claim.Claim) bool {
	isThisOwner := h.Owner.UID != "" && own.Owner.UID == h.Owner.UID
	return isThisOwner && !own.Unreferenced && len(obj.GetOwnerReferences()) == 0
}

func setReference(f *fields.Fields, want metav1.OwnerReference, asController bool) (changed bool) {
	refs, group := f.OwnerReferences, groupOf(want)
	i := slices.IndexFunc(refs, func(ref metav1.OwnerReference) bool { return refersTo(ref, group, want.Kind, want.Name) })
	// The server allows one controller.
	promote := asController && !slices.ContainsFunc(refs, isController)
	current := i >= 0 && refs[i].APIVersion == want.APIVersion && refs[i].UID == cmp.Or(want.UID, refs[i].UID)
	if current && !promote {
		return false
	}
	refs = slices.Clone(refs)
	if i < 0 {
		i, refs = len(refs), append(refs, want)
	}
	refs[i].APIVersion = want.APIVersion
	if want.UID != "" {
		refs[i].UID = want.UID
	}
	if promote {
		refs[i].Controller = ptr.To(true)
	}
	f.OwnerReferences = refs
	return true
}
