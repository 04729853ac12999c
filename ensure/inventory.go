package ensure

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/apipath"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/writer"
)

// inventory remembers what each Set holds. A cache may lack an object, by its namespaces or by a label filter, and does not
// say so: Sync would never prune that one. The inventory learns from each Sync and, for what an earlier process has written,
// from one live list of each kind.
type inventory struct {
	mu    sync.Mutex // for changes to bySet, and for scanning
	bySet expiring.Map[writer.Tag, sets.Set[kinds.Key]]
	// scanning has a lock for each kind, which is held during its list.
	scanning map[kinds.ID]*sync.Mutex
	// scanned says where a kind has been listed (true), and where that was forbidden.
	scanned expiring.Map[kindIn, bool]
}

// kindIn is a kind in one namespace, or in all if that is empty.
type kindIn struct {
	kind      kinds.ID
	namespace string
}

// An owner that has no finalizer goes without a word, so a Set is forgotten in time. The lists are repeated before that.
const (
	rescanPeriod      = 24 * time.Hour
	inventoryLifetime = 2 * rescanPeriod
)

// update replaces the keys of a Set by a changed copy, so that readers need no lock.
func (inv *inventory) update(tag writer.Tag, add, remove []kinds.Key) {
	if len(add)+len(remove) == 0 {
		return
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	known, _ := inv.bySet.Get(tag)
	if keys := known.Clone().Insert(add...).Delete(remove...); len(keys) > 0 {
		inv.bySet.Set(tag, keys, inventoryLifetime)
	} else {
		inv.bySet.Delete(tag)
	}
}

func (inv *inventory) lockOf(k *kinds.Kind) *sync.Mutex {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.scanning == nil {
		inv.scanning = map[kinds.ID]*sync.Mutex{}
	}
	if inv.scanning[k.ID] == nil {
		inv.scanning[k.ID] = &sync.Mutex{}
	}
	return inv.scanning[k.ID]
}

// nextScan returns where k has yet to be listed for an owner in ownerNamespace. An operator that has only Roles may not list
// in all namespaces. Unless it has named them, it can add no finalizer, so its members are in their owners' own.
func (inv *inventory) nextScan(k *kinds.Kind, ownerNamespace string) (namespace string, due bool) {
	listed, tried := inv.scanned.Get(kindIn{k.ID, ""})
	if !tried || listed || !k.Namespaced {
		return "", !tried
	}
	return ownerNamespace, !inv.scanned.Has(kindIn{k.ID, ownerNamespace})
}

// scan makes the lists that are due. Concurrent Syncs wait for the first, since none may prune without them.
func (co *core) scan(ctx context.Context, m managedKind, ownerNamespace string) error {
	inv := &co.inventory
	lock := inv.lockOf(m.kind)
	lock.Lock()
	defer lock.Unlock()
	for {
		namespace, due := inv.nextScan(m.kind, ownerNamespace)
		if !due {
			return nil
		}
		found := map[writer.Tag][]kinds.Key{}
		claimed := kube.InNamespace(client.MatchingLabels{claim.OwnedLabel: "true"}, namespace)
		err := co.listLive(apipath.Optional(ctx), m, kube.Metadata, claimed, func(obj client.Object) {
			key := client.ObjectKeyFromObject(obj)
			for claimKey, held := range claim.All(obj.GetAnnotations(), claim.DependentOf(m.kind.ID.Value(), key)) {
				if held.Scope != "" { // of any manager, since a Set may succeed it
					tag := writer.Tag{Group: claimKey, Member: claim.Hash(held.Scope)}
					found[tag] = append(found[tag], m.kind.KeyOf(key))
				}
			}
		})
		for tag, keys := range found {
			inv.update(tag, keys, nil)
		}
		mayLackPermission := m.unmanaged || !co.client.IsLimited()
		if err != nil && (!mayLackPermission || !apierrors.IsForbidden(err)) {
			return err
		}
		inv.scanned.Set(kindIn{m.kind.ID, namespace}, err == nil, rescanPeriod)
		if err == nil && namespace == "" {
			co.listable.Set(m.kind.ID, struct{}{}, recheckPermissions)
		}
	}
}

// startScan brings the inventory of a kind up to date, unless it is.
func (cl *cleanup) startScan(ctx context.Context, m managedKind) {
	namespace := cl.holder.Owner.Namespace
	if _, due := cl.core.inventory.nextScan(m.kind, namespace); !due {
		return
	}
	var err error
	cl.hasWaited = true
	cl.pool.start(ctx, func(ctx context.Context) { err = cl.core.scan(ctx, m, namespace) }, func() { cl.noteListError(m, err) })
}

// addInventory adds what the Set is known to hold, and no list has shown.
func (cl *cleanup) addInventory() {
	for _, claimant := range cl.claimants() {
		keys, _ := cl.core.inventory.bySet.Get(tagOf(claimant))
		for key := range keys {
			if !cl.isHeld(key) {
				cl.addUnseen(key)
			}
		}
	}
}

// noteMembers adds the members that have the Set's claim to the inventory.
func (cl *cleanup) noteMembers(members []*member) {
	h := cl.holder
	known, _ := cl.core.inventory.bySet.Get(tagOf(h))
	var added []kinds.Key
	for _, m := range members {
		key, stored := m.call.objectKey(), m.result.stored
		if !known.Has(key) && stored != nil && stored.GetLabels()[h.ClaimKey] == h.ScopeHash {
			added = append(added, key)
		}
	}
	cl.core.inventory.update(tagOf(h), added, nil)
}

// forgetReleased keeps later Syncs from looking for what has been released. Each update copies all keys, so it makes one.
func (cl *cleanup) forgetReleased() {
	if cl.holder == nil {
		return
	}
	for _, claimant := range cl.claimants() {
		cl.core.inventory.update(tagOf(claimant), nil, cl.released)
	}
}
