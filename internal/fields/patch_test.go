package fields_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
)

func TestApplyingThePatchFromAToBGivesB(t *testing.T) {
	for _, k := range kinds.AllBuiltIn() {
		t.Run(k.GVK.Kind, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(400) {
				g := generator{random: rand.New(rand.NewPCG(seed, 0)), most: 4}
				if seed == 0 {
					g.most = 4000 // enough for a field to be sent whole
				}
				a, b := g.object(k), g.object(k)
				got := applyPatch(t, k, a, b, seed%2 == 1)
				require.True(t, equality.Semantic.DeepEqual(b, got), "seed %d:\nwant %+v\n got %+v", seed, b, got)

				same := k.Read(a)
				text, _ := fields.Patch(&same, &same, "1", true)
				assert.Nil(t, text, "seed %d", seed)
			}
		})
	}
}

func applyPatch(t *testing.T, k *kinds.Kind, a, b client.Object, cached bool) client.Object {
	from, to := k.Read(a), k.Read(b)
	text, needsLive := fields.Patch(&from, &to, a.GetResourceVersion(), cached)
	if needsLive {
		text, _ = fields.Patch(&from, &to, a.GetResourceVersion(), false)
	}
	if text == nil {
		return a
	}
	patch, err := jsonpatch.DecodePatch(text)
	require.NoError(t, err)
	document, err := json.Marshal(a)
	require.NoError(t, err)
	document, err = patch.Apply(document)
	require.NoError(t, err, "%s", text)
	patched := k.New()
	require.NoError(t, json.Unmarshal(document, patched))
	return patched
}

// generator makes objects from few words, so that two of them overlap.
type generator struct {
	random *rand.Rand
	most   int // entries in a list or a map
}

func (g generator) object(k *kinds.Kind) client.Object {
	blank := k.Blank(client.ObjectKey{Name: "x"})
	blank.SetResourceVersion("1")
	bytes := func() []byte { return []byte(g.value()) }
	return k.With(blank, fields.Fields{
		Metadata: fields.Metadata{
			Labels: mapOf(g, g.value), Annotations: mapOf(g, g.value), Finalizers: listOf(g, g.key),
			OwnerReferences: listOf(g, func() metav1.OwnerReference { return metav1.OwnerReference{Name: g.key(), Controller: g.flag()} }),
		},
		RoleRef:     &rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects:    listOf(g, func() rbacv1.Subject { return rbacv1.Subject{Kind: rbacv1.UserKind, Name: g.key()} }),
		Rules:       listOf(g, func() rbacv1.PolicyRule { return rbacv1.PolicyRule{Verbs: []string{g.key()}} }),
		Aggregation: oneOf(g, nil, &rbacv1.AggregationRule{}, &rbacv1.AggregationRule{ClusterRoleSelectors: make([]metav1.LabelSelector, 1)}),
		Secrets:     listOf(g, func() corev1.ObjectReference { return corev1.ObjectReference{Name: g.key()} }),
		PullSecrets: listOf(g, func() corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: g.key()} }),
		Automount:   g.flag(), Immutable: g.flag(),
		Text: mapOf(g, g.value), Binary: mapOf(g, bytes), SecretData: mapOf(g, bytes),
	})
}

// key has the characters that a JSON pointer must escape.
func (g generator) key() string {
	return fmt.Sprint(oneOf(g, "a", "example.com/~1"), g.random.IntN(g.most/2))
}

func (g generator) value() string { return oneOf(g, "", "v", `<a href="&">`, "\u2028\n") }

func (g generator) flag() *bool { return oneOf(g, nil, ptr.To(false), ptr.To(true)) }

func oneOf[T any](g generator, choices ...T) T { return choices[g.random.IntN(len(choices))] }

func listOf[T any](g generator, item func() T) []T {
	list := oneOf(g, nil, []T{})
	for range g.random.IntN(g.most) {
		list = append(list, item())
	}
	return list
}

func mapOf[V any](g generator, value func() V) map[string]V {
	keys := listOf(g, g.key)
	if keys == nil {
		return nil
	}
	m := map[string]V{}
	for _, key := range keys {
		m[key] = value()
	}
	return m
}
