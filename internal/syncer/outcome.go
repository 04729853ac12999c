package syncer

import (
	"cmp"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
	"github.com/rbackit/rbackit/internal/writer"
)

// Outcome is how a Step went, or all the steps of a Call together.
type Outcome struct {
	// Stored is the object as it was left: nil if there is none, or if it was not seen. It may belong to a cache.
	Stored client.Object
	// Err says why it failed or, with Skip, stood back. It may have had an Effect all the same.
	Err  error
	Took time.Duration
	// reply is nil if the cache has settled it, as for every member of a Set at rest.
	reply *Reply

	Effect writer.Effect
	Skip   bool
	// Absent says that no object was found, and none was left.
	Absent bool
	// Stop is set if the plan has stopped short, and Verdict if Err is the answer of this object's own policies.
	Stop    plan.Stop
	Verdict policy.Verdict
	// StaleOwner says that the caller's copy is of an owner that has been replaced by another of that name.
	StaleOwner bool
}

// Reply is what only the API server can tell.
type Reply struct {
	Changes []fields.Change
	// Conflicts counts the lost races, and BatchSize the calls that shared the write.
	Conflicts, BatchSize int
	// Substitutes are the subjects that admission has put, or would put, in place of the wanted ones.
	Substitutes []rbacv1.Subject
	// Operator is who the server takes the operator for.
	Operator *authenticationv1.UserInfo
}

// Reply returns the zero value if the server was not asked.
func (o *Outcome) Reply() Reply {
	if o.reply == nil {
		return Reply{}
	}
	return *o.reply
}

// Failed reports whether the caller gets an error.
func (o *Outcome) Failed() bool { return o.Err != nil && !o.Skip }

func (o *Outcome) changed() bool { return o.Effect != writer.Unchanged || len(o.Reply().Changes) > 0 }

func outcomeOf(w *writer.Outcome) Outcome {
	o := Outcome{Stored: w.Stored, Err: w.Err, Effect: w.Effect, Skip: w.Skip, Absent: w.Absent, Stop: w.Stop}
	if w.Queued {
		o.reply = &Reply{Changes: w.Changes, Conflicts: w.Conflicts, BatchSize: w.BatchSize, Substitutes: w.Substitutes}
	}
	return o
}

// addWrite counts what a further write has stored as part of o.
func (o *Outcome) addWrite(further *Outcome) {
	o.Stored = cmp.Or(further.Stored, o.Stored)
	if further.reply == nil {
		return
	}
	sum := o.Reply()
	sum.Changes = fields.Combine(sum.Changes, further.reply.Changes)
	sum.Conflicts += further.reply.Conflicts
	sum.BatchSize = max(sum.BatchSize, further.reply.BatchSize)
	o.reply = &sum
}

// followedBy returns the Outcome of a Call's own write, with what o has stored ahead of that.
func (o *Outcome) followedBy(own *Outcome) Outcome {
	sum := *own
	sum.Took = o.Took
	if ahead := o.Reply(); len(ahead.Changes) > 0 {
		reply := own.Reply()
		reply.Changes = fields.Combine(ahead.Changes, reply.Changes)
		reply.BatchSize = max(ahead.BatchSize, reply.BatchSize)
		sum.Effect, sum.reply = cmp.Or(own.Effect, writer.Patched), &reply
	}
	return sum
}

// conclude words the error of c for its user. A member that is terminating, or whose namespace is, is skipped: that passes by
// itself, and the rest of its Set is fine.
func (o *Outcome) conclude(c *Call) {
	if o.Err == nil {
		return
	}
	o.Err = c.explain(o.Err)
	isMember := c.inSet() && !c.Intent.Removes()
	if isMember && o.Verdict == policy.Allowed && errors.Is(o.Err, errs.ErrTerminating) {
		o.Skip = true
	}
}
