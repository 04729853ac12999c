package merge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rbackit/rbackit/merge"
)

func TestPodListsInheritedPullSecretsOnlyIfItListsAny(t *testing.T) {
	t.Parallel()
	type secrets = []corev1.LocalObjectReference
	a, b := corev1.LocalObjectReference{Name: "a"}, corev1.LocalObjectReference{Name: "b"}
	for name, test := range map[string]struct{ own, added, want secrets }{
		"none":              {},
		"its own":           {own: secrets{b}, want: secrets{b, a}},
		"an added one":      {added: secrets{b}, want: secrets{b, a}},
		"the inherited one": {own: secrets{a}, want: secrets{a}},
	} {
		identity := merge.Identity{ImagePullSecrets: test.added, InheritedPullSecrets: secrets{a}}
		got, err := merge.Pod(corev1.PodSpec{ImagePullSecrets: test.own}, "", merge.PodExtras{Identity: identity})
		require.NoError(t, err)
		assert.Equal(t, test.want, got.ImagePullSecrets, name)
	}
}
