package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/retry"
)

// keeper is a reconcile key whose Set has generated values and retained objects. Unlike an actor it has no replica of its
// own: each call goes to any of them, and often to two at once, as when leadership changes hands.
type keeper struct {
	*actor
	replicas []*replica
	// generation counts its owners. The retained members keep their names, so each owner inherits them from the last.
	generation int
	ownerPlace place
	// owner is the current one as it was last read, or nil before it has been created.
	owner   client.Object
	ring    keyring
	edition edition
	// unsettled says that a write for this owner may land at any time, or has landed behind Finalize: a call was
	// cancelled, or a deposed replica ran during the deletion. Only the Collector can make up for that.
	unsettled bool

	// stored is the members as they were last read.
	stored map[place]client.Object
	// lasting is the objects that must never go: those acknowledged as retained, and strangers'.
	lasting map[place]types.UID
	// leftovers is what an older release has left under this owner, and planted counts those and the strangers' objects.
	leftovers []place
	planted   int
	// marks is the subjects that a third party has put on its bindings.
	marks map[types.UID]beliefs
	// recent describes its last few calls, for the report of a violation.
	recent []string
}

// turn is one replica's Sync or Finalize for a keeper.
type turn struct {
	replica *replica
	edition edition
	owner   client.Object
	// uncached says that it reads from the server, so that it cannot miss what another replica has written.
	uncached bool
	// deposed says that it has not heard of the upgrade or the deletion that the other replica acts on.
	deposed bool
	// retyped says that it wants the existing Secrets with another type, which only a recreate could give them.
	retyped, dry bool

	desired map[place]client.Object
	results []ensure.Result
	err     error
}

func (r *run) newKeeper(name string, replicas []*replica, random *rand.Rand) *keeper {
	k := &keeper{
		actor: &actor{run: r, name: name, replica: replicas[0], random: random}, replicas: replicas,
		stored: map[place]client.Object{}, lasting: map[place]types.UID{}, marks: map[types.UID]beliefs{},
	}
	k.startGeneration()
	return k
}

func (k *keeper) startGeneration() {
	k.generation++
	name := fmt.Sprint(k.name, "-", k.generation)
	k.ownerPlace = place{"ConfigMap", name}
	if k.chance(3) {
		k.ownerPlace.name += afar
	}
	k.ring = k.newKeyring(name)
	k.owner, k.edition, k.unsettled, k.leftovers = nil, original, false, nil
}

// step changes what the keeper wants, and now and then upgrades its operator or deletes its owner. Then it reconciles.
func (k *keeper) step() {
	isNew := k.readOwner() == nil
	if isNew {
		k.owner = k.living(k.ownerPlace)
		k.plantPassword()
	}
	k.meddle()
	if k.chance(12) {
		k.take(&turn{replica: k.anyReplica(), edition: k.edition, owner: k.owner, dry: true})
		return
	}

	former := turn{edition: k.edition, owner: k.owner}
	k.ring = k.editedKeyring()
	if !isNew && k.edition == original && k.chance(2) {
		k.edition = upgrades()[k.random.IntN(len(upgrades()))]
	}
	if !isNew && k.chance(4) && !k.endOwner() {
		return
	}

	order := k.random.Perm(len(k.replicas))
	first := &turn{replica: k.replicas[order[0]], edition: k.edition, owner: k.owner, uncached: k.chance(2), retyped: k.chance(10) && !k.unsettled}
	if k.chance(2) {
		k.take(first)
		return
	}
	second := &turn{replica: k.replicas[order[1]], edition: k.edition, owner: k.owner}
	if (former.edition != k.edition || k.finalizing()) && k.chance(2) {
		second.edition, second.owner, second.deposed = former.edition, former.owner, true
		k.unsettled = k.unsettled || k.finalizing()
	}
	k.take(first, second)
}

func (k *keeper) anyReplica() *replica { return k.replicas[k.random.IntN(len(k.replicas))] }

func (k *keeper) finalizing() bool { return k.owner.GetDeletionTimestamp() != nil }

// endOwner deletes the owner, and reports whether it waits for a finalizer. Some are forced out, and leave their members
// to the Collector.
func (k *keeper) endOwner() (waits bool) {
	forced := k.chance(3)
	k.persist(func() error { return client.IgnoreNotFound(k.admin.Delete(k.ctx, k.blank(k.ownerPlace))) })
	if forced {
		k.unsettled = true
		k.patchMetadata(k.ownerPlace, `{"finalizers":null}`)
	}
	waits = k.readOwner() != nil
	if forced {
		k.collect(k.anyReplica())
	}
	return waits
}

// readOwner returns the stored owner. If that has gone since the last read, it checks what is left, and starts the next
// generation.
func (k *keeper) readOwner() client.Object {
	owner := k.read(k.ownerPlace)
	if owner == nil && k.owner != nil {
		k.report(k.checkBuried())
		k.startGeneration()
	}
	k.owner = owner
	return owner
}

// take runs the turns at once, sometimes beside a Collector, and judges them.
func (k *keeper) take(turns ...*turn) {
	var wg sync.WaitGroup
	var contexts []context.Context
	for _, t := range turns {
		ctx, cancel := k.impatientContext(k.replica.ctx)
		defer cancel()
		if t.retyped {
			ctx = k.replica.ctx // a late create with that type would make the member fail for good
		}
		contexts = append(contexts, ctx)
		call := k.prepare(t, k.maybe(3, ensure.Reader(t.replica.operator.live)), k.maybe(6, ensure.Retry(retry.Policy{Attempts: 2})))
		wg.Go(func() {
			t.results, t.err = call(ctx)
			k.countKeepers(t.err)
		})
	}
	if k.chance(8) {
		k.collect(k.anyReplica())
	}
	wg.Wait()
	for _, ctx := range contexts {
		k.unsettled = k.unsettled || ctx.Err() != nil
	}

	k.report(k.judge(turns))
	if t := turns[0]; t.uncached && !k.unsettled && !mentionsFault(t.err) && !turns[len(turns)-1].deposed {
		k.report(k.checkDone(t))
	}
	if k.finalizing() {
		k.readOwner() // at once, before the garbage collector can hide what Finalize has left
	}
}

// prepare makes all of a turn's random choices, so that the call itself can run on another goroutine.
func (k *keeper) prepare(t *turn, options ...ensure.Option) func(context.Context) ([]ensure.Result, error) {
	rbac := t.replica.operator.editions[t.edition].With(options...).With(
		only(t.dry, ensure.DryRun()), only(t.uncached, ensure.Uncached(&corev1.Secret{}, &rbacv1.RoleBinding{})))
	owner := t.owner.DeepCopyObject().(client.Object)
	if owner.GetDeletionTimestamp() != nil && k.chance(2) {
		return func(ctx context.Context) ([]ensure.Result, error) { return rbac.Finalize(ctx, owner) }
	}
	return k.setOf(t, rbac, owner).Sync
}

// reconcile repeats the last call on a calm network, from a cache.
func (k *keeper) reconcile() error {
	if k.readOwner() == nil {
		return nil
	}
	k.ring[theStray].wanted = false
	t := &turn{replica: k.anyReplica(), edition: k.edition, owner: k.owner}
	t.results, t.err = k.prepare(t)(k.replica.ctx)
	k.report(k.judge([]*turn{t}))
	if t.err != nil {
		return t.err
	}
	if k.finalizing() {
		return errors.New(k.name + " has yet to see its owner go")
	}
	return errors.Join(k.checkDone(t), k.checkFormerFinalizer())
}
