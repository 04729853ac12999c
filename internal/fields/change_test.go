package fields

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCombineKeepsWhatBecameOfAnEntryInTheEnd(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ first, second, want Action }{
		{Added, Updated, Added}, {Added, Removed, Removed},
		{Updated, Updated, Updated}, {Updated, Removed, Removed},
		{Removed, Added, Updated}, {Removed, Removed, Removed},
	} {
		label := func(key string, action Action) Change { return Change{Field: "label", Key: key, Action: action} }
		first := []Change{label("a", test.first)}
		combined := Combine(first, []Change{label("b", Added), label("a", test.second)})
		assert.Equal(t, []Change{label("a", test.want), label("b", Added)}, combined, test)
		assert.Equal(t, test.first, first[0].Action, "the argument is left alone")
	}
}
