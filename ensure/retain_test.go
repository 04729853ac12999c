package ensure_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rbackit/rbackit/ensure"
)

const retainedMark = "rbackit/retained"

func newRetainWorld(t *testing.T) (w *world, owner *corev1.ConfigMap, key *corev1.Secret) {
	t.Helper()
	return forRetaining(newWorld(t))
}

func forRetaining(w *world) (_ *world, owner *corev1.ConfigMap, key *corev1.Secret) {
	w.rbac = newEnsurer(w.withoutCache(), ensure.Manages(&corev1.Secret{}))
	return w, w.owner(w.ns, "owner"), labelled(secret(w.ns, "key", strs{"key": "only copy"}), strs{"app": w.ns})
}

// assertRetained checks that key is whole, and has nothing of its owner's left.
func (w *world) assertRetained(key *corev1.Secret) {
	w.Helper()
	live := stored(w, key)
	assert.Equal(w, key.StringData, dataOf(live))
	assert.Equal(w, key.Labels, live.Labels)
	assert.Equal(w, []string{retainedMark}, keysWith(live.Annotations, ""))
	assert.Empty(w, live.OwnerReferences)
}

func TestARetainedObjectOutlivesEveryReleaseAndIsAdoptedAgain(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]func(w *world, owner *corev1.ConfigMap, key *corev1.Secret){
		"pruning": func(w *world, owner *corev1.ConfigMap, _ *corev1.Secret) {
			assert.Equal(w, []string{"+annotation " + retainedMark, "-claim", "-record"}, changes(w.sync(w.rbac.For(owner))[0]))
		},
		"Finalize": func(w *world, owner *corev1.ConfigMap, _ *corev1.Secret) { w.deleteOwner(w.rbac, owner) },
		"EnsureAbsent": func(w *world, owner *corev1.ConfigMap, key *corev1.Secret) {
			w.expect(ensure.Patched)(w.rbac.EnsureAbsent(w.ctx, key, ensure.OwnedBy(owner)))
		},
		"the Collector": func(w *world, owner *corev1.ConfigMap, _ *corev1.Secret) {
			w.delete(edit(w, owner, func(o *corev1.ConfigMap) { o.Finalizers = nil }))
			w.awaitGarbageCollector()
			assert.Len(w, w.sweepTwice(w.collector(w.rbac.With(ensure.Reader(server.admin)))), 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, owner, key := forRetaining(newWorldOn(t, name == "the Collector"))
			w.sync(w.rbac.For(owner, ensure.Anchor(create(w, clusterRole(w.ns)))).Add(controlledBy(key, owner), ensure.Retain()))
			first := stored(w, key)
			require.Empty(t, first.OwnerReferences)
			require.Len(t, owner.Finalizers, 1)

			release(w, owner, key)
			w.assertRetained(key)

			next := w.owner(w.ns, "next")
			w.sync(w.rbac.For(next, ensure.WhenForeign(ensure.Adopt)).Add(secret(w.ns, key.Name, strs{"key": "new"}), ensure.Retain(), ensure.InitialData("key")))
			again := stored(w, key)
			assert.Equal(t, first.UID, again.UID)
			assert.Equal(t, first.Data, again.Data)
			assert.NotContains(t, again.Annotations, retainedMark)
			assert.Equal(t, w.ref(next), w.claims(key)[0].Owner)
		})
	}
}

func TestRetainCanBeSwitchedOnAndOffInPlace(t *testing.T) {
	w, owner, key := newRetainWorld(t)
	anchor := ensure.Anchor(create(w, clusterRole(w.ns)))
	for _, obj := range []*corev1.Secret{key, secret(w.namespace(), "far", strs{"key": "1"})} {
		for _, step := range []struct {
			opt        ensure.Option
			format     string
			references int
		}{{nil, "1", 1}, {ensure.Retain(), "2", 0}, {nil, "1", 1}} {
			w.sync(w.rbac.For(owner, anchor).Add(obj, step.opt))
			live := stored(w, obj)
			assert.Len(t, live.OwnerReferences, step.references)
			require.Len(t, live.Annotations, 2)
			for _, text := range live.Annotations {
				assert.Contains(t, text, `"format":`+step.format)
			}
			assert.Equal(t, ensure.Unchanged, w.sync(w.rbac.For(owner, anchor).Add(obj, step.opt))[0].Operation)
		}
		w.sync(w.rbac.For(owner))
		assert.False(t, w.exists(obj))
	}
}

func TestOtherCallsOnARetainedMemberLeaveItRetained(t *testing.T) {
	w, owner, key := newRetainWorld(t)
	w.sync(w.rbac.For(owner).Add(key, ensure.Retain()))
	owned := w.rbac.With(ensure.OwnedBy(owner), ensure.Anchor(create(w, clusterRole(w.ns))))
	w.expect(ensure.Unchanged)(owned.Ensure(w.ctx, key))
	w.expect(ensure.Unchanged)(owned.EnsureMetadata(w.ctx, key))
	w.sync(w.rbac.For(owner).Add(key, ensure.MetadataOnly()))
	w.sync(w.rbac.For(owner).Keep(key))
	w.finalize(w.rbac, owner)
	w.assertRetained(key)
}

