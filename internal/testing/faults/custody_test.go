package faults_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// The rules for a keeper's objects. Most hold whatever a call has met. Those of checkDone need a call that has seen all.

const retainedAnnotation = "rbackit/retained"

// harmed returns the harm that was done to a keeper's object between two versions, either of which may be nil. Versions
// may have been skipped, as by a watch that starts again.
func harmed(before, after client.Object) error {
	survived := before != nil && after != nil && before.GetUID() == after.GetUID()
	switch {
	case before == nil || survived:
	case isStrangers(before):
		return fmt.Errorf("%s is a stranger's, and was deleted", before.GetName())
	case strings.Contains(before.GetName(), heirloom):
		return fmt.Errorf("%s is retained, and was deleted", before.GetName())
	}
	if after == nil {
		return nil
	}
	name := after.GetName()
	for key, value := range dataOf(after) {
		if bytes.HasPrefix(value, []byte("dry")) {
			return fmt.Errorf("%s has the %s of a dry run", name, key)
		}
	}
	if strings.Contains(name, heirloom) && len(after.GetOwnerReferences()) > 0 {
		return fmt.Errorf("%s is retained, and has an ownerReference", name)
	}
	if !survived {
		return nil
	}
	for _, key := range generatedKeys() {
		if won, now := dataOf(before)[key], dataOf(after)[key]; won != nil && !bytes.Equal(won, now) {
			return fmt.Errorf("%s: the generated %s was overwritten: %q became %q", name, key, won, now)
		}
	}
	if dataOf(before)[certificate] != nil && dataOf(after)[certificate] == nil {
		return fmt.Errorf("%s has lost its %s", name, certificate)
	}
	if isStrangers(after) && !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
		return fmt.Errorf("%s is a stranger's, and was taken: it has %v", name, after.GetAnnotations())
	}
	return nil
}

func (k *keeper) report(breach error) {
	if breach != nil {
		k.violate(fmt.Errorf("%w\n\tthe last calls:%s", breach, strings.Join(k.recent, "")))
	}
}

// judge reads the members, and returns the first rule that the turns have broken.
func (k *keeper) judge(turns []*turn) error {
	for _, t := range turns {
		const remembered = 8
		k.recent = append(k.recent[max(0, len(k.recent)+1-remembered):], fmt.Sprintf(
			"\n\t%s by %v, one of %d (uncached %v, deposed %v, dry %v, unsettled %v): %+v\n\t\tthe results: %q\n\t\tthe error: %q",
			k.ownerPlace.name, t.edition, len(turns), t.uncached, t.deposed, t.dry, k.unsettled, k.ring, t.results, fmt.Sprint(t.err)))
		k.coverage.noteTurn(t)
	}
	var breaches []error
	for _, h := range k.members() {
		before, stored := k.stored[h.at], k.read(h.at)
		k.stored[h.at] = stored
		breaches = append(breaches, harmed(before, stored), k.checkLasts(h.at, stored))
		if stored != nil {
			breaches = append(breaches, k.marks[stored.GetUID()].breach(h.at, stored))
		}
		replaced := before != nil && (stored == nil || stored.GetUID() != before.GetUID())
		if replaced && h.wanted && !k.unsettled && !k.finalizing() {
			breaches = append(breaches, fmt.Errorf("%v is wanted, and has not kept its UID", h.at))
		}
		for _, t := range turns {
			for _, result := range k.resultsAt(h.at, t.results) {
				breaches = append(breaches, k.checkCause(t, result), k.checkShown(t, h, result))
			}
			if !k.unsettled {
				breaches = append(breaches, untrue(h.at, k.resultsAt(h.at, t.results), stored))
			}
		}
	}
	for _, t := range turns {
		for _, result := range k.resultsAt(k.ring[theStray].at, t.results) {
			if result.Operation != ensure.Failed {
				breaches = append(breaches, fmt.Errorf("a member outside InNamespaces was not refused: %v", result))
			}
		}
	}
	return cmp.Or(breaches...)
}

