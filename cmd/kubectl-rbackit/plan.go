package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/ownership"
)

// action is what a release does to an object, or to the owner's finalizer.
type action string

const (
	deleteObject action = "Delete"
	// detach takes the claim and the recorded entries off an object that stays.
	detach action = "Detach"
	// retain takes off the claim, and leaves the entries.
	retain action = "Retain"
	// keep leaves a claim that Finalize would release, and so the finalizer too.
	keep action = "Keep"
	// skip leaves a claim that Finalize would leave.
	skip   action = "Skip"
	remove action = "Remove"
)

// step is the plan for one object.
type step struct {
	Action action    `json:"action"`
	Object ref       `json:"object"`
	UID    types.UID `json:"uid"`
	// Changes names keys and subjects, never a value.
	Changes []string `json:"changes,omitempty"`
	Reason  string   `json:"reason,omitempty"`

	claimHash string
	// lostWithIt names those whose contributions a Delete takes along.
	lostWithIt []string
}

func (s step) writes() bool { return s.Action != keep && s.Action != skip }

// fingerprint is the same for two steps that do the same to the same object, under the same claim.
func (s step) fingerprint() string {
	return claim.Hash(fmt.Sprintf("%q %q %q %q %q %q", s.Action, s.Object, s.UID, s.claimHash, s.Changes, s.lostWithIt))
}

// releasePlan is what release would do, and with an Outcome what it did.
type releasePlan struct {
	Owner    owner      `json:"owner"`
	Manager  string     `json:"manager"`
	Items    []step     `json:"items"`
	Unlisted []unlisted `json:"unlisted,omitempty"`
	// Finalizer is remove or keep, or empty if the owner has none of this manager.
	Finalizer action   `json:"finalizer,omitempty"`
	Digest    string   `json:"digest"`
	Outcome   *outcome `json:"outcome,omitempty"`
}

// leavesClaims reports whether the owner may still hold something once the plan has been carried out.
func (p *releasePlan) leavesClaims() bool {
	return len(p.Unlisted) > 0 || slices.ContainsFunc(p.Items, func(s step) bool { return s.Action == keep })
}

// digest leaves out resourceVersions and the servers' words, which change while the plan does not.
func (p *releasePlan) digest() string {
	parts := []string{fmt.Sprintf("%q %q %q %q", p.Owner, p.Owner.uid, p.Manager, p.Finalizer)}
	for _, s := range p.Items {
		parts = append(parts, s.fingerprint())
	}
	for _, gap := range p.Unlisted {
		parts = append(parts, fmt.Sprintf("%q %q", gap.Group, gap.Kind))
	}
	return claim.Hash(parts...)
}

// planner asks the library what Finalize would do for one manager and owner, and applies the plugin's limits to that.
type planner struct {
	cluster *cluster
	owner   ref
	holder  *plan.Holder
	covered sets.Set[kinds.ID]
}

// newPlanner gives the library only the owner's name. Without its UID and finalizers, nothing passes for an orphan deletion.
func newPlanner(c *cluster, r ref, manager string, covered []*kinds.Kind) *planner {
	held := ownership.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
	pl := &planner{cluster: c, owner: r, holder: plan.NewHolder(manager, held, claim.Hash("")), covered: sets.New[kinds.ID]()}
	for _, k := range covered {
		pl.covered.Insert(k.ID)
	}
	return pl
}

// checkOwner returns the owner, or an error unless it is gone or being deleted.
func (pl *planner) checkOwner(ctx context.Context) (owner, error) {
	clear(pl.cluster.crdChecks) // a restore may have brought the CRD back since the last check
	o := pl.cluster.lookUp(ctx, pl.owner)
	switch o.State {
	case alive:
		return o, fmt.Errorf("%s exists, and is not being deleted: delete it first", o.ref)
	case unknown:
		return o, fmt.Errorf("cannot tell whether %s exists, so nothing may be released: %s", o.ref, o.Reason)
	}
	return o, nil
}

