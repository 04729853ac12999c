package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

func TestPruneStaleRemovesItsOwnMetadataAndKeepsOthers(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		rbac := w.rbac.With(ensure.PruneStale())
		create(w, annotated(desired, strs{"theirs": "1"}))
		w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(annotated(desired, strs{"eks.amazonaws.com/role-arn": "arn"}), strs{"tier": "1"})))
		w.labelAsTeam(desired)
		w.settle()

		result := w.expect(ensure.Patched)(rbac.Ensure(w.ctx, desired))
		assert.Equal(w, []string{"patch"}, w.verbs(), "the record is written with the change")
		assert.Equal(w, []string{"-label tier", "-annotation eks.amazonaws.com/role-arn", "-record"}, changes(result))
		assert.Equal(w, strs{"theirs": "1"}, w.metadata(desired).Annotations)
		assert.Equal(w, strs{"team": "a"}, w.metadata(desired).Labels)
	})
}

func TestPruneStaleRemovesOnlyTheEntriesThatItAdded(t *testing.T) {
	w := newWorld(t)
	rbac := w.rbac.With(ensure.PruneStale())
	mounting := func(a *corev1.ServiceAccount) *corev1.ServiceAccount {
		for _, ref := range a.ImagePullSecrets {
			a.Secrets = append(a.Secrets, corev1.ObjectReference{Name: ref.Name})
		}
		return a
	}
	b := create(w, binding(w.ns, "x", "view", user("theirs")))
	a := create(w, mounting(account(w.ns, "x", "theirs")))
	m := create(w, configMap(w.ns, "x", strs{"theirs": "1", "changed": "1"}))
	s := create(w, secret(w.ns, "x", strs{"theirs": "1"}))
	for _, desired := range []client.Object{
		binding(w.ns, "x", "view", users("theirs", "ours")...), mounting(account(w.ns, "x", "theirs", "ours")),
		configMap(w.ns, "x", strs{"theirs": "1", "changed": "2", "ours": "1"}), secret(w.ns, "x", strs{"theirs": "1", "ours": "1"}),
		binding(w.ns, "x", "view"), account(w.ns, "x"), configMap(w.ns, "x", nil), secret(w.ns, "x", nil),
	} {
		w.expect(ensure.Patched)(rbac.Ensure(w.ctx, desired))
		w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, desired))
	}
	assert.Equal(t, b.Subjects, stored(w, b).Subjects)
	assert.Equal(t, a.ImagePullSecrets, stored(w, a).ImagePullSecrets)
	assert.Equal(t, a.Secrets, stored(w, a).Secrets)
	assert.Equal(t, strs{"theirs": "1"}, stored(w, m).Data)
	assert.Equal(t, s.Data, stored(w, s).Data)
}

func TestAnEntryGoesWithTheLastRecordThatListsIt(t *testing.T) {
	w := newWorld(t)
	live := w.uncached()
	one, two := newUnbounded(live, "one", ensure.PruneStale()), newUnbounded(live, "two", ensure.PruneStale())
	both, neither := binding(w.ns, "x", "view", user("alice")), binding(w.ns, "x", "view")
	w.expect(ensure.Created)(one.Ensure(w.ctx, both))
	w.expect(ensure.Patched)(two.Ensure(w.ctx, both))
	w.expect(ensure.Patched)(one.Ensure(w.ctx, neither))
	assert.Equal(t, []string{"alice"}, names(stored(w, both).Subjects))
	w.expect(ensure.Patched)(two.Ensure(w.ctx, neither))
	assert.Empty(t, stored(w, both).Subjects)
}

func TestAnotherOrderDoesNotRewriteTheRecord(t *testing.T) {
	w := newWorld(t)
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, binding(w.ns, "x", "view", users("a", "b")...), ensure.PruneStale()))
	w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, binding(w.ns, "x", "view", users("b", "a", "b")...), ensure.PruneStale()))
}

