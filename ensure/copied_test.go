package ensure_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// copyOnto creates obj with the labels and annotations of original, as its controller would.
func (w *applyWorld) copyOnto(obj, original client.Object) {
	live := w.live(original)
	create(w.world, with(obj, func(o client.Object) {
		o.SetLabels(live.GetLabels())
		o.SetAnnotations(live.GetAnnotations())
		o.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(live, live.GroupVersionKind())})
	}))
}

func TestAClaimThatIsCopiedToAnotherKindOfTheSameNameIsVoid(t *testing.T) {
	t.Parallel()
	for _, age := range []string{"current", "older"} {
		t.Run(age, func(t *testing.T) {
			w := newApplyWorld(t)
			db := &unstructured.Unstructured{}
			db.SetGroupVersionKind(schema.GroupVersionKind{Group: "applied.example.com", Version: "v1", Kind: "Gadget"})
			db.SetNamespace(w.ns)
			db.SetName("db")
			db.SetFinalizers([]string{"example.com/hold"}) // or the garbage collector would take the Secret with it
			w.rbac = w.byDefault(ensure.Manages(db), ensure.Reader(server.admin))
			w.sync(w.rbac.For(w.parent).Add(db))
			if age == "older" {
				w.age(db)
			}
			theirs := secret(w.ns, "db", strs{"password": "theirs"})
			w.copyOnto(theirs, db)
			copied := stored(w.world, theirs)
			_, isHeld := ownership.HeldBy(copied, manager, w.ref(w.parent))
			assert.False(t, isHeld)

			w.sync(w.rbac.For(w.parent).Add(db))
			for _, release := range releases() {
				release(w.world, w.parent, theirs)
			}
			w.sync(ensure.New(w.uncached(), "successor", managesData(), ensure.Succeeds(ownership.Claim{Manager: manager})).For(w.parent))
			w.delete(w.parent)
			assert.Empty(t, w.sweepTwice(w.collector(w.rbac)))
			assert.Equal(t, copied, stored(w.world, theirs))
		})
	}
}

func TestARecordThatCameWithACopiedClaimRemovesNothing(t *testing.T) {
	w := newApplyWorld(t)
	rbac, original, theirs := w.byDefault(), configMap(w.ns, "db", strs{"password": "template"}), secret(w.ns, "db", strs{"password": "theirs"})
	w.sync(rbac.For(w.parent).Add(original))
	w.copyOnto(theirs, original)

	assert.ErrorIs(t, errorOf(rbac.For(w.parent).Add(original).Add(theirs).Sync(w.ctx)), ensure.ErrNotOwned)
	w.sync(rbac.For(w.parent).Add(original).Add(secret(w.ns, "db", strs{"ours": "1"}), ensure.WhenForeign(ensure.Contribute)))
	w.sync(rbac.For(w.parent).Add(original))
	assert.Equal(t, theirs.StringData, dataOf(stored(w.world, theirs)))
}

func TestARecordThatCameWithACopiedClaimRemovesNothingFromAnAppliedObject(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.fromYAML(serviceYAML(""), true)
	original := labelled(configMap(w.ns, desired.GetName(), nil), strs{"theirs": "too"})
	w.sync(w.byDefault().For(w.parent).Add(original))
	live := stored(w.world, original)
	w.catchUp(create(w.world, annotated(labelled(desired, live.Labels), live.Annotations)))

	w.sync(w.rbac.With(ensure.Manages(desired), ensure.WithoutFinalizer()).For(w.parent).Add(desired, ensure.WhenForeign(ensure.Adopt)))
	assert.Equal(t, strs{"theirs": "too"}, usersKeys(w.live(desired).GetLabels()))
	assert.Empty(t, keysWith(w.live(desired).GetAnnotations(), "record.rbackit"))
}

func TestAnOlderClaimStillCountsWhereItCannotBeACopyOrOnlyTakesAccessAway(t *testing.T) {
	w := newWorld(t)
	rbac, owner, namesake := w.byDefault(), w.owner(w.ns, "db"), create(w, account(w.ns, "db"))
	controlled := func(m *metav1.PartialObjectMetadata) {
		m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(namesake, corev1.SchemeGroupVersion.WithKind("ServiceAccount"))}
	}
	own, grant := secret(w.ns, "db", nil), binding(w.ns, "db", "view", user("alice"))
	w.sync(rbac.For(owner).Add(own).Add(grant))
	w.editMetadata(grant, controlled)
	w.age(own)
	w.age(grant)
	assert.Equal(t, []ensure.Operation{ensure.Deleted, ensure.Deleted}, operations(w.sync(rbac.For(owner))))

	w.editMetadata(create(w, own), controlled)
	w.sync(rbac.For(owner).Add(secret(w.ns, "db", strs{"ours": "1"}), ensure.WhenForeign(ensure.Contribute)))
	w.age(own)
	w.sync(rbac.For(owner))
	assert.Empty(t, stored(w, own).Data, "a contribution")
}

func TestAnOlderClaimIsNotRewrittenWhereThatWouldNotFit(t *testing.T) {
	w := newWorld(t)
	rbac, owner, b := w.byDefault(), w.owner(w.ns, "owner"), binding(w.ns, "full", "view", users("a", "b")...)
	w.sync(rbac.For(owner).Add(b, ensure.Shared()))
	w.age(b)
	edit(w, b, func(b *rbacv1.RoleBinding) {
		room := 256<<10 - len("filler")
		for key, value := range b.Annotations {
			room -= len(key) + len(value)
		}
		b.Annotations["filler"] = strings.Repeat("x", room)
	})

	w.expect(ensure.Unchanged)(w.syncOfOne(rbac.For(owner).Add(b, ensure.Shared())))
	w.expect(ensure.Patched)(w.syncOfOne(rbac.For(owner).Add(binding(w.ns, "full", "view", user("a")), ensure.Shared())))
	assert.Equal(t, []string{"a"}, w.boundBy(b))
}
