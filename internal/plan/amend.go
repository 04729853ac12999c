package plan

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/merge"
)

// Amend keeps a caller's record true after admission has altered its write, so that what was stored in the caller's name
// can still be taken away. It holds no function of the user's, and may run after the call has returned.
type Amend struct {
	target Target
	// certain is false if the write got no reply, so that the object may since have been changed by others.
	certain bool
	uid     types.UID

	sentSubjects, added []rbacv1.Subject
	sentRecord          string
	// removed are the entries that the write took out of both the record and the object. A label or annotation that comes
	// back is not among them: it is a default of admission's, and must not keep an owner from leaving.
	removed []record.Entry
	// formerClaim and formerLabel are the claim before the write, and claims says that the write made a first one.
	formerClaim, formerLabel string
	claims                   bool
}

// NewAmend returns the Amend for a Request that turned before, which may be nil, into next, as part of the object sent.
func NewAmend(t *Target, before, next, sent client.Object, certain bool) *Amend {
	a := &Amend{target: *t, certain: certain, uid: sent.GetUID()}
	a.target.Trust = nil
	var from fields.Fields
	if before != nil {
		from = t.Kind.Read(before)
	}
	to, whole := t.Kind.Read(next), t.Kind.Read(sent)
	a.sentSubjects, a.sentRecord = whole.Subjects, whole.Annotations[t.RecordKey]
	in := subject.In(t.Key.Namespace)
	added := in.Absent(from.Subjects, to.Subjects)
	takenOutAgain := in.Absent(whole.Subjects, added) // by a later Request of the batch
	a.added = in.Absent(takenOutAgain, added)
	left := t.records(&from).Own().Difference(t.records(&whole).Own()).Delete(whole.Entries()...)
	a.removed = slices.DeleteFunc(from.Entries(), func(entry record.Entry) bool { return !left.Has(entry) || isMetadata(entry) })
	if h := t.Holder; h != nil {
		a.formerClaim, a.formerLabel = from.Annotations[h.ClaimKey], from.Labels[h.ClaimKey]
		a.claims = a.formerClaim == "" && whole.Annotations[h.ClaimKey] != ""
	}
	return a
}

// Kind returns the kind in whose form Plan needs the object.
func (a *Amend) Kind() *kinds.Kind { return a.target.Kind }

// Plan decides what to do to live, which is nil if there is no such object.
func (a *Amend) Plan(live client.Object) Decision {
	if live == nil || a.uid != "" && a.uid != live.GetUID() {
		return Decision{}
	}
	t := &a.target
	f := t.Kind.Read(live)
	// No clean-up would find subjects that were added under a claim which was not stored.
	if a.certain && a.claims && !t.HasClaim(live) {
		var changed bool
		f.Subjects, changed = merge.WithoutSubjects(f.Subjects, slices.Concat(a.added, a.Substitutes(live)), t.Key.Namespace)
		return t.write(live, &f, changed)
	}
	changed := a.certain && a.dropCopies(&f)
	// Any other record shows that the write was not stored, or that the caller has written again since.
	if f.Annotations[t.RecordKey] == a.sentRecord {
		changed = a.record(&f, live) || changed
	}
	return t.write(live, &f, changed)
}

// Substitutes returns the subjects that admission has put in place of those that the write added.
func (a *Amend) Substitutes(reply client.Object) []rbacv1.Subject {
	in, stored := subject.In(a.target.Key.Namespace), a.target.Kind.Read(reply).Subjects
	missing, unsent := in.Absent(stored, a.added), in.Absent(a.sentSubjects, stored)
	if a.certain && len(unsent) <= len(missing) {
		return unsent
	}
	// Some of them are additions, which are somebody else's. A substitute is known by the name in it, as "oidc:alice" is.
	substitutes, _ := fields.WithoutItems(unsent, func(s rbacv1.Subject) bool {
		return !slices.ContainsFunc(missing, func(m rbacv1.Subject) bool { return strings.Contains(strings.ToLower(s.Name), strings.ToLower(m.Name)) })
	})
	return substitutes
}

// dropCopies removes the duplicates that admission made by turning a subject into one that was bound already.
func (a *Amend) dropCopies(f *fields.Fields) (changed bool) {
	in, allowed := subject.In(f.Namespace), map[subject.ID]int{}
	if len(in.Absent(f.Subjects, a.added)) == 0 {
		return false
	}
	for _, s := range a.sentSubjects {
		allowed[in.ID(s)]++
	}
	seen := map[subject.ID]int{}
	f.Subjects, changed = fields.WithoutItems(f.Subjects, func(s rbacv1.Subject) bool {
		id := in.ID(s)
		seen[id]++
		return seen[id] > max(allowed[id], 1)
	})
	return changed
}

// record lists the substitutes, and the removed entries that came back, in the caller's record.
func (a *Amend) record(f *fields.Fields, live client.Object) (changed bool) {
	t := &a.target
	present := sets.New(f.Entries()...)
	entries, _ := record.Decode(t.Key, a.sentRecord)
	recorded := sets.New(entries...)
	for _, entry := range a.removed {
		if present.Has(entry) {
			entries = append(entries, entry)
		}
	}
	if slices.ContainsFunc(a.added, func(s rbacv1.Subject) bool { return recorded.Has(f.SubjectEntry(s)) }) {
		for _, s := range a.Substitutes(live) {
			if entry := f.SubjectEntry(s); !slices.Contains(entries, entry) {
				entries = append(entries, entry)
			}
		}
	}
	if len(entries) == len(recorded) {
		return false
	}
	f.Annotations, _ = t.records(f).Store(f.Annotations, t.records(f).Encode(entries))
	// A release that left something behind has to be made again, and only a claim leads to that.
	if a.formerClaim != "" && f.Annotations[t.Holder.ClaimKey] == "" {
		f.Labels, f.Annotations, _ = claim.Stamp(f.Labels, f.Annotations, t.Holder.ClaimKey, a.formerClaim, a.formerLabel)
	}
	return true
}
