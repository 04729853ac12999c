package ensure

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
)

// prune takes from f what the call's options say must go, and keeps the record. merged says that f has been given what
// is desired, so that the record may grow.
func (c *call) prune(live client.Object, f, desired *fields.Fields, h hold, merged bool) (changed bool) {
	if c.on.has(withoutLabels | withoutAnnotations) {
		changed = f.DropKeys(c.opts.withoutLabels, c.opts.withoutAnnotations)
	}
	if c.on.has(exact) && h.mode != claim.Contributor {
		changed = f.Trim(desired) || changed
	}
	// A contribution is recorded even where nothing is pruned, or it could not be undone.
	if !c.on.has(pruneStale) && h.mode != claim.Contributor {
		return changed
	}
	wanted := desired.Entries()
	if c.book(f).Settled(wanted) {
		return changed
	}
	revision := record.Revision{Wanted: wanted, Drop: dropper(c.on)}
	if merged {
		revision.Take = c.taker(live, f, h)
	}
	return c.revise(live, f, revision) || changed
}

// dropper returns which unwanted entries a call with these options lets go of.
func dropper(on flag) func(record.Entry) bool {
	return func(entry record.Entry) bool {
		return on.has(pruneStale) && (!on.has(metadataOnly) || entry.Field == record.Label || entry.Field == record.Annotation)
	}
}

// taker returns which desired entries are the call's: all on an object that it holds, and otherwise those that it writes.
func (c *call) taker(live client.Object, f *fields.Fields, h hold) func(record.Entry) bool {
	if h.mode == claim.Exclusive || h.mode == claim.Shared {
		return func(record.Entry) bool { return true }
	}
	before, written := c.kind.read(live), sets.New[record.Entry]()
	for _, change := range fields.Diff(&before, f) {
		written.Insert(change.Entry)
	}
	return written.Has
}

// revise rewrites the call's record in f, and removes the entries that no record lists any more.
func (c *call) revise(live client.Object, f *fields.Fields, revision record.Revision) (changed bool) {
	book := c.book(f)
	if c.opts.trust != nil {
		book.Disbelieved = c.survey(live).disbelieved
	}
	text, stale := book.Revise(revision)
	if c.intent == releasing && f.Sealed() {
		// The server would refuse for ever, and the owner could never go.
		for entry := range stale {
			if entry.Field == record.Data {
				stale.Delete(entry)
			}
		}
	}
	dropped := len(stale) > 0 && f.Drop(stale.Has)
	f.Annotations, changed = book.Store(f.Annotations, text)
	return changed || dropped
}

func (c *call) book(f *fields.Fields) record.Book {
	return record.Book{Object: c.key, Annotations: f.Annotations, Key: c.recordKey}
}

// checkContribution refuses a merge that a release could not undo.
func (c *call) checkContribution(live client.Object, merged *fields.Fields) error {
	before := c.kind.read(live)
	if fields.Frozen(&before, merged) != "" {
		return nil // ErrImmutable will say more
	}
	own := c.book(&before).Own()
	for _, change := range fields.Diff(&before, merged) {
		if undoable := change.Entry != (record.Entry{}) && change.Action == fields.Added; !undoable && !own.Has(change.Entry) {
			return cannotContribute(strings.TrimSpace(change.Field + " " + object.Quote(change.Key)))
		}
	}
	return nil
}

func cannotContribute(what string) error {
	return fail(ErrNotOwned, "it is somebody else's, and a contribution cannot change its %s: want what is there, or adopt the object", what)
}
