package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/applied"
	"github.com/rbackit/rbackit/internal/fields"
)

func TestTheItemsOfAListThatIsOwnedWholeAreComparedInCustomResourcesAlone(t *testing.T) {
	for version, drift := range map[string][]string{
		"v1":                           nil,
		"networking.k8s.io/v1":         nil,
		"gateway.networking.k8s.io/v1": {"spec.list"},
		"example.com/v1":               {"spec.list"},
	} {
		thing := func(item string) *unstructured.Unstructured {
			return &unstructured.Unstructured{Object: map[string]any{"apiVersion": version, "kind": "Thing", "spec": map[string]any{"list": []any{item}}}}
		}
		live := thing("1")
		live.SetManagedFields([]metav1.ManagedFieldsEntry{entry("us", "Apply", version, `{"f:spec":{"f:list":{}}}`)})
		body, err := applied.NewBody(live.GroupVersionKind(), client.ObjectKey{Name: "x"}, thing("1000m"), &fields.Metadata{})
		require.NoError(t, err)
		assert.Equal(t, drift, body.Drift(applied.EntryOf(live, "us"), live), version)
	}
}
