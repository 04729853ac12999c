package ensure

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// EnsureServiceAccount is [Ensurer.Ensure] for an account. Secrets and image pull secrets are added by name, and others'
// stay. An unset AutomountServiceAccountToken is no opinion.
func (e *Ensurer) EnsureServiceAccount(ctx context.Context, desired *corev1.ServiceAccount, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

var serviceAccounts = builtInKind(
	kind{gvk: corev1.SchemeGroupVersion.WithKind("ServiceAccount"), namespaced: true, checkName: validation.IsDNS1123Subdomain},
	func(obj client.Object) fields.Fields {
		a := obj.(*corev1.ServiceAccount)
		return fields.Fields{Metadata: builtInMetadata(&a.ObjectMeta), Secrets: a.Secrets, PullSecrets: a.ImagePullSecrets, Automount: a.AutomountServiceAccountToken}
	},
	func(a *corev1.ServiceAccount, f fields.Fields) {
		a.Secrets, a.ImagePullSecrets, a.AutomountServiceAccountToken = f.Secrets, f.PullSecrets, f.Automount
	},
)