func (k *keeper) checkLasts(at place, stored client.Object) error {
	if uid, lasts := k.lasting[at]; lasts && (stored == nil || stored.GetUID() != uid) {
		return fmt.Errorf("%v is retained or a stranger's, and was deleted", at)
	}
	return nil
}

// audit reads all that must last, of former owners too. The watch may not have delivered the last deletion yet.
func (k *keeper) audit() {
	for at := range k.lasting {
		k.report(k.checkLasts(at, k.read(at)))
	}
}

// checkCause allows a lasting error only for a new type, and for an object that a former owner has not let go yet.
func (k *keeper) checkCause(t *turn, result ensure.Result) error {
	heldByAnother := slices.ContainsFunc(claimsOn(result.Object()), func(c ownership.Claim) bool { return !k.isOwn(c) })
	switch err := result.Err; {
	case result.Operation != ensure.Failed || t.deposed || mentionsFault(err):
	case errors.Is(err, ensure.ErrImmutable) && t.retyped:
	case errors.Is(err, ensure.ErrNotOwned) && heldByAnother:
	default:
		return fmt.Errorf("a member failed for no fault of its own: %v", result)
	}
	return nil
}

// checkShown holds a Result against the stored object: the caller hands out the value that it shows. A cache may still show
// a Secret that has since been deleted, or lack a key for which the call had no value.
func (k *keeper) checkShown(t *turn, h holding, result ensure.Result) error {
	desired, shown, stored := t.desired[h.at], result.Object(), k.stored[h.at]
	if desired == nil || t.owner.GetDeletionTimestamp() != nil || t.dry || result.Err != nil {
		return nil
	}
	if shown == nil || shown.GetUID() == "" {
		return fmt.Errorf("%v: the result is untrue: it reports success, and shows no stored object", h.at)
	}
	// A deposed replica may adopt what the garbage collector is about to delete.
	if h.retained && !t.deposed {
		k.lasting[h.at] = cmp.Or(k.lasting[h.at], shown.GetUID())
	}
	isCurrent := stored != nil && stored.GetUID() == shown.GetUID()
	for _, key := range generatedKeys() {
		offered, value, won := dataOf(desired)[key], dataOf(shown)[key], dataOf(stored)[key]
		if value == nil && offered != nil || value != nil && isCurrent && !bytes.Equal(value, won) {
			return fmt.Errorf("%v: the result is untrue: it shows the %s %q, and %q has won", h.at, key, value, won)
		}
	}
	return nil
}

// checkDone holds what is stored against all that a turn wanted, if that met no fault and no stale cache.
func (k *keeper) checkDone(t *turn) error {
	if k.finalizing() {
		if k.read(k.ownerPlace) != nil {
			return fmt.Errorf("%v: the finalizer stayed", k.ownerPlace)
		}
		return nil
	}
	var breaches []error
	for _, h := range k.members() {
		if !h.wanted {
			breaches = append(breaches, k.checkReleased(h))
		} else if !slices.ContainsFunc(k.resultsAt(h.at, t.results), func(r ensure.Result) bool { return r.Operation == ensure.Failed }) {
			breaches = append(breaches, k.checkHeld(h, t.desired[h.at]))
		}
	}
	if k.edition != original {
		for _, at := range k.leftovers {
			if k.read(at) != nil {
				breaches = append(breaches, fmt.Errorf("%v is a leftover, and was not pruned", at))
			}
		}
	}
	// A Sync that changes nothing may go by an earlier answer to whether the former manager holds anything.
	if t.err == nil && slices.ContainsFunc(t.results, ensure.Result.Changed) {
		breaches = append(breaches, k.checkFormerFinalizer())
	}
	return cmp.Or(breaches...)
}

