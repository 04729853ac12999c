package ensure

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/ownership"
)

// holder is a manager acting for an owner. A value is not changed once a call has it.
type holder struct {
	manager             string
	ref                 ownership.Ref
	version             string // of the owner's API
	claimKey, recordKey string

	// inSet limits the holder to scope. Outside a Set its new claims have the reserved empty scope.
	inSet            bool
	scope, scopeHash string
	adopt            labels.Selector
}

func (cl *cluster) holderOf(owner client.Object) (*holder, error) {
	ref, err := ownership.RefOf(owner, cl.client.Scheme())
	if err != nil {
		return nil, fail(ErrInvalid, "%w", err)
	}
	gvk, _ := object.Kind(owner, cl.client.Scheme())
	h := cl.holderFor(ref)
	h.version = gvk.Version
	return h, nil
}

func (cl *cluster) holderFor(ref ownership.Ref) *holder {
	id := claim.ID(cl.manager, claim.Owner(ref))
	return &holder{manager: cl.manager, ref: ref, claimKey: claim.Prefix + id, recordKey: record.Prefix + id, scopeHash: cl.reservedScopeHash}
}

// tag stands for the holder's Set in the memory of own writes and in the cache's index; outside a Set, for all it holds.
func (h *holder) tag() string {
	if !h.inSet {
		return h.claimKey
	}
	return indexValue(h.claimKey, h.scopeHash)
}

// hold is the claim that a call leaves on its object. It is zero without an owner.
type hold struct {
	mode            claim.Mode
	text, scopeHash string
}

func (c *call) hold(mode claim.Mode, scope string) hold {
	h := c.holder
	scopeHash := h.scopeHash
	if scope != h.scope {
		scopeHash = claim.Hash(scope)
	}
	text := claim.Claim{
		Manager: h.manager, Owner: claim.Owner(h.ref), Scope: scope, Mode: mode, Namespace: c.key.Namespace, Name: c.key.Name,
	}.Encode()
	return hold{mode, text, scopeHash}
}

func (c *call) wantedMode() claim.Mode {
	if c.on.has(shared) {
		return claim.Shared
	}
	return claim.Exclusive
}

// admit decides whether the call's owner may write to an existing object, and under which claim.
func (c *call) admit(live client.Object) (hold, error) {
	h, mode := c.holder, c.wantedMode()
	if !c.believes(h.ref, live) {
		return hold{}, c.disbelieved()
	}
	// The usual case, which spares a sharer from parsing hundreds of claims.
	if wanted := c.hold(mode, h.scope); live.GetAnnotations()[h.claimKey] == wanted.text {
		return wanted, nil
	}

	s, scope := c.survey(live), h.scope
	if s.ownUnreadable != nil {
		return hold{}, fail(ErrNotOwned, "the claim %s cannot be read, as %v: upgrade the operator, or remove that annotation", h.claimKey, s.ownUnreadable)
	}
	if s.own != nil {
		if h.inSet && s.own.Scope != "" && s.own.Scope != h.scope {
			return hold{}, fail(ErrNotOwned, "%s holds it in scope %q, not %q: add it to one Set only", h.ref, s.own.Scope, h.scope)
		}
		if c.on.has(metadataOnly) {
			return c.hold(s.own.Mode, s.own.Scope), nil
		}
		if !h.inSet {
			scope = s.own.Scope
		}
	}
	if c.on.has(metadataOnly) {
		return c.hold(claim.Contributor, scope), nil
	}
	mode, err := c.modeOn(live, s, mode)
	return c.hold(mode, scope), err
}

// modeOn returns how the owner can hold live, given that it wants to in the given mode.
func (c *call) modeOn(live client.Object, s survey, wanted claim.Mode) (claim.Mode, error) {
	holds := s.own != nil && s.own.Mode != claim.Contributor
	if holds && s.own.Mode == wanted || wanted == claim.Shared && s.exclusive == nil && (holds || s.sharer != nil) {
		return wanted, nil
	}
	obstacle, controller := s.keeper(), metav1.GetControllerOfNoCopy(live)
	if obstacle == "" && !holds && controller != nil && !c.refersToOwner(*controller) {
		obstacle = fmt.Sprintf("it is controlled by %s %s", controller.Kind, object.Quote(controller.Name))
	}
	switch {
	case obstacle == "" && (holds || c.opts.foreign == Adopt || s.own == nil && controller != nil || c.matchesAdoption(live)):
		return wanted, nil
	case c.opts.foreign == Contribute && !holds:
		return claim.Contributor, nil
	case obstacle == "":
		return "", fail(ErrNotOwned, "it exists, and %s does not hold it: use another name, or %s with Adopt or Contribute", c.holder.ref, whenForeign)
	}
	return "", fail(ErrNotOwned, "%s, so %s cannot have it: use another name, or %s for every owner", obstacle, c.holder.ref, shared)
}

// matchesAdoption applies AdoptMatching. Even a void claim shows that an object is not from before claims were made.
func (c *call) matchesAdoption(live client.Object) bool {
	if c.holder.adopt == nil || claim.Any(live.GetAnnotations()) || !c.holder.adopt.Matches(labels.Set(live.GetLabels())) {
		return false
	}
	controller := metav1.GetControllerOfNoCopy(live)
	return controller == nil || c.refersToOwner(*controller)
}

// stamp puts the claim on f, and the native references that go with it.
func (c *call) stamp(f *fields.Fields, h hold) (changed bool) {
	f.Labels, f.Annotations, changed = claim.Stamp(f.Labels, f.Annotations, c.holder.claimKey, h.text, h.scopeHash)
	return !c.on.has(metadataOnly) && c.setReferences(f, h.mode) || changed
}
