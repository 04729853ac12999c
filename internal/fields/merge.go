package fields

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/internal/rules"
	"github.com/rbackit/rbackit/internal/subject"
	"github.com/rbackit/rbackit/merge"
)

// MergeMetadata sets the desired labels and annotations, but never rbackit's own: those were copied from somewhere.
func (f *Fields) MergeMetadata(desired *Metadata) (changed bool) {
	return either(mergeKeys(&f.Labels, desired.Labels), mergeKeys(&f.Annotations, desired.Annotations))
}

func mergeKeys(live *map[string]string, desired map[string]string) bool {
	if len(desired) == 0 {
		return false
	}
	if _, changed := merge.Labels(*live, desired); !changed {
		return false
	}
	desired, _ = WithoutKeys(desired, Reserved)
	return assign(live)(merge.Labels(*live, desired))
}

// MergeBody brings all but the metadata to what is desired. It removes no entry that a record could list, and does not
// ask what the server lets change: see ImmutableDiff.
func (f *Fields) MergeBody(desired *Fields, additiveRules bool) (changed bool) {
	var binding, role, account, data bool // the conditions only spare a kind the work for the others
	if desired.RoleRef != nil {
		binding = f.mergeBinding(desired)
	}
	if f.Rules != nil || desired.Rules != nil || f.Aggregation != desired.Aggregation {
		role = f.mergeRole(desired, additiveRules)
	}
	if desired.Secrets != nil || desired.PullSecrets != nil || desired.Automount != nil {
		account = f.mergeServiceAccount(desired)
	}
	hasData := desired.Text != nil || desired.Binary != nil || desired.SecretData != nil
	if hasData || desired.SecretType != "" || desired.Immutable != nil {
		data = f.mergeData(desired)
	}
	return binding || role || account || data
}

func (f *Fields) mergeBinding(desired *Fields) (changed bool) {
	f.Subjects, changed = merge.Subjects(f.Subjects, desired.Subjects, f.Namespace)
	if !sameRole(f.RoleRef, desired.RoleRef) {
		f.RoleRef, changed = desired.RoleRef, true
	}
	return changed
}

// sameRole ignores the API group, which has one legal value that the server fills in.
func sameRole(a, b *rbacv1.RoleRef) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Name == b.Name && a.Kind == b.Kind
}

func (f *Fields) mergeRole(desired *Fields, additive bool) (changed bool) {
	if !sameAggregation(f.Aggregation, desired.Aggregation) {
		// The aggregation controller leaves the old rules in place until some role matches, which may be never.
		if desired.Aggregation != nil && !selectsAtLeast(desired.Aggregation, f.Aggregation) {
			f.Rules = nil
		}
		f.Aggregation, changed = desired.Aggregation, true
	}
	switch {
	case f.Aggregation != nil: // the aggregation controller owns the rules
	case additive:
		changed = assign(&f.Rules)(merge.Rules(f.Rules, desired.Rules)) || changed
	case !merge.SameRules(f.Rules, desired.Rules):
		f.Rules, changed = desired.Rules, true
	}
	return changed
}

// selectsAtLeast reports whether next has every selector of former, so that the rules which former brought are still wanted.
func selectsAtLeast(next, former *rbacv1.AggregationRule) bool {
	return former != nil && !slices.ContainsFunc(former.ClusterRoleSelectors, func(selector metav1.LabelSelector) bool {
		return !slices.ContainsFunc(next.ClusterRoleSelectors, func(other metav1.LabelSelector) bool { return deepEqual(selector, other) })
	})
}

// GainsRules reports whether a role may grant more with the fields after than with before.
func GainsRules(before, after *Fields) bool {
	if after.Aggregation != nil {
		return !sameAggregation(before.Aggregation, after.Aggregation)
	}
	return !rules.Covers(before.Rules, after.Rules)
}

func sameAggregation(a, b *rbacv1.AggregationRule) bool {
	return a == b || equality.Semantic.DeepEqual(a, b)
}

func (f *Fields) mergeServiceAccount(desired *Fields) bool {
	return either(
		assign(&f.Secrets)(merge.SecretRefs(f.Secrets, desired.Secrets)),
		assign(&f.PullSecrets)(merge.PullSecrets(f.PullSecrets, desired.PullSecrets)),
		mergeFlag(&f.Automount, desired.Automount),
	)
}

