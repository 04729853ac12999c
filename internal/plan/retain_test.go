package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
)

func TestADamagedClaimDoesNotCostARetainedObjectItsData(t *testing.T) {
	for name, damage := range map[string]func(string) string{
		"without retain": replacing(`,"retain":true`, ""),
		"shared":         replacing("Exclusive", "Shared"),
		"not JSON":       replacing("{", "("),
	} {
		t.Run(name, func(t *testing.T) {
			key := secret(strs{"key": "only copy"})
			s := emptySlot(t, key)
			s.expect(plan.Write, s.ensure(member("me"), key, retaining))
			s.rewrite(claim.Prefix, damage)

			s.expectError(errs.ErrNotOwned, s.ensure(member("me"), key, retaining))
			s.expect(plan.None, s.do(&plan.Retain{Target: s.target(member("me")), Ownership: plan.Ownership{Retain: true}}))
			for _, by := range []plan.Target{member("me"), single("me")} {
				d := s.release(by)
				s.expectError(errs.ErrNotOwned, d)
				assert.True(t, d.Skip, "it must not hold up the owner's deletion")
			}
		})
	}
}

func TestABindingWhoseClaimWasEditedToRetainGoesAllTheSame(t *testing.T) {
	s := emptySlot(t, binding("view"))
	s.expect(plan.Write, s.ensure(member("me"), binding("view", "a")))
	s.rewrite(claim.Prefix, replacing(`"format":1`, `"format":2,"retain":true`))
	s.expect(plan.Delete, s.release(member("me")))
}

func TestWhichOwnerReferenceGoesWithAClaim(t *testing.T) {
	near, far, clusterScoped := member("me"), memberOf("operator", ownerRef("far", "me"), "default"), memberOf("operator", ownerRef("", "me"), "default")
	for name, test := range map[string]struct {
		by   plan.Target
		opts []option
		want []string
	}{
		"in the owner's namespace":   {near, []option{anchored}, []string{"me"}},
		"of a cluster-scoped owner":  {clusterScoped, nil, []string{"me"}},
		"in another namespace":       {far, nil, nil},
		"there, with an anchor":      {far, []option{anchored}, []string{"anchor"}},
		"shared":                     {near, []option{shared}, nil},
		"shared, with an anchor":     {near, []option{shared, anchored}, []string{"anchor"}},
		"retained":                   {near, []option{retaining, anchored}, nil},
		"retained, far":              {far, []option{retaining, anchored}, nil},
		"created by its contributor": {near, []option{contributing, anchored}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := emptySlot(t, account())
			s.expect(plan.Write, s.ensure(test.by, account(), test.opts...))
			require.Equal(t, test.want, s.referencedBy())
			assert.Equal(t, slices.Contains(test.want, "me"), metav1.GetControllerOf(s.live) != nil)
			s.expect(plan.None, s.ensure(test.by, account(), test.opts...))
		})
	}
}

func TestAReferenceToTheOwnerIsCorrected(t *testing.T) {
	for name, damage := range map[string]func(*metav1.OwnerReference){
		"an earlier UID":     func(ref *metav1.OwnerReference) { ref.UID = "earlier" },
		"an earlier version": func(ref *metav1.OwnerReference) { ref.APIVersion = "v1beta1" },
		"not the controller": func(ref *metav1.OwnerReference) { ref.Controller = nil },
	} {
		t.Run(name, func(t *testing.T) {
			s := emptySlot(t, account())
			s.expect(plan.Write, s.ensure(member("me"), account()))
			want := slices.Clone(s.live.GetOwnerReferences())
			damage(&s.live.GetOwnerReferences()[0])

			s.expect(plan.Write, s.ensure(member("me"), account()))
			assert.Equal(t, want, s.live.GetOwnerReferences())
		})
	}
}
