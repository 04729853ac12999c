package syncer

import (
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/inventory"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/ownership"
)

// This file says which kinds a clean-up looks through, and with which options.

// Kinds is the kinds given to Manages.
type Kinds []*kinds.Kind

// Managed returns those of o, each once.
func (sy *Syncer) Managed(o *Options) (Kinds, error) {
	return managedKinds(o, sy.kindOf)
}

func (sy *Syncer) kindOf(obj client.Object) (*kinds.Kind, error) { return sy.Client.KindOf(obj, false) }

func managedKinds(o *Options, kindOf func(client.Object) (*kinds.Kind, error)) (Kinds, error) {
	if len(o.Manages) == 0 {
		return nil, errs.Errorf(errs.ErrInvalid, "the Ensurer does not know which kinds to look through: give ensure.Manages to ensure.New")
	}
	managed := make(Kinds, 0, len(o.Manages))
	for _, obj := range o.Manages {
		// If the kind's API is down, its requests fail, and those of the other kinds go on.
		k, err := kindOf(obj)
		if errors.Is(err, errs.ErrInvalid) {
			return nil, fmt.Errorf("ensure.Manages: %w", err)
		}
		if managed.Find(k.ID) == nil {
			managed = append(managed, k)
		}
	}
	return managed, nil
}

// Find returns nil for a kind that is not among them.
func (m Kinds) Find(id kinds.ID) *kinds.Kind {
	for _, k := range m {
		if k.ID == id {
			return k
		}
	}
	return nil
}

// managedKind is a kind to clean up, and the options to do it with.
type managedKind struct {
	inventory.Kind
	options *Options
}

func newManagedKind(k *kinds.Kind, o *Options) managedKind {
	managed := managedKind{inventory.Kind{Kind: k, Reads: &o.Reads, Detail: kube.Metadata}, o}
	if o.Trust != nil {
		managed.Detail = kube.Whole
	}
	return managed
}

func inventoryKinds(managed []managedKind) []inventory.Kind {
	all := make([]inventory.Kind, len(managed))
	for i, k := range managed {
		all[i] = k.Kind
	}
	return all
}

// ownKinds returns what a Sync or a sweep looks through: the Ensurer's own kinds, and those of roles and bindings that no
// Ensurer of the family manages. An earlier release of the operator may have, and its grants must not stay for ever.
func (sy *Syncer) ownKinds(o *Options, own Kinds) []managedKind {
	grants := [...]*kinds.Kind{kinds.Role, kinds.RoleBinding, kinds.ClusterRole, kinds.ClusterRoleBinding}
	all := make([]managedKind, 0, len(own)+len(grants))
	for _, k := range own {
		all = append(all, newManagedKind(k, o))
	}
	for _, k := range grants {
		if !sy.Family.manages(k) {
			unmanaged := newManagedKind(k, o)
			unmanaged.Unmanaged = true
			all = append(all, unmanaged)
		}
	}
	return all
}

// familyKinds returns what a Finalize looks through: ownKinds, and then the kinds that only other Ensurers of the family manage,
// with their Trust and Reader. Where several have a policy for one kind, a claim counts if any of them trusts it.
func (sy *Syncer) familyKinds(set *Set) []managedKind {
	o := set.Options
	var ofOthers Kinds
	byKind := map[kinds.ID][]*Coverage{}
	groups, byGroup := sy.Family.coverageOf(set.Holder)
	for _, g := range groups {
		for _, obj := range g.manages {
			k, err := sy.Client.KindOf(obj, false)
			if errors.Is(err, errs.ErrInvalid) {
				continue // no Sync of those Ensurers has got as far as a write
			}
			if set.Managed.Find(k.ID) == nil && ofOthers.Find(k.ID) == nil {
				ofOthers = append(ofOthers, k)
			}
			byKind[k.ID] = append(byKind[k.ID], byGroup[g]...)
		}
	}

	all := sy.ownKinds(o, set.Managed)
	if o.Trust != nil {
		for i := range all {
			joined := *o
			joined.Trust = anyOf(append([]ownership.Policy{o.Trust}, policiesOf(byKind[all[i].ID])...))
			all[i].options = &joined
		}
	}
	for _, k := range ofOthers {
		other := newManagedKind(k, optionsOf(byKind[k.ID], o))
		other.Optional = !slices.ContainsFunc(byKind[k.ID], func(c *Coverage) bool { return c.group.synced.Load() })
		all = append(all, other)
	}
	return all
}

// optionsOf returns o with a policy that trusts what any of covered does, and with the Reader of the last that has one.
func optionsOf(covered []*Coverage, o *Options) *Options {
	joined := *o
	joined.Trust, joined.Reads = nil, kube.Reads{}
	for _, c := range covered {
		if c.reads.Live != nil {
			joined.Reads.Live = c.reads.Live
		}
		joined.Reads.Uncached = append(joined.Reads.Uncached, c.reads.Uncached...)
	}
	trustsAll := slices.ContainsFunc(covered, func(c *Coverage) bool { return c.group.syncedWithoutTrust.Load() })
	if policies := policiesOf(covered); len(policies) > 0 && !trustsAll {
		joined.Trust = anyOf(policies)
	}
	return &joined
}

func policiesOf(covered []*Coverage) (policies []ownership.Policy) {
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
