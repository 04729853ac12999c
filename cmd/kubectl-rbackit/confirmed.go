package main

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/syncer"
)

// releaseObjects hands the confirmed steps that write to the library, which takes them in the order of a Finalize. The finalizer is
// left to freeOwner.
func releaseObjects(ctx context.Context, pl *planner, p *releasePlan, covered []*kinds.Kind) error {
	run := &confirmedRun{planner: pl, outcome: p.Outcome, steps: map[ref]*step{}, begun: sets.New[*step]()}
	var releases []*syncer.Call
	for _, k := range covered {
		options := &syncer.Options{
			Reads: kube.Reads{Live: withoutManagedFields{pl.cluster.client}}, Reporter: run,
			Confirm: func(ctx context.Context, live client.Object, d plan.Decision) error {
				return run.confirm(ctx, k, live, d)
			},
		}
		for i := range p.Items {
			if s := &p.Items[i]; s.writes() && s.Object.groupKind() == k.ID.Value() && run.steps[s.Object] == nil {
				run.steps[s.Object] = s
				releases = append(releases, &syncer.Call{Kind: k, Key: s.Object.key(), Options: options})
			}
		}
	}

	syncer.New(kube.New(pl.cluster.client, p.Manager), false).Release(ctx, pl.holder, releases)
	if len(p.Outcome.Failures) > 0 {
		return fmt.Errorf("%s still holds objects whose release failed: mend the causes, and make a new plan", pl.owner)
	}
	return ctx.Err()
}

// confirmedRun holds the releases to their plan, and notes how they went. They are made one at a time.
type confirmedRun struct {
	planner *planner
	outcome *outcome
	// steps are those that write, and begun holds those that have come to their write.
	steps map[ref]*step
	begun sets.Set[*step]
}

// confirm is asked about each decision that the library makes on the object of a step. After a conflict it decides anew: if the
// last other sharer has left meanwhile, a confirmed Detach becomes a Delete. Every write is locked to the version that it was
// decided on, so nothing can slip in after this check.
func (r *confirmedRun) confirm(ctx context.Context, k *kinds.Kind, live client.Object, d plan.Decision) error {
	if live == nil {
		return nil
	}
	now := r.planner.stepFor(k, live)
	planned := r.steps[now.Object]
	if planned == nil || planned.fingerprint() != now.fingerprint() {
		return errors.New("it has changed since the plan was made, and is left alone")
	}
	if d.Op == plan.None {
		return nil
	}
	// The library reports a whole stage at once, which may take minutes.
	r.begun.Insert(planned)
	r.planner.cluster.progress.show(fmt.Sprintf("Released %d of %d objects", len(r.begun)-1, len(r.steps)))
	_, err := r.planner.checkOwner(ctx) // a restore may bring the owner back during a long release
	return err
}

// Report implements syncer.Reporter.
func (r *confirmedRun) Report(ctx context.Context, c *syncer.Call) {
	if err := c.Outcome.Err; err == nil {
		r.outcome.Released++
	} else if ctx.Err() == nil {
		r.outcome.Failures = append(r.outcome.Failures, describeFailure(c.Kind.GVK.Kind, c.Key, err))
	}
}

// withoutManagedFields saves memory: every binding is kept until the release ends.
type withoutManagedFields struct{ client.Reader }

// Get implements client.Reader.
func (r withoutManagedFields) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	err := r.Reader.Get(ctx, key, obj, opts...)
	obj.SetManagedFields(nil)
	return err
}
