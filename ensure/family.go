package ensure

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unique"
	"weak"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// family is the Ensurers that were derived from one New. They share one finalizer, so whichever of them removes it must
// first have cleaned up for all.
type family struct {
	mu sync.Mutex
	// groups holds them by their lists of kinds, and managed all those kinds.
	groups  map[string]*group
	managed sets.Set[kinds.ID]
	// synced holds, by owner and scope, the coverage of each Set that has a Trust policy. Its Ensurer may have been derived for
	// that one reconcile, and be gone when the owner is finalized.
	synced expiring.Map[string, map[string]*coverage]
	// formerManagers are those that any of them succeeds. Former owners are not shared: one may be meant for a single owner.
	formerManagers []ownership.Claim
}

// group is the Ensurers of a family that manage the same kinds.
type group struct {
	manages []client.Object
	// members are weak, since a program may derive an Ensurer in every reconcile. newest stands for those that are gone.
	members []weak.Pointer[coverage]
	newest  *coverage
	// synced is false for Ensurers that may be for a feature that is switched off. syncedWithoutTrust is false for those
	// that may only be a step on the way to another, which has a Trust policy.
	synced, syncedWithoutTrust atomic.Bool
}

// coverage is what one Ensurer's clean-up covers.
type coverage struct {
	group *group
	trust ownership.Policy
	reads kube.Reads
}

func (f *family) add(s *settings) *coverage {
	var signature strings.Builder
	var ids []kinds.ID
	for _, obj := range s.manages {
		gvk, _ := object.Kind(obj, s.scheme)
		signature.WriteString(gvk.String() + ";")
		ids = append(ids, unique.Make(gvk.GroupKind()))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.groups == nil {
		f.groups, f.managed = map[string]*group{}, sets.New[kinds.ID]()
	}
	g := f.groups[signature.String()]
	if g == nil {
		g = &group{manages: s.manages}
		f.groups[signature.String()] = g
		f.managed.Insert(ids...)
	}
	if len(g.members) == cap(g.members) {
		g.members = slices.DeleteFunc(g.members, func(member weak.Pointer[coverage]) bool { return member.Value() == nil })
	}
	g.newest = &coverage{group: g, trust: s.trust, reads: s.reads}
	g.members = append(g.members, weak.Make(g.newest))
	return g.newest
}

// noteSync is for a Set of an Ensurer in g.
func (f *family) noteSync(g *group, s *settings, h *plan.Holder, isEmpty bool) {
	const lifetime = 24 * time.Hour // a manager resyncs every ten hours
	g.synced.Store(true)
	if s.trust == nil {
		g.syncedWithoutTrust.Store(true)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	scopes, ok := f.synced.Get(h.ClaimKey)
	if !ok {
		scopes = map[string]*coverage{}
	}
	if isEmpty { // as for each namespace that has gone, where scopes are named after those
		delete(scopes, h.Scope)
	} else {
		scopes[h.Scope] = &coverage{group: g, trust: s.trust, reads: s.reads}
	}
	f.synced.Set(h.ClaimKey, scopes, lifetime)
}

// forget is for an owner that has been finalized.
func (f *family) forget(h *plan.Holder) { f.synced.Delete(h.ClaimKey) }

func (f *family) addFormers(formers []ownership.Claim) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, former := range formers {
		former.Scope = ""
		if former.Manager != "" && isFormerManager(former) && !slices.Contains(f.formerManagers, former) {
			f.formerManagers = append(f.formerManagers, former)
		}
	}
}

// withFormers returns own, and the former managers of the family.
func (f *family) withFormers(own []ownership.Claim) []ownership.Claim {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Concat(own, f.formerManagers)
}

// coverageOf returns, by group, that of each Ensurer that is in use, and of each Set of h's owner.
func (f *family) coverageOf(h *plan.Holder) (groups []*group, byGroup map[*group][]*coverage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	byGroup = map[*group][]*coverage{}
	for _, signature := range slices.Sorted(maps.Keys(f.groups)) {
		g := f.groups[signature]
		groups = append(groups, g)
		for _, member := range g.members {
			if covered := member.Value(); covered != nil {
				byGroup[g] = append(byGroup[g], covered)
			}
		}
	}
	scopes, _ := f.synced.Get(h.ClaimKey)
	for _, covered := range scopes {
		byGroup[covered.group] = append(byGroup[covered.group], covered)
	}
	return groups, byGroup
}

func (f *family) manages(k *kinds.Kind) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.managed.Has(k.ID)
}

