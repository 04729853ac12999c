package record

import (
	"encoding/json"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

func TestARecordIsEncodedAsEncodingJSONWould(t *testing.T) {
	encodesAlike := func(object types.NamespacedName, entries []Entry, namespaced, retained bool) bool {
		if !namespaced {
			object.Namespace = ""
		}
		want := stored{Format: format, Namespace: object.Namespace, Name: object.Name}
		if retained {
			want.Format = retainFormat
		}
		entries = append(entries, Entry{Key: "plain"})
		for i := range entries {
			entries[i].Field = entries[i].Field%Data + 1
			list := want.lists()[entries[i].Field-1]
			*list = append(*list, entries[i].Key)
		}
		text, err := json.Marshal(want)
		require.NoError(t, err)
		return Encode(object, entries, retained) == string(text)
	}
	assert.NoError(t, quick.Check(encodesAlike, nil))
}
