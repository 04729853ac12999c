package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/retry"
)

const launcherPrefix = "launcher"

// launcher is a reconcile key whose Set is a Deployment and what that uses, in the namespace with the webhook. Like a deployer
// it has one process at a time, so no write lands between its calls. Its owner is in another namespace, so the garbage
// collector deletes none of its objects.
type launcher struct {
	supervisor
	// generation counts its owners. Each has new names.
	generation int
	ownerPlace place
	owner      client.Object
	app        app
	// deletions is the current process's.
	deletions *deletionLog

	// stored is the objects as they were last read, at each place that has been a member's.
	stored map[place]client.Object
	// unseen has the places where the cache may lack a write of an earlier process or a third party.
	unseen sets.Set[place]
}

// launch is a launcher's Sync or Finalize.
type launch struct {
	uncached bool

	// before is what was stored when it began.
	before  map[place]client.Object
	results []ensure.Result
	err     error
	// usersOfDeleted has, by the name of each object that it has asked to delete, the Deployments that used it at that moment.
	usersOfDeleted map[string][]place
	// interrupted says that it crashed or was cancelled.
	interrupted bool
}

// disturbed reports whether the call may have stopped anywhere.
func (c *launch) disturbed() bool { return c.interrupted || mentionsFault(c.err) }

func (r *run) newLauncher(name string, replicas []*replica, random *rand.Rand) *launcher {
	l := &launcher{supervisor: supervisor{actor: &actor{run: r, name: name, random: random}, replicas: replicas}}
	l.startGeneration()
	return l
}

func (l *launcher) startGeneration() {
	l.generation++
	l.ownerPlace = place{"ConfigMap", fmt.Sprint(l.name, "-", l.generation, afar)}
	l.owner, l.app = l.living(l.ownerPlace), l.newApp()
	l.stored, l.unseen = map[place]client.Object{}, sets.New[place]()
	l.restart()
}

// restart replaces the launcher's process. Its new cache may be behind what the last one has written.
func (l *launcher) restart() {
	config, _ := l.replaceProcess("/namespaces/")
	l.deletions = &deletionLog{read: l.read, deployments: l.placesOf("Deployment")}
	config.Wrap(l.deletions.transport)
	cached, err := l.cachedClient(config, l.process.replica.cache)
	l.report(err)
	l.process.rbac = ensure.New(cached, launcherPrefix, ensure.Manages(appKinds()...),
		ensure.Allow(access.Anywhere()), ensure.Concurrency(l.process.concurrency))
	l.unseen = sets.KeySet(l.stored)
}

// step changes what the launcher wants, or deletes its owner, and lets a third party take names. Then it reconciles.
func (l *launcher) step() {
	switch {
	case l.finalizing() || len(l.stored) == 0: // the first Sync is plain, so that there is something to keep
	case l.chance(15):
		l.remove(l.ownerPlace)
	default:
		l.app = l.editedApp()
		for i := range l.app.used {
			l.meddle(&l.app.used[i])
		}
	}
	if !l.readOwner() {
		return
	}
	if l.chance(15) {
		p := l.process
		p.arm(1+l.random.IntN(4), func() { p.dead.Store(true) })
	}
	ctx, cancel := l.impatientContext(l.ctx)
	defer cancel()
	c := &launch{uncached: l.chance(3)}
	l.call(ctx, c)
	l.countLaunchers(c.err)
}

// meddle has a third party take the name of a part, or give it up. It then picks how the launcher treats a part that is
// foreign or absent.
func (l *launcher) meddle(p *part) {
	switch stored := l.stored[p.at]; {
	case stored == nil && l.chance(3):
		obj := l.blank(p.at)
		setLabel(obj, strangersLabel, "true")
		l.persist(func() error { return client.IgnoreAlreadyExists(l.admin.Create(l.ctx, obj)) })
		l.stored[p.at] = l.read(p.at)
		l.unseen.Insert(p.at)
	case isForeign(stored) && l.chance(2):
		l.evict(p.at)
	}
	p.skipsForeign = l.chance(2)
	if stored := l.stored[p.at]; isForeign(stored) && l.chance(3) || stored == nil && l.chance(6) {
		p.quirk = kept
	}
}

// evict deletes a foreign object.
func (l *launcher) evict(at place) {
	l.remove(at)
	l.stored[at] = nil
	l.unseen.Insert(at)
}