func (f *Fields) mergeData(desired *Fields) bool {
	changed := either(
		assign(&f.Text)(merge.Labels(f.Text, desired.Text)),
		assign(&f.Binary)(mergeBytes(f.Binary, desired.Binary)),
		assign(&f.SecretData)(mergeBytes(f.SecretData, desired.SecretData)),
		// A key lives in data or in binaryData, never in both.
		assign(&f.Text)(WithoutKeys(f.Text, func(key string) bool { return has(desired.Binary, key) })),
		assign(&f.Binary)(WithoutKeys(f.Binary, func(key string) bool { return has(desired.Text, key) })),
		mergeFlag(&f.Immutable, desired.Immutable),
	)
	if desired.SecretType != "" && secretType(f) != desired.SecretType {
		f.SecretType, changed = desired.SecretType, true
	}
	return changed
}

func secretType(f *Fields) corev1.SecretType { return cmp.Or(f.SecretType, corev1.SecretTypeOpaque) }

func mergeBytes(live, desired map[string][]byte) (map[string][]byte, bool) {
	for key, want := range desired {
		if have, ok := live[key]; !ok || !bytes.Equal(have, want) {
			merged := make(map[string][]byte, len(live)+len(desired))
			maps.Copy(merged, live)
			maps.Copy(merged, desired)
			return merged, true
		}
	}
	return live, false
}

func mergeFlag(live **bool, desired *bool) (changed bool) {
	if desired == nil || *live != nil && **live == *desired {
		return false
	}
	*live = desired
	return true
}

// Trim removes the subjects, secrets, pull secrets and data that desired lacks.
func (f *Fields) Trim(desired *Fields) (changed bool) {
	extra := subject.In(f.Namespace).Absent(desired.Subjects, f.Subjects)
	return either(
		len(extra) > 0 && assign(&f.Subjects)(merge.WithoutSubjects(f.Subjects, extra, f.Namespace)),
		assign(&f.Secrets)(WithoutItems(f.Secrets, func(ref corev1.ObjectReference) bool {
			return !slices.ContainsFunc(desired.Secrets, func(wanted corev1.ObjectReference) bool { return wanted.Name == ref.Name })
		})),
		assign(&f.PullSecrets)(WithoutItems(f.PullSecrets, func(ref corev1.LocalObjectReference) bool {
			return !slices.Contains(desired.PullSecrets, ref)
		})),
		f.dropData(func(key string) bool { return !desired.hasData(key) }),
	)
}

func (f *Fields) dropData(unwanted func(key string) bool) (changed bool) {
	return either(
		assign(&f.Text)(WithoutKeys(f.Text, unwanted)),
		assign(&f.Binary)(WithoutKeys(f.Binary, unwanted)),
		assign(&f.SecretData)(WithoutKeys(f.SecretData, unwanted)),
	)
}

// WithoutKeys returns a copy of m less the unwanted keys, or m itself if it has none.
func WithoutKeys[V any](m map[string]V, unwanted func(key string) bool) (kept map[string]V, changed bool) {
	kept = m
	for key := range m {
		if unwanted(key) {
			if !changed {
				kept, changed = maps.Clone(m), true
			}
			delete(kept, key)
		}
	}
	return kept, changed
}

// WithoutItems returns a copy of list less the unwanted items, or list itself if it has none.
func WithoutItems[T any](list []T, unwanted func(T) bool) (kept []T, changed bool) {
	first := slices.IndexFunc(list, unwanted)
	if first < 0 {
		return list, false
	}
	kept = append(kept, list[:first]...)
	for _, item := range list[first+1:] {
		if !unwanted(item) {
			kept = append(kept, item)
		}
	}
	return kept, true
}

func has[V any](m map[string]V, key string) bool {
	_, ok := m[key]
	return ok
}

// assign returns a function that stores the result of a merge in field, and passes on whether it changed.
func assign[T any](field *T) func(T, bool) bool {
	return func(value T, changed bool) bool {
		*field = value
		return changed
	}
}

// either is || for operands that must all be evaluated.
func either(changes ...bool) bool { return slices.Contains(changes, true) }
