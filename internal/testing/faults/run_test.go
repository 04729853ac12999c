package faults_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/syncer"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
	"github.com/rbackit/rbackit/internal/testing/webhook"
	"github.com/rbackit/rbackit/internal/writer"
)

const (
	replicasPerRun   = 3
	actorsPerReplica = 4
)

// scenario is what the runs of one test have in common.
type scenario struct {
	plane *controlplane.ControlPlane
	admin client.Client
	// steps is the number of calls of each actor in a run.
	steps int
	// tenantPercent is how many of a hundred calls an actor makes as a tenant.
	tenantPercent int
	// These say how many of each there are. With withoutActors nobody else makes a call.
	keepers, deployers, stewards, launchers int
	withoutActors                           bool
	// These take a safeguard away: tamper edits each write, forgetful uses a new Ensurer for each call, wrap replaces
	// the Ensurer's client, stewardsDefault is an option that the model does not know of, and splitsApps gives a launcher's
	// Deployment a Set of its own.
	splitsApps      bool
	stewardsDefault ensure.Option
	tamper          func([]byte) []byte
	forgetful       bool
	wrap            func(client.Client) client.Client
	// midway runs while the actors are half done.
	midway func()

	operations, failed, injected atomic.Int64
	// keepersCalls and keepersFailed are their part of operations and failed, and so on for the others.
	keepersCalls, keepersFailed     atomic.Int64
	deployersCalls, deployersFailed atomic.Int64
	stewardsCalls, stewardsFailed   atomic.Int64
	launchersCalls, launchersFailed atomic.Int64
	// coverage is the keepers', applies the deployers', estates the stewards', and launches the launchers'.
	coverage, applies, estates, launches coverage
}

// run is one seed, in three namespaces of its own.
type run struct {
	*scenario
	ctx            context.Context
	violate        context.CancelCauseFunc
	namespace      string
	permanentOwner client.Object
	calm           atomic.Bool
	log            requestlog.Log
	// tenantsNamespace has the webhook, so that no other write pays for it.
	tenantsNamespace string
	keepersNamespace string
	// anchor and foreignOwner are two of the Namespaces, which are cluster-scoped and never go.
	anchor       client.Object
	foreignOwner metav1.OwnerReference
}

type replica struct {
	// ctx carries witness, so that a call that is still remembered keeps that alive.
	ctx      context.Context
	witness  weak.Pointer[witness]
	config   *rest.Config
	live     client.Reader
	cache    client.Reader
	ensurer  func() *ensure.Ensurer
	operator *operator
}

type witness struct{ _ [64]byte }

