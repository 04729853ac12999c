package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/applied"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/record"
)

// An apply removes what its manager owns and does not send. This file decides what the manager comes to own, and what it
// must go on sending, so that claims, records, ownerReferences and finalizers are never removed in that way.

// hashKey is the annotation that says which body the caller has applied.
func (t *Target) hashKey() string { return hashKeyOf(t.RecordKey) }

func hashKeyOf(recordKey string) string {
	return claim.AppliedPrefix + strings.TrimPrefix(recordKey, record.Prefix)
}

// inheritHash returns annotations in which the hash that a former holder had in before is the caller's, unless that has one.
func (t *Target) inheritHash(annotations, before map[string]string, formerRecordKey string) (_ map[string]string, changed bool) {
	formerKey := hashKeyOf(formerRecordKey)
	hash, ok := before[formerKey]
	if !ok {
		return annotations, false
	}
	annotations = maps.Clone(annotations)
	delete(annotations, formerKey)
	annotations[t.hashKey()] = cmp.Or(annotations[t.hashKey()], hash)
	return annotations, true
}

func (r *Apply) migration(live client.Object) applied.Migration {
	t, annotations := &r.Target, live.GetAnnotations()
	h := applied.Migration{
		Manager: r.Manager, From: append(slices.Clip(r.FormerManagers), r.Manager), HashKey: t.hashKey(),
		Recorded: record.Records{Object: t.Key, Annotations: annotations}.Others(),
	}
	h.WasApplied = wasRetained(live) // its release has removed the hash, but left the Apply entry
	for key := range annotations {
		h.WasApplied = h.WasApplied || strings.HasPrefix(key, claim.AppliedPrefix)
	}
	return h
}

// ownMetadata returns what is sent beside the body to an object that exists.
func (r *Apply) ownMetadata(live client.Object, entry applied.Entry, a *Application, desired *fields.Fields) fields.Metadata {
	t, after := &r.Target, &a.Metadata
	isOwn := func(key string) bool { return key == claim.OwnedLabel || t.Holder != nil && key == t.Holder.ClaimKey }
	own := fields.Metadata{Annotations: map[string]string{a.applier.HashKey: a.Body.Hash}}
	own.Labels, _ = fields.WithoutKeys(after.Labels, func(key string) bool { return !isOwn(key) })
	if t.Holder != nil {
		own.Annotations[t.Holder.ClaimKey] = after.Annotations[t.Holder.ClaimKey]
	}
	// Desired's finalizers and ownerReferences are set on creation only, and stay until somebody removes them. The fake
	// client does not show which those are.
	hidden := len(live.GetManagedFields()) == 0
	own.Finalizers = slices.DeleteFunc(slices.Clone(live.GetFinalizers()), func(name string) bool {
		return !hidden && !entry.HasFinalizer(name) && !slices.Contains(desired.Finalizers, name)
	})
	// If a reference has to go, all wait for the last step, since the server allows one controller. So does a change to the
	// claim, which names the anchor that is to go.
	refs, kept := live.GetOwnerReferences(), referencedUIDs(after.OwnerReferences)
	if kept.IsSuperset(referencedUIDs(refs)) {
		refs = after.OwnerReferences
	} else if t.Holder != nil && t.ownClaim(live) != nil {
		own.Annotations[t.Holder.ClaimKey] = live.GetAnnotations()[t.Holder.ClaimKey]
	}
	given := referencedUIDs(desired.OwnerReferences)
	own.OwnerReferences = slices.DeleteFunc(slices.Clone(refs), func(ref metav1.OwnerReference) bool {
		isAnchor := r.Ownership.Anchor != nil && anchorOf(ref) == anchorOf(*r.Ownership.Anchor)
		isToOwnerOrAnchor := t.Holder != nil && (isAnchor || t.refersToOwner(ref))
		forClaim := isToOwnerOrAnchor && kept.Has(string(ref.UID))
		isOwn := forClaim || entry.HasReference(ref) || given.Has(string(ref.UID))
		return !hidden && !isOwn
	})
	return own
}

func referencedUIDs(refs []metav1.OwnerReference) sets.Set[string] {
	uids := make(sets.Set[string], len(refs))
	for _, ref := range refs {
		uids.Insert(string(ref.UID))
	}
	return uids
}

// appliedBy returns the fields that the holder of the claim under key has applied. They count as its record.
func appliedBy(live client.Object, key string, holder *claim.Claim) applied.Entry {
	if live.GetAnnotations()[claim.AppliedKey(key)] == "" {
		return applied.Entry{}
	}
	return applied.EntryOf(live, holder.Manager)
}

// appliedByHolder returns the fields that another holder of live has applied.
func (t *Target) appliedByHolder(live client.Object) applied.Entry {
	if t.Kind.Form == kinds.BuiltIn {
		return applied.Entry{}
	}
	holder := t.existingClaims(live).exclusive
	if holder == nil {
		return applied.Entry{}
	}
	return appliedBy(live, claim.Prefix+claim.ID(holder.Manager, holder.Owner), holder)
}
