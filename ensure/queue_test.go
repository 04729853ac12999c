package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/ownership"
	"github.com/rbackit/rbackit/retry"
)

// jam holds the first patch of one binding in flight, so that a test can queue calls behind it in a known order.
type jam struct {
	*testing.T
	rbac     *ensure.Ensurer
	store    client.Client
	recorder *ensuretest.Recorder
	gate     chan struct{}
	// afterFirst runs once the first patch is stored, before its caller hears of it.
	afterFirst func()
}

func inJam(t *testing.T, test func(j *jam)) {
	inJamBehind(t, func(c client.Client) client.Client { return c }, test)
}

func inJamBehind(t *testing.T, cache func(client.Client) client.Client, test func(j *jam)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := fake.NewClientBuilder().WithObjects(binding("ns", "x", "view", user("old"))).Build()
		j, first := &jam{T: t, store: store, gate: make(chan struct{}), afterFirst: func() {}}, true
		j.recorder = ensuretest.Record(intercept(store, interceptor.Funcs{
			Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
				if first {
					first = false
					<-j.gate
					defer func() { j.afterFirst() }()
				}
				switch text, _ := patch.Data(obj); {
				case ctx.Err() != nil:
					return ctx.Err()
				case strings.Contains(string(text), "banned"):
					return forbidden()
				case strings.Contains(string(text), "explosive"):
					panic("the client is broken")
				}
				return c.Patch(ctx, obj, patch, opts...)
			},
		}))
		j.rbac = newEnsurer(cache(j.recorder))
		j.add(t.Context(), "first")
		test(j)
	})
}

// start returns once call is queued or done.
func (j *jam) start(call func() (ensure.Result, error)) *ensure.Result {
	result := new(ensure.Result)
	go func() { *result, _ = call() }()
	synctest.Wait()
	return result
}

func (j *jam) add(ctx context.Context, name string) *ensure.Result {
	return j.start(func() (ensure.Result, error) { return j.rbac.Ensure(ctx, binding("ns", "x", "view", user(name))) })
}

func (j *jam) remove(pick func(rbacv1.Subject) bool) *ensure.Result {
	return j.start(func() (ensure.Result, error) {
		return j.rbac.With().RemoveSubjectsFunc(j.Context(), binding("ns", "x", "view"), pick)
	})
}

func called(name string) func(rbacv1.Subject) bool {
	return func(s rbacv1.Subject) bool { return s.Name == name }
}

// clear lets all calls through, and returns the subjects that they leave.
func (j *jam) clear() []string {
	close(j.gate)
	synctest.Wait()
	b := binding("ns", "x", "view")
	require.NoError(j, j.store.Get(j.Context(), client.ObjectKeyFromObject(b), b))
	return names(b.Subjects)
}

func TestQueuedCallsShareOneWriteInArrivalOrder(t *testing.T) {
	inJam(t, func(j *jam) {
		ctx := j.Context()
		a, gone, b, again, same := j.add(ctx, "a"), j.remove(called("a")), j.add(ctx, "b"), j.add(ctx, "a"), j.add(ctx, "old")
		assert.Empty(j, a.Operation, "no result before the change is stored")
		assert.Empty(j, same.Operation, "the cache is not trusted while a write is in flight")

		assert.Equal(j, []string{"old", "first", "b", "a"}, j.clear())
		assert.Len(j, j.recorder.Writes(), 2)
		for result, want := range map[*ensure.Result][]string{
			a: {"+subject User a"}, gone: {"-subject User a"}, b: {"+subject User b"}, again: {"+subject User a"}, same: nil,
		} {
			assert.Equal(j, want, changes(*result))
			assert.Equal(j, 5, result.Stats.BatchSize)
		}
	})
}

