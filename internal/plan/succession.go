package plan

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

// A Holder may succeed others, as after its operator, its owner's API group or its scope was renamed. Their claims and
// records are first rewritten as its own, in memory, and the Request plans on that. So a takeover is one write, and
// every rule about what is one's own holds for it.

// planInherited plans on an object that succeed has returned.
func planInherited(request Request, inherited client.Object) Decision {
	d := request.Plan(inherited)
	var stores bool
	switch r := request.(type) {
	case *Ensure, *Apply, *Metadata, *Takeover:
		stores = d.Err == nil
	case *Release:
		// The former's claim may have joined one in another scope, whose Set will prune its entries.
		own := r.Target.ownClaim(inherited)
		stores = d.Skip && own != nil && !r.coversScope(own)
	}
	if d.Op == None && stores {
		d = Decision{Op: Write, Next: inherited, Opaque: d.Opaque, MayBackOff: d.MayBackOff}
	}
	d.Inherited = inherited
	return d
}

// inherit returns live with the claims and records of former holders as the caller's, or nil if it has none of those.
func (t *Target) inherit(live client.Object) client.Object {
	hasFormers := len(t.FormerRecordKeys) > 0 || t.Holder != nil && len(t.Holder.Formers) > 0
	if live == nil || !hasFormers {
		return nil
	}
	f, changed := t.Kind.Read(live), false
	for _, key := range t.FormerRecordKeys {
		if key == t.RecordKey {
			continue
		}
		var hadRecord, hadHash bool
		if _, has := f.Annotations[key]; has {
			f.Annotations, hadRecord = t.records(&f).Inherit(key)
		}
		f.Annotations, hadHash = t.inheritHash(f.Annotations, f.Annotations, key)
		changed = changed || hadRecord || hadHash
	}
	if t.Holder != nil {
		for _, former := range t.Holder.Formers {
			changed = t.inheritClaim(live, &f, former) || changed
		}
	}
	if !changed {
		return nil
	}
	return t.Kind.With(live, f)
}

func (t *Target) inheritClaim(live client.Object, f *fields.Fields, former *Holder) (changed bool) {
	h := t.Holder
	next, ok := t.claimOfFormer(live, f, former)
	if !ok {
		return false
	}
	next.Manager = h.Manager
	if !former.HasOwnerOf(h) { // otherwise the UID stays, by which a stale copy of the owner is told
		next.Owner = claim.Owner(h.Owner)
		next.Unreferenced = t.lacksReference(live, &next)
	}
	if h.InSet() && next.Scope != "" {
		next.Scope = h.Scope
	}
	if text := f.Annotations[h.ClaimKey]; text != "" && former.ClaimKey != h.ClaimKey {
		own, err := claim.Decode(h.ClaimKey, text, t.dependent())
		if err == nil {
			next = join(own, next)
		} else if !errors.Is(err, claim.ErrCopied) {
			return false
		}
	}
	annotations, ok := t.records(f).Inherit(former.RecordKey)
	if !ok {
		return false
	}
	f.Labels, f.Annotations, _ = claim.Unstamp(f.Labels, annotations, former.ClaimKey)
	f.Annotations, _ = t.inheritHash(f.Annotations, annotations, former.RecordKey)
	t.stamp(f, next.Encode(), claim.Hash(next.Scope), next.Retain)
	return true
}

// claimOfFormer returns the claim of former in f, if that is one to succeed.
func (t *Target) claimOfFormer(live client.Object, f *fields.Fields, former *Holder) (_ claim.Claim, ok bool) {
	text := f.Annotations[former.ClaimKey]
	if text == "" {
		return claim.Claim{}, false
	}
	found, err := claim.Decode(former.ClaimKey, text, t.dependent())
	madeOutsideASet := found.Scope == "" && former.ClaimKey != t.Holder.ClaimKey
	inOtherScope := former.InSet() && found.Scope != former.Scope && !madeOutsideASet
	if err != nil || inOtherScope {
		return claim.Claim{}, false
	}
	trusted := t.Trust == nil || t.trusts(ownership.Ref(found.Owner), object.Copy(live)) && t.trustsHolder(live)
	return found, trusted
}

// join makes one claim of two: the stronger, in the scope that the caller has chosen already.
func join(own, inherited claim.Claim) claim.Claim {
	weakestFirst := []claim.Mode{claim.Contributor, claim.Shared, claim.Exclusive}
	if slices.Index(weakestFirst, inherited.Mode) > slices.Index(weakestFirst, own.Mode) {
		own.Mode, own.Anchor, own.Retain, own.Disposable = inherited.Mode, inherited.Anchor, inherited.Retain, inherited.Disposable
	}
	if own.Mode == claim.Contributor {
		own.Created, own.Inherited = own.Created || inherited.Created, own.Inherited || inherited.Inherited
	}
	own.Scope = cmp.Or(own.Scope, inherited.Scope)
	return own
}

// refersToFormer reports whether ref is to an owner that the caller's succeeds.
func (t *Target) refersToFormer(ref metav1.OwnerReference) bool {
	return slices.ContainsFunc(t.Holder.Formers, func(former *Holder) bool {
		return !former.HasOwnerOf(t.Holder) && former.isReferredToBy(ref, t.Key.Namespace)
	})
}

// dropFormerReferences keeps the garbage collector from deleting the object when a former owner goes.
func (t *Target) dropFormerReferences(f *fields.Fields, anchor *metav1.OwnerReference) (changed bool) {
	if len(t.Holder.Formers) == 0 {
		return false
	}
	f.OwnerReferences, changed = fields.WithoutItems(f.OwnerReferences, func(ref metav1.OwnerReference) bool {
		isAnchor := anchor != nil && anchorOf(*anchor) == anchorOf(ref) && !isController(ref)
		return t.refersToFormer(ref) && !isAnchor && !t.othersNeedReference(f, anchorOf(ref))
	})
	return changed
}
