package ensure_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// behindTrimmingCache returns a new Ensurer whose cache passes the objects of w.ns through trim. It has no writes of its
// own to remember, so it starts out trusting that cache.
func (w *world) behindTrimmingCache(trim func(client.Object)) *ensure.Ensurer {
	trimming := w.startCache(cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}, DefaultTransform: func(obj any) (any, error) {
		if obj, ok := obj.(client.Object); ok {
			trim(obj)
		}
		return obj, nil
	}})
	return newUnbounded(w.connect(server.Config(), trimming), manager)
}

// entryPlace is somewhere in an object that entries can be.
type entryPlace struct {
	blank func(ns string) client.Object
	get   func(client.Object) strs
	set   func(client.Object, strs)
}

func (p entryPlace) holding(ns string, entries strs) client.Object {
	return with(p.blank(ns), func(obj client.Object) { p.set(obj, entries) })
}

func entryPlaces() map[string]entryPlace {
	aSecret := func(ns string) client.Object { return secret(ns, "x", nil) }
	return map[string]entryPlace{
		"labels":      {aSecret, client.Object.GetLabels, client.Object.SetLabels},
		"annotations": {aSecret, client.Object.GetAnnotations, client.Object.SetAnnotations},
		"a ConfigMap's data": {
			func(ns string) client.Object { return configMap(ns, "x", nil) },
			func(obj client.Object) strs { return obj.(*corev1.ConfigMap).Data },
			func(obj client.Object, entries strs) { obj.(*corev1.ConfigMap).Data = entries },
		},
		"a Secret's data": {
			aSecret,
			func(obj client.Object) strs {
				entries := strs{}
				for key, value := range obj.(*corev1.Secret).Data {
					entries[key] = string(value)
				}
				return entries
			},
			func(obj client.Object, entries strs) {
				obj.(*corev1.Secret).Data = map[string][]byte{}
				for key, value := range entries {
					obj.(*corev1.Secret).Data[key] = []byte(value)
				}
			},
		},
	}
}

func forEachEntryPlace(t *testing.T, test func(w *world, p entryPlace)) {
	t.Parallel()
	for name, p := range entryPlaces() {
		t.Run(name, func(t *testing.T) { test(newWorld(t), p) })
	}
}

func (p entryPlace) storedIn(w *world) strs { return usersKeys(p.get(w.reread(p.blank(w.ns)))) }

// hiding returns a cache's transform that drops these keys.
func (p entryPlace) hiding(keys ...string) func(client.Object) {
	return func(obj client.Object) {
		entries := p.get(obj)
		for _, key := range keys {
			delete(entries, key)
		}
		p.set(obj, entries)
	}
}

func TestARecordedEntryGoesThoughTheCacheHidesIt(t *testing.T) {
	t.Parallel()
	contribute := ensure.WhenForeign(ensure.Contribute)
	for name, drop := range map[string]func(w *world, rbac *ensure.Ensurer, owner, blank client.Object){
		"released by Sync": func(w *world, rbac *ensure.Ensurer, owner, _ client.Object) { w.sync(rbac.For(owner)) },
		"pruned by Sync": func(w *world, rbac *ensure.Ensurer, owner, blank client.Object) {
			w.sync(rbac.For(owner).Add(blank, contribute))
		},
		"released by EnsureAbsent": func(w *world, rbac *ensure.Ensurer, owner, blank client.Object) {
			w.expect(ensure.Patched)(rbac.EnsureAbsent(w.ctx, blank, ownedBy(owner)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, p := newWorld(t), entryPlaces()["a Secret's data"]
			owner, blank := w.owner(w.ns, "owner"), p.blank(w.ns)
			create(w, p.holding(w.ns, strs{"theirs": "1"}))
			w.sync(newEnsurer(w.uncached(), managesData()).For(owner).Add(p.holding(w.ns, strs{"password": "2"}), contribute))

			drop(w, w.behindTrimmingCache(p.hiding("theirs", "password")).With(ensure.Manages(blank)), owner, blank)
			assert.Equal(w, strs{"theirs": "1"}, p.storedIn(w))
		})
	}
}

func TestARecordedPullSecretGoesThoughTheCacheHidesIt(t *testing.T) {
	w := newWorld(t)
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, account(w.ns, "x", "registry"), ensure.PruneStale()))
	rbac := w.behindTrimmingCache(func(obj client.Object) { obj.(*corev1.ServiceAccount).ImagePullSecrets = nil })
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, account(w.ns, "x"), ensure.PruneStale()))
	assert.Empty(t, stored(w, account(w.ns, "x")).ImagePullSecrets)
}

func TestAKeyThatTheCacheHidesSurvivesAChangeToVeryManyOthers(t *testing.T) {
	forEachEntryPlace(t, func(w *world, p entryPlace) {
		before, desired := strs{"hidden": "1"}, strs{}
		for i := range 1501 {
			before[fmt.Sprint("k", i)], desired[fmt.Sprint("k", i)] = "old", "new"
		}
		create(w, p.holding(w.ns, before))

		w.expect(ensure.Patched)(w.behindTrimmingCache(p.hiding("hidden")).Ensure(w.ctx, p.holding(w.ns, desired)))
		after := p.storedIn(w)
		assert.Equal(w, "1", after["hidden"])
		assert.Equal(w, "new", after["k1500"])
	})
}

func TestAGrantThatAFinalizerKeepsIsEmptiedThoughTheCacheShowsItEmpty(t *testing.T) {
	w := newWorld(t)
	r := create(w, held(role(w.ns, "x", rule("get", w.ns))))
	b := create(w, held(bindingOf(r, user("alice"))))
	w.awaitGrant("alice", true)
	rbac := w.behindTrimmingCache(func(obj client.Object) {
		*subjectsIn(obj) = nil
		if r, ok := obj.(*rbacv1.Role); ok {
			r.Rules = nil
		}
	})

	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, b))
	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, r))
	assert.Empty(t, stored(w, r).Rules)
	require.Empty(t, stored(w, b).Subjects)
	w.awaitGrant("alice", false)
}

func TestAContributorLeavesAValueAloneThatTheCacheHidesAndTheHolderHasChanged(t *testing.T) {
	w, p := newWorld(t), entryPlaces()["labels"]
	host, guest, contribute := w.owner(w.ns, "host"), w.owner(w.ns, "guest"), ensure.WhenForeign(ensure.Contribute)
	rbac := newEnsurer(w.uncached(), managesData())
	old, rotated := p.holding(w.ns, strs{"password": "old", "user": "u"}), p.holding(w.ns, strs{"password": "new", "user": "u"})
	w.sync(rbac.For(host).Add(old))
	w.sync(rbac.For(guest).Add(old, contribute))
	w.sync(rbac.For(host).Add(rotated))

	trimmed := w.behindTrimmingCache(p.hiding("password"))
	w.expectError(ensure.ErrNotOwned)(trimmed.Ensure(w.ctx, old, ownedBy(guest), contribute))
	assert.Equal(w, "new", p.storedIn(w)["password"])
}
