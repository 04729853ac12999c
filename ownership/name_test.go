package ownership_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ownership"
)

func ownerNamed(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func TestNamesNeverChange(t *testing.T) {
	text, err := os.ReadFile("testdata/names.yaml")
	require.NoError(t, err)
	var rows []struct {
		Want, Namespace, Name string
		Parts                 []string
	}
	require.NoError(t, yaml.UnmarshalStrict(text, &rows))
	require.NotEmpty(t, rows)

	for _, row := range rows {
		assert.Equal(t, row.Want, ownership.Name(ownerNamed(row.Namespace, row.Name), row.Parts...))
	}
}

// awkwardWord draws from few pieces, so that many inputs read alike once they are joined, cleaned or cut.
func awkwardWord(r *rand.Rand) string {
	pieces := []string{"a", "A", "b", "7", "-", ".", ":", ",", "1:a,", "\x00", "\xff", "é", "\u212a", strings.Repeat("long-", 14)}
	var word strings.Builder
	for range r.IntN(4) {
		word.WriteString(pieces[r.IntN(len(pieces))])
	}
	return word.String()
}

func TestAnyInputGetsAValidNameOfItsOwn(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 0))
	inputByHash := map[string]string{}
	for range 20000 {
		words := make([]string, 2+[]int{0, 0, 1, 1, 2, 3, 30}[r.IntN(7)])
		for i := range words {
			words[i] = awkwardWord(r)
		}
		input := fmt.Sprintf("%q", words)

		name := ownership.Name(ownerNamed(words[0], words[1]), words[2:]...)

		require.Empty(t, validation.IsDNS1035Label(name), input)
		if len(name) > 52 { // as the doc comment advises for a CronJob
			name = name[:31] + name[len(name)-21:]
			require.Empty(t, validation.IsDNS1035Label(name), input)
		}
		hash := name[len(name)-20:]
		if earlier, seen := inputByHash[hash]; seen {
			require.Equal(t, earlier, input, "both have the hash %s", hash)
		}
		inputByHash[hash] = input
	}
}

func TestAShortPartStaysReadableBesideLongWords(t *testing.T) {
	long := strings.Repeat("long", 60)
	assert.Contains(t, ownership.Name(ownerNamed(long, long), "leader-election-bindings"), "-leader-election-bindings-")
	assert.Contains(t, ownership.Name(ownerNamed(long, long), long, "reader"), "-reader-")
}

func TestANameSurvivesARestoreAndAnEmptyTypeMeta(t *testing.T) {
	restored := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": map[string]any{"namespace": "team-a", "name": "nightly", "uid": "new", "resourceVersion": "7"},
	}}
	assert.Equal(t, ownership.Name(ownerNamed("team-a", "nightly"), "reader"), ownership.Name(restored, "reader"))
}

func TestANilOwnerIsNamedLikeAnEmptyOne(t *testing.T) {
	want := ownership.Name(ownerNamed("", ""), "reader")
	assert.Equal(t, want, ownership.Name(nil, "reader"))
	assert.Equal(t, want, ownership.Name((*corev1.ConfigMap)(nil), "reader"))
}