func TestOneCallersTroubleFailsThatCallerAlone(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]func(j *jam) *ensure.Result{
		"bad input":          func(j *jam) *ensure.Result { return j.add(j.Context(), "") },
		"a server's refusal": func(j *jam) *ensure.Result { return j.add(j.Context(), "banned") },
		"a panic":            func(j *jam) *ensure.Result { return j.remove(func(rbacv1.Subject) bool { panic("oops") }) },
		"another role": func(j *jam) *ensure.Result {
			return j.start(func() (ensure.Result, error) {
				return j.rbac.Ensure(j.Context(), binding("ns", "x", "edit", user("c")))
			})
		},
		"a cancelled context": func(j *jam) *ensure.Result {
			ctx, cancel := context.WithCancel(j.Context())
			result := j.add(ctx, "c")
			cancel()
			synctest.Wait()
			assert.ErrorIs(j, result.Err, context.Canceled, "it does not wait for the write in flight")
			return result
		},
	} {
		t.Run(name, func(t *testing.T) {
			inJam(t, func(j *jam) {
				troubled, a, b := trouble(j), j.add(j.Context(), "a"), j.add(j.Context(), "b")
				assert.Equal(j, []string{"old", "first", "a", "b"}, j.clear())
				assert.Equal(j, []ensure.Operation{ensure.Failed, ensure.Patched, ensure.Patched}, operations([]ensure.Result{*troubled, *a, *b}))
			})
		})
	}
}

func TestAWriterThatIsTornDownLeavesNoCallerWaiting(t *testing.T) {
	t.Parallel()
	for name, fatal := range map[string]func(j *jam) *ensure.Result{
		"a panic in the client": func(j *jam) *ensure.Result { return j.add(j.Context(), "explosive") },
		"Goexit": func(j *jam) *ensure.Result {
			return j.remove(func(rbacv1.Subject) bool { runtime.Goexit(); return false })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inJam(t, func(j *jam) {
				result := fatal(j)
				j.clear()
				assert.Equal(j, ensure.Failed, result.Operation)
				assert.Equal(j, ensure.Patched, j.add(j.Context(), "later").Operation)
			})
		})
	}
}

func TestABatchThatAddsUpToNothingIsConfirmedLive(t *testing.T) {
	inJam(t, func(j *jam) {
		j.afterFirst = func() {
			assert.NoError(j, j.store.Patch(j.Context(), binding("ns", "x", "view"), client.RawPatch("application/merge-patch+json", []byte(`{"subjects":null}`))))
		}
		result := j.add(j.Context(), "old")
		assert.Equal(j, []string{"old"}, j.clear())
		assert.Equal(j, ensure.Patched, result.Operation)
	})
}

func TestCallsThatDifferInFormOrRetryPolicyDoNotShareAWrite(t *testing.T) {
	inJam(t, func(j *jam) {
		partial := &metav1.PartialObjectMetadata{ObjectMeta: named("ns", "x")}
		partial.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind("RoleBinding"))
		patient := func(name string) *ensure.Result {
			return j.start(func() (ensure.Result, error) {
				return j.rbac.Ensure(j.Context(), binding("ns", "x", "view", user(name)), ensure.Retry(retry.Policy{Attempts: 99}))
			})
		}
		metadata := j.start(func() (ensure.Result, error) {
			return j.rbac.EnsureMetadata(j.Context(), labelled(partial, strs{"a": "1"}))
		})
		a, b, c := j.add(j.Context(), "a"), patient("b"), patient("c")
		assert.Equal(j, []string{"old", "first", "a", "b", "c"}, j.clear())
		assert.Equal(j, []int{1, 1, 2, 2}, []int{metadata.Stats.BatchSize, a.Stats.BatchSize, b.Stats.BatchSize, c.Stats.BatchSize})
	})
}

func TestAnOwnerThatLeavesAndJoinsInOneWriteCanStillPrune(t *testing.T) {
	inJamBehind(t, func(c client.Client) client.Client { return ensuretest.Lag(c) }, func(j *jam) {
		rbac := j.rbac.With(ensure.WithoutFinalizer(), ensure.WhenForeign(ensure.Contribute))
		owner, desired := configMap("ns", "owner", nil), binding("ns", "x", "view", user("a"))
		j.start(func() (ensure.Result, error) { return rbac.Ensure(j.Context(), desired, ownedBy(owner)) })
		j.start(func() (ensure.Result, error) { return rbac.EnsureAbsent(j.Context(), desired, ownedBy(owner)) })
		j.start(func() (ensure.Result, error) {
			return ensure.Result{}, errorOf(rbac.For(owner).Add(desired).Sync(j.Context()))
		})
		assert.Contains(j, j.clear(), "a")
		results, err := rbac.For(owner).Sync(j.Context())
		require.NoError(j, err)
		assert.Equal(j, []ensure.Operation{ensure.Patched}, operations(results))
	})
}

