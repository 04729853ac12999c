package plan

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/merge"
)

// RemoveSubjects takes subjects out of a binding, whoever added them.
type RemoveSubjects struct {
	Target   Target
	Subjects []rbacv1.Subject
	// Unwanted, if set, picks among the bound subjects in place of Subjects.
	Unwanted func(rbacv1.Subject) bool
}

// About implements Request.
func (r *RemoveSubjects) About() *Target { return &r.Target }

// Validate implements Request.
func (*RemoveSubjects) Validate() error { return nil }

// Detach implements Request.
func (r *RemoveSubjects) Detach() Request {
	detached := *r
	detached.Subjects = slices.Clone(r.Subjects)
	return &detached
}

// Plan implements Request.
func (r *RemoveSubjects) Plan(live client.Object) Decision {
	if live == nil {
		return Decision{}
	}
	t := &r.Target
	contributes := false
	if t.Holder != nil {
		own := t.ownClaim(live)
		if own == nil {
			return t.notHeld()
		}
		contributes = !own.Holds()
	}
	f := t.Kind.Read(live)
	kept, changed := merge.WithoutSubjects(f.Subjects, r.pick(f.Subjects), t.Key.Namespace)
	if !changed {
		return Decision{}
	}

	records, removed := t.records(&f), sets.New[record.Entry]()
	for _, s := range subject.In(t.Key.Namespace).Absent(kept, f.Subjects) {
		removed.Insert(f.SubjectEntry(s))
	}
	if contributes && !records.Own().IsSuperset(removed) {
		return Decision{Err: errs.Errorf(errs.ErrNotOwned,
			"it is somebody else's, and %s did not add all of these subjects: remove them without an owner", t.Holder.Owner)}
	}
	f.Subjects = kept
	// If they stayed in the record, this caller would later prune a subject that somebody else has bound again.
	f.Annotations, _ = records.Store(f.Annotations, records.Forget(removed.Has))
	return t.write(live, &f, true)
}

func (r *RemoveSubjects) pick(bound []rbacv1.Subject) (picked []rbacv1.Subject) {
	if r.Unwanted == nil {
		return r.Subjects
	}
	for _, s := range bound {
		if s.Kind == rbacv1.ServiceAccountKind && s.Namespace == "" {
			s.Namespace = r.Target.Key.Namespace
		}
		if runUserFunction(func() bool { return r.Unwanted(s) }) {
			picked = append(picked, s)
		}
	}
	return picked
}