// play makes one run, and returns the first violation.
func (s *scenario) play(t *testing.T, seed uint64) error {
	ctx, violate := context.WithCancelCause(t.Context())
	defer violate(nil)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "run-"}}
	require.NoError(t, s.admin.Create(ctx, namespace))
	tenantsNamespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace.Name + "-tenants"}}
	require.NoError(t, s.admin.Create(ctx, tenantsNamespace))
	keepersNamespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace.Name + "-keepers"}}
	require.NoError(t, s.admin.Create(ctx, keepersNamespace))
	r := &run{
		scenario: s, ctx: ctx, violate: violate, namespace: namespace.Name, tenantsNamespace: tenantsNamespace.Name, anchor: namespace,
		keepersNamespace: keepersNamespace.Name,
		foreignOwner:     metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: tenantsNamespace.Name, UID: tenantsNamespace.UID},
	}
	removeWebhook := webhook.Install(t, s.admin, r.tenantsNamespace, admit)
	defer removeWebhook()
	r.permanentOwner = r.blank(place{"ConfigMap", "permanent"})
	for _, obj := range []client.Object{r.permanentOwner, r.blank(adminsAccount()), r.binding(commonBindings()[0], "view"), r.binding(commonBindings()[1], "view")} {
		require.NoError(t, s.admin.Create(ctx, obj))
	}
	r.watchVersions(t)

	admin := &administrator{run: r, random: rand.New(rand.NewPCG(seed, 0)), beliefs: map[types.UID]beliefs{}}
	var replicas []*replica
	var actors []*actor
	var tenants []*tenant
	for i := range uint64(replicasPerRun * actorsPerReplica) {
		if i%actorsPerReplica == 0 {
			replicas = append(replicas, r.startReplica(t, rand.New(rand.NewPCG(seed, 1000+i)), len(replicas)))
		}
		a := &actor{
			run: r, name: fmt.Sprint("actor", i), replica: replicas[len(replicas)-1], random: rand.New(rand.NewPCG(seed, 1+i)),
			prunes: i%2 == 0, owns: i%4 < 2, last: map[string]operation{},
		}
		a.beliefs = a.holdingNothing("", "second")
		actors, tenants = append(actors, a), append(tenants, newTenant(a))
		admin.targets = append(admin.targets, a.privatePlaces()[i%4], place{"RoleBinding", a.name}, place{"RoleBinding", a.name + "-set"})
		admin.targets = append(admin.targets, append(commonBindings(), sharedBinding(), adminsAccount())[i%4])
	}
	var keepers []*keeper
	for i := range uint64(s.keepers) {
		keepers = append(keepers, r.newKeeper(fmt.Sprint(keeperPrefix, i), replicas, rand.New(rand.NewPCG(seed, 2000+i))))
	}
	var deployers []*deployer
	for i := range uint64(s.deployers) {
		deployers = append(deployers, r.newDeployer(fmt.Sprint(deployerPrefix, i), replicas, rand.New(rand.NewPCG(seed, 3000+i))))
	}
	var stewards []*steward
	for i := range uint64(s.stewards) {
		stewards = append(stewards, r.newSteward(fmt.Sprint(stewardPrefix, i), replicas, rand.New(rand.NewPCG(seed, 4000+i))))
	}
	var launchers []*launcher
	for i := range uint64(s.launchers) {
		launchers = append(launchers, r.newLauncher(fmt.Sprint(launcherPrefix, i), replicas, rand.New(rand.NewPCG(seed, 5000+i))))
	}

	r.storm(actors, tenants, slices.Concat(asKeys(keepers), asKeys(deployers), asKeys(stewards), asKeys(launchers)), admin)
	r.calm.Store(true)
	r.await("the last writes end", noWriterRuns)
	for _, a := range actors {
		a.check(a.beliefs)
	}
	for _, at := range admin.targets {
		admin.check(at)
	}
	admin.vandalise()
	r.converge(tenants, asKeys(actors))
	for _, tenant := range tenants {
		tenant.relent()
	}
	for _, d := range deployers {
		d.relent()
	}
	for _, steward := range stewards {
		steward.relent()
	}
	for _, l := range launchers {
		l.relent()
	}
	r.converge(tenants, slices.Concat(asKeys(deployers), asKeys(stewards), asKeys(launchers)))
	r.settle(keepers)
	r.await("the last stale subject to go", func() error { return r.sweep(tenants) })
	for _, steward := range stewards {
		steward.audit()
	}
	r.checkLeftovers(replicas)
	r.cleanUp()
	return context.Cause(ctx)
}

// reconcileKey makes random calls in a storm, and repeats the last one afterwards.
type reconcileKey interface {
	step()
	reconcile() error
}

func asKeys[K reconcileKey](keys []K) (all []reconcileKey) {
	for _, key := range keys {
		all = append(all, key)
	}
	return all
}

func (r *run) storm(actors []*actor, tenants []*tenant, others []reconcileKey, admin *administrator) {
	var acting, meddling sync.WaitGroup
	for _, key := range others {
		acting.Go(func() {
			// Such a step takes as long as several of an actor's, so with fewer they end at about the same time.
			for step := 0; step < r.steps/3 && r.ctx.Err() == nil; step++ {
				key.step()
			}
		})
	}
	if r.withoutActors {
		actors = nil
	}
	// The administrator makes at most one edit for two calls.
	turns := make(chan struct{}, 1)
	for i, a := range actors {
		acting.Go(func() {
			for step := 0; step < r.steps && r.ctx.Err() == nil; step++ {
				if i == 0 && step == r.steps/2 && r.midway != nil {
					r.midway()
				}
				if step%2 == 0 {
					select {
					case turns <- struct{}{}:
					default:
					}
				}
				if a.random.IntN(100) < r.tenantPercent {
					tenants[i].step()
				} else {
					a.step()
				}
			}
		})
	}
	meddling.Go(func() {
		for range turns {
			admin.step()
		}
	})
	acting.Wait()
	close(turns)
	meddling.Wait()
}

