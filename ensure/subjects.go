package ensure

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/merge"
)

// RemoveSubjects takes every spelling of subjects out of the RoleBinding or ClusterRoleBinding that binding names,
// whoever added them. It leaves the binding in place, even if empty. If there is none the result is Unchanged.
//
// With [OwnedBy] it skips a binding that the owner does not hold, and a contributor can remove only what it added. To
// add a subject, use [Ensurer.EnsureRoleBinding] or [Ensurer.EnsureClusterRoleBinding].
func (e *Ensurer) RemoveSubjects(ctx context.Context, binding client.Object, subjects []rbacv1.Subject, opts ...Option) (Result, error) {
	if subjects == nil {
		subjects = []rbacv1.Subject{} // nil marks a call with a predicate
	}
	return e.do(ctx, &call{intent: unbinding, opts: e.settings(opts), subjects: subjects}, binding)
}

// RemoveSubjectsFunc is [Ensurer.RemoveSubjects] for the subjects that remove picks. It is asked about the binding as
// that is when the write is made, and sees each ServiceAccount with its namespace filled in.
func (e *Ensurer) RemoveSubjectsFunc(ctx context.Context, binding client.Object, remove func(rbacv1.Subject) bool, opts ...Option) (Result, error) {
	return e.do(ctx, &call{intent: unbinding, opts: e.settings(opts), unwanted: remove}, binding)
}

// checkUnbinding runs up front: a misspelt subject matches nothing, so it would pass for revoked.
func (c *call) checkUnbinding() error {
	if !c.kind.binds {
		return fail(ErrInvalid, "it has no subjects: pass a RoleBinding or a ClusterRoleBinding")
	}
	if c.subjects == nil && c.unwanted == nil {
		return fail(ErrInvalid, "the function that picks subjects is nil: pass one")
	}
	if err := fields.CheckSubjects(c.subjects, c.key.Namespace); err != nil {
		return fail(ErrInvalid, "%w", err)
	}
	return nil
}

func (c *call) planUnbinding(live client.Object) verdict {
	if live == nil {
		return verdict{}
	}
	contributes := false
	if c.holder != nil {
		own := c.ownClaim(live)
		if own == nil {
			return c.notHeld()
		}
		contributes = own.Mode == claim.Contributor
	}
	f := c.kind.read(live)
	before := f.Subjects
	var changed bool
	if f.Subjects, changed = merge.WithoutSubjects(before, c.pickSubjects(before), c.key.Namespace); !changed {
		return verdict{}
	}

	in, book, gone := subject.In(c.key.Namespace), c.book(&f), sets.New[record.Entry]()
	for _, s := range in.Absent(f.Subjects, before) {
		gone.Insert(f.SubjectEntry(s))
	}
	if contributes && !book.Own().IsSuperset(gone) {
		return verdict{err: fail(ErrNotOwned, "it is somebody else's, and %s did not add all of these subjects: remove them without an owner", c.holder.ref)}
	}
	// Whoever binds the subject again will own it.
	f.Annotations, _ = book.Store(f.Annotations, book.Forget(gone.Has))
	return c.storing(live, &f, true)
}

func (c *call) pickSubjects(bound []rbacv1.Subject) (picked []rbacv1.Subject) {
	if c.unwanted == nil {
		return c.subjects
	}
	for _, s := range bound {
		if s.Kind == rbacv1.ServiceAccountKind && s.Namespace == "" {
			s.Namespace = c.key.Namespace
		}
		if c.unwanted(s) {
			picked = append(picked, s)
		}
	}
	return picked
}
