package record

import (
	"encoding/json"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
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

func TestSubjectsSettleARecordAsTheirEntriesWould(t *testing.T) {
	object := types.NamespacedName{Namespace: "ns", Name: "x"}
	subjects := []rbacv1.Subject{
		{Kind: "ServiceAccount", Name: "local"}, {Kind: "User", Name: "system:serviceaccount:other:robot"},
		{Kind: "User", Name: `"alice" <é>`}, {Kind: "Group", Name: "admins"}, {Kind: "Unknown", Name: "thing"},
	}
	entries := []Entry{{Label, "a"}, {Data, "b"}}
	text := Encode(object, AppendSubjects(entries, subjects, "ns"), false)
	records := Records{Object: object, Key: "own", Annotations: map[string]string{"own": text}}

	assert.True(t, records.Settled(entries, subjects))
	assert.False(t, records.Settled(entries, subjects[1:]))
	assert.False(t, records.Settled(entries[1:], subjects))
}
