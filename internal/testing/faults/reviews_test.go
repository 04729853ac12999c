package faults_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
)

// The rules for a steward's calls, and for its policies. fates_test.go has those for its data.

// change is what became of one asset in a call. before and after are nil if there was no such object.
type change struct {
	asset
	before, after client.Object
}

// judge reads the members, and returns the first rule that a call has broken.
func (s *steward) judge(c *review) error {
	e := &s.estate
	s.remember("a call (finalizers %q, deleted %v, stale %v, uncached %v, unseen %v, interrupted %v, retains %v, generous %v, unnamed %v, consents %v): %q",
		c.owner.GetFinalizers(), c.finalizes(), c.stale, c.uncached, s.unseen, c.interrupted, e.retains, e.generous, e.unnamed, s.consents, fmt.Sprint(c.err))
	var breaches []error
	for _, a := range e.assets {
		t := change{asset: a, before: s.stored[a.at], after: s.read(a.at)}
		s.stored[a.at] = t.after
		breaches = append(breaches, s.checkSpared(c, t), s.checkNothingGained(t), s.checkDisposed(c, t))
		s.notePaths(c, t)
		if !a.grants() {
			s.settleFate(c, t)
		}
		breaches = append(breaches, s.checkLasts(a.at, t.before, t.after), s.checkLasts(a.at, t.after, t.after))
		s.remember("\t%+v: %q, leaving %s (%s)", a, s.resultsAt(a.at, c.results), describeAsset(t.after), s.fateOf(a.at, t.after))
	}
	complete := s.isInformed(c) && !c.disturbed() && !c.stale
	if complete {
		breaches = append(breaches, s.checkDone(c))
	}
	s.settled = complete && !e.unnamed
	return cmp.Or(cmp.Or(breaches...), s.checkCopies(s.ownerPlace.name+"-"))
}

// isInformed reports whether a call could know what is stored. Finalize lists from the server.
func (s *steward) isInformed(c *review) bool { return c.uncached || c.finalizes() || !s.unseen }

func (s *steward) hasConsent(a asset) bool { return s.consents[s.blank(a.at).GetNamespace()] }

// isDenied reports whether a policy refuses a member. A binding goes with its role.
func (s *steward) isDenied(a asset) bool {
	return !s.hasConsent(a) || a.grants() && !s.estate.generous && slices.Contains(s.estate.roleOf(a).keys, excess)
}

// checkNothingGained holds whatever a call has met: a denied member is not created, and gains no rule, subject or label.
func (s *steward) checkNothingGained(t change) error {
	if gained := entriesOf(t.after).Difference(entriesOf(t.before)); t.wanted && s.isDenied(t.asset) && gained.Len() > 0 {
		return fmt.Errorf("%v is denied, and has gained %q", t.at, sets.List(gained))
	}
	return nil
}

// checkDone holds what is stored against all that a call wanted, if that met no fault and no stale cache.
func (s *steward) checkDone(c *review) error {
	var breaches []error
	for _, a := range s.estate.assets {
		switch stored := s.stored[a.at]; {
		case c.finalizes() && s.hasFinalizer(c.owner):
			breaches = append(breaches, s.checkReleased(a, stored))
		case c.finalizes():
		case a.wanted:
			breaches = append(breaches, s.checkWanted(c, a, stored))
		case a.grants() || !s.estate.unnamed:
			breaches = append(breaches, s.checkReleased(a, stored))
		}
	}
	if c.finalizes() && c.err != nil {
		breaches = append(breaches, fmt.Errorf("the owner's clean-up failed for no fault: %w", c.err))
	}
	if !c.finalizes() && s.estate.unnamed && !errors.Is(c.err, ensure.ErrInvalid) {
		breaches = append(breaches, errors.New("a member without a name was not refused"))
	}
	return cmp.Or(breaches...)
}

// checkWanted expects a denied grant to be gone, and a sound member that is allowed to be stored, whatever became of the others.
func (s *steward) checkWanted(c *review, a asset, stored client.Object) error {
	var err error
	for _, result := range s.resultsAt(a.at, c.results) {
		err = errors.Join(err, result.Err)
	}
	switch denied := s.isDenied(a); {
	case denied && a.grants() && stored != nil:
		return fmt.Errorf("%v is denied, and was not revoked: it is %s", a.at, describeAsset(stored))
	case a.quirk != plain || stored != nil && stored.GetDeletionTimestamp() != nil:
		return nil
	case denied && !errors.Is(err, access.ErrDenied):
		return fmt.Errorf("%v is denied, and its result does not say so", a.at)
	case denied:
		return nil
	case err != nil:
		return fmt.Errorf("%v failed for no fault of its own: %w", a.at, err)
	}
	isOthers := func(entry string) bool {
		return strings.HasPrefix(entry, "owner ") || strings.HasPrefix(entry, "finalizer ")
	}
	// What a retained object had is nobody's, so it stays when the owner takes the object back.
	isAbandoned := func(entry string) bool { return strings.HasPrefix(entry, "label revision-") }
	wanted, has := entriesOf(s.desired(a)), entriesOf(stored)
	extra := slices.DeleteFunc(slices.DeleteFunc(has.Difference(wanted).UnsortedList(), isOthers), isAbandoned)
	if !has.IsSuperset(wanted) || len(extra) > 0 || len(claimsOn(stored)) != 1 || stored.GetAnnotations()[retainedAnnotation] != "" {
		return fmt.Errorf("%v should be held with %q, and is %s", a.at, sets.List(wanted), describeAsset(stored))
	}
	return nil
}

func describeAsset(obj client.Object) string {
	if obj == nil {
		return "none"
	}
	return fmt.Sprintf("%q (claims %d, retained %v, deleted %v)", sortedEntries(obj), len(claimsOn(obj)), isRetained(obj), !isAlive(obj))
}
