package plan

import (
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
)

// checkContribution refuses a merge that a release could not undo.
func (t *Target) checkContribution(live client.Object, merged *fields.Fields) error {
	before := t.Kind.Read(live)
	if fields.ImmutableDiff(&before, merged) != "" {
		return nil // ErrImmutable will say more
	}
	own := t.records(&before).Own()
	for _, change := range fields.Diff(&before, merged) {
		addsEntry := change.Entry != (record.Entry{}) && change.Action == fields.Added
		if !addsEntry && !own.Has(change.Entry) {
			return cannotContribute(describe(change))
		}
	}
	return nil
}

// checkHoldersEntries refuses a contribution that changes or removes what a holder's record lists, even if the
// contributor's lists it too. Say that both wanted one password, and the holder has rotated it: the contributor would put
// the old one back.
func (t *Target) checkHoldersEntries(live client.Object, after *fields.Fields) error {
	before := t.Kind.Read(live)
	change, holder := t.firstRecorded(live, fields.Diff(&before, after), claim.Claim.Holds)
	if holder == nil {
		return nil
	}
	return errs.Errorf(errs.ErrNotOwned, "its %s belongs to %s, and a contribution cannot change it: want what is there, or leave it out",
		describe(change), describeClaim(holder))
}

func describe(change fields.Change) string {
	return strings.TrimSpace(change.Field + " " + object.Quote(change.Key))
}

func cannotContribute(what string) error {
	return errs.Errorf(errs.ErrNotOwned, "it is somebody else's, and a contribution cannot change its %s: want what is there, or adopt the object", what)
}
