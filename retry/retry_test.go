package retry_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rbackit/rbackit/retry"
)

func conflict() error { return apierrors.NewConflict(schema.GroupResource{}, "x", errors.New("stale")) }

// pauses runs a policy against endless conflicts, on synctest's clock.
func pauses(t *testing.T, policy retry.Policy) (list []time.Duration, err error) {
	synctest.Test(t, func(t *testing.T) {
		last := time.Now()
		err = policy.Do(t.Context(), func(_ context.Context, attempt int) error {
			assert.Equal(t, len(list)+1, attempt)
			list, last = append(list, time.Since(last)), time.Now()
			return conflict()
		})
	})
	return list, err
}

func TestTheFirstRetryIsImmediateAndLaterOnesBackOff(t *testing.T) {
	list, err := pauses(t, retry.Policy{Attempts: 80, Base: time.Second, Max: 5 * time.Second})
	assert.True(t, apierrors.IsConflict(err))
	assert.ErrorContains(t, err, "80 attempts")
	require.Len(t, list, 80)
	for i, pause := range list {
		longest := []time.Duration{0, 0, 1, 2, 4, 5}[min(i, 5)] * time.Second
		assert.True(t, longest/2 <= pause && pause <= longest, "pause %d is %v", i, pause)
	}
	assert.NotEqual(t, list[10:20], list[20:30], "there is jitter")
}

func TestZeroNegativeAndHugeFieldsAreSafe(t *testing.T) {
	for _, policy := range []retry.Policy{{}, {Attempts: -1, Base: -1, Max: -1}, {Base: math.MaxInt64}, {Base: 1, Max: 1}} {
		list, _ := pauses(t, policy)
		assert.Len(t, list, 12)
	}
	assert.Error(t, retry.Policy{}.Do(t.Context(), nil))
}

func TestOnlyRetriableErrorsAreRetried(t *testing.T) {
	exists, other := fmt.Errorf("wrapped: %w", apierrors.NewAlreadyExists(schema.GroupResource{}, "x")), errors.New("other")
	always := retry.Policy{Retriable: func(error) bool { return true }}
	for _, test := range []struct {
		do      func(context.Context, func(context.Context, int) error) error
		err     error
		retried bool
	}{
		{retry.Policy{}.Do, conflict(), true}, {retry.Policy{}.Do, exists, true}, {retry.Policy{}.Do, other, false},
		{retry.OnConflict, conflict(), true}, {retry.OnConflict, exists, false}, {always.Do, other, true},
	} {
		err := test.do(t.Context(), func(_ context.Context, attempt int) error { return []error{test.err, nil}[attempt-1] })
		if test.retried {
			assert.NoError(t, err)
		} else {
			assert.Equal(t, test.err, err)
		}
	}
}

func TestItStopsWhenTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		attempts := 0
		try := func(context.Context, int) error { attempts++; return conflict() }
		err := retry.Policy{Base: time.Hour, Max: time.Hour}.Do(ctx, try)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.True(t, apierrors.IsConflict(err))
		assert.ErrorIs(t, retry.OnConflict(ctx, try), context.DeadlineExceeded)
		assert.Equal(t, 2, attempts)
	})
}

func ExampleOnConflict() {
	err := retry.OnConflict(context.Background(), func(_ context.Context, attempt int) error {
		fmt.Println("read, change, write: attempt", attempt)
		if attempt == 1 {
			return conflict()
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// read, change, write: attempt 1
	// read, change, write: attempt 2
	// <nil>
}
