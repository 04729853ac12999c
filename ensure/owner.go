package ensure

import (
	"context"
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
	"github.com/rbackit/rbackit/internal/writer"
)

// ownerGuard keeps one Sync or Finalize from acting on a stale copy of its owner. Say that an owner was deleted, one of
// the same name was created and synced, and a slow worker now finalizes its copy of the first: by name, all that the
// second holds is the first's.
type ownerGuard struct {
	core   *core
	opts   *settings
	holder *plan.Holder
	// stale is set once the owner is known to have been replaced.
	stale atomic.Pointer[error]

	checking sync.Mutex // so that concurrent calls read the owner once
}

// succession says that an owner has taken the place of an earlier one. It stays true, so it can be remembered.
type succession struct{ earlier, later types.UID }

func (g *ownerGuard) isStale() bool { return g != nil && g.stale.Load() != nil }

// err is nil unless the copy is stale.
func (g *ownerGuard) err() error {
	if !g.isStale() {
		return nil
	}
	return *g.stale.Load()
}

// checkListed looks for claims with another UID among the held objects, before anything is written.
func (g *ownerGuard) checkListed(ctx context.Context, held map[kinds.Key]client.Object) error {
	h := g.holder
	if h.Owner.UID == "" {
		return nil
	}
	err := g.checkClaims(ctx, held, h.ClaimKey)
	for _, former := range h.Formers {
		if err == nil && former.HasOwnerOf(h) {
			err = g.checkClaims(ctx, held, former.ClaimKey)
		}
	}
	return err
}

func (g *ownerGuard) checkClaims(ctx context.Context, held map[kinds.Key]client.Object, claimKey string) error {
	quotedUID := `"` + string(g.holder.Owner.UID) + `"`
	for key, listed := range held {
		if listed == nil {
			continue
		}
		text := listed.GetAnnotations()[claimKey]
		if strings.Contains(text, quotedUID) { // the usual case needs no parsing
			continue
		}
		if found, err := claim.Decode(claimKey, text, claim.DependentOf(key.Kind.Value(), key.Object)); err == nil && found.Owner.UID != "" {
			if err := g.check(ctx, found.Owner.UID); err != nil {
				return err
			}
		}
	}
	return nil
}

// do is writer.Do, for claims that no list has shown.
func (g *ownerGuard) do(ctx context.Context, job *writer.Job) writer.Outcome {
	for !g.isStale() {
		outcome := g.core.writer.Do(ctx, job)
		if outcome.Stop != plan.AtOtherUID {
			return outcome
		}
		if err := g.check(ctx, outcome.ClaimedUID); err != nil {
			return writer.Outcome{Err: err}
		}
		job.Request.About().Predecessor = outcome.ClaimedUID
	}
	return writer.Outcome{Err: g.err()}
}

// check returns nil if a claim with this UID is the caller's to take over.
func (g *ownerGuard) check(ctx context.Context, claimed types.UID) error {
	g.checking.Lock()
	defer g.checking.Unlock()
	if g.isStale() {
		return g.err()
	}
	owner := g.holder.Owner
	known := succession{earlier: claimed, later: owner.UID}
	if g.core.successions.Has(known) {
		return nil
	}
	live, err := g.core.readOwner(ctx, g.holder, g.opts)
	switch {
	case err != nil:
		key := client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}
		return errs.About(owner.Kind, key, errs.Errorf(nil, "a claim has another UID than the given copy, and reading it failed: %w", err))
	case live == nil:
		return nil
	case live.GetUID() != owner.UID:
		stale := errs.Errorf(ErrMissing, "the given copy of %s is of an owner that has been replaced by another of that name: read it again", owner)
		g.stale.Store(&stale)
		return stale
	}
	g.core.successions.Set(known, struct{}{}, time.Hour)
	return nil
}

// checkNotOrphaned is the answer to plan.AtLostReference. An operator that may not read its owners goes by the given copy.
func (co *core) checkNotOrphaned(ctx context.Context, c *call) error {
	owner := c.holder.Owner
	live, err := co.readOwner(ctx, c.holder, c.opts)
	if errs.IsTransient(err) {
		return errs.Errorf(nil, "it has lost its ownerReference, and reading %s failed: %w", owner, err)
	}
	isGoing := err == nil && (live == nil || live.GetUID() != owner.UID || live.GetDeletionTimestamp() != nil)
	if isGoing || c.holder.Deleting {
		return errs.Errorf(ErrTerminating, "it was orphaned by the deletion of %s, and a new ownerReference would get it deleted: read the owner again", owner)
	}
	return nil
}

// readOwner reads the owner from the API server, and returns nil if it is gone.
func (co *core) readOwner(ctx context.Context, h *plan.Holder, s *settings) (client.Object, error) {
	k := ownerKind(h, s)
	live, err := co.client.GetLive(ctx, &s.reads, k, client.ObjectKey{Namespace: h.Owner.Namespace, Name: h.Owner.Name})
	if err != nil {
		return nil, k.Explain(err)
	}
	return live, nil
}

func ownerKind(h *plan.Holder, s *settings) *kinds.Kind {
	gvk := schema.GroupVersionKind{Group: h.Owner.Group, Version: h.Version, Kind: h.Owner.Kind}
	return kinds.Other(gvk, h.Owner.Namespace != "", kinds.Owner, s.scheme)
}
