package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
)

// needsLiveWithout reports whether a change that is planned on a copy without the entry key asks for a live read.
func (s *slot) needsLiveWithout(key string, by plan.Target, change func(cached *slot) plan.Decision) bool {
	f := s.kind.Read(s.live)
	f.Drop(func(entry record.Entry) bool { return entry.Key == key })
	trimmed := s.kind.With(s.live, f)
	d := change(slotWith(s.T, trimmed))
	s.expect(plan.Write, d)
	target := s.target(by)
	return target.NeedsLive(trimmed, d.Next)
}

func TestARecordedEntryIsNotDroppedFromACopyThatHidesIt(t *testing.T) {
	for place, holding := range places() {
		for name, drop := range map[string]func(*slot) plan.Decision{
			"released by its Set":       func(s *slot) plan.Decision { return s.release(member("me")) },
			"released by a single call": func(s *slot) plan.Decision { return s.release(single("me")) },
			"pruned":                    func(s *slot) plan.Decision { return s.ensure(member("me"), holding(nil), contributing) },
		} {
			t.Run(place+", "+name, func(t *testing.T) {
				s := slotWith(t, holding(strs{"theirs": "1"}))
				s.expect(plan.Write, s.ensure(member("me"), holding(strs{"password": "2"}), contributing))

				assert.True(t, s.needsLiveWithout("password", member("me"), drop))
				assert.False(t, s.needsLiveWithout("theirs", member("me"), drop))
				s.expect(plan.Write, drop(s))
				assert.Equal(t, strs{"theirs": "1"}, s.entries())
			})
		}
	}
}

func TestAContributorWritesNoValueOnACopyThatHidesTheHolders(t *testing.T) {
	for place, holding := range places() {
		t.Run(place, func(t *testing.T) {
			s, old := emptySlot(t, holding(nil)), holding(strs{"password": "old", "user": "u"})
			s.expect(plan.Write, s.ensure(member("host"), old))
			s.expect(plan.Write, s.ensure(member("guest"), old, contributing))
			s.expect(plan.Write, s.ensure(member("host"), holding(strs{"password": "new", "user": "u"})))
			contribute := func(s *slot) plan.Decision { return s.ensure(single("guest"), old, contributing) }

			assert.True(t, s.needsLiveWithout("password", single("guest"), contribute))
			s.expectError(errs.ErrNotOwned, contribute(s))
		})
	}
}
