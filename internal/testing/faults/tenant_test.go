package faults_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// tenant is an actor's part in the namespace that has a webhook. Its owner lives beside its dependents, so the garbage
// collector works on them too. Many of its calls fail for good, so it keeps no beliefs: it holds what is stored after each
// call against what the call wanted and reported.
type tenant struct {
	*actor
	// generation counts its owners. Each has new names, or the garbage collector would race with the next one's Sync.
	generation int
	// owner is the current one as it was last read, or nil before it has been created.
	owner client.Object
	spec  spec
	// warned is whether a Sync of this owner has seen a member that garbage collection alone would not revoke.
	warned bool
	// marks is what third parties have put on its objects.
	marks map[types.UID]beliefs
	// recent describes its last few calls, for the report of a violation.
	recent []string
}

// specKey is the context key for the spec that a call syncs. Only the wrappers that take a safeguard away read it.
type specKey struct{}

const (
	foreignFinalizer = "example.com/audit"
	tenantPrefix     = "tenant"
)

func tenantsBinding() place { return place{"ClusterRoleBinding", tenantPrefix + "s"} }

func newTenant(a *actor) *tenant {
	t := &tenant{actor: a}
	t.startGeneration()
	return t
}

func (t *tenant) startGeneration() {
	t.generation++
	name := t.ownerPlace().name
	t.spec = spec{members: [...]member{
		theRole:          {at: place{"Role", name}, wanted: true},
		theBinding:       {at: place{"RoleBinding", name}, role: name},
		theService:       {at: place{"Service", name}},
		theSharedBinding: {at: tenantsBinding()},
	}}
	t.owner, t.warned, t.marks = nil, false, map[types.UID]beliefs{}
}

func (t *tenant) ownerPlace() place {
	return place{"ConfigMap", fmt.Sprint(tenantPrefix, "-", t.name, "-", t.generation)}
}

// step makes one call for a changed spec or a deleted owner, perhaps after a third party's edit, and checks it.
func (t *tenant) step() {
	if t.readOwner() == nil {
		t.owner = t.living(t.ownerPlace())
	}
	if t.chance(3) {
		t.meddle()
	}
	dry, next := t.chance(12), t.edited()
	if dry {
		next = t.spec.forDryRun()
	} else if t.chance(10) {
		t.persist(func() error { return client.IgnoreNotFound(t.admin.Delete(t.ctx, t.blank(t.ownerPlace()))) })
		if t.readOwner() == nil {
			return // it had no finalizer, so no operator hears of it
		}
	}

	rbac := t.randomEnsurer(dry)
	ctx, cancel := t.impatientContext(t.replica.ctx)
	defer cancel()
	c := t.call(ctx, rbac, next)
	t.count(c.err)
	if dry {
		return
	}
	t.spec = next
	if err := t.judge(c); err != nil {
		t.violate(err)
	}
	if t.owner.GetDeletionTimestamp() != nil {
		t.readOwner() // at once, before the garbage collector can hide what Finalize has left
	}
}

// readOwner returns the stored owner. If that has gone since the last read, it buries it and returns nil.
func (t *tenant) readOwner() client.Object {
	owner := t.read(t.ownerPlace())
	if owner == nil && t.owner != nil {
		t.bury()
	}
	t.owner = owner
	return owner
}

// call syncs s, or finalizes an owner that is being deleted.
func (t *tenant) call(ctx context.Context, rbac *ensure.Ensurer, s spec) *call {
	c := &call{spec: s}
	if t.owner.GetDeletionTimestamp() == nil {
		c.warned = slices.ContainsFunc(s.members[:], t.cacheShowsEncumbered)
		c.results, c.err = t.setOf(s, rbac, t.owner).Sync(context.WithValue(ctx, specKey{}, s))
		return c
	}
	for i := range c.members {
		c.members[i].wanted = false
	}
	c.results, c.err = rbac.Finalize(ctx, t.owner)
	return c
}

// cacheShowsEncumbered is for the members that may get no Result with an object. Sync can know what a current cache shows.
func (t *tenant) cacheShowsEncumbered(m member) bool {
	if !m.wanted || !m.untouchable() && m.quirk != invalid {
		return false
	}
	cached := t.blank(m.at)
	if t.replica.cache.Get(t.ctx, client.ObjectKeyFromObject(cached), cached) != nil || !t.encumbered(cached) {
		return false
	}
	stored := t.read(m.at)
	return stored != nil && stored.GetResourceVersion() == cached.GetResourceVersion()
}

// reconcile repeats the last call on a calm network.
func (t *tenant) reconcile() error {
	if t.readOwner() == nil {
		return nil
	}
	c := t.call(t.replica.ctx, t.replica.ensurer(), t.spec)
	if c.disturbed() {
		return c.err
	}
	return t.judge(c)
}

