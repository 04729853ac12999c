package plan

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/record"
)

// NeedsLive reports whether the step from a cache's copy to next could go wrong if a transform has trimmed that copy.
func (t *Target) NeedsLive(cached, next client.Object) bool {
	before, after := t.Kind.Read(cached), t.Kind.Read(next)
	contributes := t.contributesTo(next)
	if !contributes && before.Annotations[t.RecordKey] == after.Annotations[t.RecordKey] {
		return false
	}
	present := sets.New(before.Entries()...)
	was, is := t.records(&before).Own(), t.records(&after).Own()
	// The entry would leave the record and stay in the object, where nobody would ever remove it.
	if !present.IsSuperset(was.Difference(is)) {
		return true
	}
	// A contributor would overwrite a hidden value: a foreign one, or one that the holder has changed since.
	for entry := range is.Difference(present) {
		mayBeHidden := entry.Field == record.Data || isMetadata(entry) && was.Has(entry)
		if contributes && mayBeHidden {
			return true
		}
	}
	return false
}

func (t *Target) contributesTo(obj client.Object) bool {
	if t.Holder == nil {
		return false
	}
	own, err := claim.Decode(t.Holder.ClaimKey, obj.GetAnnotations()[t.Holder.ClaimKey], t.dependent())
	return err == nil && !own.Holds()
}
