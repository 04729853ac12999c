package plan

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
)

// MergeFunc is a user's function that brings live to what desired wants. It may change both.
type MergeFunc func(live, desired client.Object) error

// planMergeWith adds the work of the user's function to d, which is the Decision about the metadata.
func (r *Ensure) planMergeWith(live client.Object, d Decision, c desiredClaim) Decision {
	if d.Op == Write {
		live = d.Next
	}
	merged, changed, err := r.runMergeWith(live)
	switch {
	case err != nil:
		return Decision{Err: err}
	case len(changed) == 0:
		return d
	case c.mode == claim.Contributor:
		return Decision{Err: cannotContribute(changed[0])}
	}
	return Decision{Op: Write, Next: merged, Custom: changed}
}

// runMergeWith runs the user's function on a copy of live. It returns that, and the top-level fields that differ.
func (r *Ensure) runMergeWith(live client.Object) (merged client.Object, changed []string, err error) {
	merged = object.Copy(live)
	if err := r.MergeWith(merged, r.desiredCopy()); err != nil {
		return nil, nil, errs.Errorf(nil, "the function given to ensure.MergeWith failed: %w", err)
	}
	if client.ObjectKeyFromObject(merged) != r.Target.Key || merged.GetUID() != live.GetUID() || merged.GetResourceVersion() != live.GetResourceVersion() {
		return nil, nil, errs.Errorf(errs.ErrInvalid, "the function given to ensure.MergeWith changed the name, UID or resourceVersion: copy single fields into live")
	}
	// Assigning desired's labels or annotations is a common way to write such a function, and must not cost the claims.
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

// keepReserved returns edited with rbackit's own keys as they are in original.
func keepReserved(edited, original map[string]string) map[string]string {
	maps.DeleteFunc(edited, func(key, _ string) bool { return fields.Reserved(key) })
	for key, value := range original {
		if fields.Reserved(key) {
			if edited == nil {
				edited = map[string]string{}
			}
			edited[key] = value
		}
	}
	return edited
}
