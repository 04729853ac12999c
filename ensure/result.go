package ensure

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/syncer"
	"github.com/rbackit/rbackit/internal/writer"
)

// Operation is what a call did.
type Operation string

const (
	// Unchanged says that the object was as wanted already.
	Unchanged Operation = "unchanged"
	// Created says that there was no such object.
	Created Operation = "created"
	// Patched says that the object was changed in place.
	Patched Operation = "patched"
	// Recreated says that the object was deleted and created again; see [Recreate].
	Recreated Operation = "recreated"
	// Deleted says that the object is gone, or grants nothing and only waits for finalizers.
	Deleted Operation = "deleted"
	// Skipped says that the call stood back, as its options allow. It is no error; Result.Err gives the reason.
	Skipped Operation = "skipped"
	// Failed says that the call returned an error.
	Failed Operation = "failed"
)

// String returns the operation in lower case.
func (o Operation) String() string { return string(o) }

// Action is what happened to a field, or to one entry of it.
type Action string

// The actions.
const (
	Added   Action = "added"
	Updated Action = "updated"
	Removed Action = "removed"
)

// String returns the action in lower case.
func (a Action) String() string { return string(a) }

// Change is one thing that a call changed. It never holds the value of a label, an annotation or data.
type Change struct {
	// Field is label, annotation, subject, rule, secret, imagePullSecret, data, binaryData, ownerReference, finalizer,
	// claim, record, or the JSON name of a top-level field, such as roleRef. Key names the entry, if the field has any.
	Field, Key string
	Action     Action
}

// String returns one line, such as "+subject User alice", "~label tier" or "-data ca.crt".
func (c Change) String() string {
	sign := "~"
	switch c.Action {
	case Added:
		sign = "+"
	case Removed:
		sign = "-"
	}
	if c.Key == "" {
		return sign + c.Field
	}
	return sign + c.Field + " " + object.Quote(c.Key)
}

// Stats is what a call cost.
type Stats struct {
	// Duration includes the wait for other calls on the object. It is measured only for calls with an observer.
	// With [Concurrency], it leaves out the wait for a free place, and for other results.
	Duration time.Duration
	// Conflicts counts the writes that lost a race. Calls that shared a write each report its conflicts.
	Conflicts int
	// BatchSize is the number of calls that shared the write, this one included; zero if there was no write.
	BatchSize int
}

// Result is what a call did to one object.
type Result struct {
	Operation Operation
	Kind      string
	Key       client.ObjectKey
	// Changes is empty for Deleted. A Skipped or Failed call may have some: it lists what was stored all the same, such as
	// the removal of stale subjects from a binding that could not be written as a whole.
	Changes []Change
	// Err says why the call was Skipped or Failed.
	Err    error
	DryRun bool
	// Released says that the call was to let go of the object, whatever came of that: Sync pruned or revoked it, or the result
	// is from Finalize, EnsureAbsent or a [Collector]. An object that is retained, or that others hold, is not Deleted by that.
	Released bool
	// Kept says that the object is a member by [Set.Keep].
	Kept  bool
	Stats Stats

	stored client.Object // may belong to a cache
}

// Changed reports whether the call changed the object or, in a dry run, would have.
func (r Result) Changed() bool {
	switch r.Operation {
	case Created, Patched, Recreated, Deleted:
		return true
	}
	return len(r.Changes) > 0
}

// Object returns a new copy of the object as the call left it, or nil if there is none or the call did not get to see
// it. After a dry run that is the stored object, without the changes. Kinds with built-in rules come typed.
func (r Result) Object() client.Object {
	if r.stored == nil {
		return nil
	}
	return object.Copy(r.stored)
}

// String returns one line, such as "RoleBinding team-a/backup patched: +subject ServiceAccount team-a/backup". It
// shortens a long list of changes.
func (r Result) String() string {
	const most = 12
	name := object.Name(r.Kind, r.Key)
	line := name + " " + r.Operation.String()
	if r.DryRun {
		line += " (dry run)"
	}
	var details []string
	for _, change := range r.Changes[:min(len(r.Changes), most)] {
		details = append(details, change.String())
	}
	if more := len(r.Changes) - most; more > 0 {
		details = append(details, fmt.Sprintf("and %d more", more))
	}
	if r.Err != nil {
		details = append(details, strings.TrimPrefix(r.Err.Error(), name+": "))
	}
	if len(details) == 0 {
		return line
	}
	return line + ": " + strings.Join(details, ", ")
}

// failure is the error that the call returns.
func (r *Result) failure() error {
	if r.Operation == Failed {
		return r.Err
	}
	return nil
}

// resultOf returns that of a call that has ended.
func resultOf(c *syncer.Call) (r Result) {
	o, reply := &c.Outcome, c.Outcome.Reply()
	r.Operation, r.Key, r.Err, r.stored = operationOf(o), c.Key, o.Err, o.Stored
	r.DryRun = c.Options.DryRun
	r.Released = c.Intent.Removes() && c.Intent != syncer.RemoveSubjects
	r.Kept = !c.Intent.Removes() && c.Intent != syncer.Ensure
	r.Stats = Stats{Duration: o.Took, Conflicts: reply.Conflicts, BatchSize: reply.BatchSize}
	if c.Kind != nil {
		r.Kind = c.Kind.GVK.Kind
	}
	for _, change := range reply.Changes {
		r.Changes = append(r.Changes, Change{Field: change.Field, Key: change.Key, Action: Action(change.Action)})
	}
	return r
}

func operationOf(o *syncer.Outcome) Operation {
	switch {
	case o.Failed():
		return Failed
	case o.Err != nil:
		return Skipped
	}
	switch o.Effect {
	case writer.Created:
		return Created
	case writer.Patched:
		return Patched
	case writer.Recreated:
		return Recreated
	case writer.Deleted:
		return Deleted
	}
	return Unchanged
}

// withSummary adds the results of summary to those of the added members, and joins all failures. Each is there once, although
// members that name one object share theirs.
func withSummary(results []Result, summary syncer.Summary) ([]Result, error) {
	for _, c := range slices.Concat(summary.Kept, summary.Released) {
		results = append(results, resultOf(c))
	}
	failures, seen := summary.Errs, sets.New[error]()
	for i := range results {
		if err := results[i].failure(); err != nil && !seen.Has(err) {
			seen.Insert(err)
			failures = append(failures, err)
		}
	}
	return results, errors.Join(failures...)
}
