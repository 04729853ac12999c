// Package plan decides what must happen to an object. Each intent is a Request: a small struct whose Plan method is a pure
// function from the stored object to a Decision. Nothing here makes a request or changes its arguments, so the same Plan
// serves on a cache's copy, on a live read, and on what earlier requests of a batch have made of the object.
package plan

import (
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/ownership"
)

// Request is what a caller wants of one object.
type Request interface {
	// About returns the Request's Target.
	About() *Target
	// Plan decides what to do to live, which is nil if there is no such object.
	Plan(live client.Object) Decision
	// Validate refuses what the server would. It is the costly part of checking, and can be left out if Plan finds
	// nothing to do: what is stored has passed the server's checks.
	Validate() error
	// Detach returns an equal Request that shares no memory with the user, who may return before the write is done.
	Detach() Request
}

// Op is what has to happen to an object.
type Op uint8

const (
	// None leaves the object as it is.
	None Op = iota
	// Write creates or patches it.
	Write
	// Delete deletes it.
	Delete
	// Recreate deletes it, and creates the next.
	Recreate
)

// Stop names a point at which a Request has stopped because its caller has to act: find something out, or write something
// else first. The Decision has an Err as well, so a caller that ignores Stop sees an ordinary failure.
type Stop uint8

const (
	// NotStopped is every other Decision, failed or not.
	NotStopped Stop = iota
	// AtNewRules answers Ensure.StopAtNewRules: an existing role would grant more.
	AtNewRules
	// AtOtherUID means that the owner's claim has another UID than the caller's copy of the owner. Either the owner was
	// restored, and the claim is the caller's; or the copy is stale, and the claim is its successor's. Only a live read of the
	// owner can tell. If the copy is current, make the Request again with ClaimedUID as its Target's Predecessor.
	AtOtherUID
	// AtLostReference means that the Request would put back the owner's reference. The garbage collector strips it when the
	// owner is deleted with --cascade=orphan, and that change triggers a call, perhaps with an older copy of the owner. If a
	// live read shows that the owner is not being deleted, make the Request again with its Target's OwnerLives.
	AtLostReference
	// AtWithheld means that Err is that of Ensure.Withheld. The Decision may still have an Op, for what is not withheld.
	AtWithheld
)

// Decision is a Request's answer to one state of its object.
type Decision struct {
	Op Op
	// Next is the object to store, for Write and Recreate.
	Next client.Object
	// Custom lists the top-level fields of Next that a MergeWith function changes.
	Custom []string
	// Err says why the request fails or, with Skip, stands back. With an Op, it does a part of its work all the same.
	Err  error
	Skip bool
	// Stop says that Err is one that the caller can act on. ClaimedUID is the UID in the claim, for AtOtherUID.
	Stop       Stop
	ClaimedUID types.UID
	// Opaque says that the Request has a MergeWith function, so that rbackit cannot tell what it wants to be stored.
	Opaque bool
	// MayBackOff says that the write can wait if another writer keeps undoing it.
	MayBackOff bool
	// Generated lists the keys of data whose desired value is a new one in each call.
	Generated []string
	// NeedsLive says that the Op must not be made on a cache's copy, which may lack a value that it would overwrite or delete.
	NeedsLive bool
	// Inherited is the object that the Request has built on, if that has a former holder's claim or record as its own.
	Inherited client.Object
}

// Target is the object that a Request is about, and who asks.
type Target struct {
	Kind *kinds.Kind
	Key  client.ObjectKey
	// Holder is nil for a call without an owner.
	Holder *Holder
	// RecordKey is the annotation of the caller's record.
	RecordKey string
	// FormerRecordKeys are those of the managers that a call without an owner succeeds.
	FormerRecordKeys []string
	// Trust says which claims count. Nil trusts all.
	Trust ownership.Policy

	// Predecessor is a UID that the owner is known to have had before; see AtOtherUID.
	Predecessor types.UID
	// OwnerLives says that the owner has just been read, and is not being deleted; see AtLostReference.
	OwnerLives bool
	// OwnerFinalized says that the owner has had its clean-up, so that nothing may be claimed for it any more.
	OwnerFinalized bool
}

func (t *Target) dependent() claim.Dependent { return claim.DependentOf(t.Kind.GVK.GroupKind(), t.Key) }

// write is the Decision that gives live the fields f, if they changed.
func (t *Target) write(live client.Object, f *fields.Fields, changed bool) Decision {
	if !changed {
		return Decision{}
	}
	return Decision{Op: Write, Next: t.Kind.With(live, *f)}
}

func checkSize(f *fields.Fields) error {
	if err := f.CheckSize(); err != nil {
		return errs.Errorf(errs.ErrTooLarge, "%w", err)
	}
	return nil
}
