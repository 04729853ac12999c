package writer_test

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/writer"
)

func TestACopyFromBeforeAnOwnWriteSettlesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		before := r.put("a")
		require.Equal(r, writer.Patched, r.do(unbinds("a")).Effect)

		assert.Equal(r, writer.Patched, r.do(listing(before, binds("a"))).Effect)
		assert.False(r, r.do(listing(r.stored(), binds("a"))).Queued, "a current copy does")
	})
}

func TestNoCopySettlesAJobWhileAWriteMayStillLand(t *testing.T) {
	withRig(t, func(r *rig) {
		current := r.put("a")
		r.onNextWrite(func() error { return io.ErrUnexpectedEOF })
		require.Error(r, r.do(unbinds("a")).Err)

		assert.True(r, r.do(listing(current, binds("a"))).Queued)
	})
}

func TestAWrittenObjectIsTaggedUntilItIsReleasedOrCachesHaveHadTime(t *testing.T) {
	withRig(t, func(r *rig) {
		tag, key := writer.Tag{Group: "owner", Member: "scope"}, []kinds.Key{kinds.RoleBinding.KeyOf(target().Key)}
		tagged := func(tag writer.Tag) []kinds.Key { return slices.Collect(r.writer.Tagged(tag)) }

		r.do(with(binds("a"), func(j *writer.Job) { j.Tag, j.DryRun = tag, true }))
		assert.Empty(r, tagged(tag), "a dry run")

		r.do(with(binds("a"), func(j *writer.Job) { j.Tag = tag }))
		assert.Equal(r, key, tagged(tag))
		assert.Equal(r, key, tagged(writer.Tag{Group: "owner"}))
		assert.Empty(r, tagged(writer.Tag{Group: "owner", Member: "other"}))

		r.do(with(unbinds("a"), func(j *writer.Job) { j.Tag, j.Untag = tag, true }))
		assert.Empty(r, tagged(tag), "released")

		r.do(with(binds("a"), func(j *writer.Job) { j.Tag = tag }))
		time.Sleep(6 * time.Minute)
		assert.Empty(r, tagged(tag), "expired")
	})
}

func TestAChangeThatKeepsBeingUndoneWaitsButARevocationNeverDoes(t *testing.T) {
	withRig(t, func(r *rig) {
		undoAndRedo := func() writer.Outcome {
			r.put()
			return r.do(binds("a"))
		}
		for range 10 {
			require.Equal(r, writer.Patched, undoAndRedo().Effect)
		}
		r.takeWrites()
		require.ErrorIs(r, undoAndRedo().Err, errs.ErrContested)
		assert.Empty(r, r.takeWrites())
		time.Sleep(time.Second)
		assert.Equal(r, writer.Patched, undoAndRedo().Effect)

		for range 20 {
			r.put("a")
			require.Equal(r, writer.Patched, r.do(unbinds("a")).Effect)
		}
	})
}
