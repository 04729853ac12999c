package plan_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
)

func (s *slot) expectStop(stop plan.Stop, d plan.Decision) {
	s.Helper()
	require.Equal(s, stop, d.Stop)
	require.Error(s, d.Err, "a caller that ignores Stop must see a failure")
	require.Equal(s, plan.None, d.Op)
}

func TestOnlyAnExistingRoleThatWouldGrantMoreStopsAtNewRules(t *testing.T) {
	s, stopping := emptySlot(t, role()), func(r *plan.Ensure) { r.StopAtNewRules = true }
	s.expect(plan.Write, s.ensure(member("me"), role("get,list pods"), stopping))
	s.expect(plan.Write, s.ensure(member("me"), role("get pods"), stopping))
	s.expectStop(plan.AtNewRules, s.ensure(member("me"), role("get,list pods"), stopping))
	s.expect(plan.Write, s.ensure(member("me"), role("get,list pods")))
}

func TestEveryRequestStopsAtAClaimWithAnotherUIDUntilThatIsKnownAsAPredecessor(t *testing.T) {
	for name, request := range map[string]func(plan.Target) plan.Request{
		"Ensure": func(t plan.Target) plan.Request {
			return &plan.Ensure{Target: t, Desired: binding("view"), Ownership: plan.Ownership{Foreign: plan.Refuse}}
		},
		"Metadata": func(t plan.Target) plan.Request { return &plan.Metadata{Target: t, Desired: binding("view")} },
		"Release":  func(t plan.Target) plan.Request { return &plan.Release{Target: t} },
		"Revoke":   func(t plan.Target) plan.Request { return &plan.Revoke{Target: t} },
		"Retain": func(t plan.Target) plan.Request {
			return &plan.Retain{Target: t, Ownership: plan.Ownership{Retain: true}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := emptySlot(t, binding("view"))
			s.expect(plan.Write, s.ensure(member("me"), binding("view", "a")))
			restored := s.target(member("me"))
			restored.Holder.Owner.UID, restored.Holder.ChecksUID = "restored", true

			d := s.do(request(restored))
			s.expectStop(plan.AtOtherUID, d)
			assert.Equal(t, member("me").Holder.Owner.UID, d.ClaimedUID)

			restored.Predecessor = d.ClaimedUID
			d = s.do(request(restored))
			require.NoError(t, d.Err)
			assert.NotEqual(t, plan.None, d.Op)
		})
	}
}

func TestALostReferenceIsPutBackOnlyOnceTheOwnerIsKnownToLive(t *testing.T) {
	s, me := emptySlot(t, account()), member("me")
	s.expect(plan.Write, s.ensure(me, account()))
	s.live.SetOwnerReferences(nil)

	s.expectStop(plan.AtLostReference, s.ensure(me, account()))
	s.expect(plan.None, s.do(&plan.Metadata{Target: s.target(me), Desired: account()}))
	me.OwnerLives = true
	s.expect(plan.Write, s.ensure(me, account()))
	assert.Equal(t, []string{"me"}, s.referencedBy())
}

func TestWhatIsWithheldIsNotAddedButAllElseIsDone(t *testing.T) {
	waits := sets.New(subject.ID{Kind: rbacv1.UserKind, Name: "waits"})
	for name, test := range map[string]struct {
		// withheld is nil for the whole binding, stored for no binding, and bound for none afterwards.
		withheld               sets.Set[subject.ID]
		stored, desired, bound []string
		stop                   plan.Stop
	}{
		"a new binding":                  {nil, nil, []string{"a"}, nil, plan.AtWithheld},
		"a binding that gains and loses": {nil, []string{"a", "stale"}, []string{"a", "new"}, []string{"a"}, plan.AtWithheld},
		"a binding that only loses":      {nil, []string{"a", "stale"}, []string{"a"}, []string{"a"}, plan.NotStopped},
		"a new binding's only subject":   {waits, nil, []string{"waits"}, nil, plan.AtWithheld},
		"one subject of two":             {waits, []string{"stale"}, []string{"a", "waits"}, []string{"a"}, plan.AtWithheld},
		"a subject that is bound":        {waits, []string{"waits"}, []string{"a", "waits"}, []string{"a", "waits"}, plan.NotStopped},
	} {
		t.Run(name, func(t *testing.T) {
			s, withheld := emptySlot(t, binding("view")), &plan.Withheld{Subjects: test.withheld, Err: errors.New("it waits")}
			if test.stored != nil {
				s.expect(plan.Write, s.ensure(member("me"), binding("view", test.stored...)))
			}

			d := s.ensure(member("me"), binding("view", test.desired...), func(r *plan.Ensure) { r.Withheld = withheld })
			assert.Equal(t, test.stop, d.Stop)
			assert.Equal(t, test.stop == plan.AtWithheld, errors.Is(d.Err, withheld.Err))
			if test.bound == nil {
				assert.Nil(t, s.live)
			} else {
				assert.Equal(t, test.bound, s.names())
			}
		})
	}
}
