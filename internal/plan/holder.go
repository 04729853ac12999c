package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/ownership"
)

// Holder is a manager acting for an owner. A value is not changed once a Request has it.
type Holder struct {
	Manager string
	Owner   ownership.Ref
	// Version is that of the owner's API, for ownerReferences.
	Version             string
	ClaimKey, RecordKey string

	// Scope limits the Holder to one Set. Outside a Set it is empty: the Holder covers every scope, and its new claims
	// have none. ScopeHash is the value of their label.
	Scope, ScopeHash string
	// Adopt selects unclaimed objects that count as the Holder's. It may be nil.
	Adopt labels.Selector
	// AdoptControlled lists the kinds whose unclaimed objects count as the Holder's if its owner controls them.
	AdoptControlled []kinds.ID
	// Formers are the Holders whose claims count as this one's.
	Formers []*Holder
	// ChecksUID makes a Request stop with OtherUID at a claim that has another UID than Owner.
	ChecksUID bool
}

// NewHolder returns the Holder for calls outside a Set. emptyScopeHash is claim.Hash(""), which callers compute once.
func NewHolder(manager string, owner ownership.Ref, emptyScopeHash string) *Holder {
	id := claim.ID(manager, claim.Owner(owner))
	return &Holder{Manager: manager, Owner: owner, ClaimKey: claim.Prefix + id, RecordKey: record.Prefix + id, ScopeHash: emptyScopeHash}
}

// InSet reports whether the Holder is limited to one scope.
func (h *Holder) InSet() bool { return h.Scope != "" }

// HasOwnerOf reports whether two Holders act for the same owner, whatever its UID.
func (h *Holder) HasOwnerOf(other *Holder) bool {
	owner := h.Owner
	owner.UID = other.Owner.UID
	return owner == other.Owner
}

// MayHold reports whether obj has the annotation of a claim of the Holder, or of one that it succeeds.
func (h *Holder) MayHold(obj client.Object) bool {
	return obj.GetAnnotations()[h.ClaimKey] != "" || slices.ContainsFunc(h.Formers, func(former *Holder) bool { return former.MayHold(obj) })
}

// OtherUID is the error for a claim whose UID is not that of the caller's copy of the owner. Either the owner was
// restored, and the claim is the caller's; or the copy is stale, and the claim is its successor's. Only a live read of the
// owner can tell. If the copy is current, make the Request again with this UID as its Target's Predecessor.
type OtherUID types.UID

func (uid OtherUID) Error() string { return "its claim names an owner with the UID " + string(uid) }

func (t *Target) checkUID(own *claim.Claim) error {
	if own == nil || !t.Holder.ChecksUID {
		return nil
	}
	claimed, caller := own.Owner.UID, t.Holder.Owner.UID
	if claimed == "" || caller == "" || claimed == caller || claimed == t.Predecessor {
		return nil
	}
	return OtherUID(claimed)
}

// isOwner reports whether the Target is the owner itself.
func (t *Target) isOwner() bool {
	if t.Holder == nil {
		return false
	}
	owner := &t.Holder.Owner
	return owner.Name == t.Key.Name && owner.Namespace == t.Key.Namespace && owner.Kind == t.Kind.GVK.Kind && owner.Group == t.Kind.GVK.Group
}

func (t *Target) ownerFinalized() error {
	return errs.Errorf(errs.ErrTerminating, "its owner %s is being deleted, and has had its clean-up: read the owner again", t.Holder.Owner)
}

// desiredClaim is the claim that a Request leaves on its object. It is zero without an owner.
type desiredClaim struct {
	mode   claim.Mode
	retain bool
	// text and scopeHash are the values of its annotation and its label.
	text, scopeHash string
	// withoutAnchor is text as it would be if it named no anchor.
	withoutAnchor string
	// formerAnchor is an anchor that the stored claim needed, and this one does not.
	formerAnchor claim.Anchor
}

func (t *Target) desiredClaim(mode claim.Mode, scope string, anchor claim.Anchor, retain bool) desiredClaim {
	h := t.Holder
	scopeHash := h.ScopeHash
	if scope != h.Scope {
		scopeHash = claim.Hash(scope)
	}
	c := claim.Claim{Manager: h.Manager, Owner: claim.Owner(h.Owner), Scope: scope, Mode: mode, Namespace: t.Key.Namespace, Name: t.Key.Name, Retain: retain}
	desired := desiredClaim{mode: mode, retain: retain, withoutAnchor: c.Encode(), scopeHash: scopeHash}
	desired.text = desired.withoutAnchor
	if anchor != (claim.Anchor{}) {
		c.Anchor = anchor
		desired.text = c.Encode()
	}
	return desired
}

// setClaim puts c on f. Without an owner it does nothing. A claim that only lacks its anchor is no reason to write, or an
// upgrade of rbackit would rewrite every anchored object: it gets it when the object is written anyway.
func (t *Target) setClaim(f *fields.Fields, c *desiredClaim, writesAnyway bool) (changed bool) {
	if t.Holder == nil {
		return false
	}
	key := t.Holder.ClaimKey
	if !writesAnyway && c.text != c.withoutAnchor {
		if _, _, differs := claim.Stamp(f.Labels, f.Annotations, key, c.withoutAnchor, c.scopeHash); !differs {
			return false
		}
	}
	changed = t.stamp(f, c.text, c.scopeHash, c.retain)
	if _, marked := f.Annotations[claim.RetainedAnnotation]; marked && c.mode != claim.Contributor {
		changed = f.DropKeys(nil, []string{claim.RetainedAnnotation}) // it has an owner again
	}
	return changed
}

// stamp puts an encoded claim on f, and gives the caller's record the format that goes with it.
func (t *Target) stamp(f *fields.Fields, text, scopeHash string, retain bool) (changed bool) {
	f.Labels, f.Annotations, changed = claim.Stamp(f.Labels, f.Annotations, t.Holder.ClaimKey, text, scopeHash)
	records := t.records(f)
	if reformatted := records.Reformat(retain); reformatted != f.Annotations[t.RecordKey] {
		f.Annotations, changed = records.Store(f.Annotations, reformatted)
	}
	return changed
}