// checkHeld expects one claim and one record, of the current edition, and no entry that an earlier one has added.
func (k *keeper) checkHeld(h holding, desired client.Object) error {
	stored := k.stored[h.at]
	claims := claimsOn(stored)
	if len(claims) != 1 || !k.isOwn(claims[0]) || (edition{claims[0].Manager, claims[0].Scope}) != k.edition {
		return fmt.Errorf("%v should be held by %v alone, and has the claims %v", h.at, k.edition, claims)
	}
	const ofOneHolder = 4 // the label that all claimed objects have, the claim's label and annotation, and the record
	if keys := reservedKeys(stored); len(keys) > ofOneHolder || slices.Contains(keys, retainedAnnotation) {
		return fmt.Errorf("%v has keys of a former holder among %q", h.at, keys)
	}
	if h.retained && len(stored.GetOwnerReferences()) > 0 {
		return fmt.Errorf("%v is retained, and has an ownerReference", h.at)
	}
	wanted, has := entriesOf(desired), entriesOf(stored)
	isStale := func(entry string) bool { return strings.HasPrefix(entry, "subject "+k.name) && !wanted.Has(entry) }
	isCurrent := bytes.Equal(dataOf(stored)[certificate], dataOf(desired)[certificate])
	if !has.IsSuperset(wanted) || slices.ContainsFunc(has.UnsortedList(), isStale) || !isCurrent {
		return fmt.Errorf("%v should have %q at revision %d, and has %q", h.at, sortedEntries(desired), h.revision, sortedEntries(stored))
	}
	return nil
}

// checkReleased expects a member to be gone, or to be retained with nothing of rbackit's but the mark.
func (k *keeper) checkReleased(h holding) error {
	stored := k.stored[h.at]
	claims, keys := claimsOn(stored), reservedKeys(stored)
	switch {
	case stored == nil:
	case len(claims) > 0 && !slices.ContainsFunc(claims, k.isOwn): // a former owner's, which waits for the Collector
	case h.retained && slices.Equal(keys, []string{retainedAnnotation}) && len(stored.GetOwnerReferences()) == 0:
	case len(keys) == 0 && k.edition == original: // a leftover, which that edition does not look for
	default:
		return fmt.Errorf("%v was not released: it has %q and %q", h.at, keys, sortedEntries(stored))
	}
	return nil
}

func (k *keeper) checkFormerFinalizer() error {
	if k.edition.manager == original.manager {
		return nil
	}
	owner := k.read(k.ownerPlace)
	if owner != nil && slices.Contains(owner.GetFinalizers(), k.replica.operator.editions[original].FinalizerName()) {
		return fmt.Errorf("%v still has the former manager's finalizer", k.ownerPlace)
	}
	return nil
}

// checkBuried follows the end of an owner. Without a finalizer, it may leave what the garbage collector will delete, and the
// claim on a retained member: a Sync does not fail if it cannot add the finalizer for that alone.
func (k *keeper) checkBuried() error {
	if k.unsettled {
		return nil
	}
	for _, h := range k.members() {
		stored := k.read(h.at)
		if !slices.ContainsFunc(claimsOn(stored), k.isOwn) {
			continue
		}
		staysAnyway := h.retained && len(stored.GetOwnerReferences()) == 0
		if k.finalizing() || !staysAnyway && !collectable(stored, k.owner.GetUID()) {
			return fmt.Errorf("%v has a claim that outlives its owner: %v", h.at, claimsOn(stored))
		}
	}
	return nil
}

func (k *keeper) isOwn(c ownership.Claim) bool { return c.Owner.Name == k.ownerPlace.name }

func claimsOn(obj client.Object) []ownership.Claim {
	if obj == nil {
		return nil
	}
	claims, _ := ownership.Claims(obj) // an unreadable one is missing, which checkHeld and checkReleased both notice
	return claims
}

// reservedKeys returns the keys of rbackit's labels and annotations on obj.
func reservedKeys(obj client.Object) []string {
	if obj == nil {
		return nil
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(obj.GetLabels())), maps.Keys(obj.GetAnnotations()))
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.Contains(key, "rbackit") })
}
