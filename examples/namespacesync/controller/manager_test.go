package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/examples/namespacesync/controller"
)

func TestTheCacheKeepsNoDataOfSecretsOrConfigMaps(t *testing.T) {
	applied := map[string]string{corev1.LastAppliedConfigAnnotation: `{"data": {"password": "aHVudGVyMg=="}}`}
	secret := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "registry", Annotations: applied}}
	other := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "other", Annotations: applied}, Data: map[string]string{"a": "b"}}
	bundle := trustedBundle("a")
	bundle.Data = map[string]string{"ca-bundle.crt": "injected"}

	for _, obj := range []metav1.Object{secret, other, bundle} {
		_, err := controller.ManagerOptions().Cache.DefaultTransform(obj)
		require.NoError(t, err)
	}

	assert.Empty(t, secret.Annotations)
	assert.Equal(t, &corev1.ConfigMap{ObjectMeta: named("", "other")}, other)
	assert.Equal(t, trustedBundle("a"), bundle)
}
