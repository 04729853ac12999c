package plan

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// Takeover moves an object that a Set keeps from a former owner to the caller's, and leaves its content as it is. Left with
// the former owner, it would be deleted with that.
type Takeover struct {
	Target    Target
	Ownership Ownership
}

// About implements Request.
func (r *Takeover) About() *Target { return &r.Target }

// Validate implements Request.
func (*Takeover) Validate() error { return nil }

// Detach implements Request.
func (r *Takeover) Detach() Request { return r }

// Plan implements Request. Decide has moved a former's claim already, so what is left is its ownerReference.
func (r *Takeover) Plan(live client.Object) Decision {
	t := &r.Target
	if live == nil || !t.hasFormerReference(live) {
		return Decision{}
	}
	check := t.checkMetadataOwnership
	if t.ownClaim(live) == nil {
		if controller := metav1.GetControllerOfNoCopy(live); controller == nil || !t.refersToFormer(*controller) {
			return Decision{}
		}
		check = t.checkOwnership
	}
	o := r.Ownership
	o.Foreign = Refuse
	c, err := check(live, o)
	if errors.Is(err, errs.ErrNotOwned) {
		return Decision{} // it is not this Set's, and keeping it does not make it so
	}
	if err != nil {
		return Decision{Err: err}
	}
	f := t.Kind.Read(live)
	changed := t.setReferences(&f, &c, o.Anchor)
	return t.write(live, &f, t.setClaim(&f, &c, changed) || changed)
}
