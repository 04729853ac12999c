package writer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

func TestOnlyAJobThatTheListedCopyDoesNotSettleIsQueued(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		job    *writer.Job
		effect writer.Effect
		err    error
		writes []string
	}{
		"at rest":   {job: binds("a")},
		"invalid":   {job: binds(""), err: errs.ErrInvalid},
		"a change":  {job: binds("b"), effect: writer.Patched, writes: []string{"patch"}},
		"a delete":  {job: deletes(), effect: writer.Deleted, writes: []string{"delete"}},
		"a dry run": {job: with(binds("b"), func(j *writer.Job) { j.DryRun = true }), effect: writer.Patched},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				outcome := r.do(listing(r.put("a"), test.job))
				require.ErrorIs(r, outcome.Err, test.err)
				assert.Equal(r, test.effect, outcome.Effect)
				assert.Equal(r, test.effect != writer.Unchanged, outcome.Queued)
				assert.Equal(r, test.writes, r.takeWrites())
			})
		})
	}
}

func TestAStopReachesTheCallerFromTheListedCopyAndFromTheWorker(t *testing.T) {
	withRig(t, func(r *rig) {
		ownedBy := func(uid types.UID) *writer.Job {
			owned := target()
			owned.Holder = plan.NewHolder("operator", ownership.Ref{Kind: "Backup", Namespace: "ns", Name: "me", UID: uid}, "none")
			owned.Holder.Version, owned.Holder.ChecksUID, owned.RecordKey = "v1", true, owned.Holder.RecordKey
			return jobOf(&plan.Ensure{Target: owned, Desired: binding("a")})
		}
		require.NoError(r, r.do(ownedBy("earlier")).Err)

		for _, live := range []bool{false, true} {
			outcome := r.do(with(ownedBy("later"), func(j *writer.Job) { j.Live = live }))
			require.Error(r, outcome.Err)
			assert.Equal(r, plan.AtOtherUID, outcome.Stop)
			assert.Equal(r, types.UID("earlier"), outcome.ClaimedUID)
			assert.Equal(r, live, outcome.Queued)
			assert.NotNil(r, outcome.Stored)
		}
	})
}

func TestAStopGoesWithItsErrorAndNotWithThatOfAFailedWrite(t *testing.T) {
	withRig(t, func(r *rig) {
		withheld := &plan.Withheld{Subjects: sets.New(subject.ID{Kind: "User", Name: "waits"}), Err: errors.New("it waits")}
		job := func() *writer.Job {
			return jobOf(&plan.Ensure{Target: target(), Desired: binding("a", "waits"), Withheld: withheld})
		}
		r.put()

		r.onNextWrite(func() error { return apierrors.NewBadRequest("refused") })
		outcome := r.do(job())
		require.ErrorContains(r, outcome.Err, "refused")
		assert.Equal(r, plan.NotStopped, outcome.Stop)

		outcome = r.do(job())
		require.ErrorIs(r, outcome.Err, withheld.Err)
		assert.Equal(r, plan.AtWithheld, outcome.Stop)
		assert.Equal(r, []string{"a"}, r.bound())
	})
}

func vetoed(job *writer.Job, answer error) *writer.Job {
	job.Veto = func(context.Context, client.Object, plan.Decision) error { return answer }
	return job
}

func TestAVetoIsTheAnswerWhereverItIsAsked(t *testing.T) {
	t.Parallel()
	for name, job := range map[string]*writer.Job{
		"at rest":        binds("a"),
		"before a write": binds("b"),
		"on the worker":  with(binds("b"), func(j *writer.Job) { j.Live = true }),
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				stored, denied := r.put("a"), errors.New("denied")
				outcome := r.do(vetoed(job, denied))
				assert.Same(r, denied, outcome.Err)
				assert.True(r, outcome.Vetoed)
				assert.Equal(r, job.Live, outcome.Queued)
				assert.Equal(r, stored.ResourceVersion, outcome.Stored.GetResourceVersion())
				assert.Empty(r, r.takeWrites())

				assert.False(r, r.do(vetoed(job, nil)).Vetoed)
			})
		})
	}
}

func TestAVetoIsAskedAgainAboutWhatALostRaceHasStored(t *testing.T) {
	withRig(t, func(r *rig) {
		listed, job := r.put("a"), binds("b")
		job.Veto = func(_ context.Context, live client.Object, _ plan.Decision) error {
			if live.GetResourceVersion() != listed.ResourceVersion {
				return errors.New("denied")
			}
			return nil
		}
		r.put("a", "theirs")

		outcome := r.do(listing(listed, job))
		assert.True(r, outcome.Vetoed)
		assert.Equal(r, 1, outcome.Conflicts)
		assert.Equal(r, []string{"a", "theirs"}, r.bound())
	})
}
