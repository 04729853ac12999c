package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/ownership"
)

func succeeding(former, successor plan.Target) plan.Target {
	h := *successor.Holder
	h.Formers = []*plan.Holder{former.Holder}
	successor.Holder = &h
	return successor
}

// renames has the former holder for each thing that can change between two releases of an operator.
func renames() map[string]plan.Target {
	ofAnotherKind := ownerRef("ns", "me")
	ofAnotherKind.Kind, ofAnotherKind.UID = "Snapshot", "former"
	return map[string]plan.Target{
		"manager": memberOf("former-operator", ownerRef("ns", "me"), "default"),
		"kind":    memberOf("operator", ofAnotherKind, "default"),
		"scope":   memberOf("operator", ownerRef("ns", "me"), "old"),
		"all":     memberOf("former-operator", ofAnotherKind, "old"),
	}
}

func TestATakeoverIsOneWriteThatLeavesNothingOfTheFormerHolder(t *testing.T) {
	for name, former := range renames() {
		t.Run(name, func(t *testing.T) {
			s, fresh, successor := emptySlot(t, binding("view")), emptySlot(t, binding("view")), succeeding(former, member("me"))
			s.expect(plan.Write, s.ensure(former, binding("view", "kept", "stale")))
			s.expectError(errs.ErrNotOwned, s.ensure(member("me"), binding("view", "kept", "new")))

			s.expect(plan.Write, s.ensure(successor, binding("view", "kept", "new")))
			fresh.expect(plan.Write, fresh.ensure(member("me"), binding("view", "kept", "new")))
			assert.Equal(t, fresh.live, s.live)
			s.expect(plan.None, s.ensure(successor, binding("view", "kept", "new")))
		})
	}
}

func TestAFormerSubjectIsRevokedAlthoughTheTakeoverFails(t *testing.T) {
	for name, former := range renames() {
		t.Run(name, func(t *testing.T) {
			s, successor := emptySlot(t, binding("view")), succeeding(former, member("me"))
			s.expect(plan.Write, s.ensure(former, binding("view", "kept", "stale")))

			s.expectError(errs.ErrImmutable, s.ensure(successor, binding("another", "kept")))
			s.expect(plan.Write, s.do(&plan.Revoke{Target: s.target(successor), Wanted: users("kept")}))
			assert.Equal(t, []string{"kept"}, s.names())
		})
	}
}

func TestAFormerClaimThatDoesNotCountIsNotSucceeded(t *testing.T) {
	for name, spoil := range map[string]func(*slot){
		"distrusted":     func(s *slot) { s.live.GetLabels()["forged"] = "true" },
		"copied":         func(s *slot) { s.rewrite(claim.Prefix, replacing(`"name":"x"`, `"name":"y"`)) },
		"newer":          func(s *slot) { s.rewrite(claim.Prefix, replacing(`"format":1`, `"format":3`)) },
		"a newer record": func(s *slot) { s.rewrite(record.Prefix, replacing(`"format":1`, `"format":3`)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, former := emptySlot(t, binding("view")), memberOf("former-operator", ownerRef("far", "me"), "default")
			s.expect(plan.Write, s.ensure(former, binding("view", "a")))
			spoil(s)
			successor := succeeding(former, memberOf("operator", ownerRef("far", "me"), "default"))
			successor.Trust = func(_ ownership.Ref, obj client.Object) bool { return obj.GetLabels()["forged"] == "" }

			s.expectError(errs.ErrNotOwned, s.ensure(successor, binding("view", "a")))
			s.expect(plan.None, s.do(&plan.Revoke{Target: s.target(successor)}))
			d := s.release(successor)
			s.expectError(errs.ErrNotOwned, d)
			assert.True(t, d.Skip)
		})
	}
}
