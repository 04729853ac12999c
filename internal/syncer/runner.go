package syncer

import (
	"context"
	"slices"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/parallel"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/policy"
	"github.com/rbackit/rbackit/internal/writer"
)

// runner takes the steps of one State. It makes every request of the phases, and decides nothing about their order.
type runner struct {
	*Syncer
	// state, roles and owner are nil for the write of a single call.
	state *State
	roles *roleSource
	owner *ownerCheck
	// collector is set for a sweep.
	collector *Collector
	// limit is how many steps are taken at once.
	limit int

	// hasWaited says that a request has gone to the server, so that the cache may have newer objects than its list had.
	hasWaited atomic.Bool

	// outcomes serves one Run after the other, and each goroutine of a Run has one of scratch.
	outcomes []Outcome
	scratch  []plan.Ensure
}

func (sy *Syncer) newRunner(s *State) *runner {
	return &runner{
		Syncer: sy, state: s, limit: max(s.Options.Concurrency, 1),
		roles: &roleSource{writer: sy.writer, options: s.Options, members: s.byKey}, owner: &ownerCheck{},
	}
}

// Run takes steps, and returns how each went. The result serves until the next Run.
func (r *runner) Run(ctx context.Context, steps []Step) []Outcome {
	r.outcomes = slices.Grow(r.outcomes[:0], len(steps))[:len(steps)]
	if workers := min(r.limit, len(steps)); len(r.scratch) < workers {
		r.scratch = make([]plan.Ensure, workers)
	}
	parallel.Each(ctx, r.limit, len(steps), func(ctx context.Context, worker, i int) {
		step := &steps[i]
		options := r.state.Options
		if step.Call != nil {
			options = step.Call.Options
		}
		start := options.Now()
		r.outcomes[i] = r.take(ctx, step, &r.scratch[worker])
		r.outcomes[i].Took = Since(start)
	})
	return r.outcomes
}

func (r *runner) take(ctx context.Context, step *Step, scratch *plan.Ensure) Outcome {
	if step.Err != nil {
		return Outcome{Err: step.Err}
	}
	c := step.Call
	switch step.Action {
	case write, writeUpToNewRules:
		if c.Intent == collect {
			return r.collect(ctx, c)
		}
		if step.Request != nil {
			return r.write(ctx, c, step, step.Request)
		}
		return r.write(ctx, c, step, c.request(scratch))
	case revokeAfterFailure, takeOverWithheld, retainAfterFailure, dropDeniedSubjects, narrow, narrowToOperator, checkKept:
		return r.write(ctx, c, step, step.Request)
	case readAhead, readStored:
		return r.read(ctx, c, false)
	case readUser:
		return r.read(ctx, c, true)
	case readInput:
		return r.readInput(ctx, c)
	case awaitCRD:
		return r.awaitCRD(ctx, c)
	case judgeAhead, judgeStored:
		return r.judge(ctx, step)
	case checkOwnerUID:
		return r.checkOwnerUIDs(ctx)
	case addFinalizer, tryFinalizer, checkFinalizer, removeFinalizer:
		return Outcome{Err: r.takeFinalizerStep(ctx, step.Action)}
	case identifyOperator:
		return Outcome{reply: &Reply{Operator: r.Client.Self(ctx)}}
	}
	return Outcome{} // keep and awaitFinalizer
}

// listed returns the version of the Call's object that saves a first read, or nil.
func (r *runner) listed(c *Call) client.Object {
	if c.Intent.releases() {
		return c.seenWhole()
	}
	if c.found == foundInCache && !r.hasWaited.Load() {
		return c.seen
	}
	return nil
}

// read reads the whole of the Call's object, also if the call has only its metadata.
func (r *runner) read(ctx context.Context, c *Call, live bool) Outcome {
	job := writer.Job{Kind: c.Kind.WithBody(), Key: c.Key, Live: true, Reads: &c.Options.Reads}
	if job.Kind == c.Kind && !live {
		job.Listed, job.Live = r.listed(c), c.Live
	}
	stored, err := r.writer.Get(ctx, &job)
	return Outcome{Stored: stored, Absent: stored == nil && err == nil, Err: err}
}

func (r *runner) judge(ctx context.Context, step *Step) (o Outcome) {
	question := r.questionAbout(step.Call)
	question.Kind = question.Kind.Whole()
	if step.Action == judgeStored {
		question.Desired = nil
	}
	o.Verdict, o.Err = policy.Evaluate(ctx, &question, step.Object)
	return o
}

func (r *runner) questionAbout(c *Call) policy.Question {
	o := c.Options
	q := policy.Question{
		Policies: o.Policies, Owner: o.Owner, Kind: c.Kind, Key: c.Key, Desired: c.Desired, MetadataOnly: o.MetadataOnly,
		Roles: r.roles, Client: r.Client, Reads: &o.Reads,
	}
	if r.roles == nil {
		q.Roles = &roleSource{writer: r.writer, options: o}
	}
	if c.Holder != nil {
		q.RecordKey = c.Holder.RecordKey
	}
	return q
}
