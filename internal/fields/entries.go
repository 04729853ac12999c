package fields

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/subject"
)

// Entries lists all of f that a record can hold, in an order that is the same for the same f.
func (f *Fields) Entries() []record.Entry {
	entries := make([]record.Entry, 0, len(f.Labels)+len(f.Annotations)+len(f.Subjects)+len(f.Secrets)+
		len(f.PullSecrets)+len(f.Text)+len(f.Binary)+len(f.SecretData))
	entries = f.appendMetadata(entries)
	entries = record.AppendSubjects(entries, f.Subjects, subject.In(f.Namespace))
	return f.appendSecretsAndData(entries)
}

// IsRecordedIn reports that the holder's record lists exactly the Entries of f. False proves nothing. For an object of
// usual size it allocates nothing.
func (f *Fields) IsRecordedIn(records record.Records) bool {
	const usualEntries = 32
	entries := f.appendMetadata(make([]record.Entry, 0, usualEntries))
	return records.Settled(f.appendSecretsAndData(entries), f.Subjects)
}

func (f *Fields) appendMetadata(entries []record.Entry) []record.Entry {
	entries = appendKeys(entries, record.Label, f.Labels)
	return appendKeys(entries, record.Annotation, f.Annotations)
}

func (f *Fields) appendSecretsAndData(entries []record.Entry) []record.Entry {
	for _, ref := range f.Secrets {
		entries = append(entries, record.Entry{Field: record.Secret, Key: ref.Name})
	}
	for _, ref := range f.PullSecrets {
		entries = append(entries, record.Entry{Field: record.PullSecret, Key: ref.Name})
	}
	entries = appendKeys(entries, record.Data, f.Text)
	entries = appendKeys(entries, record.Data, f.Binary)
	return appendKeys(entries, record.Data, f.SecretData)
}

// SubjectEntry returns the entry for one of f's subjects.
func (f *Fields) SubjectEntry(s rbacv1.Subject) record.Entry {
	return record.SubjectEntry(s, subject.In(f.Namespace))
}

func appendKeys[V any](entries []record.Entry, field record.Field, m map[string]V) []record.Entry {
	if len(m) == 0 {
		return entries
	}
	start := len(entries)
	entries = slices.Grow(entries, len(m))
	for key := range m {
		if !Reserved(key) {
			entries = append(entries, record.Entry{Field: field, Key: key})
		}
	}
	slices.SortFunc(entries[start:], func(a, b record.Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries
}

// Drop removes the unwanted entries. It spares rbackit's own keys, which only a forged record could list.
func (f *Fields) Drop(unwanted func(record.Entry) bool) (changed bool) {
	in := func(field record.Field, key string) bool {
		return !Reserved(key) && unwanted(record.Entry{Field: field, Key: key})
	}
	return either(
		assign(&f.Labels)(WithoutKeys(f.Labels, func(key string) bool { return in(record.Label, key) })),
		assign(&f.Annotations)(WithoutKeys(f.Annotations, func(key string) bool { return in(record.Annotation, key) })),
		assign(&f.Subjects)(WithoutItems(f.Subjects, func(s rbacv1.Subject) bool { return unwanted(f.SubjectEntry(s)) })),
		assign(&f.Secrets)(WithoutItems(f.Secrets, func(r corev1.ObjectReference) bool { return in(record.Secret, r.Name) })),
		assign(&f.PullSecrets)(WithoutItems(f.PullSecrets, func(r corev1.LocalObjectReference) bool { return in(record.PullSecret, r.Name) })),
		f.dropData(func(key string) bool { return in(record.Data, key) }),
	)
}

// DropKeys removes the given labels and annotations.
func (m *Metadata) DropKeys(labels, annotations []string) (changed bool) {
	return either(dropKeys(&m.Labels, labels), dropKeys(&m.Annotations, annotations))
}

func dropKeys(m *map[string]string, keys []string) bool {
	return len(keys) > 0 && assign(m)(WithoutKeys(*m, func(key string) bool { return slices.Contains(keys, key) }))
}