// unmanagedGrants returns the kinds of role and binding that no Ensurer of the family manages. An earlier release of the
// operator may have, and its grants must not stay for ever.
func (f *family) unmanagedGrants(s *settings) (unmanaged []managedKind) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, k := range [...]*kinds.Kind{kinds.Role, kinds.RoleBinding, kinds.ClusterRole, kinds.ClusterRoleBinding} {
		if !f.managed.Has(k.ID) {
			unmanaged = append(unmanaged, managedKind{kind: k, opts: s, unmanaged: true})
		}
	}
	return unmanaged
}

// managedKind is a kind to clean up, and the settings to do it with.
type managedKind struct {
	kind *kinds.Kind
	opts *settings
	// optional is set if the operator may never have had the permission to list them.
	optional bool
	// unmanaged is set for a kind in no Manages, which is kept from the cache, and listed only where a review allows it.
	unmanaged bool
}

// detail is Whole for a Trust policy, which needs all of each listed object. Fetching them one by one would not do: the
// operator may have no permission to get an object on which a tenant has forged a claim.
func (m managedKind) detail() kube.Detail {
	if m.opts.trust != nil {
		return kube.Whole
	}
	return kube.Metadata
}

// ownKinds returns what a Sync or a sweep looks through, with s: the Ensurer's own kinds, and the grants that nobody manages.
func (co *core) ownKinds(s *settings, own managedKinds) []managedKind {
	paired := make([]managedKind, len(own))
	for i, k := range own {
		paired[i] = managedKind{kind: k, opts: s}
	}
	return append(paired, co.family.unmanagedGrants(s)...)
}

// familyKinds returns ownKinds, and then the kinds that only other Ensurers of the family manage, with their Trust and
// Reader in place of those of s. Where several have a policy for one kind, a claim counts if any of them trusts it.
func (co *core) familyKinds(s *settings, h *plan.Holder, own managedKinds) []managedKind {
	var others managedKinds
	byKind := map[kinds.ID][]*coverage{}
	groups, byGroup := co.family.coverageOf(h)
	for _, g := range groups {
		for _, obj := range g.manages {
			k, err := co.client.KindOf(obj, false)
			if errors.Is(err, ErrInvalid) {
				continue // no Sync of those Ensurers has got as far as a write
			}
			if own.find(k.ID) == nil && others.find(k.ID) == nil {
				others = append(others, k)
			}
			byKind[k.ID] = append(byKind[k.ID], byGroup[g]...)
		}
	}
	all := co.ownKinds(s, own)
	if s.trust != nil {
		for i := range all {
			joined := *s
			joined.trust = anyOf(append([]ownership.Policy{s.trust}, policiesOf(byKind[all[i].kind.ID])...))
			all[i].opts = &joined
		}
	}
	for _, k := range others {
		used := slices.ContainsFunc(byKind[k.ID], func(c *coverage) bool { return c.group.synced.Load() })
		all = append(all, managedKind{kind: k, opts: settingsOf(byKind[k.ID], s), optional: !used})
	}
	return all
}

// settingsOf returns s with a policy that trusts what any of covered does, and with the Reader of the last that has one.
func settingsOf(covered []*coverage, s *settings) *settings {
	joined := *s
	joined.trust, joined.reads = nil, kube.Reads{}
	for _, c := range covered {
		if c.reads.Live != nil {
			joined.reads.Live = c.reads.Live
		}
		joined.reads.Uncached = append(joined.reads.Uncached, c.reads.Uncached...)
	}
	trustsAll := slices.ContainsFunc(covered, func(c *coverage) bool { return c.group.syncedWithoutTrust.Load() })
	if policies := policiesOf(covered); len(policies) > 0 && !trustsAll {
		joined.trust = anyOf(policies)
	}
	return &joined
}

func policiesOf(covered []*coverage) (policies []ownership.Policy) {
	for _, c := range covered {
		if c.trust != nil {
			policies = append(policies, c.trust)
		}
	}
	return policies
}

func anyOf(policies []ownership.Policy) ownership.Policy {
	return func(owner ownership.Ref, dependent client.Object) bool {
		return slices.ContainsFunc(policies, func(trusts ownership.Policy) bool { return trusts(owner, dependent) })
	}
}