// meddle is a third party, who adds or removes a finalizer, an ownerReference or a policy.
func (t *tenant) meddle() {
	at, what, add := t.spec.members[theBinding].at, t.random.IntN(3), t.chance(2)
	policy := []string{frozen, undeletable, sticky}[t.random.IntN(3)]
	if t.chance(4) && what < 2 {
		at = t.spec.members[theRole].at
	}
	obj := t.read(at)
	if obj == nil {
		return
	}
	before := obj.DeepCopyObject().(client.Object)
	switch {
	case obj.GetDeletionTimestamp() != nil && !add:
		obj.SetFinalizers(nil)
	case what == 0:
		obj.SetFinalizers(toggled(obj.GetFinalizers(), foreignFinalizer, add))
	case what == 1:
		obj.SetOwnerReferences(toggled(obj.GetOwnerReferences(), t.foreignOwner, add))
	case add:
		setLabel(obj, policyLabel, policy)
	default:
		setLabel(obj, policyLabel, "")
	}

	effects, after := beliefs{}, entriesOf(obj)
	for entry := range entriesOf(before).SymmetricDifference(after) {
		effects[fact{at, entry}] = after.Has(entry)
	}
	if t.marks[before.GetUID()] == nil {
		t.marks[before.GetUID()] = beliefs{}
	}
	err := t.admin.Patch(t.ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	t.marks[before.GetUID()].settle(effects, err == nil)
}

// relent ends all that lets a stale subject stay: the binding's policy, and the quirks that make a member untouchable.
func (t *tenant) relent() {
	t.patchMetadata(t.spec.members[theBinding].at, `{"labels":{"`+policyLabel+`":null}}`)
	clear(t.marks)
	for i, m := range t.spec.members {
		if m.untouchable() {
			t.spec.members[i].quirk = plain
		}
	}
}

// bury checks that nothing outlives the owner that has just gone, and starts the next generation. It does not wait for
// the garbage collector, which may be absent or still reconnecting: what that will delete can be told from the object.
func (t *tenant) bury() {
	finalized := t.owner.GetDeletionTimestamp() != nil
	for i, m := range t.spec.members {
		obj := t.read(m.at)
		if obj == nil {
			continue
		}
		// Nothing can be done about an edit that came after the last Sync.
		unforeseen := t.encumbered(obj) && !t.warned
		excused := !finalized && (unforeseen || collectable(obj, t.owner.GetUID()))
		if left := t.remains(obj); len(left) > 0 && !excused {
			t.violate(fmt.Errorf("%v outlives its owner with %q; it has %q\n\tfinalized %v, warned %v, the last calls:%s",
				m.at, left, sortedEntries(obj), finalized, t.warned, strings.Join(t.recent, "")))
		}
		if i != theSharedBinding && (t.encumbered(obj) || policyOf(obj) != "") {
			t.patchMetadata(m.at, `{"finalizers":null,"labels":{"`+policyLabel+`":null}}`)
			t.persist(func() error { return client.IgnoreNotFound(t.admin.Delete(t.ctx, t.blank(m.at))) })
		}
	}
	t.startGeneration()
}

// encumbered reports whether a third party would keep obj from being collected with its owner.
func (t *tenant) encumbered(obj client.Object) bool {
	return slices.Contains(obj.GetFinalizers(), foreignFinalizer) || slices.Contains(obj.GetOwnerReferences(), t.foreignOwner)
}

// collectable reports whether garbage collection alone removes obj once owner has gone.
func collectable(obj client.Object, owner types.UID) bool {
	refs := obj.GetOwnerReferences()
	return len(obj.GetFinalizers()) == 0 && len(refs) == 1 && refs[0].UID == owner
}

// sweep looks through all the tenants' bindings, those of former owners too, for a subject that nobody wants.
func (r *run) sweep(tenants []*tenant) error {
	bindings, err := r.tenantsBindings()
	if err != nil {
		return err
	}
	var failures []error
	for _, binding := range bindings {
		for _, t := range tenants {
			var m member // a former owner wants nothing
			if i := slices.IndexFunc(t.spec.members[:], func(m member) bool { return r.names(m.at, binding) }); i >= 0 {
				m = t.spec.members[i]
			}
			if stale := t.stale(m, binding); len(stale) > 0 && !r.awaitsCollection(binding) {
				failures = append(failures, fmt.Errorf("%s still binds %q, whom nobody wants", binding.GetName(), stale))
			}
		}
	}
	return errors.Join(failures...)
}

func (r *run) awaitsCollection(obj client.Object) bool {
	ref := metav1.GetControllerOf(obj)
	return ref != nil && collectable(obj, ref.UID) && r.read(place{ref.Kind, ref.Name}) == nil
}