// converge waits until every actor has what it last wanted, everybody else all that they can have, and a whole pass
// stores nothing.
func (r *run) converge(tenants []*tenant, others []reconcileKey) {
	keys := slices.Concat(asKeys(tenants), others)
	r.await("convergence", func() error {
		r.log.Take()
		errs := make([]error, len(keys))
		var wg sync.WaitGroup
		for i, key := range keys {
			wg.Go(func() { errs[i] = key.reconcile() })
		}
		wg.Wait()
		// Only by asking again can a call find out that admission no longer denies a write.
		writes := slices.DeleteFunc(r.log.Take().Writes(), func(w requestlog.Request) bool { return w.Status == http.StatusForbidden })
		if len(writes) > 0 {
			errs = append(errs, fmt.Errorf("a pass still writes: %s", writes))
			for _, t := range tenants {
				if writes[0].Name == t.ownerPlace().name {
					errs = append(errs, fmt.Errorf("the last calls:%s", strings.Join(t.recent, "")))
				}
			}
		}
		return errors.Join(errs...)
	})
}

// settle brings the keepers to rest. The Collector comes first, since an owner may wait for what a former one has held.
func (r *run) settle(keepers []*keeper) {
	if len(keepers) == 0 {
		return
	}
	r.await("the last orphan to be released", func() error {
		err := r.orphans()
		if err != nil {
			r.collect(keepers[0].anyReplica())
		}
		return err
	})
	r.converge(nil, asKeys(keepers))
	r.await("no claim to outlive its owner", r.orphans)
	for _, k := range keepers {
		k.audit()
	}
}

// checkLeftovers looks for what the Ensurers, which are still in use, keep of calls that have returned.
func (r *run) checkLeftovers(replicas []*replica) {
	r.await("no goroutine is left", noWriterRuns)
	for _, replica := range replicas {
		replica.ctx = nil
	}
	r.await("no call is remembered", func() error {
		runtime.GC()
		for _, replica := range replicas {
			if replica.witness.Value() != nil {
				return errors.New("a call's context is still reachable")
			}
		}
		return nil
	})
	runtime.KeepAlive(replicas)
}

// noWriterRuns looks for goroutines that package writer has started, or that run the steps of a Sync. It takes the paths
// from types, so that the check cannot go blind when a package moves.
func noWriterRuns() error {
	startedByWriter := "created by " + reflect.TypeFor[writer.Writer]().PkgPath() + "."
	inSyncer := "\n" + reflect.TypeFor[syncer.Syncer]().PkgPath() + "." // WaitGroup.Go would hide who has started it
	stacks := make([]byte, 4<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, startedByWriter) || strings.Contains(stack, inSyncer) {
			return errors.New(stack)
		}
	}
	return nil
}

// cleanUp keeps the caches of later runs small.
func (r *run) cleanUp() {
	for _, at := range []place{commonBindings()[1], sharedBinding(), tenantsBinding()} {
		_ = r.admin.Delete(r.ctx, r.blank(at))
	}
}

func (r *run) startCache(t *testing.T, wrap func(http.RoundTripper) http.RoundTripper, transform toolscache.TransformFunc, kinds ...client.Object) cache.Cache {
	config := r.plane.Config()
	config.Wrap(wrap)
	namespaces := map[string]cache.Config{r.namespace: {}, r.tenantsNamespace: {}}
	if r.keepers+r.stewards > 0 {
		namespaces[r.keepersNamespace] = cache.Config{}
	}
	informers, err := cache.New(config, cache.Options{Mapper: r.admin.RESTMapper(), DefaultNamespaces: namespaces, DefaultTransform: transform})
	require.NoError(t, err)
	for _, kind := range kinds {
		_, err := informers.GetInformer(r.ctx, kind)
		require.NoError(t, err)
	}
	go func() { _ = informers.Start(r.ctx) }()
	require.True(t, informers.WaitForCacheSync(r.ctx))
	return informers
}

