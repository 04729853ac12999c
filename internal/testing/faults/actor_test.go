package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/retry"
)

// actor is one reconcile key of one replica.
type actor struct {
	*run
	name    string
	replica *replica
	random  *rand.Rand
	beliefs beliefs
	// prunes and owns say whether its calls on its private objects have PruneStale and OwnedBy.
	prunes, owns bool
	// last holds, by what it is about, the last operation that states what the actor wants.
	last map[string]operation
	// formerOwner is a copy of the last owner that it has finalized.
	formerOwner client.Object
}

// operation is a call, and what its acknowledgement promises.
type operation struct {
	about   string
	effects beliefs
	call    func(ctx context.Context, rbac *ensure.Ensurer) (applied bool, err error)
}

func (a *actor) chance(oneIn int) bool { return a.random.IntN(oneIn) == 0 }

func (a *actor) maybe(oneIn int, option ensure.Option) ensure.Option {
	if a.chance(oneIn) {
		return option
	}
	return nil
}

func only(on bool, option ensure.Option) ensure.Option {
	if on {
		return option
	}
	return nil
}

func single(result ensure.Result, err error) (applied bool, _ error) {
	return result.Operation != ensure.Skipped, err
}

// step makes one random call, and checks the objects that it is about.
func (a *actor) step() {
	op := []func(dry bool) operation{a.commonEntry, a.commonEntry, a.commonEntry, a.privateObject, a.privateObject, a.set}[a.random.IntN(6)]
	dry := a.chance(12)
	next := op(dry)
	var results []ensure.Result
	rbac := a.randomEnsurer(dry).With(ensure.Observe(func(_ context.Context, r ensure.Result) { results = append(results, r) }))
	ctx, cancel := a.impatientContext(a.replica.ctx)
	defer cancel()

	applied, err := next.call(ctx, rbac)
	a.count(err)
	for _, never := range []error{ensure.ErrInvalid, ensure.ErrNotOwned, ensure.ErrMissing, ensure.ErrTooLarge, ensure.ErrContested} {
		if errors.Is(err, never) {
			a.violate(fmt.Errorf("%s: a transient fault became a lasting error: %w", a.name, err))
		}
	}
	if !dry && (applied || err != nil) && !errors.Is(err, ensure.ErrImmutable) {
		a.beliefs.settle(next.effects, err == nil)
		a.last[next.about] = next
	}
	a.check(next.effects, results...)
}

// randomEnsurer returns the replica's Ensurer with options that must not change what a call achieves.
func (a *actor) randomEnsurer(dry bool) *ensure.Ensurer {
	return a.replica.ensurer().With(
		only(dry, ensure.DryRun()),
		a.maybe(8, ensure.Uncached(&rbacv1.RoleBinding{}, &corev1.Secret{})),
		a.maybe(3, ensure.Reader(a.replica.live)),
		a.maybe(6, ensure.Retry(retry.Policy{Attempts: 1 + a.random.IntN(3)})),
		a.maybe(10, ensure.Retry(retry.Policy{Attempts: 4, Retriable: func(error) bool { return true }})),
	)
}

// impatientContext returns the context for a call. Some are cancelled while the call runs.
func (a *actor) impatientContext(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	patience := time.Duration(a.random.IntN(20)) * time.Millisecond
	if !a.chance(12) {
		return ctx, cancel
	}
	timer := time.AfterFunc(patience, cancel)
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}

// check holds the actor's beliefs, and the results of its last call, against the objects that about mentions.
func (a *actor) check(about beliefs, results ...ensure.Result) {
	for at := range about.places() {
		stored := a.read(at)
		if err := a.beliefs.breach(at, stored); err != nil {
			a.violate(fmt.Errorf("%s lost what was acknowledged: %w", a.name, err))
		}
		if err := untrue(at, a.resultsAt(at, results), stored); err != nil {
			a.violate(err)
		}
	}
}

