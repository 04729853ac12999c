package writer

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/retry"
)

// Job is a Request on one object, and how to carry it out.
type Job struct {
	Kind    *kinds.Kind
	Key     client.ObjectKey
	Request plan.Request
	// Procedure is nil unless the Request takes more than one plan and one write.
	Procedure Procedure
	// Listed is the object as the caller has just seen it, which saves the first read. It may be nil.
	Listed client.Object
	// Live keeps the job from the cache: Listed, if there is one, is from the API server.
	Live bool
	// Veto may be nil.
	Veto Veto

	Reads *kube.Reads
	// Retry is nil for the default policy.
	Retry  *retry.Policy
	DryRun bool

	// Tag lists the object for Writer.Tagged, or with Untag takes it off that list. It may be zero.
	Tag   Tag
	Untag bool
}

// Veto is asked about each plan of a job, with the object that it was made on. An error is then the job's answer, as it is.
// Like a plan it runs on the object's worker too, but never after the caller has left.
type Veto func(ctx context.Context, live client.Object, d plan.Decision) error

func (j *Job) decide(live client.Object) plan.Decision {
	if j.Procedure != nil {
		return j.Procedure.Decide(j.Request, live)
	}
	return plan.Decide(j.Request, live)
}

func (j *Job) veto(ctx context.Context, live client.Object, d *plan.Decision) error {
	if j.Veto == nil {
		return nil
	}
	return j.Veto(ctx, live, *d)
}

// Tag names a list of recently written objects, which a cache may not show yet. An object under a Tag with a Member is
// also under the Tag of its Group alone.
type Tag struct{ Group, Member string }

func (t Tag) String() string {
	if t.Member == "" {
		return t.Group
	}
	return t.Group + "=" + t.Member
}

func (j *Job) key() kinds.Key { return j.Kind.KeyOf(j.Key) }

func (j *Job) retryPolicy() retry.Policy {
	if j.Retry == nil {
		return retry.Policy{}
	}
	return *j.Retry
}

// canBatchWith reports whether j can share the write of an earlier job on its object.
func (j *Job) canBatchWith(other *Job) bool {
	if j.Procedure != nil || !j.Kind.SameForm(other.Kind) {
		return false
	}
	a, b := j.retryPolicy(), other.retryPolicy()
	sameLimits := a.Attempts == b.Attempts && a.Base == b.Base && a.Max == b.Max
	hasFunction := a.Retriable != nil || b.Retriable != nil // functions cannot be compared
	return j.Retry == other.Retry || sameLimits && !hasFunction
}

// Effect is what a job did to its object or, in a dry run, would have.
type Effect uint8

// The effects.
const (
	Unchanged Effect = iota
	Created
	Patched
	Recreated
	Deleted
)

// Outcome is how a Job went.
type Outcome struct {
	Effect  Effect
	Changes []fields.Change
	// Stored is the object as the job left it: nil if there is none, or if it was not seen. It may belong to a cache.
	Stored client.Object
	// Absent says that the job found no object, and left none.
	Absent bool
	// Substitutes are the subjects that admission has put, or would put, in place of the job's.
	Substitutes []rbacv1.Subject
	// BaseVersion is the resourceVersion that the write was made on, if there was one.
	BaseVersion string

	// Err says why the job failed or, with Skip, stood back. It may have had an Effect all the same.
	Err  error
	Skip bool
	// Stop and ClaimedUID are those of the Decision, if Err is.
	Stop       plan.Stop
	ClaimedUID types.UID
	// Vetoed says that Err is the answer of the job's Veto.
	Vetoed bool
	// Queued says that the listed or cached copy did not settle the job, so that it went to a worker. A dry run's counts too.
	Queued bool

	// Conflicts counts the lost races, and BatchSize the jobs that shared the write.
	Conflicts, BatchSize int
}
