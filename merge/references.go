package merge

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rbackit/rbackit/internal/lookup"
)

// PullSecrets appends the desired references whose names live lacks.
func PullSecrets(live, desired []corev1.LocalObjectReference) ([]corev1.LocalObjectReference, bool) {
	return extend(live, lookup.Absent(live, desired, lookup.Equal[corev1.LocalObjectReference]{}))
}

// SecretRefs appends the desired references whose names live lacks. Their other fields are not compared.
func SecretRefs(live, desired []corev1.ObjectReference) ([]corev1.ObjectReference, bool) {
	return extend(live, lookup.Absent(live, desired, lookup.SecretName{}))
}

// extend is append that leaves the spare capacity of live alone.
func extend[T any](live, additions []T) ([]T, bool) {
	if len(additions) == 0 {
		return live, false
	}
	return slices.Concat(live, additions), true
}
