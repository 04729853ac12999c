package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/ownership"
)

// checkOthersParts is for a call without an owner, and for a new sharer. Both may write to an object that others hold, but
// must not change what those rely on. after is what the caller would make of live.
func (t *Target) checkOthersParts(live client.Object, after *fields.Fields, c *desiredClaim) error {
	switch {
	case t.Holder == nil && (claim.Any(live.GetAnnotations()) || wasRetained(live)):
		return t.checkWithoutOwner(live, after)
	case c.joinsSharers:
		return t.checkNewSharer(live, after)
	}
	return nil
}

// checkWithoutOwner lets anybody remove rules and subjects, since that only revokes.
func (t *Target) checkWithoutOwner(live client.Object, after *fields.Fields) error {
	ofAnotherManager := func(other claim.Claim) bool {
		key := record.Prefix + claim.ID(other.Manager, claim.Owner{})
		return key != t.RecordKey && !slices.Contains(t.FormerRecordKeys, key)
	}
	const wayOut = "use another name, or ensure.Succeeds if that manager was this one"
	before := t.Kind.Read(live)
	holders := t.otherClaims(live, func(other claim.Claim) bool { return other.Holds() && ofAnotherManager(other) })
	if len(holders) > 0 && t.Kind.IsRole() && fields.GainsRules(&before, after) {
		return errs.Errorf(errs.ErrNotOwned, "it is held by %s, and a call without an owner cannot add rules to it: %s", describeClaim(&holders[0]), wayOut)
	}
	changes := slices.DeleteFunc(fields.Diff(&before, after), func(c fields.Change) bool { return c.Entry.Field == record.Subject })
	if i := slices.IndexFunc(changes, changesSetting); i >= 0 && len(holders) > 0 {
		return errs.Errorf(errs.ErrNotOwned, "it is held by %s, and a call without an owner cannot change its %s: %s", describeClaim(&holders[0]), changes[i].Field, wayOut)
	}
	if change, holder := t.firstRecorded(live, changes, ofAnotherManager); holder != nil {
		return errs.Errorf(errs.ErrNotOwned, "its %s belongs to %s, and a call without an owner cannot change it: %s", describe(change), describeClaim(holder), wayOut)
	}
	return nil
}

func (t *Target) checkNewSharer(live client.Object, after *fields.Fields) error {
	const wayOut = "want what the others do, or use another name"
	isSharer := func(other claim.Claim) bool { return other.Mode == claim.Shared }
	before := t.Kind.Read(live)
	changes := fields.Diff(&before, after)
	affectsAll := func(c fields.Change) bool {
		return c.Field == "rule" || c.Field == "aggregationRule" || changesSetting(c)
	}
	if i := slices.IndexFunc(changes, affectsAll); i >= 0 {
		claims := t.existingClaims(live)
		return errs.Errorf(errs.ErrNotOwned, "it is shared by %s, and a new sharer cannot change its %s: %s", describeClaim(claims.shared), describe(changes[i]), wayOut)
	}
	if change, sharer := t.firstRecorded(live, changes, isSharer); sharer != nil {
		return errs.Errorf(errs.ErrNotOwned, "it is shared by %s, and a new sharer cannot change its %s: %s", describeClaim(sharer), describe(change), wayOut)
	}
	return nil
}

// changesSetting reports whether c overwrites a value that no record can list, or freezes the object's data for good.
func changesSetting(c fields.Change) bool {
	return c.Field == "immutable" || c.Field == "automountServiceAccountToken" && c.Action == fields.Updated
}

// firstRecorded returns the first of changes that overwrites or removes an entry of another's claim that counts, and that
// claim. It is nil if there is none.
func (t *Target) firstRecorded(live client.Object, changes []fields.Change, counts func(claim.Claim) bool) (fields.Change, *claim.Claim) {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c fields.Change) bool { return c.Action == fields.Added || c.Entry == record.Entry{} })
	if len(changes) == 0 {
		return fields.Change{}, nil
	}
	annotations := live.GetAnnotations()
	own := record.Records{Object: t.Key, Annotations: annotations, Key: t.RecordKey}.Own()
	for _, other := range t.otherClaims(live, counts) {
		text := annotations[record.Prefix+claim.ID(other.Manager, other.Owner)]
		entries, _ := record.Decode(t.Key, text)
		listed, sent := sets.New(entries...), appliedBy(live, other.Key(), &other)
		// A single call without PruneStale keeps no record. All data is then the holder's, but for what the caller has added.
		hasAllData := text == "" && other.Mode == claim.Exclusive
		for _, c := range changes {
			isUnrecordedData := hasAllData && c.Entry.Field == record.Data && !own.Has(c.Entry)
			if listed.Has(c.Entry) || sent.HasKey(c.Entry) || isUnrecordedData {
				return c, &other
			}
		}
	}
	return fields.Change{}, nil
}

// otherClaims returns the trusted claims of others that count, in a stable order. To a call without an owner, a retained object
// is still its former owner's, which may come back for it.
func (t *Target) otherClaims(live client.Object, counts func(claim.Claim) bool) (others []claim.Claim) {
	all := claim.All(live.GetAnnotations(), t.dependent())
	if former, err := t.formerClaim(live); err == nil && t.Holder == nil {
		all[former.Key()] = former
	}
	var dependent client.Object // the policy's own copy, made once for all claims
	for _, key := range slices.Sorted(maps.Keys(all)) {
		other := all[key]
		isOwn := t.Holder != nil && key == t.Holder.ClaimKey
		if isOwn || !counts(other) {
			continue
		}
		if t.Trust != nil && dependent == nil {
			dependent = object.Copy(live)
		}
		if t.Trust == nil || t.trusts(ownership.Ref(other.Owner), dependent) {
			others = append(others, other)
		}
	}
	return others
}
