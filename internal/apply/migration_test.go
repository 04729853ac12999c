package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/record"
)

func TestOnlyFieldsThatABodyCouldHaveChangeHands(t *testing.T) {
	type entries = []metav1.ManagedFieldsEntry
	const size, colour = `{"f:spec":{"f:size":{}}}`, `{"f:spec":{"f:colour":{}}}`
	const staying = `{"f:metadata":{"f:annotations":{".":{},"f:owner.rbackit/1":{}},"f:finalizers":{"v:\"a/b\"":{}},"f:labels":{"f:recorded":{}},` +
		`"f:ownerReferences":{"k:{\"uid\":\"1\"}":{}}},"f:spec":{"f:replicas":{}},"f:status":{"f:ready":{}}}`
	scale := entry("old", "Update", "x/v1", size)
	scale.Subresource = "scale"
	for name, c := range map[string]struct{ before, after entries }{
		"a former manager's join the rest": {
			entries{entry("old", "Update", "x/v1", size), entry("new", "Apply", "x/v1", colour)},
			entries{entry("new", "Apply", "x/v1", `{"f:spec":{"f:colour":{},"f:size":{}}}`)},
		},
		"a label moves, and its map stays": {
			entries{entry("old", "Update", "x/v1", `{"f:metadata":{"f:labels":{".":{},"f:a":{}}}}`)},
			entries{entry("old", "Update", "x/v1", `{"f:metadata":{"f:labels":{}}}`), entry("new", "Apply", "x/v1", `{"f:metadata":{"f:labels":{"f:a":{}}}}`)},
		},
		"they keep their API version": {entries{entry("old", "Update", "x/v0", size)}, entries{entry("new", "Apply", "x/v0", size)}},
		"two versions are not mixed":  {before: entries{entry("old", "Update", "x/v0", size), entry("new", "Apply", "x/v1", colour)}},
		"what no body has":            {before: entries{entry("old", "Update", "x/v1", staying)}},
		"a foreign manager's":         {before: entries{entry("foreign", "Update", "x/v1", size)}},
		"a subresource's":             {before: entries{scale}},
		"an unreadable entry":         {before: entries{entry("old", "Update", "x/v1", `{"k:{":{}}`)}},
	} {
		t.Run(name, func(t *testing.T) {
			b, live := scene{}.build(t, "x/v1", "Thing")
			live.SetManagedFields(c.before)
			m := migration{manager: "new", from: []string{"old", "new"}, recorded: sets.New(record.Entry{Field: record.Label, Key: "recorded"})}
			assert.Equal(t, c.after, b.migrateManagedFields(newStored(live.Object, "new"), m))
		})
	}
}
