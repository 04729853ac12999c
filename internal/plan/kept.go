package plan

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// Kept writes nothing. It fails if the object that a Set keeps is foreign, so that no binding relies on it.
type Kept struct {
	Target  Target
	Foreign ForeignPolicy
}

// About implements Request.
func (r *Kept) About() *Target { return &r.Target }

// Validate implements Request.
func (*Kept) Validate() error { return nil }

// Detach implements Request.
func (r *Kept) Detach() Request { return r }

// Plan implements Request.
func (r *Kept) Plan(live client.Object) Decision {
	t := &r.Target
	// With Contribute the caller accepts a foreign ServiceAccount. It cannot accept a foreign role, whose rules it has not seen.
	if live == nil || r.Foreign == Contribute && !t.Kind.IsRole() {
		return Decision{}
	}
	claims := t.existingClaims(live)
	other, _ := t.rivalOn(live, &claims)
	mayHold := decideOwnership(t.standingOn(live, &claims, r.Foreign), other, wantsExclusive, Refuse) == hold
	// Anybody may have changed a retained object, so until it is taken back its content is foreign.
	if claims.own != nil || mayHold && !wasRetained(live) {
		return Decision{}
	}
	return Ownership{Foreign: r.Foreign}.refusal(errs.Errorf(errs.ErrNotOwned,
		"it is kept, but %s does not hold it: add it to the Set, or leave it out if it is meant to be somebody else's", t.Holder.Owner))
}