// randomConcurrency is 1, fewer than the members of some stages, or more than those of any.
func randomConcurrency(random *rand.Rand) int { return []int{1, 2, 16}[random.IntN(3)] }

// stripDeployments is a cache's transform that leaves an apply without the managedFields by which it sees drift.
func stripDeployments(obj any) (any, error) {
	if deployment, ok := obj.(*appsv1.Deployment); ok {
		deployment.ManagedFields = nil
	}
	return obj, nil
}

// startReplica gives the first replica's actors InNamespaces, which the keepers have on all, and the second a cache that strips.
func (r *run) startReplica(t *testing.T, random *rand.Rand, index int) *replica {
	actorsConcurrency, keepersConcurrency := randomConcurrency(random), randomConcurrency(random)
	net := &network{calm: &r.calm, injected: &r.injected, tamper: r.tamper, random: random}
	config := r.log.Wrap(r.plane.Config())
	config.Wrap(net.failing)
	config.ContentType = "application/json"
	var transform toolscache.TransformFunc
	if index == 1 {
		transform = stripDeployments
	}
	kinds := r.withDeployments(append(managedKinds(), &corev1.Service{}))
	if r.stewards > 0 {
		kinds = append(kinds, &corev1.PersistentVolumeClaim{})
	}
	if r.launchers > 0 {
		kinds = append(kinds, &corev1.ConfigMap{})
	}
	informers := r.startCache(t, net.lagging, transform, kinds...)
	live, cached := r.clients(t, config, informers)

	ensurer := func() *ensure.Ensurer {
		return ensure.New(cached, "model", ensure.Manages(managedKinds()...), ensure.Concurrency(actorsConcurrency),
			ensure.Allow(access.Anywhere()), only(index == 0, ensure.InNamespaces(r.namespace, r.tenantsNamespace)))
	}
	if !r.forgetful {
		one := ensurer()
		if net.roll(2) == 0 {
			require.NoError(t, one.Index(r.ctx, informers))
		}
		ensurer = func() *ensure.Ensurer { return one }
	}
	carried := new(witness)
	return &replica{
		ctx: context.WithValue(r.ctx, witness{}, carried), witness: weak.Make(carried),
		config: config, live: live, cache: informers, ensurer: ensurer, operator: r.newOperator(t, config, informers, keepersConcurrency),
	}
}

// withDeployments spares a run without deployers or launchers their watches.
func (r *run) withDeployments(kinds []client.Object) []client.Object {
	if r.deployers+r.launchers == 0 {
		return kinds
	}
	return append(kinds, &appsv1.Deployment{})
}

func (r *run) clients(t *testing.T, config *rest.Config, informers client.Reader) (live, cached client.Client) {
	live, err := client.New(config, client.Options{Mapper: r.admin.RESTMapper()})
	require.NoError(t, err)
	cached, err = r.cachedClient(config, informers)
	require.NoError(t, err)
	return live, cached
}

// cachedClient reads from the server if informers is nil.
func (r *run) cachedClient(config *rest.Config, informers client.Reader) (client.Client, error) {
	cached, err := client.New(config, client.Options{Mapper: r.admin.RESTMapper(), Cache: &client.CacheOptions{Reader: informers}})
	if err == nil && r.wrap != nil {
		cached = r.wrap(cached)
	}
	return cached, err
}

