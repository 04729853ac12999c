package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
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
}

// NewHolder returns the Holder for calls outside a Set. emptyScopeHash is claim.Hash(""), which callers compute once.
func NewHolder(manager string, owner ownership.Ref, emptyScopeHash string) *Holder {
	id := claim.ID(manager, claim.Owner(owner))
	return &Holder{Manager: manager, Owner: owner, ClaimKey: claim.Prefix + id, RecordKey: record.Prefix + id, ScopeHash: emptyScopeHash}
}

// InSet reports whether the Holder is limited to one scope.
func (h *Holder) InSet() bool { return h.Scope != "" }

// desiredClaim is the claim that a Request leaves on its object. It is zero without an owner.
type desiredClaim struct {
	mode claim.Mode
	// text and scopeHash are the values of its annotation and its label.
	text, scopeHash string
}

func (t *Target) desiredClaim(mode claim.Mode, scope string) desiredClaim {
	h := t.Holder
	scopeHash := h.ScopeHash
	if scope != h.Scope {
		scopeHash = claim.Hash(scope)
	}
	text := claim.Claim{
		Manager: h.Manager, Owner: claim.Owner(h.Owner), Scope: scope, Mode: mode, Namespace: t.Key.Namespace, Name: t.Key.Name,
	}.Encode()
	return desiredClaim{mode: mode, text: text, scopeHash: scopeHash}
}

// setClaim puts c on f. Without an owner it does nothing.
func (t *Target) setClaim(f *fields.Fields, c desiredClaim) (changed bool) {
	if t.Holder != nil {
		f.Labels, f.Annotations, changed = claim.Stamp(f.Labels, f.Annotations, t.Holder.ClaimKey, c.text, c.scopeHash)
	}
	return changed
}

// matchesAdoption applies AdoptMatching, which is for objects from before the operator made claims. Even a void claim
// shows that an object is younger than that.
func (t *Target) matchesAdoption(live client.Object) bool {
	selector := t.Holder.Adopt
	if selector == nil || claim.Any(live.GetAnnotations()) || !selector.Matches(labels.Set(live.GetLabels())) {
		return false
	}
	controller := metav1.GetControllerOfNoCopy(live)
	return controller == nil || t.refersToOwner(*controller)
}
