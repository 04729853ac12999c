package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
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
	// tamper and forgetful take a safeguard away: the one edits each write, the other uses a new Ensurer for each call.
	tamper    func([]byte) []byte
	forgetful bool
	// midway runs while the actors are half done.
	midway func()

	operations, failed, injected atomic.Int64
}

// run is one seed, in a namespace of its own.
type run struct {
	*scenario
	ctx            context.Context
	violate        context.CancelCauseFunc
	namespace      string
	permanentOwner client.Object
	calm           atomic.Bool
	log            requestlog.Log
}

type replica struct {
	// ctx carries witness, so that a call that is still remembered keeps that alive.
	ctx     context.Context
	witness weak.Pointer[witness]
	live    client.Reader
	ensurer func() *ensure.Ensurer
}

type witness struct{ _ [64]byte }

// play makes one run, and returns the first violation.
func (s *scenario) play(t *testing.T, seed uint64) error {
	ctx, violate := context.WithCancelCause(t.Context())
	defer violate(nil)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "run-"}}
	require.NoError(t, s.admin.Create(ctx, namespace))
	r := &run{scenario: s, ctx: ctx, violate: violate, namespace: namespace.Name}
	r.permanentOwner = r.blank(place{"ConfigMap", "permanent"})
	for _, obj := range []client.Object{r.permanentOwner, r.blank(adminsAccount()), r.binding(commonBindings()[0], "view"), r.binding(commonBindings()[1], "view")} {
		require.NoError(t, s.admin.Create(ctx, obj))
	}
	r.watchGrants(t)

	admin := &administrator{run: r, random: rand.New(rand.NewPCG(seed, 0)), beliefs: map[types.UID]beliefs{}}
	var replicas []*replica
	var actors []*actor
	for i := range uint64(replicasPerRun * actorsPerReplica) {
		if i%actorsPerReplica == 0 {
			replicas = append(replicas, r.startReplica(t, rand.New(rand.NewPCG(seed, 1000+i))))
		}
		a := &actor{
			run: r, name: fmt.Sprint("actor", i), replica: replicas[len(replicas)-1], random: rand.New(rand.NewPCG(seed, 1+i)),
			prunes: i%2 == 0, owns: i%4 < 2, last: map[string]operation{},
		}
		a.beliefs = a.holdingNothing("", "second")
		actors = append(actors, a)
		admin.targets = append(admin.targets, a.privatePlaces()[i%4], place{"RoleBinding", a.name}, place{"RoleBinding", a.name + "-set"})
		admin.targets = append(admin.targets, append(commonBindings(), sharedBinding(), adminsAccount())[i%4])
	}

	r.storm(actors, admin)
	r.calm.Store(true)
	r.await("the last writes end", noWriterRuns)
	for _, a := range actors {
		a.check(a.beliefs)
	}
	for _, at := range admin.targets {
		admin.check(at)
	}
	admin.vandalise()
	r.converge(actors)
	r.checkLeftovers(replicas)
	r.cleanUp()
	return context.Cause(ctx)
}

func (r *run) storm(actors []*actor, admin *administrator) {
	var acting, meddling sync.WaitGroup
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
				a.step()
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

// converge waits until every actor has what it last wanted, and a whole pass writes nothing.
func (r *run) converge(actors []*actor) {
	r.await("convergence", func() error {
		r.log.Take()
		errs := make([]error, len(actors))
		var wg sync.WaitGroup
		for i, a := range actors {
			wg.Go(func() { errs[i] = a.reconcile() })
		}
		wg.Wait()
		if writes := r.log.Take().Writes(); len(writes) > 0 {
			errs = append(errs, fmt.Errorf("a pass still writes: %s", writes))
		}
		return errors.Join(errs...)
	})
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

// noWriterRuns looks for goroutines that package writer has started. It takes the package's path from a type, so that the
// check cannot go blind when the package moves.
func noWriterRuns() error {
	startedByWriter := "created by " + reflect.TypeFor[writer.Writer]().PkgPath() + "."
	stacks := make([]byte, 4<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, startedByWriter) {
			return errors.New(stack)
		}
	}
	return nil
}

// cleanUp keeps the caches of later runs small.
func (r *run) cleanUp() {
	for _, at := range []place{commonBindings()[1], sharedBinding()} {
		_ = r.admin.Delete(r.ctx, r.blank(at))
	}
}

func (r *run) startCache(t *testing.T, wrap func(http.RoundTripper) http.RoundTripper) cache.Cache {
	config := r.plane.Config()
	config.Wrap(wrap)
	informers, err := cache.New(config, cache.Options{Mapper: r.admin.RESTMapper(), DefaultNamespaces: map[string]cache.Config{r.namespace: {}}})
	require.NoError(t, err)
	for _, kind := range managedKinds() {
		_, err := informers.GetInformer(r.ctx, kind)
		require.NoError(t, err)
	}
	go func() { _ = informers.Start(r.ctx) }()
	require.True(t, informers.WaitForCacheSync(r.ctx))
	return informers
}

func (r *run) startReplica(t *testing.T, random *rand.Rand) *replica {
	net := &network{calm: &r.calm, injected: &r.injected, tamper: r.tamper, random: random}
	config := r.log.Wrap(r.plane.Config())
	config.Wrap(net.failing)
	config.ContentType = "application/json"
	informers := r.startCache(t, net.lagging)
	live, err := client.New(config, client.Options{Mapper: r.admin.RESTMapper()})
	require.NoError(t, err)
	cached, err := client.New(config, client.Options{Mapper: r.admin.RESTMapper(), Cache: &client.CacheOptions{Reader: informers}})
	require.NoError(t, err)

	ensurer := func() *ensure.Ensurer { return ensure.New(cached, "model", ensure.Manages(managedKinds()...)) }
	if !r.forgetful {
		one := ensurer()
		if net.roll(2) == 0 {
			require.NoError(t, one.Index(r.ctx, informers))
		}
		ensurer = func() *ensure.Ensurer { return one }
	}
	carried := new(witness)
	return &replica{ctx: context.WithValue(r.ctx, witness{}, carried), witness: weak.Make(carried), live: live, ensurer: ensurer}
}

// watchGrants checks every version of every binding, however briefly it exists.
func (r *run) watchGrants(t *testing.T) {
	check := func(obj any) {
		if binding := obj.(client.Object); binding.GetNamespace() == r.namespace || strings.HasPrefix(binding.GetName(), r.namespace) {
			if err := unasked(binding); err != nil {
				r.violate(err)
			}
		}
	}
	informers := r.startCache(t, nil)
	for _, kind := range []client.Object{&rbacv1.RoleBinding{}, &rbacv1.ClusterRoleBinding{}} {
		informer, err := informers.GetInformer(r.ctx, kind)
		require.NoError(t, err)
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: check, UpdateFunc: func(_, obj any) { check(obj) }})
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

func (s *scenario) count(err error) {
	if s.operations.Add(1); err != nil {
		s.failed.Add(1)
	}
}
