package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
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
	mode claim.Mode
	// text and scopeHash are the values of its annotation and its label.
	text, scopeHash string
	// withoutAnchor is text as it would be if it named no anchor.
	withoutAnchor string
	// formerAnchor is an anchor that the stored claim needed, and this one does not.
	formerAnchor claim.Anchor
}

func (t *Target) desiredClaim(mode claim.Mode, scope string, anchor claim.Anchor) desiredClaim {
	h := t.Holder
	scopeHash := h.ScopeHash
	if scope != h.Scope {
		scopeHash = claim.Hash(scope)
	}
	c := claim.Claim{Manager: h.Manager, Owner: claim.Owner(h.Owner), Scope: scope, Mode: mode, Namespace: t.Key.Namespace, Name: t.Key.Name}
	desired := desiredClaim{mode: mode, withoutAnchor: c.Encode(), scopeHash: scopeHash}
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
	f.Labels, f.Annotations, changed = claim.Stamp(f.Labels, f.Annotations, key, c.text, c.scopeHash)
	return changed
}

// matchesAdoption applies AdoptMatching, which is for objects from before the operator made claims. Even a void claim
// shows that an object is younger than that.
func (t *Target) matchesAdoption(live client.Object) bool {
	selector := t.Holder.Adopt
	if selector == nil || t.isOwner() || claim.Any(live.GetAnnotations()) || !selector.Matches(labels.Set(live.GetLabels())) {
		return false
	}
	controller := metav1.GetControllerOfNoCopy(live)
	return controller == nil || t.refersToOwner(*controller)
}
