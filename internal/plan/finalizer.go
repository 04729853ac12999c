package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
)

// Finalizer adds a finalizer to an owner, or removes it.
type Finalizer struct {
	Target Target
	// UID, if set, tells the owner from a later one of the same name.
	UID    types.UID
	Name   string
	Remove bool
	// Successor, if set, takes the place of the one that is removed.
	Successor string
}

// About implements Request.
func (r *Finalizer) About() *Target { return &r.Target }

// Validate implements Request.
func (*Finalizer) Validate() error { return nil }

// Detach implements Request.
func (r *Finalizer) Detach() Request { return r }

// Plan implements Request.
func (r *Finalizer) Plan(live client.Object) Decision {
	if live == nil || uidsDiffer(live.GetUID(), r.UID) {
		if r.Remove {
			return Decision{}
		}
		return Decision{Err: errs.Errorf(errs.ErrMissing, "it no longer exists: read the owner again, or use ensure.WithoutFinalizer")}
	}
	f := r.Target.Kind.Read(live)
	present := slices.Contains(f.Finalizers, r.Name)
	switch {
	case r.Remove && present:
		f.Finalizers, _ = fields.WithoutItems(f.Finalizers, func(name string) bool { return name == r.Name })
		if r.Successor != "" && !slices.Contains(f.Finalizers, r.Successor) && live.GetDeletionTimestamp() == nil {
			f.Finalizers = append(slices.Clip(f.Finalizers), r.Successor)
		}
	case r.Remove:
		return Decision{}
	case live.GetDeletionTimestamp() != nil:
		return Decision{Err: errs.Errorf(errs.ErrTerminating, "it is being deleted: read the owner again")}
	case present:
		return Decision{}
	default:
		f.Finalizers = append(slices.Clip(f.Finalizers), r.Name)
	}
	d := r.Target.write(live, &f, true)
	d.MayBackOff = !r.Remove
	return d
}
