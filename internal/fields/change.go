package fields

import (
	"fmt"
	"hash/fnv"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/record"
)

// Action converts to ensure.Action.
type Action string

// What can happen to a field or an entry.
const (
	Added   Action = "added"
	Updated Action = "updated"
	Removed Action = "removed"
)

// Change is one difference. It never holds the value of a label, an annotation or data.
type Change struct {
	Field, Key string
	Action     Action
	// Entry is zero where no record can list what changed.
	Entry record.Entry
	// annotation says which claim or record changed.
	annotation string
}

// ID is the same for all changes to one field or entry.
func (c Change) ID() string {
	if c.Field == "roleRef" || c.Field == "type" { // their Key is their value
		return c.Field
	}
	return c.Field + " " + c.Key + c.annotation
}

// IDs returns the ID of each change.
func IDs(changes []Change) sets.Set[string] {
	ids := make(sets.Set[string], len(changes))
	for _, change := range changes {
		ids.Insert(change.ID())
	}
	return ids
}

// Combine lists the changes of two writes on one object, each entry once, with what became of it in the end.
func Combine(first, second []Change) []Change {
	if len(first) == 0 {
		return second
	}
	combined := slices.Clone(first)
	positions := make(map[string]int, len(first))
	for i, change := range first {
		positions[change.ID()] = i
	}
	for _, change := range second {
		switch i, listed := positions[change.ID()]; {
		case !listed:
			combined = append(combined, change)
		case change.Action == Removed:
			combined[i].Action = Removed
		case combined[i].Action == Removed: // as a record that was empty in between
			combined[i].Action = Updated
		}
	}
	return combined
}

// IsBookkeeping reports whether the change is to a claim or a record.
func (c Change) IsBookkeeping() bool { return c.annotation != "" }

// Revokes reports whether the change may take access away.
func (c Change) Revokes() bool {
	switch c.Field {
	case "subject", "rule":
		return c.Action == Removed
	case "roleRef":
		return c.Action == Updated
	}
	return c.Field == "aggregationRule" && c.Action != Added
}

// Fingerprint is equal for changes that set the same entries to the same values, which after holds.
func Fingerprint(changes []Change, after *Fields) uint64 {
	hash := fnv.New64a()
	for _, c := range changes {
		_, _ = fmt.Fprintf(hash, "%q %s %q\n", c.ID(), c.Action, after.valueOf(c)) // a hash takes all
	}
	return hash.Sum64()
}

// valueOf returns what c has set, where its ID does not say it all.
func (f *Fields) valueOf(c Change) string {
	switch c.Field {
	case "roleRef", "type":
		return c.Key
	case "label":
		return f.Labels[c.Key]
	case "annotation":
		if c.Key == claim.DigestKeyAnnotation { // it is new in each call
			return ""
		}
		return f.Annotations[c.Key]
	case "claim", "record":
		return f.Annotations[c.annotation]
	case "data", "binaryData":
		return f.Text[c.Key] + string(f.Binary[c.Key]) + string(f.SecretData[c.Key])
	case "automountServiceAccountToken":
		return string(encode(f.Automount))
	case "aggregationRule":
		return string(encode(f.Aggregation))
	case "ownerReference":
		return string(encode(f.OwnerReferences))
	}
	return ""
}
