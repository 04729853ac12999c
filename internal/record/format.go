// Package record keeps the list of entries that one manager and owner added to an object, so that they can be taken
// away again without touching others'. CONTRIBUTING.md describes the stored form; every release must go on reading it.
package record

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rbackit/rbackit/internal/claim"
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
		start := keys.Len()
		for _, part := range subjectKey(in.ID(s)) {
			keys.WriteString(part)
		}
		entries = append(entries, Entry{Subject, keys.String()[start:]})
	}
	return entries
}

// subjectKey returns the key of a subject's entry in parts, since joining them allocates.
func subjectKey(id subject.ID) [4]string {
	switch id.Kind {
	case rbacv1.ServiceAccountKind:
		return [4]string{"sa:", id.Namespace, "/", id.Name}
	case rbacv1.UserKind:
		return [4]string{"user:", id.Name}
	case rbacv1.GroupKind:
		return [4]string{"group:", id.Name}
	}
	return [4]string{id.Name}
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
	return string(appendEncoded(make([]byte, 0, usualSize), object, entries, nil, retained))
}

// usualSize is enough for most records, which are then encoded on the stack.
const usualSize = 1024

// appendEncoded appends what json.Marshal makes of stored, byte for byte. It does without reflection, since each Sync
// compares the record of every member with it. subjects stand for their entries, which need not be made for that.
func appendEncoded(text []byte, object types.NamespacedName, entries []Entry, subjects []rbacv1.Subject, retained bool) []byte {
	if len(entries)+len(subjects) == 0 {
		return text
	}
	number := format
	if retained {
		number = retainFormat
	}
	text = strconv.AppendInt(append(text, `{"format":`...), int64(number), 10)
	text = claim.AppendOptionalField(text, "namespace", object.Namespace)
	text = claim.AppendField(text, "name", object.Name)
	for i, name := range [Data]string{"labels", "annotations", "subjects", "secrets", "imagePullSecrets", "data"} {
		field, start := Field(i+1), len(text)
		for _, entry := range entries {
			if entry.Field == field {
				text = claim.AppendString(beginItem(text, start, name), entry.Key)
			}
		}
		if field == Subject {
			for _, s := range subjects {
				key := subjectKey(subject.In(object.Namespace).ID(s))
				text = claim.AppendString(beginItem(text, start, name), key[:]...)
			}
		}
		if len(text) > start {
			text = append(text, ']')
		}
	}
	return append(text, '}')
}

// beginItem appends what comes before the next item of the list that begins at start. For the first, that is its name.
func beginItem(text []byte, start int, name string) []byte {
	if len(text) > start {
		return append(text, ',')
	}
	text = append(append(text, `,"`...), name...)
	return append(text, `":[`...)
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
	isCopied := s.Namespace != object.Namespace || s.Name != object.Name
	if err != nil || s.Format < format || isCopied {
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
