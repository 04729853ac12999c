package syncer

import (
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

// Family is the Ensurers that were derived from one New. They share one finalizer, so whichever of them removes it must
// first have cleaned up for all.
type Family struct {
	mu sync.Mutex
	// groups holds them by their lists of kinds, and managed all those kinds.
	groups  map[string]*group
	managed sets.Set[kinds.ID]
	// synced holds, by owner and scope, the coverage of each Set that has a Trust policy. Its Ensurer may have been derived for
	// that one reconcile, and be gone when the owner is finalized.
	synced expiring.Map[string, map[string]*Coverage]
	// formerManagers are those that any of them succeeds. Former owners are not shared: one may be meant for a single owner.
	formerManagers []ownership.Claim
}

// group is the Ensurers of a family that manage the same kinds.
type group struct {
	manages []client.Object
	// members are weak, since a program may derive an Ensurer in every reconcile. newest stands for those that are gone.
	members []weak.Pointer[Coverage]
	newest  *Coverage
	// synced is false for Ensurers that may be for a feature that is switched off. syncedWithoutTrust is false for those
	// that may only be a step on the way to another, which has a Trust policy.
	synced, syncedWithoutTrust atomic.Bool
}

// Coverage is what one Ensurer's clean-up covers.
type Coverage struct {
	group *group
	trust ownership.Policy
	reads kube.Reads
}

// Add is for a new Ensurer that manages kinds. It counts for as long as the result is kept.
func (f *Family) Add(o *Options) *Coverage {
	var signature strings.Builder
	var ids []kinds.ID
	for _, obj := range o.Manages {
		gvk, _ := object.Kind(obj, o.Scheme)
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
		g = &group{manages: o.Manages}
		f.groups[signature.String()] = g
		f.managed.Insert(ids...)
	}
	if len(g.members) == cap(g.members) {
		g.members = slices.DeleteFunc(g.members, func(member weak.Pointer[Coverage]) bool { return member.Value() == nil })
	}
	g.newest = &Coverage{group: g, trust: o.Trust, reads: o.Reads}
	g.members = append(g.members, weak.Make(g.newest))
	return g.newest
}

// noteSync is for a Set of the Ensurer that has this Coverage.
func (f *Family) noteSync(covered *Coverage, set *Set) {
	const lifetime = 24 * time.Hour // a manager resyncs every ten hours
	g, o, h := covered.group, set.Options, set.Holder
	g.synced.Store(true)
	if o.Trust == nil {
		g.syncedWithoutTrust.Store(true)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	scopes, ok := f.synced.Get(h.ClaimKey)
	if !ok {
		scopes = map[string]*Coverage{}
	}
	if len(set.members) == 0 && !set.Incomplete { // as for each namespace that has gone, where scopes are named after those
		delete(scopes, h.Scope)
	} else {
		scopes[h.Scope] = &Coverage{group: g, trust: o.Trust, reads: o.Reads}
	}
	f.synced.Set(h.ClaimKey, scopes, lifetime)
}

// forget is for an owner that has been finalized.
func (f *Family) forget(h *plan.Holder) { f.synced.Delete(h.ClaimKey) }

// AddFormers is for a new Ensurer that succeeds others.
func (f *Family) AddFormers(formers []ownership.Claim) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, former := range formers {
		former.Scope = ""
		if former.Manager != "" && IsFormerManager(former) && !slices.Contains(f.formerManagers, former) {
			f.formerManagers = append(f.formerManagers, former)
		}
	}
}

// withFormers returns own, and the former managers of the family.
func (f *Family) withFormers(own []ownership.Claim) []ownership.Claim {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Concat(own, f.formerManagers)
}

// coverageOf returns, by group, that of each Ensurer that is in use, and of each Set of h's owner.
func (f *Family) coverageOf(h *plan.Holder) (groups []*group, byGroup map[*group][]*Coverage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	byGroup = map[*group][]*Coverage{}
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

func (f *Family) countKindLists() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.groups)
}

func (f *Family) manages(k *kinds.Kind) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.managed.Has(k.ID)
}
