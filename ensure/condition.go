package ensure

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/object"
)

// Condition sums up what [Set.Sync], [Ensurer.Finalize] or several single calls returned, for an owner's status. Set its
// ObservedGeneration, and store it with meta.SetStatusCondition, which adds the time.
//
// It is True, with the reason Ensured, if err is nil and no result is Failed or Skipped. A Skipped result counts because
// its object is not as wanted; to tolerate one, leave it out of results. So does an error that is in no result, such as a
// failed list, or one of your own that you joined to err.
//
// Otherwise it is False. Its message names up to ten objects, each with a fixed phrase for its [Result.Reason], in the
// order in which the reasons are listed there and then by name. Its reason is that of the first.
//
// Each write to a status enqueues its owner again, so a condition that varied would never come to rest. This one is the
// same for the same failures, in any order and whatever was changed. It never quotes an error, which may hold a port, a
// version or a webhook's request ID, and may tell of another tenant's objects. For the details, return err from Reconcile,
// or use [Events].
func Condition(conditionType string, results []Result, err error) metav1.Condition {
	problems := problemsOf(results, err)
	if len(problems) == 0 {
		return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Ensured", Message: "All objects are as wanted"}
	}
	const most = 10
	var lines []string
	for _, p := range problems[:min(len(problems), most)] {
		lines = append(lines, p.String())
	}
	if more := len(problems) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return metav1.Condition{
		Type: conditionType, Status: metav1.ConditionFalse, Reason: problems[0].cause.reason(), Message: strings.Join(lines, "; "),
	}
}

// problem is one entry of a condition's message. Its object is empty for an error that is in no Result.
type problem struct {
	cause  cause
	object string
}

func (p problem) String() string {
	_, explanation := p.cause.words()
	if p.object == "" {
		return explanation
	}
	// A call may have failed for its very name, which can be any bytes. A kind, a namespace and a usual name fit.
	const longestName = 400
	name := p.object
	if len(name) > longestName {
		name = name[:longestName-len("...")] + "..."
	}
	return strings.ToValidUTF8(name, "") + ": " + explanation
}

// problemsOf returns each problem once, sorted: members that were added from a map come in another order each time.
func problemsOf(results []Result, err error) []problem {
	var problems []problem
	reported := sets.New[string]()
	for i := range results {
		r := &results[i]
		if r.Err != nil {
			reported.Insert(r.Err.Error())
		}
		if r.Err != nil || r.Operation == Failed || r.Operation == Skipped {
			problems = append(problems, problem{r.cause(), object.Name(r.Kind, r.Key)})
		}
	}
	for _, c := range unreportedCauses(err, reported) {
		problems = append(problems, problem{cause: c})
	}
	slices.SortFunc(problems, func(a, b problem) int { return cmp.Or(cmp.Compare(a.cause, b.cause), cmp.Compare(a.object, b.object)) })
	return slices.Compact(problems)
}

// unreportedCauses returns the causes of the errors in err whose text is not in reported. It looks into what was joined or
// wrapped, as a caller may have done with the error of Sync.
func unreportedCauses(err error, reported sets.Set[string]) (causes []cause) {
	if err == nil || reported.Has(err.Error()) {
		return nil
	}
	if parts := joinedIn(err); parts != nil {
		for _, part := range parts {
			causes = append(causes, unreportedCauses(part, reported)...)
		}
		return causes
	}
	if wrapped := errors.Unwrap(err); wrapped != nil {
		// If what is inside has no class, the wrapper may: a url.Error is transient whatever it wraps.
		if causes = unreportedCauses(wrapped, reported); !slices.Equal(causes, []cause{causeFailed}) {
			return causes
		}
	}
	return []cause{causeOf(err)}
}

// joinedIn returns the errors that errors.Join made err of. One failure with several causes unwraps in the same way, but
// has words of its own, and gives nil.
func joinedIn(err error) []error {
	multiple, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return nil
	}
	parts := multiple.Unwrap()
	if joined := errors.Join(parts...); joined == nil || joined.Error() != err.Error() {
		return nil
	}
	return parts
}
