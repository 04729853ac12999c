package status

import (
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file judges a kind without rules of its own, by the conventions for a status.

const notReady = "it is not ready"

// report is what an object's status says by those conventions.
type report struct {
	generation, observed int64
	hasObserved          bool
	// conditions are by type.
	conditions map[string]reportedCondition
}

type reportedCondition struct{ isTrue, isOutdated bool }

func (r report) state() (State, string) {
	stalled := r.conditions["Stalled"]
	ready, hasReady := r.conditions[readyType]
	switch {
	case r.hasObserved && r.generation != 0 && r.observed != r.generation:
		return Progressing, notReady
	case stalled.isTrue && !stalled.isOutdated:
		return Failed, "it is stalled"
	case r.conditions["Reconciling"].isTrue:
		return Progressing, notReady
	case ready.isTrue && !ready.isOutdated:
		return Current, ""
	case hasReady || stalled.isTrue: // an earlier spec had stalled, and this one may be the remedy
		return Progressing, notReady
	}
	return Current, ""
}

func ofOtherType(obj client.Object) (State, string) {
	objType := structOf(reflect.TypeOf(obj))
	statusType := typeOfField(objType, "status")
	if statusType == nil {
		return Current, ""
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return Failed, unreadable
	}
	r := reportIn(content)
	r.hasObserved = r.observed != 0 // a Go type cannot tell zero from unset
	// A new custom resource shows nothing until its controller has seen it. Built-in kinds differ: a Namespace has conditions
	// only when something is wrong.
	isCustom := !strings.HasPrefix(objType.PkgPath(), "k8s.io/api/")
	if isCustom && r.lacksWhatIsDeclaredIn(statusType) {
		return Progressing, notReady
	}
	return r.state()
}

// lacksWhatIsDeclaredIn reports whether the type of the status has conditions, or else an observed generation, that r does not show.
func (r report) lacksWhatIsDeclaredIn(statusType reflect.Type) bool {
	if typeOfField(statusType, "conditions") != nil {
		return len(r.conditions) == 0
	}
	observedType := typeOfField(statusType, "observedGeneration")
	return observedType != nil && structOf(observedType).Kind() == reflect.Int64 && !r.hasObserved
}

// reportIn takes a field of an unexpected type for unset: some custom resources have a hash as their observedGeneration.
func reportIn(content map[string]any) report {
	metadata, _ := content["metadata"].(map[string]any)
	status, _ := content["status"].(map[string]any)
	generation, _ := integer(metadata["generation"])
	observed, hasObserved := integer(status["observedGeneration"])

	r := report{generation: generation, observed: observed, hasObserved: hasObserved, conditions: map[string]reportedCondition{}}
	items, _ := status["conditions"].([]any)
	for _, item := range items {
		condition, _ := item.(map[string]any)
		conditionType, _ := condition["type"].(string)
		observed, _ := integer(condition["observedGeneration"])
		r.conditions[conditionType] = reportedCondition{
			isTrue:     condition["status"] == string(metav1.ConditionTrue),
			isOutdated: isOutdated(observed, generation),
		}
	}
	return r
}

// isOutdated is for an observed generation that a controller may leave unset. One that is ahead counts too: that status was
// restored from a backup, and is about another object.
func isOutdated(observed, generation int64) bool {
	return observed != 0 && generation != 0 && observed != generation
}

// integer reads a number as a client, a YAML decoder or a Go literal has left it.
func integer(value any) (_ int64, ok bool) {
	switch number := value.(type) {
	case int64:
		return number, true
	case int:
		return int64(number), true
	case float64:
		return int64(number), true
	}
	return 0, false
}