func TestARemovedSubjectLeavesTheRecord(t *testing.T) {
	w := newWorld(t)
	b := binding(w.ns, "x", "view", user("alice"))
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, b, ensure.PruneStale()))
	w.expect(ensure.Patched)(w.rbac.RemoveSubjects(w.ctx, b, users("alice")))
	edit(w, b, func(b *rbacv1.RoleBinding) { b.Subjects = users("alice") })
	w.settle()
	w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, binding(w.ns, "x", "view"), ensure.PruneStale()))
}

func TestARecordThatCannotBeTrustedRemovesNothing(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]func(ns string) string{
		"damaged": func(ns string) string {
			return `{"format":1,"namespace":"` + ns + `","name":"x","subjects":["user:alice"`
		},
		"mistyped": func(ns string) string {
			return `{"format":1,"namespace":"` + ns + `","name":"x","subjects":["user:alice"],"data":7}`
		},
		"copied": func(ns string) string {
			return `{"format":1,"namespace":"` + ns + `","name":"y","subjects":["user:alice"]}`
		},
		"newer": func(ns string) string {
			return `{"format":3,"namespace":"` + ns + `","name":"x","subjects":["user:alice"]}`
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "damaged")
			b, rbac := binding(w.ns, "x", "view", user("alice")), newEnsurer(w.withoutCache(), ensure.PruneStale())
			w.expect(ensure.Created)(rbac.Ensure(w.ctx, b))
			key := keysWith(stored(w, b).Annotations, "record.")[0]
			edit(w, b, func(b *rbacv1.RoleBinding) { b.Annotations[key] = text(w.ns) })

			w.expect(ensure.Patched)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view", user("bob"))))
			w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view", user("bob"))))
			assert.Equal(t, []string{"alice", "bob"}, names(stored(w, b).Subjects))
			assert.Equal(t, name == "newer", stored(w, b).Annotations[key] == text(w.ns), "only a newer record is kept")
		})
	}
}

func TestWithoutRemovesKeysWhoeverSetThem(t *testing.T) {
	w := newWorld(t)
	live := create(w, annotated(labelled(role(w.ns, "x"), strs{"a/old": "1"}), strs{"old": "1", "kept": "1"}))
	opts := []ensure.Option{ensure.WithoutLabels("a/old", "absent"), ensure.WithoutAnnotations("old")}
	w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, live, opts...))
	w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, live, opts...))
	assert.Empty(t, stored(w, live).Labels)
	assert.Equal(t, strs{"kept": "1"}, stored(w, live).Annotations)
}

func TestEnsureMetadataPrunesNothingButMetadata(t *testing.T) {
	w := newWorld(t)
	b, rbac := labelled(binding(w.ns, "x", "view", user("alice")), strs{"old": "1"}), w.rbac.With(ensure.PruneStale(), ensure.Exact())
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, b))
	w.expect(ensure.Patched)(rbac.EnsureMetadata(w.ctx, labelled(binding(w.ns, "x", "edit", user("bob")), strs{"new": "1"})))
	assert.Equal(t, strs{"new": "1"}, stored(w, b).Labels)
	assert.Equal(t, []string{"alice"}, names(stored(w, b).Subjects))

	w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, binding(w.ns, "x", "view"), ensure.PruneStale()))
	assert.Empty(t, stored(w, b).Subjects, "the subject stayed in the record")
}

func TestEnsureMetadataTakesAnyKindInAnyForm(t *testing.T) {
	w := newWorld(t)
	ns := &corev1.Namespace{ObjectMeta: named("", w.ns)}
	s := create(w, secret(w.ns, "x", strs{"k": "v"}))
	partial := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: named(w.ns, "x")}
	for _, desired := range []client.Object{ns, w.loose(ns), w.metadata(ns), partial} {
		key := uniqueName("key")
		w.expect(ensure.Patched)(w.rbac.EnsureMetadata(w.ctx, labelled(desired, strs{key: "1"})))
		w.expect(ensure.Unchanged)(w.rbac.EnsureMetadata(w.ctx, labelled(desired, strs{key: "1"})))
		assert.Contains(t, w.metadata(desired).Labels, key)
	}
	assert.Equal(t, s.Data, stored(w, s).Data)
}
