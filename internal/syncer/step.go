package syncer

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/plan"
)

// Phase returns the steps that can be taken now, which are independent of each other. It is asked again once they have been
// recorded, and is over when it has none. It changes nothing, and makes no request.
type Phase func(*State) []Step

// Step is one thing for the runner to do.
type Step struct {
	// Call is nil if the step is about the owner or the operator.
	Call   *Call
	Action Action
	// Request is what to write, if that is not the Call's own.
	Request plan.Request
	// Object is what to judge, or the version to plan on in place of a first read.
	Object client.Object
	// Withheld is what a write or a release must leave undone for the sake of other members. It may be nil.
	Withheld *plan.Withheld
	// Err is an outcome that needs no request.
	Err error
}

// Action says what the runner does for a Step, and what Record makes of its Outcome.
type Action uint8

// A Call's own turn.
const (
	// write carries out its Request, and writeUpToNewRules stops if that would give a role more rules.
	write Action = iota
	writeUpToNewRules
	// keep writes nothing, so that what follows a write comes at once.
	keep
	// refuse ends it with Step.Err, and postpone skips it with that.
	refuse
	postpone
	// awaitFinalizer ends a member that is written, with the Step.Err of adding the finalizer.
	awaitFinalizer

	// What follows that turn: followup.go.
	revokeAfterFailure
	takeOverWithheld
	retainAfterFailure
	readStored
	judgeStored
	dropDeniedSubjects

	// What is found out or done for the sake of other calls, each at most once.
	readAhead
	judgeAhead
	narrow
	narrowToOperator
	checkKept
	awaitCRD
	readUser
	readInput

	// About the owner, and the operator.
	checkOwnerUID
	addFinalizer
	tryFinalizer
	checkFinalizer
	removeFinalizer
	identifyOperator
)
