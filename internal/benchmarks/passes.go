package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pass is what one call on a whole Set took. The bytes allocated are the process's, so the cache's are among them.
type pass struct {
	seconds, allocated, requests float64
}

// passes has one pass for each round.
type passes []pass

// median takes the median time and memory, but the most requests, so that 0 means none in any round.
func (ps passes) median() pass {
	var seconds, allocated []float64
	var requests float64
	for _, p := range ps {
		seconds = append(seconds, p.seconds)
		allocated = append(allocated, p.allocated)
		requests = max(requests, p.requests)
	}
	return pass{median(seconds), median(allocated), requests}
}

// timePass returns the mean of as many calls as it takes to fill atLeast, and at least one.
func (o *operator) timePass(ctx context.Context, call func(context.Context) error, atLeast time.Duration) (pass, error) {
	var before, after runtime.MemStats
	o.log.Take()
	runtime.GC() // nobody pays for the garbage of the peer before
	runtime.ReadMemStats(&before)
	count, start := 0.0, time.Now()
	for count == 0 || time.Since(start) < atLeast {
		if err := call(ctx); err != nil {
			return pass{}, err
		}
		count++
	}
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	return pass{took.Seconds() / count, float64(after.TotalAlloc-before.TotalAlloc) / count, float64(len(o.log.Take())) / count}, nil
}

// timeChange times one call, which must leave exactly want.
func (o *operator) timeChange(ctx context.Context, call func(context.Context) error, want []client.Object) (pass, error) {
	p, err := o.timePass(ctx, call, 0)
	if err == nil {
		_, err = o.verify(ctx, want)
	}
	if err != nil {
		return p, fmt.Errorf("%s: %w", o.peer.name, err)
	}
	return p, nil
}

// timeAtRest times syncs of a Set that is complete, which must leave each member at its resourceVersion.
func (o *operator) timeAtRest(ctx context.Context, atLeast time.Duration) (pass, error) {
	before, err := o.verify(ctx, o.desired)
	if err != nil {
		return pass{}, err
	}
	p, err := o.timePass(ctx, o.calls.sync, atLeast)
	if err != nil {
		return p, err
	}
	after, err := o.list(ctx, o.cluster.admin)
	if err == nil && !after.sameVersions(before) {
		err = errors.New("it changed a member that was at rest")
	}
	return p, err
}
