package ensure

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// EnsureSecret is [Ensurer.EnsureConfigMap] for a Secret; StringData counts as Data. An unset Type is no opinion, and
// another one is [ErrImmutable]. No value reaches a change, an error, a log or an event. See [Uncached] for how to avoid
// an informer over every Secret.
func (e *Ensurer) EnsureSecret(ctx context.Context, desired *corev1.Secret, opts ...Option) (Result, error) {
	return e.Ensure(ctx, desired, opts...)
}

var secrets = builtInKind(
	kind{
		gvk: corev1.SchemeGroupVersion.WithKind("Secret"), namespaced: true,
		takes: exact | recreate, checkName: validation.IsDNS1123Subdomain,
	},
	func(obj client.Object) fields.Fields {
		s := obj.(*corev1.Secret)
		return fields.Fields{Metadata: builtInMetadata(&s.ObjectMeta), SecretData: s.Data, SecretType: s.Type, Immutable: s.Immutable}
	},
	func(s *corev1.Secret, f fields.Fields) {
		s.Data, s.Type, s.Immutable = f.SecretData, f.SecretType, f.Immutable
	},
)

// withoutStringData folds StringData into Data as the server does, which never returns it.
func withoutStringData(secret *corev1.Secret) *corev1.Secret {
	if len(secret.StringData) == 0 {
		return secret
	}
	folded := *secret
	folded.Data, folded.StringData = make(map[string][]byte, len(secret.Data)+len(secret.StringData)), nil
	maps.Copy(folded.Data, secret.Data)
	for key, value := range secret.StringData {
		folded.Data[key] = []byte(value)
	}
	return &folded
}

// redact takes the values of any Secrets among objects out of err: admission policies and patch errors may quote them.
func redact(err error, objects ...client.Object) error {
	// Masking shorter values would garble the message, and give them away by what is missing.
	const shortest = 4
	if err == nil {
		return nil
	}
	var spellings []string
	for _, obj := range objects {
		if secret, ok := obj.(*corev1.Secret); ok {
			for _, value := range secret.Data {
				if text := strings.TrimSpace(string(value)); len(text) >= shortest {
					quoted := strconv.Quote(text)
					spellings = append(spellings, text, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString(value))
				}
			}
		}
	}
	if len(spellings) == 0 {
		return err
	}
	slices.SortFunc(spellings, func(a, b string) int { return len(b) - len(a) }) // one may begin another
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, "[redacted]")
	}
	mask := strings.NewReplacer(pairs...).Replace

	status := statusOf(err)
	if status.Code == 0 {
		if masked := mask(err.Error()); masked != err.Error() {
			return errors.New(masked)
		}
		return err
	}
	status = *status.DeepCopy()
	status.Message = mask(status.Message)
	if status.Details != nil {
		for i, cause := range status.Details.Causes {
			status.Details.Causes[i].Message = mask(cause.Message)
		}
	}
	return &apierrors.StatusError{ErrStatus: status}
}
