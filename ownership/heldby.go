package ownership

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// HeldBy returns the claim that owner has on obj under manager, in any scope. An owner with the same name and another UID
// is the same owner; the Claim has the UID that is stored.
//
// A contributor holds its entries, not the object, so look at the Mode before you take obj for the owner's own. A void or
// unreadable claim does not count, nor does an ownerReference. No [Policy] is asked.
func HeldBy(obj client.Object, manager string, owner Ref) (Claim, bool) {
	if object.IsNil(obj) {
		return Claim{}, false
	}
	annotation := annotationOf(manager, owner)
	if _, ok := obj.GetAnnotations()[annotation]; !ok {
		return Claim{}, false
	}
	stored, err := decode(obj, annotation)
	if err != nil {
		return Claim{}, false
	}
	return claimOf(stored), true
}