// commonEntry adds or removes one subject or label on a binding that all actors use.
func (a *actor) commonEntry(dry bool) operation {
	at := commonBindings()[a.random.IntN(2)]
	who, add, variant := fmt.Sprint(a.name, "-", a.random.IntN(2)), a.chance(2), a.random.IntN(4)
	if dry && add {
		who = "dry"
	}
	subject, updateOnly := grantee(who, "view"), a.maybe(3, ensure.UpdateOnly())
	f := fact{at, "subject " + subject.Name}
	if variant == 0 {
		f.entry = "label " + who
	}
	return operation{about: fmt.Sprint(f), effects: beliefs{f: add}, call: func(ctx context.Context, rbac *ensure.Ensurer) (bool, error) {
		desired := a.binding(at, "view")
		switch {
		case variant == 0 && add:
			desired.SetLabels(map[string]string{who: "1"})
			return single(rbac.EnsureMetadata(ctx, desired))
		case variant == 0:
			return single(rbac.Ensure(ctx, desired, ensure.WithoutLabels(who), updateOnly))
		case add:
			return single(rbac.Ensure(ctx, a.binding(at, "view", subject), updateOnly))
		case variant == 1:
			return single(rbac.RemoveSubjectsFunc(ctx, desired, func(s rbacv1.Subject) bool { return s.Name == subject.Name }))
		}
		return single(rbac.RemoveSubjects(ctx, desired, []rbacv1.Subject{subject}))
	}}
}

func (a *actor) privatePlaces() []place {
	return []place{{"RoleBinding", a.name}, {"Role", a.name}, {"Secret", a.name}, {"ServiceAccount", a.name}}
}

// privateObject ensures or deletes an object that no other actor uses.
func (a *actor) privateObject(dry bool) operation {
	at, role := a.privatePlaces()[a.random.IntN(4)], []string{"view", "view", "edit"}[a.random.IntN(3)]
	absent, exact, additive, recreate := a.chance(5), a.chance(4), a.chance(2), !a.chance(4)
	// sheds says whether what is not desired must go.
	sheds := a.prunes || exact
	if at.kind == "Role" {
		sheds = !additive
	}

	var keys []string
	for _, key := range []string{"k0", "k1", "k2"} {
		if a.chance(2) {
			keys = append(keys, key)
		}
	}
	if dry {
		keys = append(keys, "dry")
	}
	desired := a.filled(at, role, keys...)
	op := operation{about: fmt.Sprint(at), effects: beliefs{}}
	wanted, inRole := entriesOf(desired), entriesOf(a.filled(at, role, "k0", "k1", "k2"))
	for _, anyRole := range []string{"view", "edit"} {
		for entry := range entriesOf(a.filled(at, anyRole, "k0", "k1", "k2", "dry")) {
			if absent || wanted.Has(entry) || sheds || !inRole.Has(entry) {
				op.effects[fact{at, entry}] = !absent && wanted.Has(entry)
			}
		}
	}
	op.call = func(ctx context.Context, rbac *ensure.Ensurer) (applied bool, err error) {
		if a.owns { // that owner is in another namespace, and never goes
			rbac = rbac.With(ensure.OwnedBy(a.permanentOwner), ensure.WithoutFinalizer())
		}
		rbac = rbac.With(only(a.prunes, ensure.PruneStale()),
			only(exact, ensure.Exact()), only(additive, ensure.AdditiveRules()), only(recreate, ensure.Recreate()))
		if absent {
			return single(rbac.EnsureAbsent(ctx, desired))
		}
		applied, err = single(rbac.Ensure(ctx, desired))
		if err != nil && recreate && at.kind == "RoleBinding" {
			delete(a.beliefs, fact{at, exists}) // it may have failed to put the old one back
		}
		return applied, err
	}
	return op
}

