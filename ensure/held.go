package ensure

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// cleanup finds claims and releases them in a safe order, for Sync, Finalize and the Collector alike. This file has the
// finding, and release.go the releasing.
type cleanup struct {
	core *core
	// holder, guard, managed and wanted are unset for the Collector, which acts for many owners.
	holder  *plan.Holder
	guard   *ownerGuard
	managed []managedKind
	wanted  map[kinds.Key]*member

	// held is all that the holder may hold, as listed: nil if no list has shown it, and perhaps its metadata alone.
	held map[kinds.Key]client.Object
	// calls are the releases of what it does not want.
	calls []*call
	errs  []error // of lists
	// bindingsUnknown is set if a binding may be left whose role is not known, and neededRoles has the known ones.
	bindingsUnknown error
	neededRoles     sets.Set[kinds.Key]

	// pool runs the live lists and the calls, also those of a Sync's members.
	pool        pool
	cachedKinds map[kinds.ID]cachedKind
	// hasWaited says that a call or a list has gone to the server.
	hasWaited bool

	// postponed says, by namespace, how urgent a release must be to go ahead after a member's transient failure.
	postponed map[string]urgency
	// incomplete says that a member could not be identified, and unsure holds the kinds whose scope discovery has not told.
	incomplete bool
	unsure     sets.Set[kinds.ID]
	// run carries out one release.
	run func(context.Context, *call) Result
	// finished holds the outcome of each release that has run, and results those that had something to do.
	finished map[*call]error
	results  []Result
	// released holds the objects that the holder no longer has.
	released []kinds.Key
}

func newCleanup(co *core, s *settings, h *plan.Holder, managed []managedKind, wanted map[kinds.Key]*member) *cleanup {
	return &cleanup{
		core: co, holder: h, guard: &ownerGuard{core: co, opts: s, holder: h}, managed: managed, wanted: wanted,
		held: make(map[kinds.Key]client.Object, len(wanted)), postponed: map[string]urgency{}, run: co.run,
		pool: pool{limit: s.concurrency}, cachedKinds: map[kinds.ID]cachedKind{},
	}
}

// findHeld lists what the holder holds: from the API server if live is set, and otherwise from the cache where it can.
func (cl *cleanup) findHeld(ctx context.Context, live bool) {
	defer cl.pool.abandon()
	h := cl.holder
	for _, m := range cl.managed {
		if m.unmanaged && !live {
			cl.startScan(ctx, m)
			continue
		}
		live := live || m.opts.reads.IsUncached(m.kind)
		mayLack := false
		for _, claimant := range cl.claimants() {
			var claimed client.ListOption = client.MatchingLabels{claimant.ClaimKey: claimant.ScopeHash}
			if !claimant.InSet() {
				claimed = client.MatchingLabelsSelector{Selector: ownership.Selector(claimant.Manager, claimant.Owner)}
			}
			mayLack = cl.list(ctx, m, live, claimed, cl.core.client.MatchingClaim(m.kind, claimant.ClaimKey, claimant.ScopeHash), anyObject)
		}
		if mayLack {
			cl.startScan(ctx, m)
		}
		if h.Adopt != nil && !m.unmanaged {
			adoptable := client.MatchingLabelsSelector{Selector: h.Adopt}
			cl.list(ctx, m, live, adoptable, adoptable, anyObject)
		}
		if h.AdoptsControlled(m.kind) && (m.kind.Namespaced || h.CanOwnIn("")) {
			inReach := client.InNamespace(h.Owner.Namespace)
			cl.list(ctx, m, live, inReach, inReach, func(obj client.Object) bool { return h.Controls(obj) && !claim.Any(obj.GetAnnotations()) })
		}
	}
	cl.pool.wait()
	// No list shows a write that is in flight, and a cache may not show one that has landed.
	for _, claimant := range cl.claimants() {
		for _, key := range slices.Collect(cl.core.writer.Tagged(tagOf(claimant))) {
			cl.addUnseen(key)
		}
	}
	if !live {
		cl.addInventory()
	}
}

// claimants returns the holder, and those that it succeeds.
func (cl *cleanup) claimants() []*plan.Holder {
	return append([]*plan.Holder{cl.holder}, cl.holder.Formers...)
}

func anyObject(client.Object) bool { return true }

// list reports whether the answer may lack objects, as a cache's may.
func (cl *cleanup) list(
	ctx context.Context, m managedKind, live bool, liveMatch, cachedMatch client.ListOption, counts func(client.Object) bool,
) (mayLack bool) {
	if !live {
		if answered, mayLack := cl.listCached(ctx, m, cachedMatch, counts); answered {
			return mayLack
		}
	}
	cl.startList(ctx, m, liveMatch, counts)
	return false
}

