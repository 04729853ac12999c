package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// width is the Concurrency of these tests.
const width = 3

// barrier holds those who pass it until it has had enough of them.
type barrier struct {
	left atomic.Int64
	open chan struct{}
}

func newBarrier(count int64) *barrier {
	b := &barrier{open: make(chan struct{})}
	b.left.Store(count)
	return b
}

func (b *barrier) pass(w *world) {
	if b.left.Add(-1) == 0 {
		close(b.open)
	}
	w.await(b.open)
}

// await fails a test that would hang.
func (w *world) await(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(time.Minute):
		w.Error("the calls that it waits for are not in flight")
	}
}

// traffic watches a client's requests, each named as in "POST roles".
type traffic struct {
	w    *world
	next http.RoundTripper

	mu             sync.Mutex
	barriers       map[string]*barrier
	inFlight, peak int
	// writes has each write twice: when it began, and when it ended.
	writes []string
	// byPath counts the requests in flight, and overlapped has the names of those that met another on their path.
	byPath     map[string]int
	overlapped map[string]bool
}

func (tr *traffic) RoundTrip(r *http.Request) (*http.Response, error) {
	_, path, _ := strings.Cut(r.URL.Path, "/namespaces/")
	_, path, _ = strings.Cut(path, "/")
	resource, _, named := strings.Cut(path, "/")
	name := r.Method + " " + resource
	if r.Method == http.MethodGet && !named {
		name = "LIST"
	}
	defer tr.note(r, name, -1)
	if b := tr.note(r, name, 1); b != nil {
		b.pass(tr.w)
	}
	return tr.next.RoundTrip(r)
}

func (tr *traffic) note(r *http.Request, name string, delta int) *barrier {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.inFlight += delta
	tr.peak = max(tr.peak, tr.inFlight)
	tr.byPath[r.URL.Path] += delta
	if tr.byPath[r.URL.Path] > 1 {
		tr.overlapped[name] = true
	}
	if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/namespaces/") {
		tr.writes = append(tr.writes, name)
	}
	return tr.barriers[name]
}

// expectAtOnce begins anew, and holds the requests of each name until width of them are in flight.
func (tr *traffic) expectAtOnce(names ...string) {
	tr.barriers, tr.peak, tr.writes = map[string]*barrier{}, 0, nil
	for _, name := range names {
		tr.barriers[name] = newBarrier(width)
	}
}

// assertPhases checks that all writes of each name had ended before one of the next began.
func (tr *traffic) assertPhases(names ...string) {
	tr.w.Helper()
	assert.Equal(tr.w, names, slices.Compact(tr.writes))
	assert.Equal(tr.w, width, tr.peak)
}

// watched returns a client that reads from cache, which may be nil.
func (w *world) watched(cache client.Reader) (client.WithWatch, *traffic) {
	config, tr := *server.Config(), &traffic{w: w, byPath: map[string]int{}, overlapped: map[string]bool{}}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		tr.next = next
		return tr
	})
	return w.connect(&config, cache), tr
}

func (w *world) concurrent(c client.Client, opts ...ensure.Option) *ensure.Ensurer {
	kinds := ensure.Manages(&corev1.Secret{}, &rbacv1.Role{}, &rbacv1.RoleBinding{})
	return newUnbounded(c, manager, append([]ensure.Option{kinds, ensure.InNamespaces(w.ns), ensure.Concurrency(width)}, opts...)...)
}

// addGrants adds more roles, and bindings to them, than can be written at once.
func addGrants(set *ensure.Set, ns, verbs string, subjects ...string) *ensure.Set {
	for i := range width + 2 {
		r := role(ns, fmt.Sprint("x", i), rule(verbs, "pods"))
		set.Add(bindingOf(r, users(subjects...)...)).Add(r)
	}
	return set
}

func addRoles(set *ensure.Set, ns string, names ...string) *ensure.Set {
	for _, name := range names {
		set.Add(role(ns, name))
	}
	return set
}

func onTestsGoroutine() bool { return strings.Contains(string(debug.Stack()), "testing.tRunner") }

