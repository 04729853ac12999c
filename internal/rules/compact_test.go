package rules

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// storable leaves out the rules that the server refuses for their URLs.
func storable(rules list) list {
	return slices.DeleteFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return len(rule.NonResourceURLs) > 0 && len(rule.ResourceNames) > 0 || slices.Contains(rule.NonResourceURLs, "")
	})
}

func brokenDown(rules list) (parts list) {
	for _, rule := range rules {
		parts = append(parts, validation.BreakdownRule(rule)...)
	}
	return parts
}

func TestCompactKeepsExactlyWhatIsNotHeld(t *testing.T) {
	forRandomPairs(1500, func(held, wanted list, seed uint64) {
		held, wanted = storable(held[:len(held)/3]), storable(slices.Concat(wanted, held[len(held)*5/6:]))
		left := Compact(wanted, held)

		require.True(t, serverCovers(slices.Concat(held, left), wanted...), "seed %d: something is lost", seed)
		require.True(t, serverCovers(wanted, left...), "seed %d: something is added", seed)
		parts := brokenDown(left)
		for i, part := range parts {
			require.False(t, serverCovers(slices.Concat(held, parts[:i], parts[i+1:]), part), "seed %d: %v is there twice", seed, part)
		}
		regrouped := brokenDown(wanted)
		slices.Reverse(regrouped)
		require.Equal(t, left, Compact(regrouped, held), "seed %d", seed)
		require.Equal(t, left, Compact(left, nil), "seed %d", seed)
	})
}

func TestCompactDoesNotMultiplyByNames(t *testing.T) {
	numbered := func(n int) (values []string) {
		for i := range n {
			values = append(values, fmt.Sprintf("v%05d", i))
		}
		return values
	}
	allocations := func(names int) float64 {
		wide := list{{APIGroups: numbered(3), Resources: numbered(10), Verbs: numbered(4), ResourceNames: numbered(names)}}
		require.Equal(t, wide, Compact(wide, nil))
		return testing.AllocsPerRun(1, func() { Compact(wide, nil) })
	}
	assert.Less(t, allocations(2000)-allocations(10), 3*2000.0)
}
