package plan

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/subject"
)

// Revoke removes the subjects that an Ensure or a Release would have, and does nothing else. It is for when that Request
// has failed, or must wait: a revocation does not depend on an addition.
//
// It needs the owner's own claim in its own scope, and spares what another record lists.
type Revoke struct {
	Target Target
	// Wanted are the subjects that stay.
	Wanted []rbacv1.Subject
	// Exact also removes unrecorded subjects, from a binding that the owner holds exclusively.
	Exact bool
	// ForRelease leaves a binding alone that a Release would delete: after a refused delete it is as it was.
	ForRelease bool
	// Claim, if set, leaves a binding alone whose claim no longer has this text.
	Claim string
}

// About implements Request.
func (r *Revoke) About() *Target { return &r.Target }

// Validate implements Request.
func (*Revoke) Validate() error { return nil }

// Detach implements Request.
func (r *Revoke) Detach() Request {
	detached := *r
	detached.Wanted = slices.Clone(r.Wanted)
	return &detached
}

// Plan implements Request.
func (r *Revoke) Plan(live client.Object) Decision {
	if live == nil {
		return Decision{}
	}
	t := &r.Target
	claims := t.existingClaims(live)
	own := claims.own
	if own == nil || t.isInOtherScope(own) || t.isOrphaned(live, own) {
		return Decision{}
	}
	if r.Claim != "" && live.GetAnnotations()[t.Holder.ClaimKey] != r.Claim {
		return Decision{}
	}
	if stop := t.checkUID(own); stop != nil {
		return *stop
	}
	if r.ForRelease && (&Release{Target: *t}).Plan(live).Op != Write {
		return Decision{}
	}

	f, in := t.Kind.Read(live), subject.In(t.Key.Namespace)
	records := t.records(&f)
	records.Distrusted = claims.distrusted
	wanted := sets.New(record.AppendSubjects(nil, r.Wanted, in)...)
	recorded, others := records.Own(), records.Others()
	exact := r.Exact && own.Mode == claim.Exclusive
	// Say that admission has stored "oidc:alice" for the wanted "Alice". The record lists both, and the stored one must stay.
	for _, missing := range in.Absent(f.Subjects, r.Wanted) {
		if !recorded.Has(f.SubjectEntry(missing)) {
			continue
		}
		for _, s := range f.Subjects {
			if isRespelt(in.ID(missing), in.ID(s)) {
				wanted.Insert(f.SubjectEntry(s))
			}
		}
	}
	unwanted := func(entry record.Entry) bool { return entry.Field == record.Subject && !wanted.Has(entry) }
	dropped := f.Drop(func(entry record.Entry) bool {
		isCallers := exact || recorded.Has(entry)
		return unwanted(entry) && isCallers && !others.Has(entry)
	})
	// A subject that another record lists stays, but leaves this one: else two sharers that are both stuck would each spare
	// it for the other.
	var forgot bool
	if text := records.Forget(unwanted); text != f.Annotations[t.RecordKey] {
		f.Annotations, forgot = records.Store(f.Annotations, text)
	}
	return t.write(live, &f, dropped || forgot)
}

// isRespelt reports whether bound is wanted in another case, or with a prefix or a domain, as "oidc:alice" is for "Alice".
func isRespelt(wanted, bound subject.ID) bool {
	name, stored := strings.ToLower(wanted.Name), strings.ToLower(bound.Name)
	hasName := stored == name || strings.HasSuffix(stored, ":"+name) || strings.HasPrefix(stored, name+"@")
	return wanted.Kind == bound.Kind && wanted.Namespace == bound.Namespace && hasName
}
