package ensure

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/writer"
)

// unlisted remembers the members that the cache does not list, since they are outside its namespaces or its label filter.
// Without it, Sync would never prune them. They are learnt from each Sync and, for those of an earlier process, from a
// live list of each kind whose cache may be partial.
type unlisted struct {
	mu     sync.Mutex // for changes to bySet, and for states
	bySet  expiring.Map[writer.Tag, sets.Set[kinds.Key]]
	states map[kinds.ID]*cacheState
}

type cacheState struct {
	probe   sync.Once
	partial atomic.Bool

	mu        sync.Mutex // held during the live list
	scannedAt time.Time
}

// unlistedLifetime is how long a Set is remembered after a Sync or a live list. Informers may never resync, so the list is
// made again when what it found expires.
const unlistedLifetime = 24 * time.Hour

func (u *unlisted) stateOf(k *kinds.Kind) *cacheState {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.states == nil {
		u.states = map[kinds.ID]*cacheState{}
	}
	if u.states[k.ID] == nil {
		u.states[k.ID] = &cacheState{}
	}
	return u.states[k.ID]
}

// probe finds out, once, whether the cache that has listed k may lack objects.
func (u *unlisted) probe(ctx context.Context, c *kube.Client, k *kinds.Kind, source kube.Source) {
	if !source.IsCache() {
		return
	}
	state := u.stateOf(k)
	state.probe.Do(func() {
		if source == kube.Informers || c.LacksNamespaces(ctx, k) {
			state.partial.Store(true)
		}
	})
}

// update replaces the keys of a Set by a changed copy, so that readers need no lock.
func (u *unlisted) update(tag writer.Tag, add, remove []kinds.Key) {
	if len(add) == 0 && !u.bySet.Has(tag) {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	known, _ := u.bySet.Get(tag)
	if keys := known.Union(sets.New(add...)).Delete(remove...); len(keys) > 0 {
		u.bySet.Set(tag, keys, unlistedLifetime)
	} else {
		u.bySet.Delete(tag)
	}
}

// scan lists the claimed objects of a kind whose cache is partial, unless that has been done lately.
func (u *unlisted) scan(ctx context.Context, c *kube.Client, m managedKind) error {
	state := u.stateOf(m.kind)
	if !state.partial.Load() || m.opts.reads.IsUncached(m.kind) {
		return nil
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	now := time.Now()
	if now.Sub(state.scannedAt) < unlistedLifetime {
		return nil
	}
	found := map[writer.Tag][]kinds.Key{}
	err := c.ListLive(ctx, &m.opts.reads, m.kind, kube.Metadata, client.MatchingLabels{claim.OwnedLabel: "true"}, func(obj client.Object) {
		key := client.ObjectKeyFromObject(obj)
		for claimKey, held := range claim.All(obj.GetAnnotations(), key) {
			if held.Scope != "" { // of any manager, since a Set may succeed it
				tag := writer.Tag{Group: claimKey, Member: claim.Hash(held.Scope)}
				found[tag] = append(found[tag], m.kind.KeyOf(key))
			}
		}
	})
	for tag, keys := range found {
		u.update(tag, keys, nil)
	}
	// An operator whose cache is limited to some namespaces may have no permission beyond them, unless it has named them.
	if err != nil && (c.IsLimited() || !apierrors.IsForbidden(err)) {
		return err
	}
	state.scannedAt = now
	return nil
}

// findUnlisted adds the members that the cache does not list.
func (cl *cleanup) findUnlisted(ctx context.Context) {
	if !cl.holder.InSet() {
		return // Finalize lists from the API server
	}
	u := &cl.core.unlisted
	for _, m := range cl.managed {
		cl.noteListError(m.kind, u.scan(ctx, cl.core.client, m))
	}
	for _, claimant := range cl.claimants() {
		if keys, ok := u.bySet.Get(tagOf(claimant)); ok {
			cl.addUnseen(keys.UnsortedList())
		}
	}
}

// noteMembers remembers the members that no list has shown, and forgets those that one has.
func (cl *cleanup) noteMembers(ctx context.Context, members []*member) {
	u, h := &cl.core.unlisted, cl.holder
	var unseen, seen []kinds.Key
	missed, remembers := false, u.bySet.Has(tagOf(h))
	for _, m := range members {
		key, stored := m.call.objectKey(), m.result.stored
		listed, known := cl.held[key]
		switch {
		case listed != nil && remembers:
			seen = append(seen, key)
		case listed != nil:
		case stored != nil && stored.GetLabels()[h.ClaimKey] == h.ScopeHash:
			unseen = append(unseen, key)
			// It had its claim, or a former holder's, before this Sync, and not by a write of this process, yet the cache lacks it.
			tookOver := slices.Contains(m.result.Changes, Change{Field: "claim", Action: Removed})
			if !known && (tookOver || !slices.Contains(m.result.Changes, Change{Field: "claim", Action: Added})) {
				missed = !u.stateOf(m.call.kind).partial.Swap(true) || missed
			}
		}
	}
	u.update(tagOf(h), unseen, seen)
	if missed {
		cl.findUnlisted(ctx)
	}
}
