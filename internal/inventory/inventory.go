// Package inventory finds what a holder holds, whatever the cache lacks.
//
// A cache may lack an object, by its namespaces or by a label filter, and does not say so: Sync would never prune that one.
// So an Inventory remembers what each Set holds. It learns that from each Sync and, for what an earlier process has written,
// from one live list of each kind, which is called a scan. It is safe for concurrent use.
package inventory

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// An owner that has no finalizer goes without a word, so a Set is forgotten in time. The scans are repeated before that.
const (
	rescanPeriod = 24 * time.Hour
	setLifetime  = 2 * rescanPeriod
)

// Inventory lists and remembers for the Ensurers of one New.
type Inventory struct {
	client *kube.Client
	writer *writer.Writer

	mu    sync.Mutex // for changes to bySet, and for scanning
	bySet expiring.Map[writer.Tag, sets.Set[kinds.Key]]
	// scanning has a lock for each kind, which is held during its scan.
	scanning map[kinds.ID]*sync.Mutex
	// scanned says where a kind has been scanned (true), and where that was forbidden.
	scanned expiring.Map[kindIn, bool]
	// listable holds the kinds that the operator has lately been able to list wherever Finalize would.
	listable expiring.Map[kinds.ID, struct{}]
}

// New returns an Inventory that lists through c, and knows of the recent writes of w.
func New(c *kube.Client, w *writer.Writer) *Inventory {
	return &Inventory{client: c, writer: w, scanning: map[kinds.ID]*sync.Mutex{}}
}

// Kind is a kind to look through, and how.
type Kind struct {
	*kinds.Kind
	Reads *kube.Reads
	// Detail is Whole for a Trust policy, which needs all of each listed object. Fetching them one by one would not do: the
	// operator may have no permission to get an object on which a tenant has forged a claim.
	Detail kube.Detail
	// Optional is set if the operator may never have had the permission to list them.
	Optional bool
	// Unmanaged is set for a kind in no Manages, which is kept from the cache, and listed only where a review allows it.
	Unmanaged bool
}

// TagOf stands for the holder's Set among the writer's recent writes; outside a Set, for all that the holder has.
func TagOf(h *plan.Holder) writer.Tag {
	if !h.InSet() {
		return writer.Tag{Group: h.ClaimKey}
	}
	return writer.Tag{Group: h.ClaimKey, Member: h.ScopeHash}
}

// claimants returns h, and those that it succeeds.
func claimants(h *plan.Holder) []*plan.Holder { return append([]*plan.Holder{h}, h.Formers...) }

// Known returns what the holder's Set is remembered to hold. It must not be changed.
func (inv *Inventory) Known(h *plan.Holder) sets.Set[kinds.Key] {
	known, _ := inv.bySet.Get(TagOf(h))
	return known
}

// Remember adds objects that have the claim of the holder's Set.
func (inv *Inventory) Remember(h *plan.Holder, keys []kinds.Key) { inv.update(TagOf(h), keys, nil) }

// Forget keeps later Syncs from looking for what has been released.
func (inv *Inventory) Forget(h *plan.Holder, keys []kinds.Key) {
	for _, claimant := range claimants(h) {
		inv.update(TagOf(claimant), nil, keys)
	}
	// The writer has taken off the holder's own tag, with the release.
	for _, former := range h.Formers {
		for _, key := range keys {
			inv.writer.Untag(key, TagOf(former))
		}
	}
}

// update replaces the keys of a Set by a changed copy, so that readers need no lock.
func (inv *Inventory) update(tag writer.Tag, add, remove []kinds.Key) {
	if len(add)+len(remove) == 0 {
		return
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	known, _ := inv.bySet.Get(tag)
	if keys := known.Clone().Insert(add...).Delete(remove...); len(keys) > 0 {
		inv.bySet.Set(tag, keys, setLifetime)
	} else {
		inv.bySet.Delete(tag)
	}
}

// listLive lists from the API server. An unmanaged kind is listed only where a review allows it, since the operator's author
// was never asked for that permission. If that is nowhere, the error is Forbidden.
func (inv *Inventory) listLive(ctx context.Context, k Kind, detail kube.Detail, match client.ListOption, visit func(client.Object)) error {
	if k.Unmanaged {
		return inv.client.ListIfAllowed(ctx, k.Reads, k.Kind, detail, match, visit)
	}
	return inv.client.ListLive(ctx, k.Reads, k.Kind, detail, match, visit)
}

// Gaps is what could not be listed. One kind must not keep the others from being released.
type Gaps struct {
	Errs []error
	// Bindings is one of Errs that is about a kind of binding, so that any role may still be bound.
	Bindings error
	// Transient holds the kinds whose list may succeed at the next try.
	Transient []*kinds.Kind
}

func (inv *Inventory) noteGap(gaps *Gaps, k Kind, err error) {
	if err == nil || k.Unmanaged && apierrors.IsForbidden(err) {
		return
	}
	err = inv.listError(k.Kind, err)
	gaps.Errs = append(gaps.Errs, err)
	if errs.IsTransient(err) {
		gaps.Transient = append(gaps.Transient, k.Kind)
	}
	if k.IsBinding() {
		gaps.Bindings = err
	}
}

func (inv *Inventory) listError(k *kinds.Kind, err error) error {
	var remedy string
	switch {
	case !apierrors.IsForbidden(err) || !k.Namespaced:
	case inv.client.IsLimited():
		remedy = "; if that namespace is gone, take it out of ensure.InNamespaces"
	default:
		remedy = "; an operator that has only Roles needs ensure.InNamespaces"
	}
	return errs.About(k.GVK.Kind, client.ObjectKey{}, fmt.Errorf("cannot list them for clean-up: %w%s", k.Explain(err), remedy))
}
