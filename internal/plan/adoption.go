package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/kinds"
)

// isUnclaimed reports whether live may be from before the operator made claims. Even a void claim shows that an object is
// younger than that, and so does the mark of one that was retained.
func (t *Target) isUnclaimed(live client.Object) bool {
	return !t.isOwner() && !claim.Any(live.GetAnnotations()) && !wasRetained(live)
}

// matchesAdoption applies AdoptMatching and AdoptControlled.
func (t *Target) matchesAdoption(live client.Object) bool {
	h := t.Holder
	adoptsAny := h.Adopt != nil || len(h.AdoptControlled) > 0
	if !adoptsAny || !t.isUnclaimed(live) {
		return false
	}
	if h.AdoptsControlled(t.Kind) && h.Controls(live) {
		return true
	}
	controller := metav1.GetControllerOfNoCopy(live)
	hasForeignController := controller != nil && !t.refersToOwner(*controller)
	return h.Adopt != nil && h.Adopt.Matches(labels.Set(live.GetLabels())) && !hasForeignController
}

// AdoptsControlled reports whether unclaimed objects of kind k count as the Holder's if its owner controls them.
func (h *Holder) AdoptsControlled(k *kinds.Kind) bool {
	return slices.Contains(h.AdoptControlled, k.ID)
}

// Controls reports whether the owner is the controller of obj. The UID counts: with no claim to go by, nothing else keeps
// a stale copy of an owner from deleting what its successor has.
func (h *Holder) Controls(obj client.Object) bool {
	ref := metav1.GetControllerOfNoCopy(obj)
	return ref != nil && h.isReferredToBy(*ref, obj.GetNamespace()) && ref.UID == h.Owner.UID
}