// lingering is a context that holds up the writer after it has answered, when it stops watching for the context's end.
type lingering struct {
	context.Context
	done, resume chan struct{}
}

func (l lingering) Done() <-chan struct{} { return l.done }

func (l lingering) AfterFunc(func()) (stop func() bool) {
	return func() bool { <-l.resume; return true }
}

func TestACallThatOverlapsNoOtherStartsFromItsOwnRead(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]ensure.Option{"cached": nil, "uncached": ensure.Uncached(&rbacv1.RoleBinding{})} {
		t.Run(name, func(t *testing.T) {
			inJam(t, func(j *jam) {
				ctx := lingering{context.Background(), make(chan struct{}), make(chan struct{})}
				a, b := j.add(ctx, "a"), j.add(j.Context(), "b")
				j.clear()
				assert.Equal(j, []ensure.Operation{ensure.Patched, ensure.Patched}, operations([]ensure.Result{*a, *b}))
				assert.NoError(j, j.store.Patch(j.Context(), binding("ns", "x", "view"), client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"labels":{"a":"1"}}}`))))
				j.recorder.Reset()

				later := j.start(func() (ensure.Result, error) {
					return j.rbac.Ensure(j.Context(), binding("ns", "x", "view", user("c")), option)
				})
				assert.Empty(j, later.Operation, "the old writer is still there")
				close(ctx.resume)
				synctest.Wait()

				assert.Equal(j, ensure.Patched, later.Operation)
				assert.Equal(j, "[get RoleBinding ns/x patch RoleBinding ns/x]", fmt.Sprint(j.recorder.Requests()))
			})
		})
	}
}

func TestQueuedCallsBuildOnTheWriteTheyWaitedFor(t *testing.T) {
	inJam(t, func(j *jam) {
		j.add(j.Context(), "a")
		j.recorder.Reset()
		j.clear()
		assert.Equal(j, "[patch RoleBinding ns/x]", fmt.Sprint(j.recorder.Requests()))
	})
}

func TestADeleteRunsAloneInItsTurn(t *testing.T) {
	inJam(t, func(j *jam) {
		before := j.add(j.Context(), "before")
		deleted := j.start(func() (ensure.Result, error) { return j.rbac.EnsureAbsent(j.Context(), binding("ns", "x", "view")) })
		a, b := j.add(j.Context(), "a"), j.add(j.Context(), "b")
		assert.Equal(j, []string{"a", "b"}, j.clear())
		assert.Equal(j, []ensure.Operation{ensure.Patched, ensure.Deleted, ensure.Created, ensure.Patched},
			operations([]ensure.Result{*before, *deleted, *a, *b}))
		assert.Equal(j, "[patch RoleBinding ns/x patch RoleBinding ns/x delete RoleBinding ns/x create RoleBinding ns/x]", fmt.Sprint(j.recorder.Writes()))
	})
}

func TestACallAfterACancelledOneComesAfterIt(t *testing.T) {
	inJam(t, func(j *jam) {
		ctx, cancel := context.WithCancel(j.Context())
		j.add(ctx, "a")
		// The batch stalls after "a" was planned, and before anything is sent.
		resume := make(chan struct{})
		stall := sync.OnceFunc(func() { <-resume })
		j.remove(func(rbacv1.Subject) bool { stall(); return false })
		close(j.gate)
		synctest.Wait()
		cancel()
		removed := j.remove(called("a"))

		j.gate = resume
		assert.Equal(j, []string{"old", "first"}, j.clear())
		assert.Equal(j, ensure.Patched, removed.Operation)
	})
}

func TestACancelledCallerMayReuseItsObjectAtOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store, inFlight, planning := fake.NewClientBuilder().Build(), make(chan struct{}), make(chan struct{})
		rbac := newEnsurer(intercept(store, refusing(func(client.Object) error { <-inFlight; return nil })))
		ctx, cancel := context.WithCancel(t.Context())
		desired := role("ns", "x", rule("get", "pods"))
		stalling := ensure.Trust(func(ownership.Ref, client.Object) bool { <-planning; return false })
		for _, call := range []func(){
			func() { _, _ = rbac.Ensure(t.Context(), role("ns", "x")) },
			func() { _, _ = rbac.Ensure(ctx, desired); desired.Rules[0].Verbs[0] = "*" },
			func() {
				_, _ = rbac.Ensure(t.Context(), role("ns", "x"), ownedBy(configMap("ns", "owner", nil)), stalling)
			},
			func() { close(inFlight) }, cancel, func() { close(planning) },
		} {
			go call()
			synctest.Wait()
		}
		require.NoError(t, store.Get(t.Context(), client.ObjectKeyFromObject(desired), desired))
		assert.Equal(t, []rbacv1.PolicyRule{rule("get", "pods")}, desired.Rules)
	})
}

func TestFinalizeReleasesWhatACancelledCallIsStillWriting(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		owner, slow := configMap("ns", "owner", nil), make(chan struct{})
		store := fake.NewClientBuilder().WithObjects(owner).Build()
		rbac := newEnsurer(intercept(store, refusing(func(obj client.Object) error {
			if obj.GetName() == "slow" {
				<-slow
			}
			return nil
		})))
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _ = rbac.For(owner).Scope("s").Add(clusterRole("slow")).Sync(ctx) }()
		synctest.Wait()
		cancel()
		synctest.Wait()
		go func() { assert.NoError(t, errorOf(rbac.Finalize(t.Context(), owner))) }()
		synctest.Wait()

		close(slow)
		synctest.Wait()
		assert.True(t, apierrors.IsNotFound(store.Get(t.Context(), client.ObjectKey{Name: "slow"}, clusterRole(""))))
	})
}

func TestADroppedEnsurerDoesNotKeepItsClientAlive(t *testing.T) {
	t.Parallel()
	c := ensuretest.Record(fake.NewClientBuilder().Build())
	dropped := weak.Make(c)
	require.NoError(t, errorOf(newUnbounded(c, manager).Ensure(t.Context(), role("ns", "x"))))
	(&world{T: t}).eventually("the client is collected", func() bool {
		runtime.GC()
		return dropped.Value() == nil
	})
}

func TestManyWorkersAddSubjectsInFewSmallWrites(t *testing.T) {
	w := newWorld(t)
	b := create(w, clusterBinding(w.ns, "view"))
	const workers, each = 64, 16
	var wg sync.WaitGroup
	errs := make([]error, workers*each)
	for worker := range workers {
		wg.Go(func() {
			for i := worker * each; i < (worker+1)*each; i++ {
				_, errs[i] = w.rbac.Ensure(w.ctx, clusterBinding(w.ns, "view", robot(fmt.Sprint("team-", i), "pipeline")))
			}
		})
	}
	wg.Wait()
	require.NoError(t, errors.Join(errs...))
	assert.Len(t, stored(w, b).Subjects, workers*each)
	writes, sent := w.log.Take().Writes(), 0
	for _, write := range writes {
		sent += write.Sent
	}
	assert.LessOrEqual(t, len(writes), 50)
	assert.Less(t, sent, 300_000)
}

func TestACancelledContextStartsNoWrite(t *testing.T) {
	t.Parallel()
	recorder := ensuretest.Record(fake.NewClientBuilder().Build())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := newUnbounded(recorder, manager).Ensure(ctx, role("ns", "x"))
	assert.ErrorIs(t, err, context.Canceled)
	assert.False(t, apierrors.IsNotFound(err))
	assert.Empty(t, recorder.Writes())
}
