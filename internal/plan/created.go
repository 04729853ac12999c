package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/merge"
)

// planCreated is for the contributor that has created the object, or has taken over from the one that did.
func (r *Release) planCreated(live client.Object, claims *existingClaims) Decision {
	t := &r.Target
	// No record lists rules, so if the role stayed, the contributor's rules would stay in it.
	if t.Kind.IsRole() {
		return r.planDelete(live)
	}
	isDefaultAccount := t.Kind.ID == kinds.ServiceAccount.ID && t.Key.Name == "default"
	mayHoldOthers := t.Kind.HoldsOthers() && !claims.own.Disposable
	othersRelyOnIt := claims.contributor != nil || isDefaultAccount || mayHoldOthers
	if !othersRelyOnIt && !t.hasOthersContent(live, claims) {
		d := r.planDelete(live)
		d.NeedsLive = true
		return d
	}
	d := r.planLeave(live, claims)
	if claims.contributor != nil {
		heir, f := *claims.contributor, t.Kind.Read(d.Next)
		heir.Inherited = true
		f.Annotations, _ = merge.Annotations(f.Annotations, map[string]string{heir.Key(): heir.Encode()})
		d.Next = t.Kind.With(d.Next, f)
	}
	return d
}

// hasOthersContent reports whether live has a subject or a key of data that is not the caller's alone.
func (t *Target) hasOthersContent(live client.Object, claims *existingClaims) bool {
	f := t.Kind.Read(live)
	if f.SecretType == corev1.SecretTypeServiceAccountToken {
		return false // the cluster has filled in the token for the caller, and it grants access
	}
	records := t.records(&f)
	records.Distrusted = claims.distrusted
	own, others := records.Own(), records.Others()
	return slices.ContainsFunc(f.Entries(), func(entry record.Entry) bool {
		isContent := entry.Field == record.Subject || entry.Field == record.Data
		// A key that the Secret's type calls for was there from the start, and stayed when its creator left.
		isOwn := own.Has(entry) || f.TypeRequires(entry)
		return isContent && (!isOwn || others.Has(entry))
	})
}
