package ownership

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
)

// State says what a stored claim or record is worth. It is empty if there is none.
type State string

const (
	// Valid is readable, and names the object that it is on. Whether to trust it is for a [Policy] to say.
	Valid State = "Valid"
	// Void was copied from another object, and counts for nothing.
	Void State = "Void"
	// Damaged cannot be read by any release.
	Damaged State = "Damaged"
	// Newer is in the format of a later release, which may come back for it.
	Newer State = "Newer"
)

// Holder is what one manager and owner have stored on an object: a claim, a record of the entries that they added, or
// both. A call without an owner leaves only a record.
type Holder struct {
	// ID ends the keys of the two annotations. It is a hash of the manager and the owner.
	ID                      string
	ClaimState, RecordState State
	// Claim is set if ClaimState is Valid or Void. So are Retain, which says that a release leaves the object in place, and
	// Created, which says that a contributor has made the object.
	Claim           Claim
	Retain, Created bool
	// Entries is set if RecordState is Valid. Somebody may have removed an entry from the object since.
	Entries []Entry
}

// Entry is a key of a map or a member of a list, never a value. It is spelled as in an ensure.Change.
type Entry struct {
	// Field is label, annotation, subject, secret, imagePullSecret or data, which includes binaryData. Key is such as
	// "tier" or "ServiceAccount team-a/backup".
	Field, Key string
}

// Inspect returns all claims and records on obj, void and unreadable ones included, sorted by ID. It is for tools that
// explain an object; to decide about one, use [HeldBy] or [Claims]. The metadata of obj is enough.
//
// It never returns the text of an annotation that it cannot read, since that may hold anything.
func Inspect(obj client.Object) []Holder {
	if object.IsNil(obj) {
		return nil
	}
	annotations, key := obj.GetAnnotations(), keyOf(obj)
	var holders []Holder
	for _, id := range holderIDs(annotations) {
		h := Holder{ID: id}
		if _, ok := annotations[claim.Prefix+id]; ok {
			var stored claim.Claim
			stored, h.ClaimState = inspectClaim(obj, claim.Prefix+id)
			h.Claim, h.Retain, h.Created = claimOf(stored), stored.Retains(dependentOf(obj)), stored.Created
		}
		if text, ok := annotations[record.Prefix+id]; ok {
			h.Entries, h.RecordState = inspectRecord(text, key)
		}
		holders = append(holders, h)
	}
	return holders
}

func holderIDs(annotations map[string]string) []string {
	ids := sets.New[string]()
	for annotation := range annotations {
		for _, prefix := range [...]string{claim.Prefix, record.Prefix} {
			if id, ok := strings.CutPrefix(annotation, prefix); ok {
				ids.Insert(id)
			}
		}
	}
	return sets.List(ids)
}

func inspectClaim(obj client.Object, annotation string) (claim.Claim, State) {
	text := obj.GetAnnotations()[annotation]
	stored, err := decode(obj, annotation)
	switch {
	case err == nil:
		return stored, Valid
	case errors.Is(err, claim.ErrCopied):
		stored, _ = claim.DecodeCopy(annotation, text) // all else about it has been found sound
		return stored, Void
	case claim.IsNewer(text):
		return claim.Claim{}, Newer
	}
	return claim.Claim{}, Damaged
}

func inspectRecord(text string, key client.ObjectKey) ([]Entry, State) {
	stored, err := record.Decode(key, text)
	switch {
	case err == nil:
		var entries []Entry
		for _, entry := range stored {
			field, key := entry.Describe()
			entries = append(entries, Entry{Field: field, Key: key})
		}
		return entries, Valid
	case record.IsNewer(err):
		return nil, Newer
	case record.IsCopy(text):
		return nil, Void
	}
	return nil, Damaged
}
