package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/managed"
	"github.com/rbackit/rbackit/internal/object"
)

// An apply removes what its manager owns and does not send. This file decides what must be sent beside the body, so that
// claims, ownerReferences and finalizers are never removed in that way. Its methods are for an object that Plan has accepted.

// Envelope is the metadata that goes with a body. If Refusal is set, the body must not be sent.
type Envelope struct {
	// Sent has the claim, the body's hash, and the ownerReferences and finalizers that are the manager's.
	Sent fields.Metadata
	// Final is the object's metadata once Plan has tidied it too, but for the keys that the apply itself removes.
	Final   fields.Metadata
	Refusal *Decision
}

func refusedEnvelope(err error) Envelope { return Envelope{Refusal: &Decision{Err: err}} }

// EnvelopeForCreate is for the body with this hash, where there is no object.
func (r *Apply) EnvelopeForCreate(hash string) Envelope {
	var c desiredClaim
	if r.Target.Holder != nil {
		c = r.Target.nextClaim(nil, claim.Exclusive, r.Ownership)
	}
	return r.envelopeOfNew(hash, &c)
}

// EnvelopeForRecreate is for an object that takes the place of live, which cannot be changed for the given reason.
func (r *Apply) EnvelopeForRecreate(live client.Object, hash, reason string) Envelope {
	c, refusal := r.Target.checkOwnership(live, r.Ownership, byApply)
	if refusal != nil {
		return Envelope{Refusal: refusal}
	}
	if err := r.Target.checkRecreate(live, &c, reason); err != nil {
		return refusedEnvelope(err)
	}
	return r.envelopeOfNew(hash, &c)
}

func (r *Apply) envelopeOfNew(hash string, c *desiredClaim) Envelope {
	t, desired := &r.Target, r.DesiredFields()
	if t.OwnerFinalized {
		return refusedEnvelope(t.ownerFinalized())
	}
	sent := fields.Fields{Metadata: fields.Metadata{OwnerReferences: desired.OwnerReferences, Finalizers: desired.Finalizers}}
	sent.Annotations = map[string]string{t.HashKey(): hash}
	if t.Holder != nil {
		t.setReferences(&sent, c, r.Ownership.Anchor)
		t.setClaim(&sent, c)
	}
	final := sent
	final.MergeMetadata(&desired.Metadata)
	if err := checkSize(&final); err != nil {
		return refusedEnvelope(err)
	}
	if t.Holder != nil && t.Trust != nil {
		dependent := object.CopyForCreate(r.Desired)
		dependent.SetNamespace(t.Key.Namespace)
		kinds.SetMetadata(dependent, final.Metadata)
		if !t.trustsHolder(dependent) {
			return Envelope{Refusal: r.Ownership.refuse(t.distrusted())}
		}
	}
	return Envelope{Sent: sent.Metadata, Final: final.Metadata}
}

// EnvelopeForChange is for live, of which the manager has applied the fields in own.
func (r *Apply) EnvelopeForChange(live client.Object, hash string, own managed.Applied) Envelope {
	t, desired := &r.Target, r.DesiredFields()
	c, refusal := t.checkOwnership(live, r.Ownership, byApply)
	if refusal != nil {
		return Envelope{Refusal: refusal}
	}
	withOwnRecord := t.withoutCopiedRecord(live, &c)
	final := t.Kind.Read(withOwnRecord)
	final.MergeMetadata(&desired.Metadata)
	r.tidy(withOwnRecord, &final, &desired, &c)
	if err := checkSize(&final); err != nil {
		return refusedEnvelope(err)
	}

	sent := fields.Metadata{Annotations: map[string]string{t.HashKey(): hash}}
	sent.Labels, _ = fields.WithoutKeys(final.Labels, func(key string) bool {
		isOwnClaim := t.Holder != nil && key == t.Holder.ClaimKey
		return key != claim.OwnedLabel && !isOwnClaim
	})
	// Desired's finalizers and ownerReferences are set on creation only, and stay until somebody removes them. The fake
	// client does not show which those are.
	hidden := len(live.GetManagedFields()) == 0
	sent.Finalizers = slices.DeleteFunc(slices.Clone(live.GetFinalizers()), func(name string) bool {
		return !hidden && !own.HasFinalizer(name) && !slices.Contains(desired.Finalizers, name)
	})
	// If a reference has to go, all wait for Plan's patch, since the server allows one controller.
	refs, kept := live.GetOwnerReferences(), referencedUIDs(final.OwnerReferences)
	losesReference := !kept.IsSuperset(referencedUIDs(refs))
	if !losesReference {
		refs = final.OwnerReferences
	}
	given := referencedUIDs(desired.OwnerReferences)
	sent.OwnerReferences = slices.DeleteFunc(slices.Clone(refs), func(ref metav1.OwnerReference) bool {
		isAnchor := r.Ownership.Anchor != nil && anchorOf(ref) == anchorOf(*r.Ownership.Anchor)
		isToOwnerOrAnchor := t.Holder != nil && (isAnchor || t.refersToOwner(ref))
		forClaim := isToOwnerOrAnchor && kept.Has(string(ref.UID))
		isOwn := forClaim || own.HasReference(ref) || given.Has(string(ref.UID))
		return !hidden && !isOwn
	})
	if t.Holder != nil {
		// The stored claim waits for that patch too if it says what has to go: an anchor, or a record that was copied with it.
		mayNameAnchor := losesReference && t.ownClaim(live) != nil
		hasCopiedRecord := c.replacesCopy && live.GetAnnotations()[t.RecordKey] != ""
		claimed := final.Annotations
		if mayNameAnchor || hasCopiedRecord {
			claimed = live.GetAnnotations()
		}
		sent.Annotations[t.Holder.ClaimKey] = claimed[t.Holder.ClaimKey]
	}
	return Envelope{Sent: sent, Final: final.Metadata}
}

func referencedUIDs(refs []metav1.OwnerReference) sets.Set[string] {
	uids := make(sets.Set[string], len(refs))
	for _, ref := range refs {
		uids.Insert(string(ref.UID))
	}
	return uids
}