func (pl *planner) plan(ctx context.Context) (*releasePlan, error) {
	o, err := pl.checkOwner(ctx)
	if err != nil {
		return nil, err
	}
	p := &releasePlan{Owner: o, Manager: pl.holder.Manager, Items: []step{}}
	q := query{selector: ownership.Selector(p.Manager, pl.holder.Owner), whole: true}
	stillBound := sets.New[kinds.Key]()
	p.Unlisted, err = pl.cluster.scan(ctx, q, func(k *kinds.Kind, obj client.Object) {
		s := pl.stepFor(k, obj)
		if s.Action != "" {
			p.Items = append(p.Items, s)
		}
		if s.Action == keep && k.IsBinding() {
			stillBound.Insert(kinds.RoleOf(k.Read(obj).RoleRef, obj.GetNamespace()))
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(p.Items, func(a, b step) int { return a.Object.compare(b.Object) })
	keepNeededRoles(p, stillBound)
	if slices.Contains(o.finalizers, finalizerOf(p.Manager)) {
		p.Finalizer = remove
		if p.leavesClaims() {
			p.Finalizer = keep
		}
	}
	p.Digest = p.digest()
	return p, nil
}

// stepFor returns a step without an Action if there is nothing to do or to say, as for a label that was copied.
func (pl *planner) stepFor(k *kinds.Kind, obj client.Object) step {
	h, key := pl.holder, client.ObjectKeyFromObject(obj)
	d := plan.Decide(&plan.Release{Target: plan.Target{Kind: k, Key: key, Holder: h, RecordKey: h.RecordKey}}, obj)
	s := step{Object: refOf(k, obj), UID: obj.GetUID(), claimHash: claim.Hash(obj.GetAnnotations()[h.ClaimKey])}
	own := pl.ownHolder(obj)
	unreadable := own.ClaimState == ownership.Damaged || own.ClaimState == ownership.Newer
	if unreadable {
		s.Reason = "its claim cannot be read, and stays"
	}
	switch covered := pl.covered.Has(k.ID); {
	case d.Err != nil && !d.Skip:
		s.Action, s.Reason = keep, d.Err.Error()
	case d.Op == plan.None && unreadable:
		s.Action = skip
	case d.Op == plan.None:
	case !covered && s.Object == pl.owner: // that claim goes with the owner
	case d.Op == plan.Delete && k.HoldsOthers():
		s.Action, s.Reason = keep, "release never deletes this kind: delete it, or remove its claim, by hand"
	case !covered:
		s.Action, s.Reason = keep, "its kind is not in --kinds"
	case d.Op == plan.Delete:
		s.Action, s.lostWithIt = deleteObject, pl.otherContributors(obj)
		if len(s.lostWithIt) > 0 {
			s.Reason = "with the contributions of " + strings.Join(s.lostWithIt, ", ")
		}
	case own.Retain && !k.IsBinding():
		s.Action, s.Changes = retain, changes(k, obj, d.Next)
	default:
		s.Action, s.Changes = detach, changes(k, obj, d.Next)
	}
	return s
}

func (pl *planner) ownHolder(obj client.Object) ownership.Holder {
	for _, h := range ownership.Inspect(obj) {
		if claim.Prefix+h.ID == pl.holder.ClaimKey {
			return h
		}
	}
	return ownership.Holder{}
}

// otherContributors matter to whoever confirms, since a contribution does not keep an object from being deleted.
func (pl *planner) otherContributors(obj client.Object) (names []string) {
	claims, _ := ownership.Claims(obj) // an object with an unreadable claim is not deleted
	for _, c := range claims {
		isOwn := c.Manager == pl.holder.Manager && ownerOf(c) == pl.owner
		if c.Mode == ownership.Contributor && !isOwn {
			names = append(names, fmt.Sprintf("%s (%s)", ownerOf(c), object.Quote(c.Manager)))
		}
	}
	slices.Sort(names)
	return names
}

func changes(k *kinds.Kind, before, after client.Object) (lines []string) {
	from, to := k.Read(before), k.Read(after)
	for _, c := range fields.Diff(&from, &to) {
		lines = append(lines, ensure.Change{Field: c.Field, Key: c.Key, Action: ensure.Action(c.Action)}.String())
	}
	return lines
}

// keepNeededRoles keeps the roles of bindings that may stay, as Finalize does. Without the verb "bind", nobody can change a
// binding whose role has gone, and it would grant the rules of the next role of that name.
func keepNeededRoles(p *releasePlan, stillBound sets.Set[kinds.Key]) {
	bindingsUnknown := slices.ContainsFunc(p.Unlisted, func(gap unlisted) bool {
		gk := schema.GroupKind{Group: gap.Group, Kind: gap.Kind}
		return gk == kinds.RoleBinding.ID.Value() || gk == kinds.ClusterRoleBinding.ID.Value()
	})
	for _, k := range []*kinds.Kind{kinds.Role, kinds.ClusterRole} {
		for i := range p.Items {
			switch s := &p.Items[i]; {
			case !s.writes() || s.Object.groupKind() != k.ID.Value():
			case bindingsUnknown:
				s.Action, s.Changes, s.Reason = keep, nil, "its bindings could not be listed"
			case stillBound.Has(k.KeyOf(s.Object.key())):
				s.Action, s.Changes, s.Reason = keep, nil, "a binding to it is kept"
			}
		}
	}
}
