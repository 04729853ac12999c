package parallel_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rbackit/rbackit/internal/parallel"
)

func TestEachItemIsDoneOnceAlsoAfterTheContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, limit := range []int{0, 1, 3, 200} {
		done := make([]atomic.Int64, 100)
		parallel.Each(ctx, limit, len(done), func(_ context.Context, worker, i int) {
			assert.Less(t, worker, max(limit, 1))
			done[i].Add(1)
		})
		for i := range done {
			assert.EqualValues(t, 1, done[i].Load())
		}
	}
}

func TestAnItemThatDoesNotReturnEndsTheCallerOnceTheOthersAreCancelled(t *testing.T) {
	for name, test := range map[string]struct {
		abort func()
		want  string
	}{"a panic": {func() { panic("boom") }, "boom"}, "Goexit": {runtime.Goexit, ""}} {
		t.Run(name, func(t *testing.T) {
			var together, caller sync.WaitGroup
			var started, cancelled atomic.Int64
			together.Add(3)
			caller.Go(func() {
				defer func() {
					cause, _ := recover().(string)
					assert.Equal(t, test.want, cause)
					assert.EqualValues(t, 2, cancelled.Load())
				}()
				parallel.Each(t.Context(), 3, 10, func(ctx context.Context, _, i int) {
					started.Add(1)
					together.Done()
					together.Wait()
					if i == 1 {
						test.abort()
					}
					<-ctx.Done()
					cancelled.Add(1)
				})
				t.Error("Each has returned")
			})
			caller.Wait()
			assert.EqualValues(t, 3, started.Load())
		})
	}
}
