package syncer

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
)

// The caller's copy of the owner may be stale. Say that an owner was deleted, one of the same name was created and synced, and
// a slow worker now finalizes its copy of the first: by name, all that the second holds is the first's. But claims with another
// UID are also what a restore leaves. Only a live read of the owner can tell the two apart.

// checkOwner has the owner read if a listed claim has another UID, before anything is written.
func checkOwner(s *State) []Step {
	if s.hasTaken(nil, checkOwnerUID) || len(s.otherOwnerUIDs()) == 0 {
		return nil
	}
	return []Step{{Action: checkOwnerUID}}
}

// otherOwnerUIDs returns those that the listed claims of the owner have in place of its own.
func (s *State) otherOwnerUIDs() (uids []types.UID) {
	h := s.Holder
	if h.Owner.UID == "" {
		return nil
	}
	claimKeys := []string{h.ClaimKey}
	for _, former := range h.Formers {
		if former.HasOwnerOf(h) {
			claimKeys = append(claimKeys, former.ClaimKey)
		}
	}
	quotedUID := `"` + string(h.Owner.UID) + `"`
	note := func(c *Call, claimKey string) {
		text := c.seen.GetAnnotations()[claimKey]
		if text == "" || strings.Contains(text, quotedUID) { // the usual case needs no parsing
			return
		}
		found, err := claim.Decode(claimKey, text, claim.DependentOf(c.Kind.ID.Value(), c.Key))
		if err == nil && found.Owner.UID != "" && !slices.Contains(uids, found.Owner.UID) {
			uids = append(uids, found.Owner.UID)
		}
	}
	for _, claimKey := range claimKeys {
		for _, calls := range [][]*Call{s.members, s.releases} {
			for _, c := range calls {
				if c.seen != nil {
					note(c, claimKey)
				}
			}
		}
	}
	return uids
}

func (r *runner) checkOwnerUIDs(ctx context.Context) Outcome {
	for _, uid := range r.state.otherOwnerUIDs() {
		if err := r.checkPredecessor(ctx, uid); err != nil {
			return Outcome{Err: err, StaleOwner: r.staleErr() != nil}
		}
	}
	return Outcome{}
}

// succession says that an owner has taken the place of an earlier one. It stays true, so it can be remembered.
type succession struct{ earlier, later types.UID }

// ownerCheck is what the steps of one runner have found out about the copy of the owner.
type ownerCheck struct {
	// stale is set once the owner is known to have been replaced.
	stale atomic.Pointer[error]
	// reading has concurrent steps read the owner once.
	reading sync.Mutex
}

// staleErr is nil unless the copy of the owner is known to be stale.
func (r *runner) staleErr() error {
	if r.owner == nil {
		return nil
	}
	if stale := r.owner.stale.Load(); stale != nil {
		return *stale
	}
	return nil
}

// checkPredecessor returns nil if a claim with this UID is the caller's to take over.
func (r *runner) checkPredecessor(ctx context.Context, claimed types.UID) error {
	r.owner.reading.Lock()
	defer r.owner.reading.Unlock()
	owner := r.state.Holder.Owner
	known := succession{earlier: claimed, later: owner.UID}
	if err := r.staleErr(); err != nil || r.successions.Has(known) {
		return err
	}
	live, err := r.readOwner(ctx, r.state.Holder, r.state.Options)
	switch {
	case err != nil:
		key := keyOf(owner)
		return errs.About(owner.Kind, key, errs.Errorf(nil, "a claim has another UID than the given copy, and reading it failed: %w", err))
	case live == nil:
		return nil
	case live.GetUID() != owner.UID:
		stale := errs.Errorf(errs.ErrMissing, "the given copy of %s is of an owner that has been replaced by another of that name: read it again", owner)
		r.owner.stale.Store(&stale)
		return stale
	}
	r.successions.Set(known, struct{}{}, time.Hour)
	return nil
}

// checkNotOrphaned returns nil if an ownerReference that an object has lost may be put back. An operator that may not read its
// owners goes by the given copy.
func (sy *Syncer) checkNotOrphaned(ctx context.Context, h *plan.Holder, o *Options) error {
	live, err := sy.readOwner(ctx, h, o)
	if errs.IsTransient(err) {
		return errs.Errorf(nil, "it has lost its ownerReference, and reading %s failed: %w", h.Owner, err)
	}
	isGone := live == nil || live.GetUID() != h.Owner.UID
	isGoing := err == nil && (isGone || live.GetDeletionTimestamp() != nil)
	if isGoing || h.Deleting {
		return errs.Errorf(errs.ErrTerminating,
			"it was orphaned by the deletion of %s, and a new ownerReference would get it deleted: read the owner again", h.Owner)
	}
	return nil
}

// readOwner reads the owner from the API server, and returns nil if it is gone.
func (sy *Syncer) readOwner(ctx context.Context, h *plan.Holder, o *Options) (client.Object, error) {
	k := ownerKind(h, o)
	live, err := sy.Client.GetLive(ctx, &o.Reads, k, keyOf(h.Owner))
	if err != nil {
		return nil, k.Explain(err)
	}
	return live, nil
}

func ownerKind(h *plan.Holder, o *Options) *kinds.Kind {
	gvk := schema.GroupVersionKind{Group: h.Owner.Group, Version: h.Version, Kind: h.Owner.Kind}
	return kinds.Other(gvk, h.Owner.Namespace != "", kinds.Owner, o.Scheme)
}
