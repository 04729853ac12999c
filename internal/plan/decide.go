package plan

import (
	"fmt"
	"path"
	"runtime"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// Decide is request.Plan, with what former holders have counted as the caller's, and with Recover.
func Decide(request Request, live client.Object) (d Decision) {
	defer Recover(&d)
	if inherited := succeed(request, live); inherited != nil {
		return planInherited(request, inherited)
	}
	return request.Plan(live)
}

// Recover turns a panic into a Decision whose error says whose it was, and where. It must be deferred.
func Recover(d *Decision) {
	if cause := recover(); cause != nil {
		*d = Decision{Err: describePanic(fmt.Sprint(cause))}
	}
}

// runUserFunction marks the stack, so that a panic in a user's function can be told from one of rbackit's.
func runUserFunction[T any](function func() T) T { return function() }

// describePanic must be called from Recover, while the stack of the panic is still there.
func describePanic(cause string) error {
	const ownFrames, mostFrames = 3, 8
	callers := make([]uintptr, 256)
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers)])
	var stack []string
	byUser := false
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.Function, "/plan.Decide") {
			break
		}
		byUser = byUser || strings.Contains(frame.Function, "/plan.runUserFunction")
		if !strings.HasPrefix(frame.Function, "runtime.") && len(stack) < mostFrames {
			stack = append(stack, fmt.Sprintf("%s (%s:%d)", path.Base(frame.Function), path.Base(frame.File), frame.Line))
		}
	}
	where := strings.Join(stack, " < ")
	if byUser {
		return errs.Errorf(nil, "a function given to the call panicked, and nothing was written: %s, in %s", cause, where)
	}
	return errs.Errorf(nil, "rbackit panicked, and nothing was written: %s, in %s: report this as a bug", cause, where)
}
