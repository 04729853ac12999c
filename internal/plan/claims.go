package plan

import (
	"cmp"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

// trustsHolder reports whether a claim of the caller's owner on dependent would count.
func (t *Target) trustsHolder(dependent client.Object) bool {
	return t.Trust == nil || t.trusts(t.Holder.Owner, object.Copy(dependent))
}

func (t *Target) trusts(owner ownership.Ref, dependent client.Object) bool {
	return runUserFunction(func() bool { return t.Trust(owner, dependent) })
}

func (t *Target) distrusted() error {
	return errs.Errorf(errs.ErrNotOwned,
		"the policy given to ensure.Trust rejects a claim of %s on it, so none would be released: widen the policy, or drop the object", t.Holder.Owner)
}

// ownClaim returns the claim of the caller's owner on live, if there is one that is readable and trusted.
func (t *Target) ownClaim(live client.Object) *claim.Claim {
	key := t.Holder.ClaimKey
	own, err := claim.Decode(key, live.GetAnnotations()[key], t.dependent())
	if err != nil || !t.trustsHolder(live) {
		return nil
	}
	return &own
}

// existingClaims is the claims on an object, sorted by what they mean to the caller. Void ones are left out.
type existingClaims struct {
	own           *claim.Claim
	ownUnreadable error
	ownCopied     bool
	// One of each mode among others' claims, and the key of one that is unreadable. A contributor that has created the
	// object counts as exclusive.
	exclusive, shared, contributor *claim.Claim
	unreadable                     string
	// heldUnderAnotherManager says that another operator holds the object exclusively for the same owner.
	heldUnderAnotherManager bool
	distrusted              sets.Set[string] // IDs
}

func (t *Target) existingClaims(live client.Object) (claims existingClaims) {
	var dependent client.Object // the policy's own copy
	for key, text := range live.GetAnnotations() {
		id, ok := strings.CutPrefix(key, claim.Prefix)
		if !ok {
			continue
		}
		if t.Trust != nil && dependent == nil {
			dependent, claims.distrusted = object.Copy(live), sets.New[string]()
		}
		found, err := claim.Decode(key, text, t.dependent())
		switch own := t.Holder != nil && key == t.Holder.ClaimKey; {
		case errors.Is(err, claim.ErrCopied):
			claims.ownCopied = claims.ownCopied || own
		case err != nil && own:
			claims.ownUnreadable = err
		case err != nil:
			claims.unreadable = max(claims.unreadable, key)
		case t.Trust != nil && !t.trusts(ownership.Ref(found.Owner), dependent):
			claims.distrusted.Insert(id)
		case own:
			claims.own = &found
		default:
			claims.addOther(&found, t.Holder)
		}
	}
	return claims
}

func (c *existingClaims) addOther(found *claim.Claim, h *Holder) {
	slot := &c.contributor
	switch {
	case found.Mode == claim.Exclusive:
		slot = &c.exclusive
		if h != nil && claim.Prefix+claim.ID(h.Manager, found.Owner) == h.ClaimKey {
			c.heldUnderAnotherManager = true
		}
	case found.Mode == claim.Shared:
		slot = &c.shared
	case found.Created:
		slot = &c.exclusive
	}
	// Annotations come in random order. An error that named another owner each time would rewrite the status that
	// holds it on every reconcile, so always pick the same one.
	if *slot == nil || describeClaim(found) < describeClaim(*slot) {
		*slot = found
	}
}

// blockingClaim describes another's claim that keeps the object alive. It is empty if there is none.
func (c *existingClaims) blockingClaim() string {
	switch {
	case c.exclusive != nil:
		return "it is held by " + describeClaim(c.exclusive)
	case c.shared != nil:
		return "it is shared by " + describeClaim(c.shared)
	case c.unreadable != "":
		return "it has the unreadable claim " + c.unreadable
	}
	return ""
}

// anyOtherClaim is blockingClaim with contributors counted in.
func (c *existingClaims) anyOtherClaim() string {
	if blocking := c.blockingClaim(); blocking != "" || c.contributor == nil {
		return blocking
	}
	return "it has a contribution of " + describeClaim(c.contributor)
}

func describeClaim(c *claim.Claim) string {
	return ownership.Ref(c.Owner).String() + " (manager " + object.Quote(c.Manager) + ")"
}

// HasClaim reports whether obj has the annotation and both labels of the caller's claim.
func (t *Target) HasClaim(obj client.Object) bool {
	if t.Holder == nil {
		return false
	}
	key, all := t.Holder.ClaimKey, obj.GetLabels()
	return obj.GetAnnotations()[key] != "" && all[key] != "" && all[claim.OwnedLabel] != ""
}

// Rivals names the other claims on obj and, of its other field managers, the one that wrote last.
func (t *Target) Rivals(obj client.Object, manager string) (rivals []string) {
	var last *metav1.ManagedFieldsEntry
	for _, entry := range obj.GetManagedFields() {
		isRival := entry.Manager != manager && entry.Subresource == ""
		isLatest := last == nil || !entry.Time.Before(last.Time)
		if isRival && isLatest {
			last = &entry
		}
	}
	if last != nil {
		rivals = append(rivals, "the field manager "+object.Quote(last.Manager))
	}
	untrusting := Target{Kind: t.Kind, Key: t.Key, Holder: t.Holder}
	claims := untrusting.existingClaims(obj)
	if other := cmp.Or(claims.exclusive, claims.shared, claims.contributor); other != nil {
		rivals = append(rivals, describeClaim(other))
	}
	return rivals
}
