package managed

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Each entry has the API version in which its manager wrote, and on every write the server converts the object to all of
// those. If a CRD has dropped one, or the object has a field that one lacks, an apply is refused, and any other write
// wipes managedFields.

// HasOtherVersions reports whether an entry of live has another version than apiVersion.
func HasOtherVersions(live client.Object, apiVersion string) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.APIVersion != apiVersion })
}

// Relabel returns the entries of live, all with apiVersion. Those that then differ only in their fields are united, since the
// server would keep just one.
func Relabel(live client.Object, apiVersion string) (relabelled []metav1.ManagedFieldsEntry) {
	for _, entry := range live.GetManagedFields() {
		entry.APIVersion = apiVersion
		i := slices.IndexFunc(relabelled, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation && e.Subresource == entry.Subresource
		})
		if i < 0 {
			relabelled = append(relabelled, entry)
		} else if earlier, later := FieldsOf(relabelled[i]), FieldsOf(entry); earlier != nil && later != nil {
			relabelled[i] = WithFields(entry, earlier.Union(later))
		}
	}
	return relabelled
}