func namesOf(results []ensure.Result) (list []string) {
	for _, result := range results {
		list = append(list, result.Key.Name)
	}
	return list
}

// beforeCreates returns a client without a cache that asks hook first.
func (w *world) beforeCreates(hook func(ctx context.Context, name string) error) client.Client {
	return intercept(w.uncached(), interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if err := hook(ctx, obj.GetName()); err != nil {
				return err
			}
			return c.Create(ctx, obj, opts...)
		},
	})
}

// beforeGets is beforeCreates for reads.
func (w *world) beforeGets(hook func(ctx context.Context, name string)) client.Client {
	return intercept(w.uncached(), interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			hook(ctx, key.Name)
			return c.Get(ctx, key, obj, opts...)
		},
	})
}

func TestSyncWritesAndPrunesAStageAtOnceAndTheStagesInOrder(t *testing.T) {
	w := newWorld(t)
	c, tr := w.watched(w.cache)
	rbac, owner := w.concurrent(c), w.owner(w.ns, "owner")

	tr.expectAtOnce("POST roles", "POST rolebindings", "POST secrets")
	set := rbac.For(owner).Add(secret(w.ns, "a", nil)).Add(secret(w.ns, "b", nil)).Add(secret(w.ns, "c", nil))
	w.sync(addGrants(set, w.ns, "get", "kept", "stale"))
	tr.assertPhases("POST roles", "POST rolebindings", "POST secrets")

	// The stale subject goes before the roles gain rules, and the new one comes after.
	tr.expectAtOnce("PATCH rolebindings", "PATCH roles", "DELETE secrets")
	w.sync(addGrants(rbac.For(owner), w.ns, "get,list", "kept", "new"))
	tr.assertPhases("PATCH rolebindings", "PATCH roles", "PATCH rolebindings", "DELETE secrets")

	tr.expectAtOnce("DELETE rolebindings", "DELETE roles")
	assert.Len(t, w.sync(rbac.For(owner)), 2*(width+2))
	tr.assertPhases("DELETE rolebindings", "DELETE roles")
}

func TestWithoutConcurrencyOneRequestFollowsAnother(t *testing.T) {
	w := newWorld(t)
	c, tr := w.watched(w.cache)
	w.sync(addRoles(newEnsurer(c).For(w.owner(w.ns, "owner")), w.ns, "a", "b", "c"))
	assert.Equal(t, 1, tr.peak)
}

func TestLiveReadsRunAtOnceToo(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	w.sync(addRoles(w.rbac.For(owner), w.ns, "a", "b", "c", "d"))
	w.settle()
	for _, how := range []struct {
		cache    client.Reader
		uncached ensure.Option
	}{{}, {w.cache, ensure.Uncached(&rbacv1.Role{})}} {
		c, tr := w.watched(how.cache)
		tr.expectAtOnce("GET roles")
		w.sync(addRoles(w.concurrent(c, how.uncached).For(owner), w.ns, "a", "b", "c", "d"))
		tr.assertPhases()
	}
}

func TestFinalizeListsReadsAndReleasesAtOnce(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	w.sync(addGrants(w.concurrent(w.client).For(owner), w.ns, "get", "a"))
	c, tr := w.watched(nil)
	tr.expectAtOnce("LIST", "GET rolebindings", "DELETE rolebindings", "DELETE roles")
	w.finalize(w.concurrent(c, ensure.Reader(c), ensure.WithoutFinalizer()), owner)
	tr.assertPhases("DELETE rolebindings", "DELETE roles")
}

func TestTheCollectorReleasesObjectsAtOnceAndTheOwnersOfEachInTurn(t *testing.T) {
	w := newWorld(t)
	for name, roles := range map[string][]string{"one": {"a", "b"}, "other": {"c", "d"}} {
		owner := w.owner(w.ns, name)
		set := w.rbac.For(owner, ensure.Shared(), ensure.WithoutFinalizer()).Add(binding(w.ns, "shared", "view", user(name)))
		w.sync(addRoles(set, w.ns, roles...))
		w.delete(owner)
	}
	c, tr := w.watched(nil)
	tr.expectAtOnce("DELETE roles")
	results := w.sweepTwice(w.collector(w.concurrent(c, ensure.Reader(c))))
	assert.Equal(t, []string{"shared", "shared", "a", "b", "c", "d"}, namesOf(results))
	tr.assertPhases("PATCH rolebindings", "DELETE rolebindings", "DELETE roles")
	assert.False(t, tr.overlapped["GET rolebindings"])
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Deleted}, operations(results[:2]))
}

