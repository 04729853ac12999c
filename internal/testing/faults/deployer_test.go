package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/retry"
)

const deployerPrefix = "deployer"

// deployer is a reconcile key whose Set is Deployments, written by ServerSideApply in the namespace with the webhook. It has
// one process at a time, and no write lands between its calls. So it can hold each object against its last version.
type deployer struct {
	supervisor
	edition edition
	// generation counts its owners. Each has new names, or the garbage collector would race with the next one's Sync.
	generation int
	ownerPlace place
	owner      client.Object
	workloads  [3]workload

	// stored is the Deployments as they were last read.
	stored map[place]*appsv1.Deployment
	// unseen has the places where the cache may lack a change by somebody else, so that a call may rightly find nothing to do.
	unseen sets.Set[place]
}

// rollout is a deployer's Sync or Finalize.
type rollout struct {
	uncached, dry bool
	// usurped is where a stranger replaces the object, just before the first write.
	usurped place

	results []ensure.Result
	err     error
	traffic traffic
	// interrupted says that it crashed or was cancelled.
	interrupted bool
}

// disturbed reports whether the call may have stopped anywhere.
func (c *rollout) disturbed() bool { return c.interrupted || mentionsFault(c.err) }

func (r *run) newDeployer(name string, replicas []*replica, random *rand.Rand) *deployer {
	d := &deployer{supervisor: supervisor{actor: &actor{run: r, name: name, random: random}, replicas: replicas}}
	d.startGeneration()
	return d
}

func (d *deployer) startGeneration() {
	d.generation++
	name := fmt.Sprint(d.name, "-", d.generation)
	d.ownerPlace = place{"ConfigMap", name}
	if d.chance(2) {
		d.ownerPlace.name += afar
	}
	for i := range d.workloads {
		d.workloads[i] = workload{at: place{"Deployment", fmt.Sprint(name, "-", i)}, image: "app:0", track: "stable"}
	}
	d.owner, d.edition = d.living(d.ownerPlace), original
	d.stored, d.unseen = map[place]*appsv1.Deployment{}, sets.New[place]()
	d.restart()
}

// step lets others act, changes what the deployer wants, and now and then its process or its owner. Then it reconciles.
func (d *deployer) step() {
	isNew := len(d.stored) == 0
	for i, w := range d.workloads {
		if d.chance(2) {
			d.meddle(w)
		}
		if isNew || d.chance(2) {
			d.workloads[i] = d.edited(w)
		}
	}
	switch {
	case isNew:
	case d.chance(7):
		d.remove(d.ownerPlace)
	case d.edition == original && d.chance(5):
		d.edition = upgrades()[d.random.IntN(len(upgrades()))]
		d.restart()
	case d.chance(8):
		d.restart()
	}
	if !d.readOwner() {
		return
	}

	c := &rollout{uncached: d.chance(4), dry: d.chance(12)}
	switch p := d.process; {
	case d.chance(8):
		p.arm(1+d.random.IntN(3), func() { p.dead.Store(true) })
	case d.chance(3):
		d.ambush(c, d.workloads[d.random.IntN(len(d.workloads))])
	}
	// Not a replica's context: in an idle process, the stopped timer of a recreate can keep its witness alive for a minute.
	ctx, cancel := d.impatientContext(d.ctx)
	defer cancel()
	d.call(ctx, c)
	d.countDeployers(c.err)
	d.report(d.judge(c))
	switch {
	case c.interrupted:
		d.restart()
	case c.err == nil && !c.dry && !d.finalizing() && d.unseen.Len() == 0 && d.chance(2):
		d.rest()
	}
	if d.finalizing() {
		d.readOwner() // at once, before the garbage collector can hide what Finalize has left
	}
}

