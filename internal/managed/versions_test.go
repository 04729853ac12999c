package managed_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/rbackit/rbackit/internal/managed"
)

func TestRelabellingUnitesOnlyTheEntriesThatWouldCollide(t *testing.T) {
	entry := func(manager string, operation metav1.ManagedFieldsOperationType, subresource, version string, names ...string) metav1.ManagedFieldsEntry {
		owned := fieldpath.NewSet()
		for _, name := range names {
			owned.Insert(managed.Path(name))
		}
		return managed.WithFields(metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, Subresource: subresource, APIVersion: version}, owned)
	}
	live := &metav1.PartialObjectMetadata{}
	live.ManagedFields = []metav1.ManagedFieldsEntry{
		entry("a", "Update", "", "v0", "one"), entry("a", "Apply", "", "v0", "two"), entry("a", "Update", "status", "v0", "three"),
		entry("b", "Update", "", "v0", "four"), entry("a", "Update", "", "v1", "five"),
	}
	assert.True(t, managed.HasOtherVersions(live, "v1"))

	live.ManagedFields = managed.Relabel(live, "v1")
	assert.Equal(t, []metav1.ManagedFieldsEntry{
		entry("a", "Update", "", "v1", "one", "five"), entry("a", "Apply", "", "v1", "two"), entry("a", "Update", "status", "v1", "three"),
		entry("b", "Update", "", "v1", "four"),
	}, live.ManagedFields)
	assert.False(t, managed.HasOtherVersions(live, "v1"))
}