func TestResultsAreReportedInOrderAndOnTheCallersGoroutine(t *testing.T) {
	w := newWorld(t)
	// The first call goes on only when others have ended, and made room for the last.
	firstAndLast := newBarrier(2)
	c := w.beforeCreates(func(_ context.Context, name string) error {
		if name == "a" || name == "e" {
			firstAndLast.pass(w)
		}
		return nil
	})
	var observed []ensure.Result
	var logged []string
	observe := ensure.Observe(func(_ context.Context, result ensure.Result) {
		assert.True(t, onTestsGoroutine())
		assert.Positive(t, result.Stats.Duration)
		observed = append(observed, result)
	})
	w.ctx = log.IntoContext(w.ctx, funcr.New(func(_, line string) {
		if _, rest, found := strings.Cut(line, "Role "+w.ns+"/"); found {
			assert.True(t, onTestsGoroutine())
			logged = append(logged, rest[:1])
		}
	}, funcr.Options{Verbosity: 1}))
	want := []string{"a", "b", "c", "d", "e"}
	results := w.sync(addRoles(w.concurrent(c, observe).For(w.owner(w.ns, "owner")), w.ns, want...))
	assert.Equal(t, want, namesOf(results))
	assert.Equal(t, results, observed)
	assert.Equal(t, want, logged)
}

func TestTheFinalizerIsAddedWhileNoCallRunsAndBeforeThoseThatNeedIt(t *testing.T) {
	w := newWorld(t)
	c, tr := w.watched(w.cache)
	rbac, owner := w.concurrent(c), w.owner(w.ns, "owner")
	set := rbac.For(owner).Add(role(w.ns, "near"))
	for _, name := range []string{"a", "b", "c"} {
		set.Add(role(w.ns, name), ensure.Shared())
	}
	w.sync(set)
	assert.Equal(t, []string{"POST roles", "POST roles", "PATCH configmaps", "PATCH configmaps"}, tr.writes[:4])
	assert.Equal(t, []string{rbac.FinalizerName()}, owner.Finalizers)
}

func TestASyncAtRestReadsOnlyWhatItsListHasNotShown(t *testing.T) {
	w := newWorld(t)
	owner, foreign := w.owner(w.ns, "owner"), create(w, role(w.ns, "foreign"))
	var gets atomic.Int64
	c := intercept(w.client, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			gets.Add(1)
			return c.Get(ctx, key, obj, opts...)
		},
	})
	set := addGrants(w.concurrent(c).For(owner), w.ns, "get", "a").Add(foreign, ensure.WhenForeign(ensure.Skip))
	w.sync(set)
	w.settle()
	gets.Store(0)
	w.sync(set)
	assert.EqualValues(t, 1, gets.Load(), "the list has shown all but the foreign one")
	assert.Empty(t, w.verbs())
}

func TestWithoutConcurrencyWhatTheCacheSettlesStaysOnTheCallersGoroutine(t *testing.T) {
	w := newWorld(t)
	var elsewhere atomic.Int64
	rbac := w.rbac.With(ensure.Trust(func(ownership.Ref, client.Object) bool {
		if !onTestsGoroutine() {
			elsewhere.Add(1)
		}
		return true
	}))
	set := addGrants(rbac.For(w.owner(w.ns, "owner")), w.ns, "get", "a")
	w.sync(set)
	w.settle()
	require.Positive(t, elsewhere.Swap(0))
	w.sync(set)
	assert.Zero(t, elsewhere.Load())
}

