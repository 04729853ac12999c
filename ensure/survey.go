package ensure

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

func (c *call) believes(owner ownership.Ref, dependent client.Object) bool {
	return c.opts.trust == nil || c.opts.trust(owner, object.Copy(dependent))
}

func (c *call) disbelieved() error {
	return fail(ErrNotOwned, "the policy given to ensure.Trust rejects a claim of %s on it, so none would be released: widen the policy, or drop the object", c.holder.ref)
}

// ownClaim returns the claim of the call's owner on live, if there is one that is readable and believed.
func (c *call) ownClaim(live client.Object) *claim.Claim {
	own, err := claim.Decode(c.holder.claimKey, live.GetAnnotations()[c.holder.claimKey], c.key)
	if err != nil || !c.believes(c.holder.ref, live) {
		return nil
	}
	return &own
}

// survey sorts the claims on an object. Void ones are left out.
type survey struct {
	own           *claim.Claim
	ownUnreadable error
	// One of each sort of others' claims, and the key of one that is unreadable.
	exclusive, sharer, contributor *claim.Claim
	unreadable                     string
	heldUnderAnotherManager        bool
	disbelieved                    sets.Set[string] // IDs
}

func (c *call) survey(live client.Object) (s survey) {
	var dependent client.Object // the policy's own copy
	for key, text := range live.GetAnnotations() {
		id, ok := strings.CutPrefix(key, claim.Prefix)
		if !ok {
			continue
		}
		if c.opts.trust != nil && dependent == nil {
			dependent, s.disbelieved = object.Copy(live), sets.New[string]()
		}
		found, err := claim.Decode(key, text, c.key)
		switch own := c.holder != nil && key == c.holder.claimKey; {
		case errors.Is(err, claim.ErrCopied):
		case err != nil && own:
			s.ownUnreadable = err
		case err != nil:
			s.unreadable = max(s.unreadable, key)
		case c.opts.trust != nil && !c.opts.trust(ownership.Ref(found.Owner), dependent):
			s.disbelieved.Insert(id)
		case own:
			s.own = &found
		default:
			s.addOther(&found, c.holder)
		}
	}
	return s
}

func (s *survey) addOther(found *claim.Claim, h *holder) {
	slot := &s.contributor
	switch found.Mode {
	case claim.Exclusive:
		slot = &s.exclusive
		s.heldUnderAnotherManager = s.heldUnderAnotherManager || h != nil && claim.Prefix+claim.ID(h.manager, found.Owner) == h.claimKey
	case claim.Shared:
		slot = &s.sharer
	}
	// An error that names another owner each time would rewrite the status that holds it each time.
	if *slot == nil || describeClaim(found) < describeClaim(*slot) {
		*slot = found
	}
}

// keeper names another's claim that keeps the object alive. It is empty if there is none.
func (s survey) keeper() string {
	switch {
	case s.exclusive != nil:
		return "it is held by " + describeClaim(s.exclusive)
	case s.sharer != nil:
		return "it is shared by " + describeClaim(s.sharer)
	case s.unreadable != "":
		return "it has the unreadable claim " + s.unreadable
	}
	return ""
}

// anyOther is keeper with contributors counted in.
func (s survey) anyOther() string {
	if keeper := s.keeper(); keeper != "" || s.contributor == nil {
		return keeper
	}
	return "it has a contribution of " + describeClaim(s.contributor)
}

func describeClaim(c *claim.Claim) string {
	return ownership.Ref(c.Owner).String() + " (manager " + object.Quote(c.Manager) + ")"
}
