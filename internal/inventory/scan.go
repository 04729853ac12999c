package inventory

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/apipath"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/writer"
)

// recheckPermissions is how long it serves to know that the operator may list a kind.
const recheckPermissions = 5 * time.Minute

// kindIn is a kind in one namespace, or in all if that is empty.
type kindIn struct {
	kind      kinds.ID
	namespace string
}

// nextScan returns where k has yet to be scanned for an owner in ownerNamespace. An operator that has only Roles may not list
// in all namespaces. Unless it has named them, it can add no finalizer, so its members are in their owners' own.
func (inv *Inventory) nextScan(k Kind, ownerNamespace string) (namespace string, due bool) {
	listed, tried := inv.scanned.Get(kindIn{k.ID, ""})
	if !tried || listed || !k.Namespaced {
		return "", !tried
	}
	return ownerNamespace, !inv.scanned.Has(kindIn{k.ID, ownerNamespace})
}

// scan makes the scans of k that are due. Concurrent Syncs wait for the first, since none may prune without them.
func (inv *Inventory) scan(ctx context.Context, k Kind, ownerNamespace string) error {
	lock := inv.lockOf(k)
	lock.Lock()
	defer lock.Unlock()
	for {
		namespace, due := inv.nextScan(k, ownerNamespace)
		if !due {
			return nil
		}
		found := map[writer.Tag][]kinds.Key{}
		claimed := kube.InNamespace(client.MatchingLabels{claim.OwnedLabel: "true"}, namespace)
		err := inv.listLive(apipath.Optional(ctx), k, kube.Metadata, claimed, func(obj client.Object) {
			key := client.ObjectKeyFromObject(obj)
			for claimKey, held := range claim.All(obj.GetAnnotations(), claim.DependentOf(k.ID.Value(), key)) {
				if held.Scope != "" { // of any manager, since a Set may succeed it
					tag := writer.Tag{Group: claimKey, Member: claim.Hash(held.Scope)}
					found[tag] = append(found[tag], k.KeyOf(key))
				}
			}
		})
		for tag, keys := range found {
			inv.update(tag, keys, nil)
		}
		mayLackPermission := k.Unmanaged || !inv.client.IsLimited()
		if err != nil && (!mayLackPermission || !apierrors.IsForbidden(err)) {
			return err
		}
		inv.scanned.Set(kindIn{k.ID, namespace}, err == nil, rescanPeriod)
		if err == nil && namespace == "" {
			inv.listable.Set(k.ID, struct{}{}, recheckPermissions)
		}
	}
}

func (inv *Inventory) lockOf(k Kind) *sync.Mutex {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.scanning[k.ID] == nil {
		inv.scanning[k.ID] = &sync.Mutex{}
	}
	return inv.scanning[k.ID]
}

// WasRefused reports whether the operator was last found not to be allowed to list k in all namespaces.
func (inv *Inventory) WasRefused(k *kinds.Kind) bool {
	listed, tried := inv.scanned.Get(kindIn{k.ID, ""})
	return tried && !listed
}

// CheckListable returns the first lasting error that live lists of these kinds would end in. An API that is down will come back.
func (inv *Inventory) CheckListable(ctx context.Context, all []Kind) error {
	for _, k := range all {
		if k.Optional || k.Unmanaged || inv.listable.Has(k.ID) {
			continue
		}
		err := inv.client.CheckList(ctx, k.Reads, k.Kind)
		if apierrors.IsForbidden(err) || errors.Is(err, errs.ErrInvalid) {
			return inv.listError(k.Kind, err)
		}
		if err != nil {
			continue
		}
		inv.listable.Set(k.ID, struct{}{}, recheckPermissions)
		if inv.WasRefused(k.Kind) { // the permission has been granted since, so the next Sync scans
			inv.scanned.Delete(kindIn{k.ID, ""})
		}
	}
	return nil
}