// rest repeats a call that has left nothing to do. Neither an addition nor the loss of all memory is a reason to write.
func (d *deployer) rest() {
	if w := d.workloads[d.random.IntN(len(d.workloads))]; w.wanted {
		d.send(w.at, d.anyOf(additions()))
	}
	if d.chance(2) {
		d.restart()
	}
	c := &rollout{uncached: true}
	d.call(d.ctx, c)
	d.countDeployers(c.err)
	d.report(d.judge(c))
	if c.traffic.writes > 0 {
		d.report(fmt.Errorf("%s made %d writes at rest", d.name, c.traffic.writes))
	}
	d.applies.add(wasAtRest)
}

// call syncs the workloads, which finalizes an owner that is being deleted.
func (d *deployer) call(ctx context.Context, c *rollout) {
	d.catchUp()
	p := d.process
	rbac := p.rbac.With(only(c.dry, ensure.DryRun()), only(c.uncached, ensure.Uncached(&appsv1.Deployment{})),
		d.maybe(6, ensure.Retry(retry.Policy{Attempts: 1 + d.random.IntN(3)})))
	set := rbac.For(d.owner.DeepCopyObject().(client.Object)).Scope(d.edition.scope)
	for _, w := range d.workloads {
		if w.wanted {
			set.Add(d.deployment(w), only(w.recreate, ensure.Recreate()))
		}
	}
	c.results, c.err = set.Sync(ctx)
	c.interrupted = ctx.Err() != nil || p.dead.Load()
	if c.interrupted {
		p.stop()
	}
	c.traffic = p.endCall()
}

// catchUp notes where the cache has the stored version. One that lacks an object may yet show it come and go.
func (d *deployer) catchUp() {
	for at, stored := range d.stored {
		cached := d.blank(at)
		err := d.process.replica.cache.Get(d.ctx, client.ObjectKeyFromObject(cached), cached)
		if err == nil && stored != nil && stored.ResourceVersion == cached.GetResourceVersion() {
			d.unseen.Delete(at)
		}
	}
}

func (d *deployer) finalizing() bool { return d.owner.GetDeletionTimestamp() != nil }

// readOwner reports whether the owner is still there. If not, it checks what is left, and starts the next generation.
func (d *deployer) readOwner() bool {
	if owner := d.read(d.ownerPlace); owner != nil {
		d.owner = owner
		return true
	}
	for _, w := range d.workloads {
		left := d.readDeployment(w.at)
		d.report(d.checkBuried(w.at, left))
		if left != nil { // it would slow the lists of later calls
			d.remove(w.at)
			d.patchMetadata(w.at, `{"finalizers":null}`)
		}
	}
	d.startGeneration()
	return false
}

func (r *run) readDeployment(at place) *appsv1.Deployment {
	obj, _ := r.read(at).(*appsv1.Deployment)
	if r.ctx.Err() != nil { // the run has ended in a violation, and obj may be blank
		return nil
	}
	return obj
}

// reconcile repeats the last call on a calm network, from a cache, which must catch up in the end.
func (d *deployer) reconcile() error {
	if !d.readOwner() || len(d.stored) == 0 {
		return nil
	}
	c := &rollout{}
	d.call(d.ctx, c)
	d.report(d.judge(c))
	if c.disturbed() {
		return c.err
	}
	if d.finalizing() {
		return errors.New(d.name + " has yet to see its owner go")
	}
	undone := []error{c.err}
	for _, w := range d.workloads {
		undone = append(undone, d.checkDone(w, d.stored[w.at]))
	}
	return d.withEvents(errors.Join(undone...))
}

// relent ends all that makes a member fail for good.
func (d *deployer) relent() {
	for i, w := range d.workloads {
		stored := d.stored[w.at]
		if w.image == string(banned) {
			d.workloads[i].image = "app:0"
		}
		switch {
		case stored == nil:
		case isStrangersDeployment(stored) || stored.DeletionTimestamp != nil:
			d.remove(w.at)
			d.patchMetadata(w.at, `{"finalizers":null}`)
			d.stored[w.at] = nil
			d.unseen.Insert(w.at)
		default:
			d.workloads[i].track = trackOf(stored)
		}
	}
}