// call syncs the app, which finalizes an owner that is being deleted, and judges the outcome.
func (l *launcher) call(ctx context.Context, c *launch) {
	l.catchUp()
	p := l.process
	rbac := p.rbac.With(only(c.uncached, ensure.Uncached(appKinds()...)), l.maybe(6, ensure.Retry(retry.Policy{Attempts: 1 + l.random.IntN(3)})))
	c.results, c.err = l.sync(ctx, rbac)
	c.interrupted = ctx.Err() != nil || p.dead.Load()
	if c.interrupted {
		p.stop()
	}
	p.endCall()
	c.usersOfDeleted = l.deletions.take()
	l.report(l.judge(c))
	if c.interrupted {
		l.restart()
	}
}

func (l *launcher) sync(ctx context.Context, rbac *ensure.Ensurer) ([]ensure.Result, error) {
	owner := l.owner.DeepCopyObject().(client.Object)
	if !l.splitsApps {
		return l.setOf(rbac.For(owner), l.app.members()).Sync(ctx)
	}
	deployments := slices.DeleteFunc(slices.Clone(l.app.members()), func(p part) bool { return p.at.kind != "Deployment" })
	first, firstErr := l.setOf(rbac.For(owner), l.app.used[:]).Sync(ctx)
	second, secondErr := l.setOf(rbac.For(owner).Scope("deployment"), deployments).Sync(ctx)
	return slices.Concat(first, second), errors.Join(firstErr, secondErr)
}

// catchUp notes where the cache has the stored version. One that lacks an object may yet show it come and go.
func (l *launcher) catchUp() {
	for at := range l.unseen {
		stored, cached := l.stored[at], l.blank(at)
		err := l.process.replica.cache.Get(l.ctx, client.ObjectKeyFromObject(cached), cached)
		if err == nil && stored != nil && stored.GetResourceVersion() == cached.GetResourceVersion() {
			l.unseen.Delete(at)
		}
	}
}

func (l *launcher) finalizing() bool { return l.owner.GetDeletionTimestamp() != nil }

// readOwner reports whether the owner is still there. If not, it checks what is left, and starts the next generation.
func (l *launcher) readOwner() bool {
	if owner := l.read(l.ownerPlace); owner != nil {
		l.owner = owner
		return true
	}
	for at, stored := range l.stored {
		if isForeign(stored) {
			l.evict(at)
		} else if stored != nil {
			l.report(fmt.Errorf("%v outlives its owner: it is %s", at, describePart(stored)))
		}
	}
	l.startGeneration()
	return false
}

// reconcile repeats the last call on a calm network, from a cache, which must catch up in the end.
func (l *launcher) reconcile() error {
	if !l.readOwner() || len(l.stored) == 0 {
		return nil
	}
	c := &launch{}
	l.call(l.ctx, c)
	if c.err != nil {
		return l.withEvents(c.err)
	}
	if l.finalizing() {
		return errors.New(l.name + " has yet to see its owner go")
	}
	return l.withEvents(l.checkDone(c))
}

// relent ends all that makes a member fail, or keeps it as it is. Then nothing may be left but the members.
func (l *launcher) relent() {
	l.app.deployment.quirk = plain
	for i, p := range l.app.used {
		l.app.used[i].quirk = plain
		if isForeign(l.stored[p.at]) {
			l.evict(p.at)
		}
	}
}

// deletionLog reads the Deployments just before each delete of a process. A look after the call would miss an object that was
// deleted first, and only then left by its Deployment.
type deletionLog struct {
	read        func(place) client.Object
	deployments []place

	mu    sync.Mutex
	users map[string][]place
}

func (d *deletionLog) transport(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodDelete {
			d.note(path.Base(r.URL.Path))
		}
		return next.RoundTrip(r)
	})
}

func (d *deletionLog) note(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.users == nil {
		d.users = map[string][]place{}
	}
	for _, at := range d.deployments {
		if slices.ContainsFunc(usedBy(d.read(at)), func(p part) bool { return p.at.name == name }) {
			d.users[name] = append(d.users[name], at)
		}
	}
}

func (d *deletionLog) take() map[string][]place {
	d.mu.Lock()
	defer d.mu.Unlock()
	users := d.users
	d.users = nil
	return users
}
