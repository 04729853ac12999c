package inventory

import (
	"context"
	"errors"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/parallel"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// Query asks for all that a holder may hold.
type Query struct {
	Holder *plan.Holder
	Kinds  []Kind
	// Live lists from the API server. Otherwise the cache answers where it can.
	Live bool
	// Concurrency is how many live lists are made at once.
	Concurrency int
	// LikelyNamespaces are those that a cache of several namespaces is most likely to have. It may be nil.
	LikelyNamespaces iter.Seq[string]
}

// Source says how an object was found.
type Source uint8

const (
	// Memory knows only the object's key: from an earlier Sync, a scan, or a write that no list may show yet.
	Memory Source = iota
	// Cache is a list that a cache has answered.
	Cache
	// Client is a list through a client that may have no cache.
	Client
	// Server is a list from the API server, which the cache may not agree with.
	Server
)

// Item is an object that the holder may hold. Only a plan on the object can tell whether it does.
type Item struct {
	// KindIndex is the place of its kind in the Query.
	KindIndex int
	Key       client.ObjectKey
	// Listed is nil from Memory. It may be the object's metadata alone, and may belong to a cache.
	Listed client.Object
	Source Source
}

// Find calls visit, on the caller's goroutine, with all that the holder may hold. An object may come more than once, and
// comes from Memory last. asked says that the search has waited for the API server.
func (inv *Inventory) Find(ctx context.Context, q Query, visit func(Item)) (gaps Gaps, asked bool) {
	s := search{Inventory: inv, Query: q, visit: visit}
	for i := range q.Kinds {
		s.lookThrough(ctx, i)
	}
	s.askServer(ctx)
	s.recall()
	return s.gaps, s.asked
}

// search is one Find.
type search struct {
	*Inventory
	Query
	visit func(Item)

	// requests are put off until the cache has been asked, so that they can be made at once.
	requests []request
	gaps     Gaps
	asked    bool
}

// selection is one way of finding the holder's objects.
type selection struct {
	live, cached client.ListOption
	// counts narrows it further. It may be nil.
	counts func(client.Object) bool
}

// request is a live list, or a scan if it has no selection.
type request struct {
	kindIndex int
	selection *selection

	objects []client.Object
	err     error
}

// lookThrough lists one kind from the cache, and notes the requests that this takes besides.
func (s *search) lookThrough(ctx context.Context, i int) {
	k := s.Kinds[i]
	needsScan := k.Unmanaged && !s.Live
	if !needsScan {
		for _, claimant := range claimants(s.Holder) {
			needsScan = s.list(ctx, i, s.claimedBy(claimant, k))
		}
	}
	if _, due := s.nextScan(k, s.Holder.Owner.Namespace); needsScan && due {
		s.requests = append(s.requests, request{kindIndex: i})
	}
	for _, adoptable := range s.adoptable(k) {
		s.list(ctx, i, adoptable)
	}
}

func (s *search) claimedBy(claimant *plan.Holder, k Kind) selection {
	claimed := selection{
		live:   client.MatchingLabels{claimant.ClaimKey: claimant.ScopeHash},
		cached: s.client.MatchingClaim(k.Kind, claimant.ClaimKey, claimant.ScopeHash),
	}
	if !claimant.InSet() {
		claimed.live = client.MatchingLabelsSelector{Selector: ownership.Selector(claimant.Manager, claimant.Owner)}
	}
	return claimed
}

// adoptable selects the objects without a claim that count as the holder's.
func (s *search) adoptable(k Kind) (selections []selection) {
	h := s.Holder
	if h.Adopt != nil && !k.Unmanaged {
		matching := client.MatchingLabelsSelector{Selector: h.Adopt}
		selections = append(selections, selection{live: matching, cached: matching})
	}
	mayBeControlled := k.Namespaced || h.CanOwnIn("")
	if h.AdoptsControlled(k.Kind) && mayBeControlled {
		selections = append(selections, selection{
			live:   client.InNamespace(h.Owner.Namespace),
			cached: s.client.MatchingController(k.Kind, h.Owner.Namespace, h.Owner.UID),
			counts: func(obj client.Object) bool { return h.Controls(obj) && !claim.Any(obj.GetAnnotations()) },
		})
	}
	return selections
}

// list asks the cache if it can, and otherwise notes a request. mayLack says that the answer may lack objects, as a cache's may.
func (s *search) list(ctx context.Context, i int, selected selection) (mayLack bool) {
	k := s.Kinds[i]
	if !s.Live && !k.Reads.IsUncached(k.Kind) {
		source, err := s.client.ListCached(ctx, k.Kind, selected.cached, s.LikelyNamespaces, func(obj client.Object, from kube.Source) {
			item := Item{KindIndex: i, Key: client.ObjectKeyFromObject(obj), Listed: obj, Source: Client}
			if from.IsCache() {
				item.Source = Cache
			}
			if selected.counts == nil || selected.counts(obj) {
				s.visit(item)
			}
		})
		if !errors.Is(err, kube.ErrNotCached) {
			s.asked = s.asked || !source.IsCache()
			s.noteGap(&s.gaps, k, err)
			return err == nil && source != kube.Server
		}
	}
	s.requests = append(s.requests, request{kindIndex: i, selection: &selected})
	return false
}

// askServer makes the requests that have been noted.
func (s *search) askServer(ctx context.Context) {
	s.asked = s.asked || len(s.requests) > 0
	parallel.Each(ctx, s.Concurrency, len(s.requests), func(ctx context.Context, _, i int) { s.send(ctx, &s.requests[i]) })
	for _, r := range s.requests {
		for _, obj := range r.objects {
			s.visit(Item{KindIndex: r.kindIndex, Key: client.ObjectKeyFromObject(obj), Listed: obj, Source: Server})
		}
		k := s.Kinds[r.kindIndex]
		if k.Optional && apierrors.IsForbidden(r.err) {
			log.FromContext(ctx).Info("Not cleaning up a kind that no Sync has used, and that may not be listed", "kind", k.GVK.Kind)
			continue
		}
		s.noteGap(&s.gaps, k, r.err)
	}
}

func (s *search) send(ctx context.Context, r *request) {
	k, ownNamespace := s.Kinds[r.kindIndex], s.Holder.Owner.Namespace
	if r.selection == nil {
		r.err = s.scan(ctx, k, ownNamespace)
		return
	}
	collect := func(obj client.Object) {
		if r.selection.counts == nil || r.selection.counts(obj) {
			r.objects = append(r.objects, obj)
		}
	}
	r.err = s.listLive(ctx, k, k.Detail, r.selection.live, collect)
	// An operator that has only Roles may still list a kind that it no longer manages where its owner is.
	mayListBesideOwner := k.Unmanaged && k.Namespaced && ownNamespace != ""
	if mayListBesideOwner && apierrors.IsForbidden(r.err) {
		r.err = s.listLive(ctx, k, k.Detail, kube.InNamespace(r.selection.live, ownNamespace), collect)
	}
}

// recall adds what is known without a list. No list shows a write that is in flight, and a cache may not show one that has landed.
func (s *search) recall() {
	for _, claimant := range claimants(s.Holder) {
		for key := range s.writer.Tagged(TagOf(claimant)) {
			s.visitKey(key)
		}
		if s.Live {
			continue
		}
		for key := range s.Known(claimant) {
			s.visitKey(key)
		}
	}
}

func (s *search) visitKey(key kinds.Key) {
	i := slices.IndexFunc(s.Kinds, func(k Kind) bool { return k.ID == key.Kind })
	if i < 0 {
		return
	}
	// The object may have been written while its CRD was new, and its scope a guess. It must not pass for another than the member.
	if k := s.Kinds[i]; !k.Namespaced && !k.Unmapped {
		key.Object.Namespace = ""
	}
	s.visit(Item{KindIndex: i, Key: key.Object, Source: Memory})
}

// Claimed calls visit with the metadata of each object of kind k that anybody has a claim on, from the API server. It adds a
// failure to gaps.
func (inv *Inventory) Claimed(ctx context.Context, k Kind, gaps *Gaps, visit func(client.Object)) {
	err := inv.listLive(ctx, k, kube.Metadata, client.MatchingLabels{claim.OwnedLabel: "true"}, visit)
	inv.noteGap(gaps, k, err)
}
