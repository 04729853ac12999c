package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/object"
)

const readyType = "Ready"

// Check judges the objects that [Of] does not know, or that you see differently. It returns false for any other. It gets a copy of
// the stored object, in the form in which that was added; a typed one may lack its kind, so go by its Go type.
//
// why goes into the message of [Ready], cut to 200 bytes. Keep counts, times and the object's own text out of it: each new
// message is a write to the owner's status.
type Check func(client.Object) (state State, why string, known bool)

// Ready returns the condition Ready for what [ensure.Set.Sync] or several single calls returned. It makes no request: the
// results hold the objects as they were stored. [Patch] stores it.
//
// If a call has failed or was skipped, or err is not nil, it is what [ensure.Condition] returns. Otherwise each added member is
// judged by the first of checks that knows it, or else by [Of]. The condition is True, with the reason Ready, if all are
// Current. Otherwise it is False, with the reason Failed if one has failed, or else Progressing.
//
// Released objects and kept members are not judged. A member that a dry run would change is Progressing. One with
// [ensure.MetadataOnly] is judged like any other, unless it was added as a PartialObjectMetadata.
//
// The message names up to ten members that are not Current, the failed ones first and then by name, each with a fixed phrase.
// So it stays the same while pods come up, whatever the order of adding, and quotes nothing that another controller wrote.
func Ready(results []ensure.Result, err error, checks ...Check) metav1.Condition {
	if ensured := ensure.Condition(readyType, results, err); ensured.Status != metav1.ConditionTrue {
		return ensured
	}
	var unready []member
	for i := range results {
		r := &results[i]
		if state, why := judge(r, checks); state != Current {
			unready = append(unready, member{hasFailed: state == Failed, name: object.Name(r.Kind, r.Key), why: why})
		}
	}
	if len(unready) == 0 {
		return metav1.Condition{Type: readyType, Status: metav1.ConditionTrue, Reason: "Ready", Message: "All objects are ready"}
	}
	slices.SortFunc(unready, compareMembers)
	unready = slices.Compact(unready) // an object may have been added twice
	reason := Progressing
	if unready[0].hasFailed {
		reason = Failed
	}
	return metav1.Condition{Type: readyType, Status: metav1.ConditionFalse, Reason: reason.String(), Message: messageOf(unready)}
}

func judge(r *ensure.Result, checks []Check) (State, string) {
	switch {
	case r.Released:
		return Current, ""
	case r.Kept: // it has a result only in the Sync that changes it, so judging it would make the condition flap
		return Current, ""
	case r.DryRun && r.Changed(): // the stored object may be ready, but is not the one that is wanted
		return Progressing, "a dry run has not stored it"
	}
	obj := r.Object()
	if obj == nil { // as after RemoveSubjects on a binding that does not exist
		return Current, ""
	}
	for _, check := range checks {
		if check == nil {
			continue
		}
		if state, why, known := check(obj); known {
			return state, why
		}
	}
	return Of(obj)
}

// member is one that is not Current.
type member struct {
	hasFailed bool
	name, why string
}

func compareMembers(a, b member) int {
	switch {
	case a.hasFailed == b.hasFailed:
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.why, b.why))
	case a.hasFailed:
		return -1
	}
	return 1
}

func messageOf(unready []member) string {
	const most, longestName, longestWhy = 10, 400, 200
	var lines []string
	for _, m := range unready[:min(len(unready), most)] {
		lines = append(lines, shorten(m.name, longestName)+": "+shorten(cmp.Or(m.why, notReady), longestWhy))
	}
	if more := len(unready) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "; ")
}

// shorten also drops invalid UTF-8, which would read back as something else, and so be patched in every reconcile.
func shorten(text string, longest int) string {
	if len(text) > longest {
		text = text[:longest-len("...")] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
