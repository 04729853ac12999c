package plan

import (
	"cmp"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/record"
)

// desiredClaim is the claim that a Request leaves on its object. It is zero without an owner.
type desiredClaim struct {
	mode            claim.Mode
	retain, created bool
	// text and scopeHash are the values of its annotation and its label.
	text, scopeHash string
	// formerAnchor is an anchor that the stored claim needed, and this one does not.
	formerAnchor claim.Anchor
	// joinsSharers says that the owner is new among those that share the object.
	joinsSharers bool
	// replacesCopy says that the stored claim was copied from another object, and so was the record beside it.
	replacesCopy bool
}

// onlyAdds reports whether the object is somebody else's, so that the caller may change nothing but its own entries.
func (c *desiredClaim) onlyAdds() bool { return c.mode == claim.Contributor && !c.created }

// complete gives c the names of the caller and of the object.
func (t *Target) complete(c *claim.Claim) {
	c.Manager, c.Owner, c.Dependent = t.Holder.Manager, claim.Owner(t.Holder.Owner), t.dependent()
}

// desiredClaim completes and encodes c.
func (t *Target) desiredClaim(c claim.Claim) desiredClaim {
	scopeHash := t.Holder.ScopeHash
	if c.Scope != t.Holder.Scope {
		scopeHash = claim.Hash(c.Scope)
	}
	t.complete(&c)
	return desiredClaim{mode: c.Mode, retain: c.Retain, created: c.Created, text: c.Encode(), scopeHash: scopeHash}
}

// newClaim returns the claim that o asks for in this mode, before any stored claim is taken into account.
func (t *Target) newClaim(mode claim.Mode, o Ownership) claim.Claim {
	return claim.Claim{
		Scope: t.Holder.Scope, Mode: mode, Anchor: t.anchorFor(mode, o),
		Retain: o.Retain && mode == claim.Exclusive, Disposable: o.Disposable,
	}
}

// firstClaim returns the claim on an object that the caller creates.
func (t *Target) firstClaim(o Ownership) desiredClaim {
	if o.Foreign == Contribute && !o.Shared {
		return t.desiredClaim(claim.Claim{Scope: t.Holder.Scope, Mode: claim.Contributor, Created: true, Disposable: o.Disposable})
	}
	return t.nextClaim(nil, o.mode(), o)
}

// nextClaim returns the claim that takes the place of own, which may be nil.
func (t *Target) nextClaim(own *claim.Claim, mode claim.Mode, o Ownership) desiredClaim {
	next := t.newClaim(mode, o)
	if own == nil {
		return t.desiredClaim(next)
	}
	next.Scope = t.scopeOver(own)
	if mode == claim.Contributor {
		next.Created, next.Inherited = own.Created, own.Inherited
	}
	// A single call on a member of a Set leaves the scope to that Set, and so the anchor and whether a release deletes it.
	singleCallOnMember := !t.Holder.InSet() && own.Scope != ""
	if singleCallOnMember && mode == own.Mode {
		next.Retain, next.Disposable = own.Retain || next.Retain && !own.Disposable, own.Disposable
		if next.Retain {
			next.Anchor = claim.Anchor{}
		} else {
			next.Anchor = cmp.Or(next.Anchor, own.Anchor)
		}
	}
	desired := t.desiredClaim(next)
	if former := t.anchorOfClaim(own, o); former != next.Anchor {
		desired.formerAnchor = former
	}
	return desired
}

// metadataClaim returns the claim for a write of labels and annotations alone: own as it is or, if that is nil, a contribution.
func (t *Target) metadataClaim(live client.Object, own *claim.Claim, o Ownership) desiredClaim {
	if own == nil {
		return t.desiredClaim(claim.Claim{Scope: t.Holder.Scope, Mode: claim.Contributor})
	}
	same := *own
	same.Anchor = t.anchorOfClaim(own, o)
	if same.Owner.UID != t.Holder.Owner.UID {
		same.Unreferenced = t.lacksReference(live, &same)
	}
	next := t.desiredClaim(same)
	// An older claim stays in its form. Only a call that writes the whole object can tell which mode it should have now,
	// and that it was not copied from an object of another kind.
	if same.IsOlder() && same.Holds() {
		same.Owner, same.Anchor = claim.Owner(t.Holder.Owner), own.Anchor
		next.text = same.Encode()
	}
	return next
}

// setClaim puts c on f. Without an owner it does nothing.
func (t *Target) setClaim(f *fields.Fields, c *desiredClaim) (changed bool) {
	if t.Holder == nil {
		return false
	}
	text := c.text
	if stored := f.Annotations[t.Holder.ClaimKey]; stored != text && stored != "" {
		text = t.fitClaim(*f, c)
	}
	changed = t.stamp(f, text, c.scopeHash, c.retain)
	if _, marked := f.Annotations[claim.RetainedAnnotation]; marked && c.mode != claim.Contributor {
		changed = t.unmarkRetained(f)
	}
	return changed
}

// fitClaim returns the text of c, in the shorter form of the stored claim if that is an older one and there is no room for
// more. Hundreds of sharers may have filled a binding's annotations, and an upgrade must not lock them out.
func (t *Target) fitClaim(f fields.Fields, c *desiredClaim) string {
	key := t.Holder.ClaimKey
	stored, err := claim.Decode(key, f.Annotations[key], t.dependent())
	if err != nil || !stored.IsOlder() {
		return c.text
	}
	t.stamp(&f, c.text, c.scopeHash, c.retain)
	if f.CheckSize() == nil {
		return c.text
	}
	short, _ := claim.Decode(key, c.text, t.dependent()) // it has just been encoded
	short.Group, short.Kind = "", ""
	if stored.Anchor == (claim.Anchor{}) {
		short.Anchor = claim.Anchor{}
	}
	return short.Encode()
}

// unmarkRetained is for a retained object that has an owner again. An orphaned binding has kept the record of its former
// owner, which would protect those subjects from another owner's pruning for ever.
func (t *Target) unmarkRetained(f *fields.Fields) (changed bool) {
	stale := []string{claim.RetainedAnnotation}
	if former, err := claim.DecodeRetained(f.Annotations[claim.RetainedAnnotation], t.dependent()); err == nil && former.Key() != t.Holder.ClaimKey {
		stale = append(stale, record.Prefix+claim.ID(former.Manager, former.Owner))
	}
	return f.DropKeys(nil, stale)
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
