package digest_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/digest"
)

func input(kind, name, key string, entries ...string) digest.Input {
	in := digest.Input{Kind: kind, Name: name, Key: key, Data: map[string][]byte{}}
	for i := 0; i < len(entries); i += 2 {
		in.Data[entries[i]] = []byte(entries[i+1])
	}
	return in
}

// With another digest, an upgrade would roll every pod.
func TestTheDigestIsStable(t *testing.T) {
	mac := func(key, text string) []byte {
		h := hmac.New(sha256.New, []byte(key))
		h.Write([]byte(text))
		return h.Sum(nil)
	}
	lines := fmt.Sprintf("ConfigMap conf %x\x00Secret db %x\x00", mac("", "a 1\n1b 0\n"), mac("KEY", "password 6\nsecret"))
	db, conf := input("Secret", "db", "KEY", "password", "secret"), input("ConfigMap", "conf", "", "b", "", "a", "1")
	assert.Equal(t, fmt.Sprintf("%.16x", sha256.Sum256([]byte(lines))), digest.Of([]digest.Input{db, input("Secret", "empty", "KEY"), conf}))
}

func TestInputsThatDifferHaveDifferentDigests(t *testing.T) {
	seen := map[string]digest.Input{}
	for _, in := range []digest.Input{
		input("Secret", "x", "key"), input("Secret", "x", "key", "a", ""), input("Secret", "x", "key", "a", "1"),
		input("Secret", "x", "other", "a", "1"), input("Secret", "y", "key", "a", "1"), input("ConfigMap", "x", "key", "a", "1"),
		input("Secret", "x", "key", "b", "1"), input("Secret", "x", "key", "a", "1", "b", "2"), input("Secret", "x", "key", "a", "1b 1\n2"),
	} {
		sum := digest.Of([]digest.Input{in})
		assert.NotContains(t, seen, sum, in)
		seen[sum] = in
	}
}

func TestEveryFormOfAWorkloadIsAnnotated(t *testing.T) {
	loose := func(template map[string]any) client.Object {
		return &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"template": template}}}
	}
	for _, workload := range []client.Object{
		&appsv1.Deployment{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{},
		loose(map[string]any{}), loose(map[string]any{"metadata": nil}), loose(map[string]any{"metadata": map[string]any{"annotations": nil}}),
	} {
		digest.Annotate(workload, "sum")
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(workload)
		require.NoError(t, err)
		annotations, _, _ := unstructured.NestedStringMap(content, "spec", "template", "metadata", "annotations")
		assert.Equal(t, map[string]string{"rbackit/digest": "sum"}, annotations, workload)
	}
}
