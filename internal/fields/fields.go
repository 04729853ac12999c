// Package fields merges, compares and patches the parts of an object that rbackit manages, for all kinds at once.
//
// A Fields shares its maps and slices with the object that it was read from, which may belong to a cache. So no method
// writes into them: it replaces them, and reports that it did. Finding nothing to change is the same code as changing.
package fields

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/tracking"
)

// Metadata is what every kind has.
type Metadata struct {
	Namespace           string // only read: it completes subjects
	Labels, Annotations map[string]string
	OwnerReferences     []metav1.OwnerReference
	Finalizers          []string
}

// Fields is the managed part of an object. What its kind lacks is zero.
type Fields struct {
	Metadata

	RoleRef  *rbacv1.RoleRef
	Subjects []rbacv1.Subject

	Rules       []rbacv1.PolicyRule
	Aggregation *rbacv1.AggregationRule

	Secrets     []corev1.ObjectReference
	PullSecrets []corev1.LocalObjectReference
	Automount   *bool

	Text       map[string]string // a ConfigMap's data
	Binary     map[string][]byte // a ConfigMap's binaryData
	SecretData map[string][]byte
	SecretType corev1.SecretType
	Immutable  *bool
}

// Reserved reports whether a label or annotation key is rbackit's own.
func Reserved(key string) bool { return tracking.IsReserved(key) }

// Revoke takes away all that f grants.
func (f *Fields) Revoke() (changed bool) {
	changed = len(f.Subjects) > 0 || len(f.Rules) > 0 || f.Aggregation != nil
	f.Subjects, f.Rules, f.Aggregation = nil, nil, nil
	return changed
}

// IsImmutable reports whether the server refuses changes to f's data.
func (f *Fields) IsImmutable() bool { return f.Immutable != nil && *f.Immutable }

// Requires reports whether the server would refuse to remove the entry.
func (f *Fields) Requires(entry record.Entry) bool {
	return entry.Field == record.Data && f.IsImmutable() || f.TypeRequires(entry)
}

// TypeRequires reports whether a Secret of f's type must have the entry.
func (f *Fields) TypeRequires(entry record.Entry) bool {
	if entry.Field == record.Annotation {
		return f.SecretType == corev1.SecretTypeServiceAccountToken && entry.Key == corev1.ServiceAccountNameKey
	}
	if entry.Field != record.Data {
		return false
	}
	var required []string
	switch f.SecretType {
	case corev1.SecretTypeTLS:
		required = []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey}
	case corev1.SecretTypeDockercfg:
		required = []string{corev1.DockerConfigKey}
	case corev1.SecretTypeDockerConfigJson:
		required = []string{corev1.DockerConfigJsonKey}
	case corev1.SecretTypeSSHAuth:
		required = []string{corev1.SSHAuthPrivateKey}
	case corev1.SecretTypeBasicAuth: // it needs one of two keys
		required = []string{corev1.BasicAuthUsernameKey}
		if !f.hasData(corev1.BasicAuthUsernameKey) {
			required = []string{corev1.BasicAuthPasswordKey}
		}
	}
	return slices.Contains(required, entry.Key)
}