// set syncs one of the two scopes of the actor's owner, or deletes that owner.
func (a *actor) set(dry bool) operation {
	scope, deletes := []string{"", "second"}[a.random.IntN(2)], !dry && a.chance(6)
	grants, shares, contributes := a.chance(2), a.chance(2) && scope == "", a.chance(2) && scope == ""
	who := fmt.Sprint(a.name, "-", a.random.IntN(2))
	if dry {
		who = "dry"
	}
	name := a.name + "-set" + scope
	op := operation{about: "scope " + scope, effects: a.holdingNothing(scope)}
	if a.chance(12) {
		return operation{about: "former owner", call: a.finalizeFormerOwner}
	}
	if deletes {
		op = operation{about: "deletion", effects: a.holdingNothing("", "second")}
		op.call = func(ctx context.Context, rbac *ensure.Ensurer) (bool, error) { return true, a.deleteOwner(ctx, rbac) }
		return op
	}

	type addition struct {
		at      place
		desired client.Object
		option  ensure.Option
	}
	var members []addition
	if grants {
		binding := a.filled(place{"RoleBinding", name}, name, who).(*rbacv1.RoleBinding)
		binding.RoleRef.Kind = "Role"
		members = append(members, addition{place{"RoleBinding", name}, binding, a.maybe(2, ensure.Exact())},
			addition{place{"Role", name}, a.filled(place{"Role", name}, "", who), nil})
	}
	if shares {
		members = append(members, addition{sharedBinding(), a.filled(sharedBinding(), "view", who), ensure.Shared()})
	}
	if contributes {
		members = append(members, addition{adminsAccount(), a.filled(adminsAccount(), "", who), ensure.WhenForeign(ensure.Contribute)})
	}
	for _, m := range members {
		for entry := range entriesOf(m.desired) {
			if _, ours := op.effects[fact{m.at, entry}]; ours {
				op.effects[fact{m.at, entry}] = true
			}
		}
	}
	op.call = func(ctx context.Context, rbac *ensure.Ensurer) (bool, error) {
		owner := a.living(a.ownerPlace())
		if owner.GetDeletionTimestamp() != nil {
			return false, nil // only a deletion goes on with it
		}
		set := rbac.For(owner).Scope(scope)
		for _, m := range members {
			set.Add(m.desired, m.option)
		}
		_, err := set.Sync(ctx)
		return true, err
	}
	return op
}

// holdingNothing returns what is true when the given scopes are empty.
func (a *actor) holdingNothing(scopes ...string) beliefs {
	nothing := beliefs{}
	for _, scope := range scopes {
		name := a.name + "-set" + scope
		roles := map[place]string{{"RoleBinding", name}: name, {"Role", name}: ""}
		if scope == "" {
			roles[sharedBinding()], roles[adminsAccount()] = "view", ""
		}
		for at, role := range roles {
			for entry := range entriesOf(a.filled(at, role, a.name+"-0", a.name+"-1")) {
				if entry != exists || at.name == name {
					nothing[fact{at, entry}] = false
				}
			}
		}
	}
	return nothing
}

func (a *actor) ownerPlace() place { return place{"ConfigMap", a.name} }

// finalizeFormerOwner is a late reconcile with an old copy, which must take nothing from the next owner of that name.
func (a *actor) finalizeFormerOwner(ctx context.Context, rbac *ensure.Ensurer) (applied bool, err error) {
	if a.formerOwner == nil {
		return false, nil
	}
	_, err = rbac.Finalize(ctx, a.formerOwner.DeepCopyObject().(client.Object))
	a.check(a.holdingNothing("", "second"))
	if errors.Is(err, ensure.ErrMissing) {
		return false, nil
	}
	return false, err
}

func (a *actor) deleteOwner(ctx context.Context, rbac *ensure.Ensurer) error {
	a.persist(func() error { return client.IgnoreNotFound(a.admin.Delete(a.ctx, a.blank(a.ownerPlace()))) })
	owner := a.read(a.ownerPlace())
	if owner == nil {
		return nil // so it must have held nothing
	}
	if _, err := rbac.For(owner.DeepCopyObject().(client.Object)).Sync(ctx); err != nil {
		return err
	}
	if a.read(a.ownerPlace()) != nil {
		a.violate(fmt.Errorf("%s: the finalizer stayed", a.name))
	}
	a.formerOwner = owner
	return nil
}

// reconcile repeats what the actor last wanted of each thing, on a calm network.
func (a *actor) reconcile() error {
	if owner := a.read(a.ownerPlace()); owner != nil && owner.GetDeletionTimestamp() != nil {
		if err := a.deleteOwner(a.ctx, a.replica.ensurer()); err != nil {
			return err
		}
	}
	for about, op := range a.last {
		if about == "deletion" || about == "former owner" {
			continue
		}
		if _, err := op.call(a.replica.ctx, a.replica.ensurer().With(ensure.Recreate())); err != nil {
			return err
		}
		for at := range op.effects.places() {
			if err := op.effects.breach(at, a.read(at)); err != nil {
				return err
			}
		}
	}
	return nil
}
