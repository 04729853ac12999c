package plan

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/merge"
)

// MergeFunc is a user's function that brings live to what desired wants. It may change both.
type MergeFunc func(live, desired client.Object) error

// planMergeWith adds the work of the user's function to d, which is the Decision about the metadata.
func (r *Ensure) planMergeWith(live client.Object, d Decision, c *desiredClaim) Decision {
	if d.Op == Write {
		live = d.Next
	}
	merged, changed, err := r.runMergeWith(live)
	switch {
	case err != nil:
		return Decision{Err: err}
	case len(changed) == 0:
		return d
	case c.onlyAdds():
		return Decision{Err: cannotContribute(changed[0])}
	}
	f := r.Target.Kind.Read(merged)
	wasApplied := f.DropKeys(nil, []string{r.Target.HashKey()}) // an apply after this must take the fields over again
	if r.Target.setClaim(&f, c) || wasApplied {
		merged = r.Target.Kind.With(merged, f)
	}
	return Decision{Op: Write, Next: merged, Custom: changed}
}

// runMergeWith runs the user's function on a copy of live. It returns that, and the top-level fields that differ.
func (r *Ensure) runMergeWith(live client.Object) (merged client.Object, changed []string, err error) {
	merged = object.Copy(live)
	hideReserved(merged)
	desired := r.desiredCopy()
	if err := runUserFunction(func() error { return r.MergeWith(merged, desired) }); err != nil {
		return nil, nil, errs.Errorf(nil, "the function given to ensure.MergeWith failed: %w", err)
	}
	if client.ObjectKeyFromObject(merged) != r.Target.Key || merged.GetUID() != live.GetUID() || merged.GetResourceVersion() != live.GetResourceVersion() {
		return nil, nil, errs.Errorf(errs.ErrInvalid, "the function given to ensure.MergeWith changed the name, UID or resourceVersion: copy single fields into live")
	}
	// A function may put values into an Unstructured that its own methods panic on, such as an int.
	if merged, err = r.Target.Kind.Normalise(merged); err != nil {
		return nil, nil, errs.Errorf(nil, "the function given to ensure.MergeWith left an object that cannot be sent: %w", err)
	}
	// Assigning desired's labels, annotations or ownerReferences is a common way to write such a function, and must not
	// cost the claims. The result is copied, since the function may have put maps of the user's into it.
	merged = object.Copy(merged)
	merged.SetOwnerReferences(r.keepReferences(merged.GetOwnerReferences(), live))
	merged.SetLabels(keepReserved(merged.GetLabels(), live.GetLabels()))
	merged.SetAnnotations(keepReserved(merged.GetAnnotations(), live.GetAnnotations()))
	if equality.Semantic.DeepEqual(live, merged) {
		return live, nil, nil
	}
	patch, err := client.MergeFrom(live).Data(merged)
	if err != nil {
		return nil, nil, err
	}
	var top map[string]json.RawMessage
	err = json.Unmarshal(patch, &top)
	return merged, slices.Sorted(maps.Keys(top)), err
}

// hideReserved takes rbackit's keys off obj, so that a user's function cannot copy them, say into a selector.
func hideReserved(obj client.Object) {
	if visible, changed := fields.WithoutKeys(obj.GetLabels(), fields.Reserved); changed {
		obj.SetLabels(visible)
	}
	if visible, changed := fields.WithoutKeys(obj.GetAnnotations(), fields.Reserved); changed {
		obj.SetAnnotations(visible)
	}
}

// keepReserved returns edited with rbackit's own keys as they are in original. It writes into neither.
func keepReserved(edited, original map[string]string) map[string]string {
	edited, _ = fields.WithoutKeys(edited, fields.Reserved)
	reserved, _ := fields.WithoutKeys(original, func(key string) bool { return !fields.Reserved(key) })
	edited, _ = merge.Labels(edited, reserved)
	return edited
}

// keepReferences returns edited with the ownerReferences that go with claims as they are on live. It gets no new one to a
// sharer, whose deletion would take the object from the others, nor to an owner that retains it.
func (r *Ensure) keepReferences(edited []metav1.OwnerReference, live client.Object) []metav1.OwnerReference {
	original := live.GetOwnerReferences()
	if equality.Semantic.DeepEqual(edited, original) {
		return original
	}
	claims := slices.Collect(maps.Values(claim.All(live.GetAnnotations(), r.Target.dependent())))
	edited = slices.DeleteFunc(edited, func(ref metav1.OwnerReference) bool {
		isNew := !slices.ContainsFunc(original, func(old metav1.OwnerReference) bool { return anchorOf(old) == anchorOf(ref) })
		return isNew && slices.ContainsFunc(claims, func(c claim.Claim) bool {
			inReach := c.Owner.Namespace == "" || c.Owner.Namespace == r.Target.Key.Namespace
			mustHaveNone := c.Mode == claim.Shared || c.Retain
			return mustHaveNone && inReach && refersTo(ref, c.Owner.Group, c.Owner.Kind, c.Owner.Name)
		})
	})
	for i, ref := range original {
		to := anchorOf(ref)
		isAnchor := r.Ownership.Anchor != nil && anchorOf(*r.Ownership.Anchor) == to
		if isAnchor || slices.ContainsFunc(claims, func(c claim.Claim) bool { return needsReference(c, to) }) {
			edited = slices.DeleteFunc(edited, func(other metav1.OwnerReference) bool { return anchorOf(other) == to })
			edited = slices.Insert(edited, min(i, len(edited)), ref)
		}
	}
	if len(edited) == 0 {
		return nil // in an Unstructured, an empty list differs from none
	}
	return edited
}
