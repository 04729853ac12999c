package ensure

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// EnsureConfigMap is [Ensurer.Ensure] for a ConfigMap. Data and BinaryData are set key by key, and others' keys stay. An
// unset Immutable is no opinion. Other data for an immutable ConfigMap is [ErrImmutable], unless [Recreate] is given.
func (e *Ensurer) EnsureConfigMap(ctx context.Context, desired *corev1.ConfigMap, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

var configMaps = builtInKind(
	kind{
		gvk: corev1.SchemeGroupVersion.WithKind("ConfigMap"), namespaced: true,
		takes: exact | recreate, checkName: validation.IsDNS1123Subdomain,
	},
	func(obj client.Object) fields.Fields {
		m := obj.(*corev1.ConfigMap)
		return fields.Fields{Metadata: builtInMetadata(&m.ObjectMeta), Text: m.Data, Binary: m.BinaryData, Immutable: m.Immutable}
	},
	func(m *corev1.ConfigMap, f fields.Fields) {
		m.Data, m.BinaryData, m.Immutable = f.Text, f.Binary, f.Immutable
	},
)