func (cl *cleanup) listCached(ctx context.Context, m managedKind, match client.ListOption, counts func(client.Object) bool) (answered, mayLack bool) {
	objects, source, err := cl.core.client.ListCached(ctx, m.kind, match, cl.likelyNamespaces)
	if errors.Is(err, kube.ErrNotCached) {
		return false, false
	}
	if source.IsCache() {
		cl.cachedKinds[m.kind.ID] = cachedKind{kind: m.kind, source: source}
	} else {
		cl.hasWaited = true
	}
	cl.pool.then(func() {
		for _, obj := range objects {
			if counts(obj) {
				cl.addHeld(m, client.ObjectKeyFromObject(obj), obj, false)
			}
		}
		cl.noteListError(m, err)
	})
	return true, err == nil && source != kube.Server
}

// likelyNamespaces yields those that a cache of several namespaces is most likely to have.
func (cl *cleanup) likelyNamespaces(yield func(string) bool) {
	for key := range cl.wanted {
		if !yield(key.Object.Namespace) {
			return
		}
	}
	yield(cl.holder.Owner.Namespace)
}

func (cl *cleanup) startList(ctx context.Context, m managedKind, match client.ListOption, counts func(client.Object) bool) {
	cl.hasWaited = true
	var objects []client.Object
	var err error
	collect := func(obj client.Object) {
		if counts(obj) {
			objects = append(objects, obj)
		}
	}
	cl.pool.start(ctx, func(ctx context.Context) {
		err = cl.core.listLive(ctx, m, m.detail(), match, collect)
		if own := cl.holder.Owner.Namespace; m.unmanaged && m.kind.Namespaced && own != "" && apierrors.IsForbidden(err) {
			err = cl.core.listLive(ctx, m, m.detail(), kube.InNamespace(match, own), collect)
		}
	}, func() {
		for _, obj := range objects {
			cl.addHeld(m, client.ObjectKeyFromObject(obj), obj, true)
		}
		if m.optional && apierrors.IsForbidden(err) {
			log.FromContext(ctx).Info("Not cleaning up a kind that no Sync has used, and that may not be listed", "kind", m.kind.GVK.Kind)
			return
		}
		cl.noteListError(m, err)
	})
}

// listLive lists from the API server. An unmanaged kind is listed only where a review allows it, since the operator's author
// was never asked for that permission. If that is nowhere, the error is Forbidden.
func (co *core) listLive(ctx context.Context, m managedKind, detail kube.Detail, match client.ListOption, visit func(client.Object)) error {
	if m.unmanaged {
		return co.client.ListIfAllowed(ctx, &m.opts.reads, m.kind, detail, match, visit)
	}
	return co.client.ListLive(ctx, &m.opts.reads, m.kind, detail, match, visit)
}

// noteListError lets the clean-up go on: one kind must not keep the others from being released.
func (cl *cleanup) noteListError(m managedKind, err error) {
	if err == nil || m.unmanaged && apierrors.IsForbidden(err) {
		return
	}
	err = cl.core.listError(m.kind, err)
	cl.errs = append(cl.errs, err)
	if m.kind.IsBinding() {
		cl.bindingsUnknown = err
	}
}

func (co *core) listError(k *kinds.Kind, err error) error {
	var remedy string
	switch {
	case !apierrors.IsForbidden(err) || !k.Namespaced:
	case co.client.IsLimited():
		remedy = fmt.Sprintf("; if that namespace is gone, take it out of %s", inNamespaces)
	default:
		remedy = fmt.Sprintf("; an operator that has only Roles needs %s", inNamespaces)
	}
	return errs.About(k.GVK.Kind, client.ObjectKey{}, fmt.Errorf("cannot list them for clean-up: %w%s", k.Explain(err), remedy))
}

// addUnseen adds an object that is known by its key alone.
func (cl *cleanup) addUnseen(key kinds.Key) {
	if i := slices.IndexFunc(cl.managed, func(m managedKind) bool { return m.kind.ID == key.Kind }); i >= 0 {
		cl.addHeld(cl.managed[i], key.Object, nil, false)
	}
}

func (cl *cleanup) addHeld(m managedKind, key client.ObjectKey, listed client.Object, live bool) {
	id := m.kind.KeyOf(key)
	if _, known := cl.held[id]; known {
		return
	}
	cl.held[id] = listed
	if cl.wanted[id] != nil {
		return
	}
	c := cl.addRelease(m, key)
	c.live = live || m.unmanaged
	if kube.IsWhole(m.kind, listed) {
		c.listed = listed
	}
}

func (cl *cleanup) isHeld(key kinds.Key) bool {
	_, held := cl.held[key]
	return held
}

// addDenied adds the release of a member that a policy refuses.
func (cl *cleanup) addDenied(member *call) {
	c := cl.addRelease(managedKind{kind: member.kind.Whole(), opts: cl.guard.opts}, member.key)
	c.live = member.live
	request := cl.core.newRelease(c)
	request.Denied = true
	c.request, c.denied = request, true
}

func (cl *cleanup) addRelease(m managedKind, key client.ObjectKey) *call {
	c := &call{intent: releasing, opts: m.opts, kind: m.kind, key: key, holder: cl.holder, guard: cl.guard}
	c.request = cl.core.newRelease(c)
	cl.calls = append(cl.calls, c)
	return c
}
