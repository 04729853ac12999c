package ensure_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
)

// dataOf returns the data of a Secret or ConfigMap, from all its maps.
func dataOf(obj client.Object) strs {
	data := strs{}
	var raw map[string][]byte
	switch typed := obj.(type) {
	case *corev1.Secret:
		raw = typed.Data
	case *corev1.ConfigMap:
		raw = typed.BinaryData
		for key, value := range typed.Data {
			data[key] = value
		}
	}
	for key, value := range raw {
		data[key] = string(value)
	}
	return data
}

func binaryConfigMap(ns, name string, data strs) *corev1.ConfigMap {
	m := &corev1.ConfigMap{ObjectMeta: named(ns, name), BinaryData: map[string][]byte{}}
	for key, value := range data {
		m.BinaryData[key] = []byte(value)
	}
	return m
}

func forEachDataMap(t *testing.T, test func(w *world, holding func(strs) client.Object)) {
	t.Parallel()
	for name, holding := range map[string]func(ns string, data strs) client.Object{
		"Secret":     func(ns string, data strs) client.Object { return secret(ns, "x", data) },
		"data":       func(ns string, data strs) client.Object { return configMap(ns, "x", data) },
		"binaryData": func(ns string, data strs) client.Object { return binaryConfigMap(ns, "x", data) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "Secret")
			test(w, func(data strs) client.Object { return holding(w.ns, data) })
		})
	}
}

func TestInitialDataIsWrittenOnceAndStaysWhileItIsNamed(t *testing.T) {
	w := newWorld(t)
	owner, rbac := w.owner(w.ns, "owner"), w.rbac.With(managesData())
	sync := func(data strs, opts ...ensure.Option) strs {
		return dataOf(w.sync(rbac.For(owner).Add(secret(w.ns, "x", data), opts...))[0].Object())
	}
	generated := ensure.InitialData("password", "token")
	require.Equal(t, strs{"password": "1", "user": "a"}, sync(strs{"password": "1", "user": "a"}, generated))
	w.settle()
	assert.Equal(t, strs{"password": "1", "user": "a"}, sync(strs{"password": "2", "user": "a"}, generated))
	assert.Equal(t, strs{"password": "1", "user": "a"}, sync(strs{"user": "a"}, generated, ensure.Exact()))
	assert.Empty(t, w.verbs())
	assert.Equal(t, strs{"password": "1", "token": "3", "user": "b"}, sync(strs{"password": "3", "token": "3", "user": "b"}, generated))
	assert.Equal(t, strs{"password": "4"}, sync(strs{"password": "4"}), "without the option it is data like any other")
}

func TestInitialDataSurvivesACacheThatLagsAndARestart(t *testing.T) {
	forEachDataMap(t, func(w *world, holding func(strs) client.Object) {
		lagging, generated := ensuretest.Lag(w.withoutCache()), ensure.InitialData("password", "token")
		call := func(data strs) strs {
			result, err := newUnbounded(lagging, manager).Ensure(w.ctx, holding(data), generated)
			require.NoError(w, err)
			return dataOf(result.Object())
		}
		for _, value := range []string{"1", "2"} {
			assert.Equal(w, strs{"password": "1"}, call(strs{"password": value}))
		}
		lagging.CatchUp()
		for _, value := range []string{"3", "4"} {
			assert.Equal(w, strs{"password": "1", "token": "3"}, call(strs{"password": value, "token": value}))
		}
	})
}

func TestInitialDataSurvivesACacheThatHidesIt(t *testing.T) {
	w := newWorld(t)
	create(w, secret(w.ns, "x", strs{"password": "1", "user": "a"}))
	rbac := w.behindTrimmingCache(func(obj client.Object) { delete(obj.(*corev1.Secret).Data, "password") })
	result := w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, secret(w.ns, "x", strs{"password": "2"}), ensure.InitialData("password")))
	assert.Equal(t, "1", dataOf(result.Object())["password"])
	assert.Empty(t, w.writes())
}

func TestAValueThatArrivesBetweenTheReadAndTheWriteWins(t *testing.T) {
	w := newWorld(t)
	s := create(w, secret(w.ns, "x", strs{"user": "a"}))
	rbac := w.intercepted(beforeFirstPatch(func() {
		edit(w, s, func(s *corev1.Secret) { s.Data["password"] = []byte("theirs") })
	}))
	result := w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, secret(w.ns, "x", strs{"password": "ours"}), ensure.InitialData("password")))
	assert.Equal(t, "theirs", dataOf(result.Object())["password"])
}

func TestReplicasThatGenerateAtOnceAllGetOneValue(t *testing.T) {
	w := newWorld(t)
	replicas, seen := []*ensure.Ensurer{w.rbac, newEnsurer(w.client), newEnsurer(w.uncached())}, make([]string, 24)
	for _, err := range atOnce(len(seen), func(i int) error {
		result, err := replicas[i%3].Ensure(w.ctx, secret(w.ns, "x", strs{"password": strconv.Itoa(i)}), ensure.InitialData("password"))
		seen[i] = dataOf(result.Object())["password"]
		return err
	}) {
		require.NoError(t, err)
	}
	for _, value := range seen {
		assert.Equal(t, string(stored(w, secret(w.ns, "x", nil)).Data["password"]), value)
	}
}

func TestASharerThatNamesAKeyKeepsItWhenItsAuthorLeaves(t *testing.T) {
	w := newWorld(t)
	rbac := newEnsurer(w.uncached(), managesData(), ensure.Shared(), ensure.InitialData("password"))
	author, reader := w.owner(w.ns, "author"), w.owner(w.ns, "reader")
	w.sync(rbac.For(author).Add(secret(w.ns, "x", strs{"password": "1"})))
	w.sync(rbac.For(reader).Add(secret(w.ns, "x", nil)))
	w.finalize(rbac, author)
	assert.Equal(t, strs{"password": "1"}, dataOf(stored(w, secret(w.ns, "x", nil))))
}

func TestWhatHoldsTheOnlyCopyIsNeverRecreated(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	rbac := w.intercepted(interceptor.Funcs{Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
		assert.Fail(t, "it was deleted")
		return forbidden()
	}}, managesData(), ensure.Recreate())
	sealed := func(name, value string) client.Object {
		return with(secret(w.ns, name, strs{"password": "1", "other": value}), func(s *corev1.Secret) { s.Immutable = ptr.To(true) })
	}
	w.sync(rbac.For(owner).Add(sealed("generated", "a"), ensure.InitialData("password")).Add(sealed("retained", "a"), ensure.Retain()).
		Add(sealed("released", "a"), ensure.Retain()))
	w.expect(ensure.Patched)(rbac.EnsureAbsent(w.ctx, sealed("released", "a"), ownedBy(owner)))

	for name, opts := range map[string][]ensure.Option{
		"generated": {ownedBy(owner), ensure.InitialData("password")},
		"retained":  {ownedBy(owner)},
		"released":  nil,
	} {
		assert.ErrorContains(t, w.errorFrom(ensure.ErrImmutable)(rbac.Ensure(w.ctx, sealed(name, "b"), opts...)), "a crash")
	}
}
