package main

import (
	"context"
	"fmt"
)

const (
	scaleRounds = 3
	scaleFactor = 10
)

// footprint is what rbackit takes for a Set of one size, in each round.
type footprint struct {
	members     float64
	first, rest passes
	// heap is what the first Sync adds to the live heap: the cached objects, and what the Ensurer remembers.
	heap []float64
}

func measureScale(ctx context.Context, c *cluster) error {
	printHeader("For each member", "Members", "First Sync", "Allocated", "Heap kept", "At rest", "Allocated", "Requests at rest")
	for _, s := range []shape{rbacShape(), deploymentShape()} {
		var small, large footprint
		for range scaleRounds {
			if err := small.addRound(ctx, c, s, setSize); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			if err := large.addRound(ctx, c, s, scaleFactor*setSize); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		small.print(s.name)
		large.print(s.name)
		printGrowth(&small, &large)
	}
	return nil
}

func (f *footprint) addRound(ctx context.Context, c *cluster, s shape, n int) error {
	o, err := c.newOperator(ctx, rbackitPeer(concurrency), s, n)
	if err != nil {
		return err
	}
	defer o.stop()
	before := liveHeap()
	first, err := o.timeChange(ctx, o.calls.sync, o.desired)
	if err != nil {
		return err
	}
	heap := liveHeap() - before
	rest, err := o.timeAtRest(ctx, restTime)
	if err != nil {
		return err
	}
	f.members = float64(len(o.desired))
	f.first, f.rest, f.heap = append(f.first, first), append(f.rest, rest), append(f.heap, heap)
	return nil
}

func (f *footprint) print(name string) {
	timeEach := func(seconds float64) string { return duration(seconds / f.members) }
	memoryEach := func(bytes float64) string { return rounded(bytes/f.members/1e3) + " kB" }
	first, rest := f.first.median(), f.rest.median()
	printRow(name, fmt.Sprint(f.members), timeEach(first.seconds), memoryEach(first.allocated), memoryEach(median(f.heap)),
		timeEach(rest.seconds), memoryEach(rest.allocated), fmt.Sprintf("%.4g", rest.requests/f.members))
}

// printGrowth prints what a member of the large Set takes, as a multiple of one of the small.
func printGrowth(small, large *footprint) {
	growth := func(from, to float64) string { return rounded(to/from/scaleFactor) + "×" }
	timeAndMemory := func(from, to pass) (string, string) {
		return growth(from.seconds, to.seconds), growth(from.allocated, to.allocated)
	}
	firstTime, firstMemory := timeAndMemory(small.first.median(), large.first.median())
	restingTime, restingMemory := timeAndMemory(small.rest.median(), large.rest.median())
	printRow("… ratio", fmt.Sprint(scaleFactor, "×"), firstTime, firstMemory, growth(median(small.heap), median(large.heap)), restingTime, restingMemory, "")
}
