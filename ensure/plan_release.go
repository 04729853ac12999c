package ensure

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/record"
)

func (c *call) planRelease(live client.Object) verdict {
	if live == nil {
		return verdict{}
	}
	if c.pinned != nil && c.movedFromPin(live) {
		return verdict{err: c.lostRace(errors.New("it changed after its owner was looked up"))}
	}
	s := c.survey(live)
	switch {
	case c.holder == nil:
		if keeper := s.keeper(); keeper != "" {
			return verdict{err: fail(ErrNotOwned, "%s: release that with %s, or delete the object by hand", keeper, ownedBy)}
		}
		return c.planDeletion(live)
	case c.matchesAdoption(live) && c.believes(c.holder.ref, live):
		return c.planDeletion(live)
	case !c.mayRelease(live, s):
		return c.notHeld()
	}
	holds := s.own == nil || s.own.Mode != claim.Contributor
	if s.own != nil && holds && s.keeper() == "" {
		return c.planDeletion(live)
	}

	f := c.kind.read(live)
	changed := c.revise(live, &f, record.Revision{Drop: func(record.Entry) bool { return true }})
	// Under another manager the same owner may hold the object, and the reference with it.
	if holds && !s.heldUnderAnotherManager {
		changed = c.dropReference(&f) || changed
	}
	if s.own != nil {
		f.Labels, f.Annotations, _ = claim.Unstamp(f.Labels, f.Annotations, c.holder.claimKey)
		changed = true
	}
	return c.storing(live, &f, changed)
}

// mayRelease reports whether the object has a believed claim of the call's owner, in a scope that the call covers.
func (c *call) mayRelease(live client.Object, s survey) bool {
	h := c.holder
	if s.own != nil {
		return !h.inSet || s.own.Scope == h.scope
	}
	// Of an unreadable claim only the label is left to tell the scope.
	return s.ownUnreadable != nil && c.believes(h.ref, live) && (!h.inSet || live.GetLabels()[h.claimKey] == h.scopeHash)
}

func (c *call) notHeld() verdict {
	return verdict{err: fail(ErrNotOwned, "%s does not hold it, so it is left alone", c.holder.ref), skip: true}
}

func (c *call) planDeletion(live client.Object) verdict {
	if f := c.kind.read(live); live.GetDeletionTimestamp() != nil && !f.Revoke() {
		return verdict{} // clean-up never waits for others' finalizers
	}
	return verdict{step: remove}
}

// movedFromPin also compares the claim, which an earlier call of the same batch may have renewed.
func (c *call) movedFromPin(live client.Object) bool {
	key := c.holder.claimKey
	return live.GetResourceVersion() != c.pinned.GetResourceVersion() || live.GetAnnotations()[key] != c.pinned.GetAnnotations()[key]
}

// lostRace is a Conflict that the library found itself.
func (c *call) lostRace(cause error) error {
	return apierrors.NewConflict(schema.GroupResource{Group: c.kind.gvk.Group, Resource: c.kind.gvk.Kind}, c.key.Name, cause)
}
