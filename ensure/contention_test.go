package ensure_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
)

func TestAContributorNeverChangesAValueThatAHolderHasRecorded(t *testing.T) {
	w := newWorld(t)
	rbac, host, guest := w.byDefault(), w.owner(w.ns, "host"), w.owner(w.ns, "guest")
	password := func(value string) *corev1.Secret { return secret(w.ns, "x", strs{"password": value}) }
	w.sync(rbac.For(host).Add(password("old")))
	w.expect(ensure.Patched)(w.syncOfOne(rbac.For(guest).Add(password("old"), contributing())))
	w.sync(rbac.For(host).Add(password("new")))
	w.log.Take()

	assert.ErrorContains(t, w.errorFrom(ensure.ErrNotOwned)(w.syncOfOne(rbac.For(guest).Add(password("old"), contributing()))), "password")
	assert.Empty(t, w.writes())
	w.sync(rbac.For(guest))
	assert.Equal(t, strs{"password": "new"}, dataOf(stored(w, password(""))))
}

func TestAWriteThatIsAlwaysUndoneFailsAndNamesTheOtherFieldManager(t *testing.T) {
	forEachBindingKind(t, func(w *world, bind bindFunc) {
		rival := newUnbounded(w.uncached(), "rival-operator")
		var err error
		// Ten rounds are enough unless the machine is so busy that they take over ten seconds.
		for round := 0; round < 100 && err == nil; round++ {
			require.NoError(w, errorOf(rival.Ensure(w.ctx, bind(user("theirs")), ensure.Exact())))
			_, err = w.rbac.Ensure(w.ctx, bind(user("ours")))
		}
		require.ErrorIs(w, err, ensure.ErrContested)
		assert.ErrorContains(w, err, "rival-operator")
	})
}

// clockedWorld is a world on the fake client, in which time passes only when the test sleeps. Its namespace is "ns".
type clockedWorld struct {
	*world
	// store is the client behind w.rbac, less the recorder.
	store    client.Client
	recorder *ensuretest.Recorder
}

func withFakeClock(t *testing.T, test func(w *clockedWorld)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t)
		recorder := ensuretest.Record(store)
		test(&clockedWorld{world: &world{T: t, ctx: t.Context(), ns: "ns", rbac: newEnsurer(recorder)}, store: store, recorder: recorder})
	})
}

// put makes the stored object exactly obj, as another tool would, and returns it.
func (w *clockedWorld) put(obj client.Object) client.Object {
	w.Helper()
	obj, live := clone(obj), clone(obj)
	if w.store.Get(w.ctx, client.ObjectKeyFromObject(obj), live) != nil {
		require.NoError(w, w.store.Create(w.ctx, obj))
		return obj
	}
	obj.SetUID(live.GetUID())
	obj.SetResourceVersion(live.GetResourceVersion())
	require.NoError(w, w.store.Update(w.ctx, obj))
	return obj
}

func TestTheSameWriteBacksOffAfterTenTimesAndDoublesItsPauseUpToAMinute(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		desired, undone client.Object
	}{
		"a subject": {binding("ns", "x", "view", user("a")), binding("ns", "x", "view")},
		"a rule":    {role("ns", "x", rule("get", "pods")), role("ns", "x")},
		"a label":   {labelled(account("ns", "x"), strs{"a": "1"}), account("ns", "x")},
		"data":      {configMap("ns", "x", strs{"k": "ours"}), configMap("ns", "x", strs{"k": "theirs"})},
		"a create":  {role("ns", "x"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeClock(t, func(w *clockedWorld) {
				round := func() (wrote bool, err error) {
					if test.undone == nil {
						require.NoError(w, client.IgnoreNotFound(w.store.Delete(w.ctx, test.desired)))
					} else {
						w.put(test.undone)
					}
					w.recorder.Reset()
					_, err = w.rbac.Ensure(w.ctx, test.desired)
					return len(w.recorder.Writes()) > 0, err
				}
				for range 10 {
					require.NoError(w, errorOf(round()))
				}
				for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
					time.Sleep(seconds*time.Second - time.Millisecond)
					wrote, err := round()
					require.ErrorIs(w, err, ensure.ErrContested, "before %d s", seconds)
					require.False(w, wrote, "before %d s", seconds)
					time.Sleep(2 * time.Millisecond)
					wrote, _ = round()
					require.True(w, wrote, "after %d s", seconds)
				}
			})
		})
	}
}