func TestAMergeFunctionCannotTieARetainedObjectToItsOwner(t *testing.T) {
	w, owner, _ := newRetainWorld(t)
	desired := controlledBy(service(w.ns, nil), owner)
	copying := ensure.MergeWith(func(live, desired *corev1.Service) error {
		live.OwnerReferences = desired.OwnerReferences
		return nil
	})
	for _, operation := range []ensure.Operation{ensure.Created, ensure.Unchanged} {
		w.expect(operation)(w.rbac.Ensure(w.ctx, desired, ensure.OwnedBy(owner), ensure.Retain(), copying))
		assert.Empty(t, w.referencedBy(desired))
	}
}

func TestNothingDeletesARetainedObjectByTheWay(t *testing.T) {
	w, owner, key := newRetainWorld(t)
	w.sync(w.rbac.For(owner).Add(key, ensure.Retain()))
	w.sync(w.rbac.For(owner))

	w.sync(w.rbac.For(owner, ensure.AdoptMatching(labels.SelectorFromSet(key.Labels))))
	w.sync(w.rbac.For(owner).Add(secret(w.ns, key.Name, strs{"extra": "1"}), ensure.WhenForeign(ensure.Contribute)))
	w.sync(w.rbac.For(owner))
	w.assertRetained(key)

	edit(w, key, func(s *corev1.Secret) { s.OwnerReferences = controlledBy(key, owner).OwnerReferences })
	w.sync(w.rbac.For(owner, ensure.AdoptControlled(key)))
	assert.True(t, w.exists(key))
}

func TestACopyOfARetainedObjectIsNotMarked(t *testing.T) {
	w, owner, key := newRetainWorld(t)
	w.sync(w.rbac.For(owner).Add(key, ensure.Retain()))
	w.sync(w.rbac.For(owner))
	copied := with(stored(w, key), func(s *corev1.Secret) { s.Name = "copy" })
	assert.Empty(t, w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, copied)).Object().GetAnnotations())
}

func TestRetainAsADefaultCoversWhatItsSetPrunesButNoBindingAndNoOtherSet(t *testing.T) {
	w, owner, key := newRetainWorld(t)
	b, others := binding(w.ns, "x", "view", user("a")), account(w.ns, "other")
	leftover := labelled(secret(w.ns, "leftover", strs{"key": "old"}), strs{"app": "old"})
	create(w, controlledBy(leftover, owner))
	w.sync(w.rbac.For(owner).Add(key))
	w.sync(w.rbac.For(owner).Scope("other").Add(others))
	retaining := w.rbac.With(ensure.Retain())

	w.sync(retaining.For(owner, ensure.AdoptControlled(key)).Add(b))
	w.assertRetained(key)
	w.assertRetained(leftover)
	w.finalize(retaining, owner)
	assert.False(t, w.exists(b))
	assert.False(t, w.exists(others))
}

func TestADamagedClaimDoesNotCostARetainedObjectItsData(t *testing.T) {
	w, owner, key := newRetainWorld(t)
	w.sync(w.rbac.For(owner).Add(key, ensure.Retain()))
	damaged := edit(w, key, func(s *corev1.Secret) {
		claim := keysWith(s.Annotations, "owner.rbackit")[0]
		s.Annotations[claim] = strings.Replace(s.Annotations[claim], `,"retain":true`, "", 1)
	})
	_, err := w.syncOfOne(w.rbac.For(owner).Add(key, ensure.Retain()))
	assert.ErrorIs(t, err, ensure.ErrNotOwned)
	w.deleteOwner(w.rbac, owner)
	assert.Equal(t, damaged, stored(w, key))
}

func TestNobodyElseTakesAlongWhatARetainedObjectsOwnerHadRecorded(t *testing.T) {
	w, owner, key := newRetainWorld(t)
	guest, wider := w.owner(w.ns, "guest"), secret(w.ns, key.Name, strs{"key": "only copy", "extra": "1"})
	w.sync(w.rbac.For(owner).Add(key, ensure.Retain()))
	w.sync(w.rbac.For(guest).Add(wider, ensure.WhenForeign(ensure.Contribute)))
	w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, key, ensure.PruneStale()))
	w.sync(w.rbac.For(owner))

	_, err := w.syncOfOne(w.rbac.For(guest).Add(secret(w.ns, key.Name, strs{"key": "another"}), ensure.WhenForeign(ensure.Contribute)))
	assert.ErrorIs(t, err, ensure.ErrNotOwned)
	w.sync(w.rbac.For(guest))
	w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, secret(w.ns, key.Name, nil), ensure.PruneStale()))
	w.assertRetained(key)
}

func TestNothingIsBoundToARetainedObjectThatIsOnlyKept(t *testing.T) {
	w, owner, _ := newRetainWorld(t)
	r, a := role(w.ns, "x", rule("get", "secrets")), account(w.ns, "x")
	w.sync(w.rbac.For(owner, ensure.Retain()).Add(r, ensure.Retain()).Add(a))
	w.sync(w.rbac.For(owner))

	toRole, ofAccount := bindingOf(r, user("a")), binding(w.ns, "viewer", "view", robot(w.ns, "x"), user("b"))
	assert.ErrorIs(t, errorOf(w.rbac.For(owner).Keep(r).Keep(a).Add(toRole).Add(ofAccount).Sync(w.ctx)), ensure.ErrNotOwned)
	assert.False(t, w.exists(toRole))
	assert.Equal(t, []string{"b"}, w.boundBy(ofAccount))
}