func TestAMemberIsReadAgainOnceTheSyncHasWaitedForTheServer(t *testing.T) {
	w := newWorld(t)
	owner, later := w.owner(w.ns, "owner"), role(w.ns, "later", rule("get", "pods"))
	rbac := newEnsurer(intercept(w.client, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if obj.GetName() == "new" {
				w.awaitCache(w.cache, edit(w, later, func(r *rbacv1.Role) { r.Rules[0].Verbs = []string{"get", "list"} }))
			}
			return c.Create(ctx, obj, opts...)
		},
	}))
	w.sync(rbac.For(owner).Add(later))
	w.settle()
	results := w.sync(rbac.For(owner).Add(role(w.ns, "new")).Add(later))
	assert.Equal(t, []ensure.Operation{ensure.Created, ensure.Patched}, operations(results))
}

func TestAMergeFunctionRunsOnceOnTheCacheAndOnceForTheWrite(t *testing.T) {
	w := newWorld(t)
	owner, runs := w.owner(w.ns, "owner"), 0
	rbac := w.concurrent(w.client).With(ensure.Manages(&corev1.LimitRange{}))
	desired := &corev1.LimitRange{ObjectMeta: named(w.ns, "x")}
	merge := ensure.MergeWith(func(_, _ *corev1.LimitRange) error {
		runs++
		return nil
	})
	w.awaitCache(w.cache, w.sync(rbac.For(owner).Add(desired, merge))[0].Object())
	results := w.sync(rbac.For(owner).Add(labelled(desired, strs{"a": "b"}), merge))
	assert.Equal(t, []ensure.Operation{ensure.Patched}, operations(results))
	assert.Equal(t, 2, runs)
}

func TestAConcurrentFailureWithholdsItsBindingAndPostponesPruning(t *testing.T) {
	w := newWorld(t)
	rbac, owner := w.concurrent(w.beforeCreates(func(_ context.Context, name string) error {
		if name == "bad" {
			return apierrors.NewServiceUnavailable("try again")
		}
		return nil
	})), w.owner(w.ns, "owner")
	w.sync(addRoles(rbac.For(owner), w.ns, "old"))
	good, bad := role(w.ns, "good"), role(w.ns, "bad")
	results, err := rbac.For(owner).Add(good).Add(bad).Add(bindingOf(bad, user("a"))).Add(bindingOf(good, user("a"))).Sync(w.ctx)
	require.Error(t, err)
	assert.Equal(t, []ensure.Operation{ensure.Created, ensure.Failed, ensure.Failed, ensure.Created, ensure.Skipped}, operations(results))
	assert.ErrorContains(t, results[2].Err, "until Role "+w.ns+"/bad can be ensured")
}

func TestConcurrentCallsWithAStaleOwnerReadItOnceAndWriteNothing(t *testing.T) {
	w := newWorld(t)
	stale := w.owner(w.ns, "owner")
	w.delete(stale)
	w.sync(addRoles(w.rbac.For(w.owner(w.ns, "owner")), w.ns, "a", "b", "c"))
	together, ownerReads := newBarrier(width), atomic.Int64{}
	c := w.beforeGets(func(_ context.Context, name string) {
		if name == "owner" {
			ownerReads.Add(1)
		} else {
			together.pass(w)
		}
	})
	listingNothing := intercept(c.(client.WithWatch), interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return nil },
	})
	w.log.Take()
	results, err := addRoles(w.concurrent(listingNothing).For(stale), w.ns, "a", "b", "c", "d").Add(role(w.ns, "e"), ensure.Shared()).Sync(w.ctx)
	assert.ErrorIs(t, err, ensure.ErrMissing)
	assert.Equal(t, slices.Repeat([]ensure.Operation{ensure.Failed}, 5), operations(results))
	assert.EqualValues(t, 1, ownerReads.Load())
	assert.Empty(t, w.writes())
}

func TestACancelledSyncGivesEveryMemberAResult(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	together, creates := newBarrier(width), atomic.Int64{}
	set := w.concurrent(w.beforeCreates(func(ctx context.Context, _ string) error {
		creates.Add(1)
		together.pass(w)
		cancel()
		return ctx.Err()
	})).For(w.owner(w.ns, "owner"))
	for i := range 1000 {
		set.Add(role(w.ns, fmt.Sprint("x", i)))
	}
	results, _ := set.Sync(ctx)
	require.Len(t, results, 1000)
	for _, result := range results {
		require.ErrorIs(t, result.Err, context.Canceled)
	}
	assert.EqualValues(t, width, creates.Load())
}

