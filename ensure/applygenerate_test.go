package ensure_test

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// generator makes valid objects of one kind. testdata/choices/kinds.yaml describes the format of its choices.
type generator struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// GroupNames has the name of the group at each path, and groups has the group itself.
	GroupNames map[string]string `json:"groups"`
	groups     map[string]slotGroup
}

type slotGroup struct {
	Base  fragment                       `json:"base"`
	Slots map[string]map[string]fragment `json:"slots"`
	Never []map[string][]string          `json:"never"`
}

// fragment is a part of an object. Its whole numbers are int64, as in an Unstructured.
type fragment map[string]any

func (f *fragment) UnmarshalJSON(text []byte) error {
	return utilyaml.Unmarshal(text, (*map[string]any)(f))
}

// picks has the alternative of each slot that is not unset.
type picks map[string]string

const unsetSlot = "unset"

func readGenerators(t *testing.T) []generator {
	read := func(path string, into any) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, utilyaml.UnmarshalStrict(text, into), path)
	}
	files, err := filepath.Glob("testdata/choices/*.groups.yaml")
	require.NoError(t, err)
	groups := map[string]slotGroup{}
	for _, file := range files {
		read(file, &groups)
	}
	var generators []generator
	read("testdata/choices/kinds.yaml", &generators)
	for i, g := range generators {
		generators[i].groups = map[string]slotGroup{}
		for path, name := range g.GroupNames {
			require.Contains(t, groups, name)
			generators[i].groups[path] = groups[name]
		}
	}
	return generators
}

func keysInOrder[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func anyOf[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// draw picks for every slot. It leaves many unset, since that is where the server fills in a default.
func (g generator) draw(random *rand.Rand) picks {
	for {
		drawn := picks{}
		for _, path := range keysInOrder(g.groups) {
			slots := g.groups[path].Slots
			for _, slot := range keysInOrder(slots) {
				if random.IntN(5) >= 2 {
					drawn[slot] = anyOf(random, keysInOrder(slots[slot]))
				}
			}
		}
		if g.allows(drawn) {
			return drawn
		}
	}
}

// vary returns picks that differ from the given ones in up to n slots, and at least in one.
func (g generator) vary(random *rand.Rand, from picks, n int) picks {
	// A slot has a lot for each of its alternatives, and the kind's own slots have three. Otherwise those of the pod would
	// crowd them out.
	type lot struct{ slot, alternative string }
	var lots []lot
	for _, path := range keysInOrder(g.groups) {
		slots, weight := g.groups[path].Slots, 1
		if path == "spec" {
			weight = 3
		}
		for _, slot := range keysInOrder(slots) {
			for _, alternative := range append(keysInOrder(slots[slot]), unsetSlot) {
				lots = append(lots, slices.Repeat([]lot{{slot, alternative}}, weight)...)
			}
		}
	}
	for {
		varied := maps.Clone(from)
		for range n {
			drawn := anyOf(random, lots)
			varied[drawn.slot] = drawn.alternative
		}
		maps.DeleteFunc(varied, func(_, alternative string) bool { return alternative == unsetSlot })
		if g.allows(varied) && !maps.Equal(varied, from) {
			return varied
		}
	}
}

func (g generator) allows(p picks) bool {
	for _, group := range g.groups {
		if slices.ContainsFunc(group.Never, p.match) {
			return false
		}
	}
	return true
}

// match reports whether each of these slots has one of the given alternatives.
func (p picks) match(combination map[string][]string) bool {
	for slot, alternatives := range combination {
		picked, ok := p[slot]
		if !ok {
			picked = unsetSlot
		}
		if !slices.Contains(alternatives, picked) {
			return false
		}
	}
	return true
}

// since returns the picks that differ from the earlier ones.
func (p picks) since(earlier picks) picks {
	changed := picks{}
	for slot := range earlier {
		changed[slot] = unsetSlot
	}
	maps.Copy(changed, p)
	maps.DeleteFunc(changed, func(slot, alternative string) bool { return earlier[slot] == alternative })
	return changed
}

// build returns the object, without a name.
func (g generator) build(p picks) *unstructured.Unstructured {
	object := map[string]any{"apiVersion": g.APIVersion, "kind": g.Kind}
	for _, path := range keysInOrder(g.groups) {
		group, target := g.groups[path], descend(object, path)
		mergeFragment(target, group.Base)
		for _, slot := range keysInOrder(group.Slots) {
			mergeFragment(target, group.Slots[slot][p[slot]])
		}
	}
	return &unstructured.Unstructured{Object: object}
}

// descend returns the map at a path such as "spec.containers.0", and makes the maps that are missing.
func descend(node any, path string) map[string]any {
	for step := range strings.SplitSeq(path, ".") {
		if index, err := strconv.Atoi(step); err == nil {
			node = node.([]any)[index]
			continue
		}
		fields := node.(map[string]any)
		if fields[step] == nil {
			fields[step] = map[string]any{}
		}
		node = fields[step]
	}
	return node.(map[string]any)
}

func mergeFragment(into, from map[string]any) {
	for key, value := range runtime.DeepCopyJSON(from) {
		switch existing := into[key].(type) {
		case map[string]any:
			mergeFragment(existing, value.(map[string]any))
		case []any:
			into[key] = append(existing, value.([]any)...)
		default:
			into[key] = value
		}
	}
}
