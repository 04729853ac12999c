package record

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/merge"
)

// Book is the records on one object, as one holder (a manager and perhaps an owner) sees them.
type Book struct {
	Object      types.NamespacedName
	Annotations map[string]string
	// Key is the holder's own annotation.
	Key string
	// Disbelieved holds the IDs of holders whose records do not count.
	Disbelieved sets.Set[string]
}

// Revision is what a holder wants now.
type Revision struct {
	Wanted []Entry
	// Take reports whether a wanted entry that no record lists is the holder's from now on. Nil: the record only shrinks.
	Take func(Entry) bool
	// Drop reports whether the holder lets go of a recorded entry that it does not want.
	Drop func(Entry) bool
}

// Settled reports, without parsing, that the holder's record is exactly wanted, so that no Revision would change it.
// False proves nothing.
func (b Book) Settled(wanted []Entry) bool {
	return b.Annotations[b.Key] == Encode(b.Object, wanted)
}

// Own returns the holder's entries. An unreadable record has none.
func (b Book) Own() sets.Set[Entry] {
	own, _ := Decode(b.Object, b.Annotations[b.Key])
	return sets.New(own...)
}

// Revise returns the holder's new record, and the entries that it dropped and that no other record lists.
func (b Book) Revise(r Revision) (text string, stale sets.Set[Entry]) {
	text = b.Annotations[b.Key]
	recorded, err := Decode(b.Object, text)
	if errors.Is(err, errNewer) {
		return text, nil // the release that wrote it may come back for it
	}
	var others sets.Set[Entry]
	listedByOthers := func(entry Entry) bool {
		if others == nil {
			others = b.others()
		}
		return others.Has(entry)
	}

	own, next, stale := sets.New(recorded...), make(sets.Set[Entry], len(r.Wanted)), sets.New[Entry]()
	var entries []Entry
	keep := func(entry Entry) {
		entries = append(entries, entry)
		next.Insert(entry)
	}
	for _, entry := range r.Wanted {
		if !next.Has(entry) && (own.Has(entry) || r.Take != nil && (r.Take(entry) || listedByOthers(entry))) {
			keep(entry)
		}
	}
	for _, entry := range recorded {
		switch {
		case next.Has(entry):
		case !r.Drop(entry):
			keep(entry)
		case !listedByOthers(entry):
			stale.Insert(entry)
		}
	}
	if err == nil && next.Equal(own) {
		return text, nil // another order is no reason to write
	}
	return Encode(b.Object, entries), stale
}

// Forget returns the holder's record less the entries that are gone.
func (b Book) Forget(gone func(Entry) bool) string {
	text := b.Annotations[b.Key]
	recorded, _ := Decode(b.Object, text)
	if !slices.ContainsFunc(recorded, gone) {
		return text
	}
	return Encode(b.Object, slices.DeleteFunc(recorded, gone))
}

// Store returns annotations with text as the holder's record; without one if text is empty. It never writes into them.
func (b Book) Store(annotations map[string]string, text string) (_ map[string]string, changed bool) {
	if text != "" {
		return merge.Annotations(annotations, map[string]string{b.Key: text})
	}
	if _, ok := annotations[b.Key]; !ok {
		return annotations, false
	}
	annotations = maps.Clone(annotations)
	delete(annotations, b.Key)
	return annotations, true
}

// others ignores unreadable records: a scribbled annotation must not be able to block a revocation.
func (b Book) others() sets.Set[Entry] {
	others := sets.New[Entry]()
	for key, text := range b.Annotations {
		if id, ok := strings.CutPrefix(key, Prefix); ok && key != b.Key && !b.Disbelieved.Has(id) {
			entries, _ := Decode(b.Object, text)
			others.Insert(entries...)
		}
	}
	return others
}
