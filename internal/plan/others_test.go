package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

func TestWhatAContributorHasCreatedStaysForOthersAndGoesWithTheLastIfNothingIsLeft(t *testing.T) {
	for kind, holding := range map[string]func(name string) client.Object{
		"Secret":      func(name string) client.Object { return secret(strs{name: "1"}) },
		"RoleBinding": func(name string) client.Object { return binding("view", name) },
	} {
		for _, test := range []struct{ olderClaim, addedByHand bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
			t.Run(fmt.Sprintf("%s %+v", kind, test), func(t *testing.T) {
				s := emptySlot(t, holding(""))
				if test.olderClaim {
					s.expect(plan.Write, s.ensure(member("first"), holding("first")))
					s.age()
				}
				s.expect(plan.Write, s.ensure(member("first"), holding("first"), contributing))
				assert.Empty(t, s.referencedBy(), "the garbage collector would delete it")
				s.expect(plan.Write, s.ensure(member("second"), holding("second"), contributing))
				var left []string
				if test.addedByHand {
					left = []string{"admin"}
					s.expect(plan.Write, s.ensure(ownerless("admin"), holding("admin")))
				}

				s.expect(plan.Write, s.release(member("first")))
				require.NoError(t, s.ensure(member("second"), holding("second"), contributing, exact).Err)
				assert.Equal(t, append(left, "second"), s.names())

				if d := s.release(member("second")); test.addedByHand {
					s.expect(plan.Write, d)
					assert.Equal(t, left, s.names())
				} else {
					s.expect(plan.Delete, d)
				}
			})
		}
	}
}

func TestAContributionChangesNothingThatItCouldNotUndo(t *testing.T) {
	withoutToken := account()
	withoutToken.AutomountServiceAccountToken = ptr.To(false)
	mergeSelector := func(r *plan.Ensure) {
		r.MergeWith = func(live, desired client.Object) error {
			live.(*corev1.Service).Spec.Selector = desired.(*corev1.Service).Spec.Selector
			return nil
		}
	}
	service := func(selector strs) client.Object {
		return &corev1.Service{ObjectMeta: named(), Spec: corev1.ServiceSpec{Selector: selector}}
	}
	for name, test := range map[string]struct {
		theirs, desired client.Object
		opt             option
		want            error
	}{
		"a label's value":  {labelled(account(), strs{"theirs": "1"}), labelled(account(), strs{"theirs": "2"}), nil, errs.ErrNotOwned},
		"a setting":        {account(), withoutToken, nil, errs.ErrNotOwned},
		"a rule":           {role("get pods"), role("get pods", "get secrets"), nil, errs.ErrNotOwned},
		"a merge function": {service(nil), service(strs{"app": "x"}), mergeSelector, errs.ErrNotOwned},
		"the role":         {binding("view", "theirs"), binding("edit"), nil, errs.ErrImmutable},
	} {
		t.Run(name, func(t *testing.T) {
			s := slotWith(t, test.theirs)
			s.expectError(test.want, s.ensure(single("me"), test.desired, contributing, recreating, test.opt))
		})
	}
}

func TestAContributorRemovesOnlyItsOwnSubjectsAndGainsNoHold(t *testing.T) {
	s := slotWith(t, binding("view", "theirs"))
	remove := func(name string) plan.Decision {
		return s.do(&plan.RemoveSubjects{Target: s.target(single("me")), Subjects: users(name)})
	}
	s.expect(plan.Write, s.ensure(single("me"), binding("view", "ours"), contributing))

	s.expectError(errs.ErrImmutable, s.ensure(single("me"), binding("edit"), contributing, recreating))
	s.expectError(errs.ErrNotOwned, s.ensure(single("me"), binding("view", "theirs")))
	s.expectError(errs.ErrNotOwned, remove("theirs"))
	s.expect(plan.Write, remove("ours"))
	s.expect(plan.Delete, s.release(ownerless("operator")))
}

func TestAContributorNeverChangesAValueThatAHolderHasRecorded(t *testing.T) {
	for mode, opt := range map[string]option{"exclusive": nil, "shared": shared} {
		for place, holding := range places() {
			t.Run(mode+", "+place, func(t *testing.T) {
				s := emptySlot(t, holding(nil))
				contribute := func(entries strs) plan.Decision { return s.ensure(member("guest"), holding(entries), contributing) }
				s.expect(plan.Write, s.ensure(member("host"), holding(strs{"password": "old"}), opt))
				s.expect(plan.Write, contribute(strs{"password": "old", "own": "1"}))
				s.expect(plan.Write, contribute(strs{"password": "old", "own": "2"}))
				s.expect(plan.Write, s.ensure(member("host"), holding(strs{"password": "new"}), opt))

				d := contribute(strs{"password": "old", "own": "2"})
				s.expectError(errs.ErrNotOwned, d)
				require.ErrorContains(t, d.Err, "password")
				s.expect(plan.Write, s.release(member("guest")))
				assert.Equal(t, strs{"password": "new"}, s.entries())
			})
		}
	}
}

// theirs is an owner of another manager. Without a scope it keeps no record.
func theirs(scope string) plan.Target {
	return memberOf("their-operator", ownerRef("ns", "owner"), scope)
}

