// Package record keeps the list of entries that one manager and owner added to an object, so that they can be taken
// away again without touching others'. docs/merging.md describes the stored form; every release must go on reading it.
package record

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rbackit/rbackit/internal/subject"
)

// Prefix and a claim.ID make the key of a record's annotation.
const Prefix = "record.rbackit/"

const (
	format = 1
	// retainFormat has the same fields, and goes with a claim that retains. A release that knows only format 1 cannot read
	// that claim, and would remove the entries of a record that it can read.
	retainFormat = 2
)

// Field is a part of an object whose entries are recorded.
type Field uint8

// The zero Field is none.
const (
	Label Field = iota + 1
	Annotation
	Subject
	Secret
	PullSecret
	Data
)

// Entry is a key of a map or a member of a list; never a value.
type Entry struct {
	Field Field
	Key   string
}

// SubjectEntry returns the entry for a subject of a binding in the namespace in.
func SubjectEntry(s rbacv1.Subject, in subject.In) Entry {
	return AppendSubjects(make([]Entry, 0, 1), []rbacv1.Subject{s}, in)[0]
}

// AppendSubjects appends the entries for subjects. They are terse because all annotations of an object share 256 KiB.
func AppendSubjects(entries []Entry, subjects []rbacv1.Subject, in subject.In) []Entry {
	size := 0
	for i := range subjects {
		size += len("group:") + len(cmp.Or(subjects[i].Namespace, string(in))) + len(subjects[i].Name)
	}
	var keys strings.Builder // one allocation for all
	keys.Grow(size)
	for _, s := range subjects {
		id, start := in.ID(s), keys.Len()
		switch id.Kind {
		case rbacv1.ServiceAccountKind:
			keys.WriteString("sa:")
			keys.WriteString(id.Namespace)
			keys.WriteByte('/')
		case rbacv1.UserKind:
			keys.WriteString("user:")
		case rbacv1.GroupKind:
			keys.WriteString("group:")
		}
		keys.WriteString(id.Name)
		entries = append(entries, Entry{Subject, keys.String()[start:]})
	}
	return entries
}

var (
	errNewer = errors.New("the record is from a newer rbackit")
	errVoid  = errors.New("the record is damaged, or was copied from another object")
)

type stored struct {
	Format      int      `json:"format"`
	Namespace   string   `json:"namespace,omitempty"`
	Name        string   `json:"name"`
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Subjects    []string `json:"subjects,omitempty"`
	Secrets     []string `json:"secrets,omitempty"`
	PullSecrets []string `json:"imagePullSecrets,omitempty"`
	Data        []string `json:"data,omitempty"`
}

// lists is indexed by Field, less one.
func (s *stored) lists() [Data]*[]string {
	return [...]*[]string{&s.Labels, &s.Annotations, &s.Subjects, &s.Secrets, &s.PullSecrets, &s.Data}
}

// Encode returns the annotation's value: empty if there are no entries.
func Encode(object types.NamespacedName, entries []Entry, retained bool) string {
	if len(entries) == 0 {
		return ""
	}
	s := &stored{Format: format, Namespace: object.Namespace, Name: object.Name}
	if retained {
		s.Format = retainFormat
	}
	lists, keys, start := s.lists(), make([]string, len(entries)), 0
	for i, entry := range entries {
		keys[i] = entry.Key
		if i+1 < len(entries) && entries[i+1].Field == entry.Field {
			continue
		}
		// Entries come in runs of one field, which can share the one array.
		if list, run := lists[entry.Field-1], keys[start:i+1:i+1]; *list == nil {
			*list = run
		} else {
			*list = append(*list, run...)
		}
		start = i + 1
	}
	text, _ := json.Marshal(s) // strings always marshal
	return string(text)
}

// IsRetained reports, without parsing, whether text was encoded for a claim that retains.
func IsRetained(text string) bool { return strings.HasPrefix(text, `{"format":2,`) }

// Decode reads an annotation of object. With an error there are no entries.
func Decode(object types.NamespacedName, text string) ([]Entry, error) {
	var s stored
	err := json.Unmarshal([]byte(text), &s)
	if s.Format > retainFormat {
		return nil, errNewer
	}
	if err != nil || s.Format < format || s.Namespace != object.Namespace || s.Name != object.Name {
		return nil, errVoid
	}
	var entries []Entry
	for i, list := range s.lists() {
		for _, key := range *list {
			entries = append(entries, Entry{Field(i + 1), key})
		}
	}
	return entries, nil
}
