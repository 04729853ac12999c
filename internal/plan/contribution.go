package plan

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/ownership"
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
	changes := slices.DeleteFunc(fields.Diff(&before, after), func(c fields.Change) bool {
		return c.Action == fields.Added || c.Entry == record.Entry{}
	})
	if len(changes) == 0 {
		return nil
	}
	claims := claim.All(before.Annotations, t.Key)
	for _, key := range slices.Sorted(maps.Keys(claims)) {
		holder := claims[key]
		if key == t.Holder.ClaimKey || holder.Mode == claim.Contributor || t.Trust != nil && !t.trusts(ownership.Ref(holder.Owner), object.Copy(live)) {
			continue
		}
		entries, _ := record.Decode(t.Key, before.Annotations[record.Prefix+strings.TrimPrefix(key, claim.Prefix)])
		listed, sent := sets.New(entries...), appliedBy(live, key, &holder)
		if i := slices.IndexFunc(changes, func(c fields.Change) bool { return listed.Has(c.Entry) || sent.HasKey(c.Entry) }); i >= 0 {
			return errs.Errorf(errs.ErrNotOwned, "its %s belongs to %s, and a contribution cannot change it: want what is there, or leave it out",
				describe(changes[i]), describeClaim(&holder))
		}
	}
	return nil
}

func describe(change fields.Change) string {
	return strings.TrimSpace(change.Field + " " + object.Quote(change.Key))
}

func cannotContribute(what string) error {
	return errs.Errorf(errs.ErrNotOwned, "it is somebody else's, and a contribution cannot change its %s: want what is there, or adopt the object", what)
}
