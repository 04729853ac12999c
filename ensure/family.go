package ensure

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

// family is the Ensurers that were derived from one New. They share one finalizer, so whichever of them removes it must
// first have cleaned up for all.
type family struct {
	mu sync.Mutex
	// byKinds holds the newest few for each list of kinds: a program may derive an Ensurer in every reconcile.
	byKinds map[string][]*reach
	// formerManagers are those that any of them succeeds. Former owners are not shared: one may be meant for a single owner.
	formerManagers []ownership.Claim
}

// reach is what one Ensurer's clean-up covers.
type reach struct {
	manages []client.Object
	trust   ownership.Policy
	reads   kube.Reads
	// synced is false for an Ensurer that may be for a feature that is switched off. syncedWithoutTrust is false for one
	// that may only be a step on the way to another, which has a Trust policy.
	synced, syncedWithoutTrust atomic.Bool
}

func (r *reach) noteSync(s *settings) {
	if r == nil {
		return
	}
	r.synced.Store(true)
	if s.trust == nil {
		r.syncedWithoutTrust.Store(true)
	}
}

func (f *family) add(s *settings) *reach {
	const most = 8
	var signature strings.Builder
	for _, obj := range s.manages {
		gvk, _ := object.Kind(obj, s.scheme)
		signature.WriteString(gvk.String() + ";")
	}
	added := &reach{manages: s.manages, trust: s.trust, reads: s.reads}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byKinds == nil {
		f.byKinds = map[string][]*reach{}
	}
	kept := f.byKinds[signature.String()]
	f.byKinds[signature.String()] = append(slices.Clone(kept[max(0, len(kept)+1-most):]), added)
	return added
}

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

func (f *family) all() (all []*reach) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, signature := range slices.Sorted(maps.Keys(f.byKinds)) {
		all = append(all, f.byKinds[signature]...)
	}
	return all
}

// managedKind is a kind to clean up, and the settings to do it with.
type managedKind struct {
	kind *kinds.Kind
	opts *settings
	// optional is set if the operator may never have had the permission to list them.
	optional bool
}

// detail is Whole for a Trust policy, which needs all of each listed object. Fetching them one by one would not do: the
// operator may have no permission to get an object on which a tenant has forged a claim.
func (m managedKind) detail() kube.Detail {
	if m.opts.trust != nil {
		return kube.Whole
	}
	return kube.Metadata
}

// withSettings pairs each of m with s.
func (m managedKinds) withSettings(s *settings) []managedKind {
	paired := make([]managedKind, len(m))
	for i, k := range m {
		paired[i] = managedKind{kind: k, opts: s}
	}
	return paired
}

// familyKinds returns own with s, and then the kinds that only other Ensurers of the family manage, with their Trust and
// Reader in place of those of s. Where several have a policy for one kind, a claim counts if any of them trusts it.
func (co *core) familyKinds(s *settings, own managedKinds) ([]managedKind, error) {
	var others managedKinds
	reaches := map[kinds.ID][]*reach{}
	for _, r := range co.family.all() {
		for _, obj := range r.manages {
			k, err := co.client.KindOf(obj, false)
			if errors.Is(err, ErrInvalid) {
				continue // no Sync of that Ensurer has got as far as a write
			}
			if err != nil {
				return nil, err
			}
			if own.find(k.ID) == nil && others.find(k.ID) == nil {
				others = append(others, k)
			}
			reaches[k.ID] = append(reaches[k.ID], r)
		}
	}
	all := own.withSettings(s)
	if s.trust != nil {
		for i := range all {
			joined := *s
			joined.trust = anyOf(append(policiesOf(reaches[all[i].kind.ID]), s.trust))
			all[i].opts = &joined
		}
	}
	for _, k := range others {
		used := slices.ContainsFunc(reaches[k.ID], func(r *reach) bool { return r.synced.Load() })
		all = append(all, managedKind{kind: k, opts: settingsOf(reaches[k.ID], s), optional: !used})
	}
	return all, nil
}

// settingsOf returns s with a policy that trusts what any of reaches does, and with the Reader of the last that has one.
func settingsOf(reaches []*reach, s *settings) *settings {
	joined := *s
	joined.trust, joined.reads = nil, kube.Reads{}
	for _, r := range reaches {
		if r.reads.Live != nil {
			joined.reads.Live = r.reads.Live
		}
		joined.reads.Uncached = append(joined.reads.Uncached, r.reads.Uncached...)
	}
	trustsAll := slices.ContainsFunc(reaches, func(r *reach) bool { return r.trust == nil && r.syncedWithoutTrust.Load() })
	if policies := policiesOf(reaches); len(policies) > 0 && !trustsAll {
		joined.trust = anyOf(policies)
	}
	return &joined
}

func policiesOf(reaches []*reach) (policies []ownership.Policy) {
	for _, r := range reaches {
		if r.trust != nil {
			policies = append(policies, r.trust)
		}
	}
	return policies
}

func anyOf(policies []ownership.Policy) ownership.Policy {
	return func(owner ownership.Ref, dependent client.Object) bool {
		return slices.ContainsFunc(policies, func(trusts ownership.Policy) bool { return trusts(owner, dependent) })
	}
}