// watchVersions checks every version of every binding and Deployment, and of the keepers' Secrets, however briefly it exists.
func (r *run) watchVersions(t *testing.T) {
	check := func(older, newer any) {
		if missed, ok := older.(toolscache.DeletedFinalStateUnknown); ok {
			older = missed.Obj
		}
		before, _ := older.(client.Object)
		after, _ := newer.(client.Object)
		var err error
		if after != nil && strings.HasPrefix(cmp.Or(after.GetNamespace(), after.GetName()), r.namespace) {
			err = cmp.Or(unasked(after), repeated(after))
		}
		if isKeepers(cmp.Or(after, before)) {
			err = cmp.Or(err, harmed(before, after))
		}
		if deployment, ok := after.(*appsv1.Deployment); ok {
			last, _ := before.(*appsv1.Deployment)
			err = cmp.Or(err, damaged(last, deployment))
		}
		if err != nil {
			r.violate(err)
		}
	}
	kinds := r.withDeployments([]client.Object{&rbacv1.RoleBinding{}, &rbacv1.ClusterRoleBinding{}, &corev1.Secret{}})
	informers := r.startCache(t, nil, nil, kinds...)
	for _, kind := range kinds {
		informer, err := informers.GetInformer(r.ctx, kind)
		require.NoError(t, err)
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { check(nil, obj) }, UpdateFunc: check, DeleteFunc: func(obj any) { check(obj, nil) },
		})
		require.NoError(t, err)
	}
}

// await reports a violation if condition does not come true.
func (r *run) await(what string, condition func() error) {
	var last error
	if wait.PollUntilContextTimeout(r.ctx, 20*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = condition()
		return last == nil, nil
	}) != nil {
		r.violate(fmt.Errorf("waiting for %s: %w", what, last))
	}
}

// persist repeats a request of the test's own while the server restarts.
func (r *run) persist(request func() error) { r.await("the server", request) }

// read returns what is stored at a place, or nil.
func (r *run) read(at place) (obj client.Object) {
	r.persist(func() error {
		obj = r.blank(at)
		err := r.admin.Get(r.ctx, client.ObjectKeyFromObject(obj), obj)
		if apierrors.IsNotFound(err) {
			obj = nil
		}
		return client.IgnoreNotFound(err)
	})
	return obj
}

// living returns the owner at a place, which it creates if need be.
func (r *run) living(at place) client.Object {
	for r.ctx.Err() == nil {
		if owner := r.read(at); owner != nil {
			return owner
		}
		_ = r.admin.Create(r.ctx, r.blank(at))
	}
	return r.blank(at)
}

func (r *run) remove(at place) {
	r.persist(func() error { return client.IgnoreNotFound(r.admin.Delete(r.ctx, r.blank(at))) })
}

func (r *run) patchMetadata(at place, metadata string) {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":`+metadata+`}`))
	r.persist(func() error { return client.IgnoreNotFound(r.admin.Patch(r.ctx, r.blank(at), patch)) })
}

func (r *run) tenantsBindings() (bindings []client.Object, _ error) {
	var list rbacv1.RoleBindingList
	if err := r.admin.List(r.ctx, &list, client.InNamespace(r.tenantsNamespace)); err != nil {
		return nil, err
	}
	for i := range list.Items {
		bindings = append(bindings, &list.Items[i])
	}
	if shared := r.read(tenantsBinding()); shared != nil {
		bindings = append(bindings, shared)
	}
	return bindings, nil
}

func (s *scenario) count(err error) {
	if s.operations.Add(1); err != nil {
		s.failed.Add(1)
	}
}

func (s *scenario) countDeployers(err error) {
	s.count(err)
	if s.deployersCalls.Add(1); err != nil {
		s.deployersFailed.Add(1)
	}
}

func (s *scenario) countStewards(err error) {
	s.count(err)
	if s.stewardsCalls.Add(1); err != nil {
		s.stewardsFailed.Add(1)
	}
}

func (s *scenario) countLaunchers(err error) {
	s.count(err)
	if s.launchersCalls.Add(1); err != nil {
		s.launchersFailed.Add(1)
	}
}

func (s *scenario) countKeepers(err error) {
	s.count(err)
	if s.keepersCalls.Add(1); err != nil {
		s.keepersFailed.Add(1)
	}
}
