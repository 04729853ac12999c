package record_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rbackit/rbackit/internal/record"
)

func TestEntriesInAnyOrderSurviveEncoding(t *testing.T) {
	object := types.NamespacedName{Namespace: "ns", Name: "x"}
	entries := []record.Entry{
		{Field: record.Label, Key: "a"}, {Field: record.Data, Key: "b"}, {Field: record.Label, Key: "c"},
		{Field: record.Label, Key: "d"}, {Field: record.Subject, Key: "e"}, {Field: record.Data, Key: "f"},
	}
	decoded, err := record.Decode(object, record.Encode(object, entries, false))
	require.NoError(t, err)
	require.ElementsMatch(t, entries, decoded)
}

func FuzzRevise(f *testing.F) {
	for _, seed := range []string{
		`{"format":1,"namespace":"ns","name":"x","labels":["a","a"],"subjects":["user:b"]}`,
		`{"format":1,"namespace":"ns","name":"y","labels":["a"]}`, `{"format":3,"labels":7}`, `{"format":1`, "null", "",
	} {
		f.Add(seed, seed)
		f.Add(seed, "")
	}
	f.Fuzz(func(t *testing.T, own, other string) {
		records := record.Records{
			Object: types.NamespacedName{Namespace: "ns", Name: "x"}, Key: record.Prefix + "own",
			Annotations: map[string]string{record.Prefix + "own": own, record.Prefix + "other": other},
		}
		all := func(record.Entry) bool { return true }
		wanted := record.Entry{Field: record.Label, Key: "wanted"}
		revision := record.Revision{Wanted: []record.Entry{wanted}, ShouldRecord: all, ShouldDrop: all}
		text, stale := records.Revise(revision)

		listed, _ := record.Decode(records.Object, other)
		require.True(t, records.Own().IsSuperset(stale), "only what the own record lists can go")
		require.False(t, stale.HasAny(append(listed, wanted)...))

		records.Annotations[records.Key] = text
		again, stale := records.Revise(revision)
		require.Equal(t, text, again)
		require.Empty(t, stale)
	})
}
