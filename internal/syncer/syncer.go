package syncer

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/apply"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/inventory"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// Syncer is what the Ensurers of one New share. It is safe for concurrent use.
type Syncer struct {
	Client *kube.Client
	Family Family
	Waits  Waits

	writer    *writer.Writer
	applier   *apply.Applier
	inventory *inventory.Inventory
	// These hashes are the same for every call, and would be much of the cost of one that changes nothing.
	ownerlessRecordKey, emptyScopeHash, finalizer string
	// dropsFinalizer says that no Ensurer can need the finalizer, so that Sync removes one that is there.
	dropsFinalizer bool

	// finalized holds the UIDs of owners that are being deleted, and whose Finalize has begun.
	finalized expiring.Map[types.UID, struct{}]
	// unfinalizable holds the owners that could not be given the finalizer.
	unfinalizable expiring.Map[ownership.Ref, struct{}]
	// digestKeys holds the last key of each Secret that RestartOnChange has followed.
	digestKeys expiring.Map[kinds.Key, plan.FormerKey]
	// cleanUps is by the key of the owner's claim.
	cleanUps    expiring.Map[string, *cleanUps]
	successions expiring.Map[succession, struct{}]
	formerHolds expiring.Map[formerHold, struct{}]
}

// New returns a Syncer that makes its requests through c. dropsFinalizer says that WithoutFinalizer holds for all its calls.
func New(c *kube.Client, dropsFinalizer bool) *Syncer {
	w := writer.New(c)
	return &Syncer{
		Client: c, Waits: Waits{client: c}, writer: w, applier: apply.New(c), inventory: inventory.New(c, w),
		ownerlessRecordKey: OwnerlessRecordKey(c.Manager()), emptyScopeHash: claim.Hash(""), finalizer: finalizerOf(c.Manager()),
		dropsFinalizer: dropsFinalizer,
	}
}

// OwnerlessRecordKey returns the annotation of the record that a manager keeps in calls without an owner.
func OwnerlessRecordKey(manager string) string {
	return record.Prefix + claim.ID(manager, claim.Owner{})
}

func finalizerOf(manager string) string { return "rbackit/" + claim.Hash(manager) }

// Finalizer returns the one that Sync puts on owners.
func (sy *Syncer) Finalizer() string { return sy.finalizer }

// holderOf returns the manager as it acts for owner, outside a Set.
func (sy *Syncer) holderOf(owner client.Object) (*plan.Holder, error) {
	ref, err := ownership.RefOf(owner, sy.Client.Scheme())
	if err != nil {
		return nil, errs.Errorf(errs.ErrInvalid, "%w", err)
	}
	gvk, _ := object.Kind(owner, sy.Client.Scheme())
	h := plan.NewHolder(sy.Client.Manager(), ref, sy.emptyScopeHash)
	h.Version, h.Deleting = gvk.Version, owner.GetDeletionTimestamp() != nil
	h.Orphaning = h.Deleting && slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
	return h, nil
}

// Target returns what a Request for c is about.
func (sy *Syncer) Target(c *Call) plan.Target {
	if c.Holder != nil {
		return c.target()
	}
	return plan.Target{
		Kind: c.Kind, Key: c.Key, Trust: c.Options.Trust,
		RecordKey: sy.ownerlessRecordKey, FormerRecordKeys: c.Options.FormerRecordKeys,
	}
}

// Get returns the object of c, or nil if there is none.
func (sy *Syncer) Get(ctx context.Context, c *Call) (client.Object, error) {
	return sy.writer.Get(ctx, &writer.Job{Kind: c.Kind, Key: c.Key, Listed: c.seenWhole(), Live: c.Live, Reads: &c.Options.Reads})
}
