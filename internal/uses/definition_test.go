package uses_test

import (
	"testing"
	"unique"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/internal/uses"
)

func TestACRDSaysWhatItDefines(t *testing.T) {
	const (
		namespaced = "spec: {group: example.com, names: {kind: Widget}, scope: Namespaced}\n"
		cluster    = "spec: {group: example.com, names: {kind: Widget}, scope: Cluster}\n"
	)
	widget := unique.Make(schema.GroupKind{Group: "example.com", Kind: "Widget"})
	for name, tt := range map[string]struct {
		crd  string
		want uses.Definition
	}{
		"namespaced":     {namespaced, uses.Definition{Kind: widget, Namespaced: true}},
		"cluster-scoped": {cluster, uses.Definition{Kind: widget}},
		"established": {
			cluster + `status: {conditions: [{type: Established, status: "True"}, {type: Terminating, status: "False"}]}`,
			uses.Definition{Kind: widget, Established: true},
		},
		"not yet established": {
			cluster + `status: {conditions: [{type: Established, status: "False"}, {type: NamesAccepted, status: "True"}]}`,
			uses.Definition{Kind: widget},
		},
	} {
		t.Run(name, func(t *testing.T) {
			typed := &apiextensionsv1.CustomResourceDefinition{}
			require.NoError(t, yaml.UnmarshalStrict([]byte(tt.crd), typed))
			for _, crd := range []client.Object{typed, toUnstructured(t, typed)} {
				got, ok := uses.DefinitionOf(crd)
				assert.True(t, ok, "%T", crd)
				assert.Equal(t, tt.want, got, "%T", crd)
			}
		})
	}
}

func TestACRDServesOnlyTheVersionsThatSaySo(t *testing.T) {
	typed := &apiextensionsv1.CustomResourceDefinition{}
	require.NoError(t, yaml.UnmarshalStrict([]byte("spec: {versions: [{name: v1, served: false}, {name: v2, served: true}]}"), typed))
	for version, want := range map[string]bool{"v1": false, "v2": true, "v3": false} {
		for _, crd := range []client.Object{typed, toUnstructured(t, typed)} {
			assert.Equal(t, want, uses.Serves(crd, version), "%s of a %T", version, crd)
		}
	}
	assert.False(t, uses.Serves(&metav1.PartialObjectMetadata{}, "v2"))
}

func TestACRDWithoutAGroupOrKindDefinesNothing(t *testing.T) {
	type fields = map[string]any
	for name, crd := range map[string]client.Object{
		"nil":           (*apiextensionsv1.CustomResourceDefinition)(nil),
		"metadata only": &metav1.PartialObjectMetadata{},
		"another type":  &corev1.Pod{},
		"no kind":       &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Group: "example.com"}},
		"no group":      &unstructured.Unstructured{Object: fields{"spec": fields{"names": fields{"kind": "Widget"}}}},
		"malformed":     &unstructured.Unstructured{Object: fields{"spec": fields{"group": "example.com", "names": 7}, "status": "fine"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, ok := uses.DefinitionOf(crd)
			assert.False(t, ok)
		})
	}
}
