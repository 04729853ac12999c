package record

import (
	"errors"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/merge"
)

// Records is the records on one object, as one holder (a manager and perhaps an owner) sees them.
type Records struct {
	Object      types.NamespacedName
	Annotations map[string]string
	// Key is the holder's own annotation.
	Key string
	// Distrusted holds the IDs of holders whose records do not count.
	Distrusted sets.Set[string]
}

// Revision is what a holder wants now.
type Revision struct {
	Wanted []Entry
	// ShouldRecord reports whether a wanted entry that no record lists is the holder's from now on. If it is nil,
	// the record only shrinks.
	ShouldRecord func(Entry) bool
	// ShouldDrop reports whether the holder lets go of a recorded entry that it does not want.
	ShouldDrop func(Entry) bool
}

// Settled reports, without parsing, that the holder's record is exactly entries and those of subjects, so that no Revision
// would change it. False proves nothing. For a record of usual size it allocates nothing.
func (r Records) Settled(entries []Entry, subjects []rbacv1.Subject) bool {
	text := r.Annotations[r.Key]
	buffer := slices.Grow(make([]byte, 0, usualSize), len(text))
	return text == string(appendEncoded(buffer, r.Object, entries, subjects, IsRetained(text)))
}

// Encode returns the holder's record of entries, in the format that it has now.
func (r Records) Encode(entries []Entry) string {
	return Encode(r.Object, entries, IsRetained(r.Annotations[r.Key]))
}

// Reformat returns the holder's record in the format that goes with its claim. An unreadable one stays as it is.
func (r Records) Reformat(retained bool) string {
	text := r.Annotations[r.Key]
	if text == "" || IsRetained(text) == retained {
		return text
	}
	entries, err := Decode(r.Object, text)
	if err != nil {
		return text
	}
	return Encode(r.Object, entries, retained)
}

// Inherit returns annotations in which the record under formerKey has become part of the holder's. It never writes into
// them, and is not ok if either record is in a newer format.
func (r Records) Inherit(formerKey string) (annotations map[string]string, ok bool) {
	if formerKey == r.Key {
		return r.Annotations, true // only the scope was renamed
	}
	entries, ownErr := Decode(r.Object, r.Annotations[r.Key])
	inherited, formerErr := Decode(r.Object, r.Annotations[formerKey])
	if errors.Is(ownErr, errNewer) || errors.Is(formerErr, errNewer) {
		return r.Annotations, false
	}
	own := sets.New(entries...)
	annotations, _ = r.Store(r.Annotations, r.Encode(append(entries, slices.DeleteFunc(inherited, own.Has)...)))
	annotations, _ = Records{Key: formerKey}.Store(annotations, "")
	return annotations, true
}

// Own returns the holder's entries. An unreadable record has none.
func (r Records) Own() sets.Set[Entry] {
	own, _ := Decode(r.Object, r.Annotations[r.Key])
	return sets.New(own...)
}

// Revise returns the holder's new record, and the entries that it dropped and that no other record lists.
func (r Records) Revise(revision Revision) (text string, stale sets.Set[Entry]) {
	text = r.Annotations[r.Key]
	recorded, err := Decode(r.Object, text)
	if errors.Is(err, errNewer) {
		return text, nil // the release that wrote it may come back for it
	}
	var others sets.Set[Entry]
	listedByOthers := func(entry Entry) bool {
		if others == nil {
			others = r.Others()
		}
		return others.Has(entry)
	}
	becomesOwn := func(entry Entry) bool {
		return revision.ShouldRecord != nil && (revision.ShouldRecord(entry) || listedByOthers(entry))
	}

	own, next, stale := sets.New(recorded...), make(sets.Set[Entry], len(revision.Wanted)), sets.New[Entry]()
	var entries []Entry
	keep := func(entry Entry) {
		entries = append(entries, entry)
		next.Insert(entry)
	}
	for _, entry := range revision.Wanted {
		if !next.Has(entry) && (own.Has(entry) || becomesOwn(entry)) {
			keep(entry)
		}
	}
	for _, entry := range recorded {
		switch {
		case next.Has(entry):
		case !revision.ShouldDrop(entry):
			keep(entry)
		case !listedByOthers(entry):
			stale.Insert(entry)
		}
	}
	if err == nil && next.Equal(own) {
		return text, nil // another order is no reason to write
	}
	return r.Encode(entries), stale
}

// Forget returns the holder's record less the entries that are gone.
func (r Records) Forget(gone func(Entry) bool) string {
	text := r.Annotations[r.Key]
	recorded, _ := Decode(r.Object, text)
	if !slices.ContainsFunc(recorded, gone) {
		return text
	}
	return r.Encode(slices.DeleteFunc(recorded, gone))
}

// Abandon returns the annotations without the holder's record, and without its entries in any other. After that the
// holder's keys stay, and no other owner can prune them: a contributor that listed one too would delete its only copy.
func (r Records) Abandon() map[string]string {
	own := r.Own()
	annotations, _ := r.Store(r.Annotations, "")
	for key, text := range r.Annotations {
		if !strings.HasPrefix(key, Prefix) || key == r.Key {
			continue
		}
		other := Records{Object: r.Object, Annotations: r.Annotations, Key: key}
		if rest := other.Forget(own.Has); rest != text {
			annotations, _ = other.Store(annotations, rest)
		}
	}
	return annotations
}

// Store returns annotations with text as the holder's record; without one if text is empty. It never writes into them.
func (r Records) Store(annotations map[string]string, text string) (_ map[string]string, changed bool) {
	if text != "" {
		return merge.Annotations(annotations, map[string]string{r.Key: text})
	}
	if _, ok := annotations[r.Key]; !ok {
		return annotations, false
	}
	annotations = maps.Clone(annotations)
	delete(annotations, r.Key)
	return annotations, true
}

// Others returns the entries of all other records. It ignores unreadable ones: a scribbled annotation must not be
// able to block a revocation.
func (r Records) Others() sets.Set[Entry] {
	others := sets.New[Entry]()
	for key, text := range r.Annotations {
		if id, ok := strings.CutPrefix(key, Prefix); ok && key != r.Key && !r.Distrusted.Has(id) {
			entries, _ := Decode(r.Object, text)
			others.Insert(entries...)
		}
	}
	return others
}
