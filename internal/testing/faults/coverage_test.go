package faults_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rbackit/rbackit/ensure"
)

// coverage counts what calls have done, to show whether the rules had anything to judge. Which call meets a fault differs
// from run to run, so the keepers' counts are only logged, and the deployers, stewards and launchers get further runs
// until they have taken each path.
type coverage struct {
	mu     sync.Mutex
	events map[string]int
}

func (c *coverage) add(event string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.events == nil {
		c.events = map[string]int{}
	}
	c.events[event]++
}

func (c *coverage) noteTurn(t *turn) {
	if t.dry {
		return
	}
	if t.owner.GetDeletionTimestamp() != nil {
		c.note("Finalize", t.results)
		return
	}
	c.note("Sync", t.results)
	for _, result := range t.results {
		desired := t.desired[place{result.Kind, result.Key.Name}]
		if desired == nil || result.Err != nil {
			continue
		}
		for _, key := range generatedKeys() {
			if offered := dataOf(desired)[key]; offered != nil && bytes.Equal(offered, dataOf(result.Object())[key]) {
				c.add("generated values won")
			} else if offered != nil {
				c.add("generated values lost")
			}
		}
		if slices.Contains(result.Changes, ensure.Change{Field: "claim", Action: ensure.Removed}) {
			c.add("taken over from a former manager")
		}
	}
}

func (c *coverage) note(by string, results []ensure.Result) {
	for _, result := range results {
		switch {
		case result.Operation == ensure.Deleted && strings.Contains(result.Key.Name, "leftover"):
			c.add("leftovers pruned")
		case result.Operation == ensure.Deleted:
			c.add("deleted by " + by)
		case slices.Contains(result.Changes, ensure.Change{Field: "annotation", Key: retainedAnnotation, Action: ensure.Added}):
			c.add("retained by " + by)
		case slices.Contains(result.Changes, ensure.Change{Field: "annotation", Key: retainedAnnotation, Action: ensure.Removed}):
			c.add("retained and wanted again")
		}
	}
}

func (c *coverage) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var counts []string
	for _, event := range slices.Sorted(maps.Keys(c.events)) {
		counts = append(counts, fmt.Sprint(c.events[event], " ", event))
	}
	return strings.Join(counts, ", ")
}
