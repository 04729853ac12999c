package syncer

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// Call is what is wanted of one object: by a single call, as a member of a Set, or as a release.
type Call struct {
	// Kind is nil, and Key is empty, if the object could not be identified.
	Kind    *kinds.Kind
	Key     client.ObjectKey
	Options *Options
	// Holder is nil without an owner.
	Holder *plan.Holder

	// Desired is the user's object in the form of its kind, if that could be read.
	Desired client.Object
	// Request is what to write. Members with the same options and kind share one *plan.Ensure: see request. A member that is
	// kept, or could not be understood, has a *plan.Retain if it is known how its owner holds it, and otherwise nil.
	Request plan.Request
	// Refusal is why Request may not be written. A binding still loses its stale subjects.
	Refusal error

	Intent Intent
	// Live keeps the call from the cache, which may lack the object, or may have no informer for its kind.
	Live bool

	status status
	// found is how the inventory has found the object, and seen is the object as listed: perhaps its metadata alone, or nil.
	// For a release, seen follows later reads and writes.
	found found
	seen  client.Object

	// Outcome is final once the call has been reported, or the function that runs it has returned.
	Outcome Outcome
}

// Intent is what a Call is after. The order matters: see Removes and releases.
type Intent uint8

const (
	// Ensure writes Desired.
	Ensure Intent = iota
	// Keep leaves a member as it is, unless a policy denies it.
	Keep
	// protect changes the claim on a kept member, so that the garbage collector does not delete it.
	protect

	// RemoveSubjects is the single call of that name.
	RemoveSubjects
	// Remove is the single call that releases or deletes an object.
	Remove
	// prune releases what Sync or Finalize finds unwanted, and revoke a member that a policy has denied.
	prune
	revoke
	// collect releases a claim whose owner has gone.
	collect
)

// Removes reports whether the intent is to take something away.
func (i Intent) Removes() bool { return i >= RemoveSubjects }

// releases reports whether the intent is to take the owner's claim off the object, and perhaps to delete it.
func (i Intent) releases() bool { return i >= Remove }

// hasOwnerCopy reports whether the release is made for a copy of the owner, by which its claim can be proven.
func (i Intent) hasOwnerCopy() bool { return i == prune || i == revoke }

// status is how far a Call has got. The package's comment explains them. They are compared, so their order matters.
type status uint8

const (
	pending status = iota
	gainsRules

	written
	revoked
	takenOver
	retained
	read
	judged
	followedUp

	awaitsFinalizer
	done
	denied
	stillHeld
	ignored
)

// found is what the inventory knows of a Call's object.
type found uint8

const (
	notFound found = iota
	// foundHeld says that the holder may hold it.
	foundHeld
	// foundInCache adds that seen is what a cached read would have returned then.
	foundInCache
)

func (c *Call) objectKey() kinds.Key { return c.Kind.KeyOf(c.Key) }

func (c *Call) name() string { return object.Name(c.Kind.GVK.Kind, c.Key) }

func (c *Call) inSet() bool { return c.Holder != nil && c.Holder.InSet() }

// hasEnded reports whether the Call's own write and all that follows it have had their turn.
func (c *Call) hasEnded() bool { return c.status >= awaitsFinalizer }

// seenWhole returns seen, or nil if that is only its metadata.
func (c *Call) seenWhole() client.Object {
	if kube.IsWhole(c.Kind, c.seen) {
		return c.seen
	}
	return nil
}

// roleOf returns the role of binding, which is a version of the Call's object.
func (c *Call) roleOf(binding client.Object) kinds.Key {
	return kinds.RoleOf(c.Kind.Whole().Read(binding).RoleRef, c.Key.Namespace)
}

// explain names the object in err, and adds the class, the cause and the way out.
func (c *Call) explain(err error) error {
	if c.Kind == nil {
		return errs.About("", c.Key, err)
	}
	return errs.About(c.Kind.GVK.Kind, c.Key, c.Kind.Explain(err))
}

// Fail ends a Call that gets no further than its arguments.
func (c *Call) Fail(err error) {
	c.Outcome, c.status = Outcome{Err: c.explain(err)}, done
}