func TestAPanicOrGoexitReachesTheCallerOnceNoCallRuns(t *testing.T) {
	t.Parallel()
	cause := errors.New("boom")
	for name, c := range map[string]struct {
		inClient func()
		want     error
	}{
		"the client panics":       {inClient: func() { panic(cause) }, want: cause},
		"the client calls Goexit": {inClient: runtime.Goexit},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			together, hanging := newBarrier(width), atomic.Int64{}
			rbac := w.concurrent(w.beforeGets(func(ctx context.Context, name string) {
				if name != "first" {
					hanging.Add(1)
					defer hanging.Add(-1)
				}
				together.pass(w)
				if name != "first" {
					w.await(ctx.Done())
				} else {
					c.inClient()
				}
			}))
			set := addRoles(rbac.For(w.owner(w.ns, "owner")), w.ns, "first", "b", "c", "never")
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				defer func() {
					recovered, _ := recover().(error)
					assert.Equal(t, c.want, recovered)
					assert.Zero(t, hanging.Load())
				}()
				_, _ = set.Sync(w.ctx)
				t.Error("Sync has returned")
			}()
			<-ended
			assert.False(t, w.exists(role(w.ns, "never")))
		})
	}
}

func TestAnObserverRunsWhileNoCallDoesAndItsPanicEndsTheSync(t *testing.T) {
	w := newWorld(t)
	c, tr := w.watched(nil)
	tr.expectAtOnce("POST roles")
	rbac := w.concurrent(c, ensure.Observe(func(context.Context, ensure.Result) {
		assert.Zero(t, tr.inFlight)
		panic("boom")
	}))
	never := binding(w.ns, "never", "view", user("a"))
	set := addRoles(rbac.For(w.owner(w.ns, "owner")), w.ns, "a", "b", "c").Add(never)
	assert.PanicsWithValue(t, "boom", func() { _, _ = set.Sync(w.ctx) })
	assert.False(t, w.exists(never))
}

func TestAPanicCancelsTheOtherCallsOfItsStageAndEarlierStagesHaveBeenReported(t *testing.T) {
	w := newWorld(t)
	together := newBarrier(width)
	var reported []string
	rbac := w.concurrent(w.beforeGets(func(ctx context.Context, name string) {
		if name == "earlier" {
			return
		}
		together.pass(w)
		if name == "boom" {
			panic("boom")
		}
		w.await(ctx.Done())
	}), ensure.Observe(func(_ context.Context, r ensure.Result) { reported = append(reported, r.Key.Name) }))
	set := addRoles(rbac.For(w.owner(w.ns, "owner")), w.ns, "earlier")
	for _, name := range []string{"beside", "boom", "later"} {
		set.Add(secret(w.ns, name, nil))
	}
	assert.PanicsWithValue(t, "boom", func() { _, _ = set.Sync(w.ctx) })
	assert.Equal(t, []string{"earlier"}, reported)
	assert.False(t, w.exists(secret(w.ns, "later", nil)))
}

func TestConcurrencyIsRefusedBelowOneAndWhereItCannotApply(t *testing.T) {
	w := newWorld(t)
	owner, r := w.owner(w.ns, "owner"), role(w.ns, "x")
	for _, n := range []int{0, -1} {
		assert.ErrorIs(t, errorOf(w.rbac.For(owner, ensure.Concurrency(n)).Add(r).Sync(w.ctx)), ensure.ErrInvalid)
	}
	assert.ErrorContains(t, errorOf(w.rbac.For(owner).Add(r, ensure.Concurrency(2)).Sync(w.ctx)), "applies only to New, With and For")
	w.expectError(ensure.ErrInvalid)(w.rbac.Ensure(w.ctx, r, ensure.Concurrency(2)))
	assert.Empty(t, w.writes())
}
