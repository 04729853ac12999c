package syncer

import (
	"cmp"
	"slices"

	"github.com/rbackit/rbackit/internal/plan"
)

// A kept member is left as it is, but must not be lost with a former owner, nor with its own if it is to be retained.

// takeOverKept moves the kept members that a former owner has.
func takeOverKept(s *State) []Step { return s.turnsOf(s.takeovers, isPending) }

// retainKept stores Retain for the kept members whose claim lacks it.
func retainKept(s *State) []Step { return s.turnsOf(s.retentions, isPending) }

func isPending(c *Call) bool { return c.status == pending }

// addProtections makes the Calls for those two phases, once it is known what the holder has.
func (s *State) addProtections() {
	// What a former manager or scope has is in no danger, and another Set may be about to take it.
	ofFormerOwners := s.holderWithout(s.Holder.HasOwnerOf)
	inThisScope := s.holderWithout(func(former *plan.Holder) bool { return former.Scope != s.Holder.Scope })
	for _, m := range s.members {
		if m.Intent != Keep {
			continue
		}
		if len(ofFormerOwners.Formers) > 0 && m.Refusal == nil {
			s.takeovers = append(s.takeovers, takeoverOf(m, ofFormerOwners))
		}
		if c := retentionOf(m, inThisScope); c != nil && s.canReach(m) {
			s.retentions = append(s.retentions, c)
		}
	}
}

func (s *State) holderWithout(former func(*plan.Holder) bool) *plan.Holder {
	h := *s.Holder
	h.Formers = slices.DeleteFunc(slices.Clone(h.Formers), former)
	return &h
}

func protectionOf(m *Call, h *plan.Holder) *Call {
	c := *m
	c.Intent, c.Holder, c.Refusal = protect, h, nil
	return &c
}

func takeoverOf(m *Call, h *plan.Holder) *Call {
	c := protectionOf(m, h)
	owning, known := m.ownership()
	c.Request = &plan.Takeover{Target: c.target(), Ownership: owning}
	if !known {
		c.Refusal = errOwnership(m.Options)
	}
	return c
}

// errOwnership is why the Set's defaults do not say how its owner holds a kept member.
func errOwnership(o *Options) error {
	_, err := o.AnchorReference()
	return cmp.Or(o.CheckRetain(), err)
}

// retentionOf returns nil if there is nothing to store.
func retentionOf(m *Call, h *plan.Holder) *Call {
	if m.found == notFound || m.Kind.Grants() || m.retention() == nil {
		return nil
	}
	c := protectionOf(m, h)
	request := c.retention()
	request.Kept = true
	if m.seen != nil && !request.MayApply(m.seen) {
		return nil
	}
	c.Request = request
	return c
}