func TestACallWithoutAnOwnerChangesNoDataThatAnotherManagersOwnerReliesOn(t *testing.T) {
	for name, test := range map[string]struct {
		scope    string
		released bool
	}{"recorded": {scope: "default"}, "unrecorded": {}, "retained": {scope: "default", released: true}} {
		t.Run(name, func(t *testing.T) {
			s := emptySlot(t, secret(nil))
			s.expect(plan.Write, s.ensure(theirs(test.scope), secret(strs{"password": "theirs"}), initialData("password"), retaining))
			if test.released {
				s.expect(plan.Write, s.release(theirs(test.scope)))
			}

			s.expectError(errs.ErrNotOwned, s.ensure(ownerless("operator"), sealed(secret(nil))))
			s.expectError(errs.ErrNotOwned, s.ensure(ownerless("operator"), secret(nil), exact))
			d := s.ensure(ownerless("operator"), secret(strs{"password": "ours"}))
			s.expectError(errs.ErrNotOwned, d)
			assert.ErrorContains(t, d.Err, "their-operator")
		})
	}
}

func TestWhatACallWithoutAnOwnerMayChangeOnAHeldObject(t *testing.T) {
	other, successor := ownerless("operator"), ownerless("operator")
	successor.FormerRecordKeys = []string{ownerless("their-operator").RecordKey}
	password := func(value string) client.Object { return secret(strs{"password": value}) }
	for name, test := range map[string]struct {
		held, desired client.Object
		by            plan.Target
		opt           option
		allowed       bool
	}{
		"it widens a rule":             {role("get,list pods"), role("* pods"), other, nil, false},
		"it adds a rule":               {role("get,list pods"), role("get secrets"), other, additiveRules, false},
		"it narrows a rule":            {role("get,list pods"), role("get pods"), other, nil, true},
		"it replaces a subject":        {binding("view", "a", "b"), binding("view", "a", "c"), other, exact, true},
		"it adds a key":                {password("theirs"), secret(strs{"added": "1"}), other, nil, true},
		"the same manager's new value": {password("theirs"), password("rotated"), ownerless("their-operator"), nil, true},
		"a successor's new value":      {password("theirs"), password("rotated"), successor, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := emptySlot(t, test.held)
			s.expect(plan.Write, s.ensure(theirs("default"), test.held))
			if d := s.ensure(test.by, test.desired, test.opt); test.allowed {
				s.expect(plan.Write, d)
			} else {
				s.expectError(errs.ErrNotOwned, d)
			}
		})
	}
	t.Run("it changes a label, and only that", func(t *testing.T) {
		s := emptySlot(t, secret(nil))
		s.expect(plan.Write, s.ensure(theirs("default"), labelled(secret(nil), strs{"tier": "db"})))
		s.expectError(errs.ErrNotOwned, s.do(&plan.Metadata{Target: s.target(other), Desired: labelled(secret(nil), strs{"tier": "web"})}))
	})
}

func TestANewSharerChangesNeitherTheRulesNorTheValuesOfTheOthers(t *testing.T) {
	data := func(value, tier string) client.Object {
		return labelled(secret(strs{"key": value}), strs{"tier": tier})
	}
	for name, test := range map[string]struct {
		first, second client.Object
		joins         bool
	}{
		"wider rules":      {role("get,list pods"), role("* pods"), false},
		"narrower rules":   {role("get,list pods"), role("get pods"), false},
		"regrouped rules":  {role("get,list pods"), role("list pods", "get pods"), true},
		"another value":    {data("1", "db"), data("2", "db"), false},
		"another label":    {data("1", "db"), data("1", "web"), false},
		"a key of its own": {data("1", "db"), secret(strs{"own": "1"}), true},
	} {
		t.Run(name, func(t *testing.T) {
			s := emptySlot(t, test.first)
			s.expect(plan.Write, s.ensure(member("first"), test.first, shared))
			if d := s.ensure(member("second"), test.second, shared); test.joins {
				s.expect(plan.Write, d)
			} else {
				s.expectError(errs.ErrNotOwned, d)
			}
		})
	}
	t.Run("once it has joined, it may", func(t *testing.T) {
		s := emptySlot(t, role())
		for _, owner := range []string{"first", "second"} {
			s.expect(plan.Write, s.ensure(member(owner), role("get,list pods"), shared))
		}
		s.expect(plan.Write, s.ensure(single("second"), role("get pods"), shared))
	})
}

func TestATrustPolicyGetsAsManyCopiesOfTheObjectHoweverManyShareIt(t *testing.T) {
	copiesWith := func(sharers int) int {
		s := emptySlot(t, secret(nil))
		for i := range sharers {
			s.expect(plan.Write, s.ensure(member(fmt.Sprint(i)), secret(strs{"key": "1"}), shared))
		}
		copies, joiner := sets.New[client.Object](), member("joiner")
		joiner.Trust = func(_ ownership.Ref, dependent client.Object) bool {
			copies.Insert(dependent)
			return true
		}
		s.expectError(errs.ErrNotOwned, s.ensure(joiner, secret(strs{"key": "2"}), shared))
		assert.False(t, copies.Has(s.live))
		return len(copies)
	}
	assert.Equal(t, copiesWith(2), copiesWith(20))
}
