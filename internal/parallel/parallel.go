// Package parallel spreads independent work over a few goroutines. Unlike client-go's workqueue.ParallelizeUntil it does
// all of the work after its context has ended, and hands a panic on to the caller, where controller-runtime recovers it.
package parallel

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Work does item i. worker is less than the limit given to Each, and no two items have the same one at once.
type Work func(ctx context.Context, worker, i int)

// Each does the items from 0 to n-1, which start in that order, up to limit at once. With a limit below two, or a single
// item, it starts no goroutine.
//
// If an item panics or calls runtime.Goexit, the running ones are cancelled and no more are started. Once none runs, the
// caller's goroutine ends in the same way.
func Each(ctx context.Context, limit, n int, work Work) {
	workers := min(limit, n)
	if workers < 2 {
		for i := range n {
			work(ctx, 0, i)
		}
		return
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var next atomic.Int64
	var aborted atomic.Pointer[abort]
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			returned := false
			defer func() {
				if !returned {
					aborted.CompareAndSwap(nil, &abort{cause: recover(), stack: debug.Stack()})
					cancel()
				}
			}()
			for i := int(next.Add(1)) - 1; i < n && aborted.Load() == nil; i = int(next.Add(1)) - 1 {
				work(ctx, worker, i)
			}
			returned = true
		})
	}
	running.Wait()
	if a := aborted.Load(); a != nil {
		a.repeat(ctx)
	}
}

// abort is how an item has ended without returning. Its cause is nil for runtime.Goexit.
type abort struct {
	cause any
	stack []byte
}

func (a *abort) repeat(ctx context.Context) {
	if a.cause == nil {
		runtime.Goexit()
	}
	log.FromContext(ctx).Error(fmt.Errorf("%v", a.cause), "A concurrent call panicked", "stack", string(a.stack))
	panic(a.cause)
}
