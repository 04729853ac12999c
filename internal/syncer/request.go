package syncer

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/plan"
)

// This file makes the Requests of a Call: its own, and those that do a part of its work.

// target is Syncer.Target for a Call that has an owner.
func (c *Call) target() plan.Target {
	return plan.Target{Kind: c.Kind, Key: c.Key, Holder: c.Holder, RecordKey: c.Holder.RecordKey, Trust: c.Options.Trust}
}

// request returns the Call's own Request. A *plan.Ensure may be shared by many members, so it is completed in scratch. One for
// each would be a fifth of what a Set at rest allocates.
func (c *Call) request(scratch *plan.Ensure) plan.Request {
	shared, ok := c.Request.(*plan.Ensure)
	if !ok {
		return c.Request
	}
	if scratch != shared {
		*scratch = *shared
	}
	scratch.Target.Key, scratch.Desired = c.Key, c.Desired
	return scratch
}

// wouldStore returns what the member's write would make of stored, which may be nil.
func (c *Call) wouldStore(stored client.Object) client.Object {
	if c.Intent != Ensure || c.Refusal != nil {
		return stored
	}
	if d := plan.Decide(c.request(&plan.Ensure{}), stored); d.Op != plan.None {
		return d.Next
	}
	return stored
}

// ownership returns how the owner wants to hold the object, if that is known.
func (c *Call) ownership() (_ plan.Ownership, known bool) {
	switch r := c.Request.(type) {
	case *plan.Ensure:
		return r.Ownership, true
	case *plan.Apply:
		return r.Ownership, true
	case *plan.Metadata:
		return r.Ownership, true
	case *plan.Takeover:
		return r.Ownership, true
	case *plan.Retain:
		return r.Ownership, true
	}
	return plan.Ownership{}, false
}

// NewRelease returns the Request that releases the object of c, which is about target.
func NewRelease(c *Call, target plan.Target) *plan.Release {
	request := &plan.Release{Target: target, Disposable: c.Options.Disposable, Denied: c.Intent == revoke}
	// Only for a Set's own pruning: Finalize also releases what other Sets and Ensurers made without that default.
	request.Retain = c.Options.Retain && c.inSet() && !c.Kind.Grants()
	request.Anchor, _ = c.Options.AnchorReference() // a bad anchor was never set, and must not hold up a clean-up
	return request
}

// revocation returns the part of a binding's write that takes access away, or nil if the write is all or nothing.
//
// Calls that are bound to converge go on revoking when they fail: those of a Set or a clean-up, and those with Shared. So does
// one that prunes, and is refused only for where its object is.
func (c *Call) revocation() *plan.Revoke {
	if c.Holder == nil || !c.Kind.IsBinding() {
		return nil
	}
	o := c.Options
	switch c.Intent {
	case prune, revoke, collect:
		return &plan.Revoke{Target: c.target(), ForRelease: true}
	case Remove:
		if o.Shared {
			return &plan.Revoke{Target: c.target(), ForRelease: true}
		}
	case Ensure:
		refusedForPlace := c.Refusal != nil && (o.PruneStale || o.Exact)
		converges := c.inSet() || o.Shared || refusedForPlace
		if converges && c.Desired != nil && !o.MetadataOnly {
			return &plan.Revoke{Target: c.target(), Wanted: c.Kind.Read(c.Desired).Subjects, Exact: o.Exact && !o.Shared}
		}
	}
	return nil
}

// retention returns the Request that stores Retain without the rest of the write, or nil if the object is not to be retained.
func (c *Call) retention() *plan.Retain {
	owning, _ := c.ownership()
	if c.Holder == nil || !owning.Retain {
		return nil
	}
	return &plan.Retain{Target: c.target(), Ownership: owning}
}
