package writer_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/retry"
)

// live keeps a job from being settled by the stored object, which the write in progress has yet to change.
func live(job *writer.Job) *writer.Job {
	job.Live = true
	return job
}

func TestJobsThatArriveDuringAWriteShareAsFewWritesAsTheyCan(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		jobs   []*writer.Job
		writes []string
		bound  []string
		// failed is the index of the job that fails, or -1.
		failed int
	}{
		"additions": {
			[]*writer.Job{binds("a"), binds("b"), binds("c")}, []string{"patch"}, []string{"first", "a", "b", "c"}, -1,
		},
		"a removal builds on an addition": {
			[]*writer.Job{binds("a", "b"), unbinds("a")}, []string{"patch"}, []string{"first", "b"}, -1,
		},
		"jobs that cancel out": {
			[]*writer.Job{binds("a"), unbinds("a")}, nil, []string{"first"}, -1,
		},
		"a delete runs alone": {
			[]*writer.Job{binds("a"), deletes(), binds("b")}, []string{"patch", "delete", "create"}, []string{"b"}, -1,
		},
		"another retry policy": {
			[]*writer.Job{binds("a"), with(binds("b"), func(j *writer.Job) { j.Retry = &retry.Policy{Attempts: 1} })},
			[]string{"patch", "patch"}, []string{"first", "a", "b"}, -1,
		},
		"a vetoed job is left out": {
			[]*writer.Job{binds("a"), vetoed(binds("b"), errors.New("denied")), binds("c")}, []string{"patch"}, []string{"first", "a", "c"}, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				release := r.occupyWorker()
				var outcomes []<-chan writer.Outcome
				for _, job := range test.jobs {
					outcomes = append(outcomes, r.start(r.Context(), live(job)))
				}
				release()
				for i, outcome := range outcomes {
					err := (<-outcome).Err
					assert.Equal(r, i == test.failed, err != nil, "job %d: %v", i, err)
				}
				assert.Equal(r, test.writes, r.takeWrites())
				assert.Equal(r, test.bound, r.bound())
			})
		})
	}
}

func TestEachJobOfABatchIsToldOnlyItsOwnChange(t *testing.T) {
	withRig(t, func(r *rig) {
		release := r.occupyWorker()
		adds, repeats := r.start(r.Context(), binds("a")), r.start(r.Context(), binds("a"))
		release()

		added, repeated := <-adds, <-repeats
		assert.Equal(r, writer.Patched, added.Effect)
		assert.Len(r, added.Changes, 1)
		assert.Equal(r, 2, added.BatchSize)
		assert.Equal(r, writer.Unchanged, repeated.Effect)
		assert.Empty(r, repeated.Changes)
	})
}

func TestAfterARefusedBatchEachJobIsTriedAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		release := r.occupyWorker()
		bad, good := r.start(r.Context(), binds("bad")), r.start(r.Context(), binds("good"))
		refusals := 2 // the batch, and its first job
		r.onWrite(func(string) error {
			if refusals--; refusals >= 0 {
				return apierrors.NewBadRequest("refused")
			}
			return nil
		})
		release()

		assert.True(r, apierrors.IsBadRequest((<-bad).Err))
		require.NoError(r, (<-good).Err)
		assert.Equal(r, []string{"first", "good"}, r.bound())
	})
}

func TestALostRaceIsPlannedAgainUntilTheRetryPolicyEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put("old")
		r.onNextWrite(func() error {
			r.put("theirs")
			return nil
		})
		outcome := r.do(binds("ours"))
		require.NoError(r, outcome.Err)
		assert.Equal(r, 1, outcome.Conflicts)
		assert.Equal(r, []string{"theirs", "ours"}, r.bound())

		r.onWrite(func(string) error {
			r.put("theirs")
			return nil
		})
		outcome = r.do(with(binds("more"), func(j *writer.Job) { j.Retry = &retry.Policy{Attempts: 3} }))
		assert.True(r, errs.IsRace(outcome.Err), outcome.Err)
		assert.Equal(r, 3, outcome.Conflicts)
	})
}

func TestACallerThatLeavesTheQueueWritesNothingAndHoldsUpNobody(t *testing.T) {
	withRig(t, func(r *rig) {
		release := r.occupyWorker()
		ctx, cancel := context.WithCancel(r.Context())
		leaves, stays := r.start(ctx, binds("leaves")), r.start(r.Context(), binds("stays"))
		cancel()
		require.ErrorIs(r, (<-leaves).Err, context.Canceled)
		release()

		require.NoError(r, (<-stays).Err)
		assert.Equal(r, []string{"first", "stays"}, r.bound())
	})
}

func TestAQueuedJobSharesNoMemoryWithItsCaller(t *testing.T) {
	withRig(t, func(r *rig) {
		release := r.occupyWorker()
		desired := binding("a")
		request := &plan.Ensure{Target: target(), Desired: desired}
		outcome := r.start(r.Context(), jobOf(request))
		desired.Subjects[0].Name, *request = "changed", plan.Ensure{}
		release()

		require.NoError(r, (<-outcome).Err)
		assert.Equal(r, []string{"first", "a"}, r.bound())
	})
}

func TestACallerCannotLeaveBetweenTheDeleteAndTheCreateOfARecreate(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put("a")
		desired := binding("b")
		desired.RoleRef.Name = "edit"
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		proceed := make(chan struct{})
		r.onNextWrite(func() error {
			<-proceed
			return nil
		})
		outcome := r.start(ctx, jobOf(&plan.Ensure{Target: target(), Desired: desired, Recreate: true}))
		cancel()
		synctest.Wait()
		assert.Empty(r, outcome)
		close(proceed)

		assert.Equal(r, writer.Recreated, (<-outcome).Effect)
		assert.Equal(r, []string{"b"}, r.bound())
	})
}

func TestAPanicInTheClientFailsItsJobAndNoLaterOne(t *testing.T) {
	withRig(t, func(r *rig) {
		r.onNextWrite(func() error { panic("oops") })
		require.ErrorContains(r, r.do(binds("a")).Err, "oops")
		assert.Equal(r, writer.Created, r.do(binds("a")).Effect)
	})
}
