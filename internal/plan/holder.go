package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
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
	// ChecksUID makes a Request stop AtOtherUID at a claim that has another UID than Owner.
	ChecksUID bool
	// Deleting says that the owner is being deleted, and Orphaning that it also has the finalizer "orphan".
	Deleting, Orphaning bool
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

// IsUnprovenOn reports whether the owner has a UID, and obj has a claim that does not name it. That claim is from before a
// restore, or is forged by somebody who knows only the owner's name.
func (h *Holder) IsUnprovenOn(k *kinds.Kind, obj client.Object) bool {
	if h.Owner.UID == "" || !h.MayHold(obj) {
		return false
	}
	dependent := claim.DependentOf(k.GVK.GroupKind(), client.ObjectKeyFromObject(obj))
	namesUID := func(claimant *Holder) bool {
		found, err := claim.Decode(claimant.ClaimKey, obj.GetAnnotations()[claimant.ClaimKey], dependent)
		return err == nil && found.Owner.UID == h.Owner.UID
	}
	return !h.Controls(obj) && !namesUID(h) && !slices.ContainsFunc(h.Formers, namesUID)
}

// AdoptsByLabel reports whether nothing but its labels makes obj the Holder's.
func (h *Holder) AdoptsByLabel(obj client.Object) bool {
	if h.Adopt == nil {
		return false
	}
	return !h.MayHold(obj) && !h.Controls(obj) && !wasRetained(obj)
}

// HasRetainOn reports, without parsing, whether the Holder's claim on obj says Retain.
func (h *Holder) HasRetainOn(obj client.Object) bool {
	return claim.HasRetain(obj.GetAnnotations()[h.ClaimKey])
}

// checkUID returns nil, or the Decision to stop AtOtherUID. own may be nil.
func (t *Target) checkUID(own *claim.Claim) *Decision {
	if own == nil || !t.Holder.ChecksUID {
		return nil
	}
	claimed := own.Owner.UID
	if !uidsDiffer(claimed, t.Holder.Owner.UID) || claimed == t.Predecessor {
		return nil
	}
	return &Decision{Stop: AtOtherUID, ClaimedUID: claimed, Err: errs.Errorf(nil, "its claim names an owner with the UID %s", claimed)}
}

// uidsDiffer is false if either UID is unknown.
func uidsDiffer(a, b types.UID) bool { return a != "" && b != "" && a != b }

// isOwner reports whether the Target is the owner itself.
func (t *Target) isOwner() bool { return t.Holder != nil && t.Holder.IsOwner(t.Kind, t.Key) }

// IsOwner reports whether the named object is the owner itself.
func (h *Holder) IsOwner(k *kinds.Kind, key client.ObjectKey) bool {
	owner := &h.Owner
	sameName := owner.Name == key.Name && owner.Namespace == key.Namespace
	return sameName && owner.Kind == k.GVK.Kind && owner.Group == k.GVK.Group
}

func (t *Target) ownerFinalized() error {
	return errs.Errorf(errs.ErrTerminating, "its owner %s is being deleted, and has had its clean-up: read the owner again", t.Holder.Owner)
}