func TestAnExactOwnerAndAContributorFightAtMostOnceAMinute(t *testing.T) {
	withFakeClock(t, func(w *clockedWorld) {
		host := newUnbounded(w.recorder, "host-operator", managesRBAC()).For(w.put(configMap("ns", "host", nil))).
			Add(binding("ns", "x", "view", user("a")), ensure.Exact())
		guest := w.rbac.For(w.put(configMap("ns", "guest", nil))).Add(binding("ns", "x", "view", user("b")), ensure.WhenForeign(ensure.Contribute))
		fight := func(span time.Duration) (last error) {
			for start := time.Now(); time.Since(start) < span; time.Sleep(500 * time.Millisecond) {
				w.sync(host)
				if _, err := guest.Sync(w.ctx); err != nil {
					last = err
				}
			}
			return last
		}
		require.ErrorIs(w, fight(80*time.Second), ensure.ErrContested)
		w.recorder.Reset()
		assert.ErrorContains(w, fight(time.Minute), "host")
		assert.LessOrEqual(w, len(w.recorder.Writes()), 2)
	})
}

func TestABackOffHoldsUpNothingButThatOneChange(t *testing.T) {
	withFakeClock(t, func(w *clockedWorld) {
		contested := binding("ns", "x", "view", user("a"))
		for range 10 {
			w.put(binding("ns", "x", "view"))
			w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, contested))
		}
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, contested))
		w.put(binding("ns", "x", "view"))
		w.expectError(ensure.ErrContested)(w.rbac.Ensure(w.ctx, contested))

		w.put(binding("ns", "y", "view"))
		w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, binding("ns", "y", "view", user("a"))))
		w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, binding("ns", "x", "view", user("b"))))
		owner := ownedBy(w.put(configMap("ns", "owner", nil)))
		w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, contested, owner, ensure.WhenForeign(ensure.Contribute)))
	})
}

func TestRemovalsAndWritesThatAreNoFightNeverBackOff(t *testing.T) {
	t.Parallel()
	view := func(subjects ...string) client.Object { return binding("ns", "x", "view", users(subjects...)...) }
	for name, round := range map[string]func(w *clockedWorld, i int) (ensure.Result, error){
		"a slow repeat": func(w *clockedWorld, _ int) (ensure.Result, error) {
			time.Sleep(2 * time.Second)
			w.put(view())
			return w.rbac.Ensure(w.ctx, view("a"))
		},
		"a new value each time": func(w *clockedWorld, i int) (ensure.Result, error) {
			return w.rbac.Ensure(w.ctx, secret("ns", "x", strs{"k": fmt.Sprint(i)}))
		},
		"an add after its own removal": func(w *clockedWorld, _ int) (ensure.Result, error) {
			require.NoError(w, errorOf(w.rbac.RemoveSubjects(w.ctx, view(), users("a"))))
			return w.rbac.Ensure(w.ctx, view("a"))
		},
		"a create after its own delete": func(w *clockedWorld, _ int) (ensure.Result, error) {
			require.NoError(w, errorOf(w.rbac.EnsureAbsent(w.ctx, view())))
			return w.rbac.Ensure(w.ctx, view("a"))
		},
		"RemoveSubjects": func(w *clockedWorld, _ int) (ensure.Result, error) {
			return w.rbac.RemoveSubjects(w.ctx, w.put(view("a")), users("a"))
		},
		"a replaced subject": func(w *clockedWorld, _ int) (ensure.Result, error) {
			w.put(view("theirs"))
			return w.rbac.Ensure(w.ctx, view("ours"), ensure.Exact())
		},
		"a removed rule": func(w *clockedWorld, _ int) (ensure.Result, error) {
			w.put(role("ns", "x", rule("*", "pods")))
			return w.rbac.Ensure(w.ctx, role("ns", "x", rule("get", "pods")))
		},
		"a delete": func(w *clockedWorld, _ int) (ensure.Result, error) {
			return w.rbac.EnsureAbsent(w.ctx, w.put(view("a")))
		},
		"a release": func(w *clockedWorld, _ int) (ensure.Result, error) {
			owner := ownedBy(configMap("ns", "owner", nil))
			w.put(configMap("ns", "x", nil))
			w.expect(ensure.Patched)(newEnsurer(w.store).Ensure(w.ctx, configMap("ns", "x", strs{"k": "v"}), owner, ensure.WhenForeign(ensure.Contribute)))
			return w.rbac.EnsureAbsent(w.ctx, configMap("ns", "x", nil), owner)
		},
		"MergeWith that wants another value each time": func(w *clockedWorld, i int) (ensure.Result, error) {
			return w.rbac.Ensure(w.ctx, service("ns", nil), ensure.MergeWith(func(live, _ *corev1.Service) error {
				live.Spec.Selector = strs{"app": fmt.Sprint(i % 2)}
				return nil
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeClock(t, func(w *clockedWorld) {
				for i := range 25 {
					result, err := round(w, i)
					require.NoError(w, err, "round %d", i)
					require.True(w, result.Changed(), "round %d", i)
				}
			})
		})
	}
}
