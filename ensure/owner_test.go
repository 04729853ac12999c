package ensure_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func (w *world) claims(obj client.Object) []ownership.Claim {
	w.Helper()
	claims, err := ownership.Claims(w.metadata(obj))
	require.NoError(w, err)
	return claims
}

func (w *world) ref(owner client.Object) ownership.Ref {
	ref, err := ownership.RefOf(owner, w.admin().Scheme())
	require.NoError(w, err)
	return ref
}

func controlledBy[T client.Object](obj T, owner *corev1.ConfigMap) T {
	return with(obj, func(o T) {
		o.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: ptr.To(true)}})
	})
}

// awaitGarbageCollector returns once the collector has dealt with a dependent that was orphaned after all else.
func (w *world) awaitGarbageCollector() {
	server.RequireControllers(w)
	owner := w.owner(w.ns, uniqueName("probe"))
	dependent := create(w, controlledBy(role(w.ns, owner.Name), owner))
	w.delete(owner)
	w.eventually("the garbage collector runs", func() bool { return !w.exists(dependent) })
}

func TestOwnedBySetsAnOwnerReferenceOnlyWhereOneIsLegal(t *testing.T) {
	w := newWorld(t)
	owner, clusterOwner, anchor, other := w.owner(w.ns, "owner"), create(w, clusterRole(uniqueName("owner"))), create(w, clusterRole(uniqueName("anchor"))), w.namespace()
	for _, test := range []struct {
		owner, desired, refersTo client.Object
		opts                     []ensure.Option
	}{
		{owner, role(w.ns, "near"), owner, []ensure.Option{ensure.Anchor(anchor)}},
		{owner, role(other, "far"), nil, nil},
		{owner, clusterRole(uniqueName("wide")), nil, nil},
		{owner, role(other, "anchored"), anchor, []ensure.Option{ensure.Anchor(anchor)}},
		{owner, role(w.ns, "shared"), nil, []ensure.Option{ensure.Shared()}},
		{clusterOwner, role(other, "of-cluster"), clusterOwner, nil},
	} {
		rbac := w.rbac.With(ownedBy(test.owner))
		w.expect(ensure.Created)(rbac.Ensure(w.ctx, test.desired, test.opts...))
		w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, test.desired, test.opts...))
		assert.Equal(t, w.ref(test.owner), w.claims(test.desired)[0].Owner)
		refs := w.metadata(test.desired).OwnerReferences
		if test.refersTo == nil {
			assert.Empty(t, refs)
			continue
		}
		require.Len(t, refs, 1)
		assert.Equal(t, test.refersTo.GetUID(), refs[0].UID)
		assert.Equal(t, test.refersTo == test.owner, ptr.Deref(refs[0].Controller, false))
	}

	w.awaitGarbageCollector()
	assert.True(t, w.exists(role(other, "far")))
	w.delete(anchor)
	w.eventually("the anchor takes its dependents along", func() bool { return !w.exists(role(other, "anchored")) })
}

func TestTwoOwnersOfOneNameAreRefusedUnlessTheyShare(t *testing.T) {
	w := newWorld(t)
	a, b := w.rbac.With(ownedBy(w.owner(w.ns, "x"))), w.rbac.With(ownedBy(w.owner(w.namespace(), "x")))
	ofA, ofB := clusterBinding(w.ns, "view", user("a")), clusterBinding(w.ns, "view", user("b"))
	w.expect(ensure.Created)(a.Ensure(w.ctx, ofA))
	for _, opt := range []ensure.Option{nil, ensure.Shared(), ensure.WhenForeign(ensure.Adopt)} {
		assert.ErrorContains(t, w.errorFrom(ensure.ErrNotOwned)(b.Ensure(w.ctx, ofB, opt)), "held by ConfigMap "+w.ns+"/x")
	}
	w.expect(ensure.Skipped)(b.EnsureAbsent(w.ctx, ofB))
	w.expect(ensure.Skipped)(b.RemoveSubjects(w.ctx, ofB, users("a")))
	w.expectError(ensure.ErrNotOwned)(w.rbac.EnsureAbsent(w.ctx, ofB))
	assert.Equal(t, []string{"create"}, w.writes())

	w.expect(ensure.Patched)(a.Ensure(w.ctx, ofA, ensure.Shared()))
	w.expect(ensure.Patched)(b.Ensure(w.ctx, ofB, ensure.Shared()))
	assert.Equal(t, []string{"a", "b"}, names(stored(w, ofA).Subjects))
	w.expectError(ensure.ErrNotOwned)(a.Ensure(w.ctx, ofA))
	w.expectError(ensure.ErrInvalid)(a.Ensure(w.ctx, ofA, ensure.Shared(), ensure.Exact()))
	w.expect(ensure.Unchanged)(a.With(ensure.Exact()).Ensure(w.ctx, ofA, ensure.Shared()))

	w.expect(ensure.Patched)(a.EnsureAbsent(w.ctx, ofA))
	assert.Equal(t, []string{"b"}, names(stored(w, ofA).Subjects))
	w.expect(ensure.Deleted)(b.EnsureAbsent(w.ctx, ofB))
}

func TestASharedServiceAccountStaysUntilBothOwnersAreGone(t *testing.T) {
	w := newWorld(t)
	a, b, shared := w.owner(w.ns, "a"), w.owner(w.ns, "b"), account(w.ns, "shared", "registry")
	create(w, controlledBy(shared, a))
	for _, owner := range []*corev1.ConfigMap{a, b} {
		w.sync(w.rbac.For(owner).Add(shared, ensure.Shared()))
	}
	assert.Empty(t, stored(w, shared).OwnerReferences)

	w.deleteOwner(w.rbac, a)
	w.awaitGarbageCollector()
	assert.Equal(t, shared.ImagePullSecrets, stored(w, shared).ImagePullSecrets)
	w.deleteOwner(w.rbac, b)
	assert.False(t, w.exists(shared))
}

// deleteOwner deletes owner, and reconciles it as an operator would.
func (w *world) deleteOwner(rbac *ensure.Ensurer, owner *corev1.ConfigMap) {
	w.Helper()
	w.delete(owner)
	w.sync(rbac.For(stored(w, owner)).Add(role(w.ns, "never-made")))
	require.False(w, w.exists(owner), "the finalizer is gone")
}

func TestAUsersOwnObjectIsNeitherChangedNorDeleted(t *testing.T) {
	w := newWorld(t)
	owner, theirs := w.owner(w.ns, "owner"), create(w, binding(w.ns, "x", "view", user("theirs")))
	w.settle()
	desired := binding(w.ns, "x", "edit", user("ours"))
	rbac := w.rbac.With(ensure.Recreate(), ensure.Exact())

	results, err := rbac.For(owner).Add(desired).Sync(w.ctx)
	assert.ErrorIs(t, err, ensure.ErrNotOwned)
	assert.Equal(t, []ensure.Operation{ensure.Failed}, operations(results))
	assert.ErrorIs(t, w.sync(rbac.For(owner, ensure.WhenForeign(ensure.Skip)).Add(desired))[0].Err, ensure.ErrNotOwned)
	assert.Empty(t, w.sync(rbac.For(owner)))
	assert.Empty(t, w.verbs())
	w.finalize(rbac, owner)
	assert.Equal(t, theirs, stored(w, theirs))
}

func TestAdoptTakesOnlyWhatNobodyElseControls(t *testing.T) {
	w := newWorld(t)
	rbac := w.rbac.With(ownedBy(w.owner(w.ns, "owner")), ensure.WhenForeign(ensure.Adopt))
	free, taken := create(w, role(w.ns, "free")), create(w, controlledBy(role(w.ns, "taken"), w.owner(w.ns, "other")))
	assert.ErrorContains(t, w.errorFrom(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, taken)), "controlled by ConfigMap other")
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, free))
	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, free))

	terminating := create(w, held(binding(w.ns, "x", "view", user("theirs"))))
	w.delete(terminating)
	w.settle()
	w.expectError(ensure.ErrTerminating)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view"), ensure.Exact()))
	assert.Empty(t, w.writes(), "what could not be adopted is not trimmed")
}

func TestAContributionIsUndoneExactly(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	a := create(w, labelled(account(w.ns, "x", "theirs"), strs{"theirs": "1"}))
	b, m := create(w, binding(w.ns, "x", "view", user("theirs"))), create(w, configMap(w.ns, "x", nil))
	rbac := w.rbac.With(ensure.Manages(&corev1.ConfigMap{}), ensure.WhenForeign(ensure.Contribute), ensure.Exact(), ensure.Anchor(stored(w, clusterRole("view"))))
	for _, value := range []string{"1", "2"} {
		w.sync(rbac.For(owner).
			Add(labelled(account(w.ns, "x", "theirs", "ours"), strs{"theirs": "1", "ours": value})).
			Add(binding(w.ns, "x", "view", user("ours"))).
			Add(configMap(w.ns, "x", strs{"ours": value})))
	}
	assert.Equal(t, []string{"theirs", "ours"}, names(stored(w, b).Subjects))
	assert.Equal(t, strs{"ours": "2"}, stored(w, m).Data)
	assert.Empty(t, stored(w, a).OwnerReferences)
	assert.Equal(t, ownership.Contributor, w.claims(a)[0].Mode)

	w.deleteOwner(rbac, owner)
	for before, after := range map[client.Object]client.Object{a: stored(w, a), b: stored(w, b), m: stored(w, m)} {
		after.SetResourceVersion(before.GetResourceVersion())
		after.SetManagedFields(before.GetManagedFields())
		assert.Equal(t, before, after)
	}
}

func TestAContributionChangesNothingThatItCouldNotUndo(t *testing.T) {
	w := newWorld(t)
	rbac := w.rbac.With(ownedBy(w.owner(w.ns, "owner")), contributing())
	b := create(w, labelled(binding(w.ns, "x", "view", user("theirs")), strs{"theirs": "1"}))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, binding(w.ns, "x", "view", user("ours"))))
	w.settle()

	w.expectError(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, labelled(b, strs{"theirs": "2"})))
	w.expectError(ensure.ErrNotOwned)(rbac.RemoveSubjects(w.ctx, b, users("theirs")))
	assert.Empty(t, w.writes())
	w.expect(ensure.Patched)(rbac.RemoveSubjects(w.ctx, b, users("ours")))
}

func TestAContributorIsReleasedFromDataThatHasSinceBeenSealed(t *testing.T) {
	w := newWorld(t)
	rbac, m := newEnsurer(w.uncached(), ownedBy(w.owner(w.ns, "owner"))), create(w, configMap(w.ns, "x", nil))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, configMap(w.ns, "x", strs{"ours": "1"}), ensure.WhenForeign(ensure.Contribute)))
	edit(w, m, func(m *corev1.ConfigMap) { m.Immutable = ptr.To(true) })
	w.expect(ensure.Patched)(rbac.EnsureAbsent(w.ctx, m))
	assert.Empty(t, stored(w, m).Annotations)
}

func TestEnsureMetadataKeepsAClaimOrContributes(t *testing.T) {
	w := newWorld(t)
	owner, ours, theirs := w.owner(w.ns, "owner"), role(w.ns, "ours"), create(w, role(w.ns, "theirs"))
	w.sync(w.rbac.For(owner).Scope("s").Add(ours, ensure.Shared()))
	for _, obj := range []*rbacv1.Role{ours, theirs} {
		w.expect(ensure.Patched)(w.rbac.EnsureMetadata(w.ctx, labelled(obj, strs{"a": "1"}), ownedBy(owner)))
	}
	assert.Equal(t, []ownership.Claim{{Owner: w.ref(owner), Manager: manager, Scope: "s", Mode: ownership.Shared}}, w.claims(ours))
	assert.Equal(t, []ownership.Claim{{Owner: w.ref(owner), Manager: manager, Mode: ownership.Contributor}}, w.claims(theirs))
	w.finalize(w.rbac, owner)
	assert.Empty(t, stored(w, theirs).Labels)
}

func TestARestoredOwnerHoldsItsDependentsAgain(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	near, far := role(w.ns, "x"), role(w.namespace(), "x")
	w.sync(w.rbac.For(owner, ensure.WithoutFinalizer()).Add(near).Add(far))
	// A restore tool drops references, whose UIDs would be wrong.
	edit(w, near, func(r *rbacv1.Role) { r.OwnerReferences = nil })
	w.delete(owner)
	restored := w.owner(w.ns, "owner")
	w.settle()

	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Patched}, operations(w.sync(w.rbac.For(restored).Add(near).Add(far))))
	assert.Equal(t, restored.UID, w.claims(far)[0].Owner.UID)
	assert.Equal(t, restored.UID, stored(w, near).OwnerReferences[0].UID)
}

func TestAReferenceToAnEarlierUIDIsRefreshed(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	r := create(w, held(controlledBy(role(w.ns, "x"), owner)))
	owner.UID = "restored"
	result := w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, r, ownedBy(owner)))
	require.Len(t, result.Object().GetOwnerReferences(), 1)
	assert.Equal(t, owner.UID, result.Object().GetOwnerReferences()[0].UID)
}

func TestAnOwnerWithTheLongestNameWorks(t *testing.T) {
	w := newWorld(t)
	owner, r := w.owner(w.ns, strings.Repeat("x", 253)), clusterRole(w.ns+strings.Repeat(":", 1000))
	w.sync(w.rbac.For(owner).Scope(strings.Repeat("scope / ", 50)).Add(r))
	var list rbacv1.ClusterRoleList
	require.NoError(t, server.admin.List(w.ctx, &list, client.MatchingLabelsSelector{Selector: ownership.Selector(manager, w.ref(owner))}))
	assert.Len(t, list.Items, 1)
	w.deleteOwner(w.rbac, owner)
	assert.False(t, w.exists(r))
}

func TestACopyOfAnOwnedObjectInheritsNoClaimOrRecord(t *testing.T) {
	w := newWorld(t)
	first, second := w.owner(w.ns, "first"), w.owner(w.ns, "second")
	source := w.sync(w.rbac.For(first).Add(binding(w.ns, "source", "view", user("a"))))[0].Object()
	whole := with(source, func(o client.Object) { o.SetName("whole") })
	metadataOnly := annotated(labelled(binding(w.ns, "metadata", "view", user("a")), source.GetLabels()), source.GetAnnotations())
	for _, result := range w.sync(w.rbac.For(second).Add(whole).Add(metadataOnly)) {
		made := result.Object()
		assert.Len(t, made.GetAnnotations(), 2, "its own claim and record")
		assert.Len(t, made.GetLabels(), 2)
		assert.Equal(t, "second", w.claims(made)[0].Owner.Name)
		assert.Equal(t, "second", made.GetOwnerReferences()[0].Name)
	}
}

func TestRunningOutOfRoomForClaimsIsErrTooLarge(t *testing.T) {
	w := newWorld(t)
	desired, fits := clusterBinding(w.ns, "view"), 0
	// Names of 20 characters, and one subject for each owner, as docs/ownership.md has it.
	desired.Name = fmt.Sprintf("%020s", w.ns)
	sharer := func(i int) (*ensure.Ensurer, *rbacv1.ClusterRoleBinding) {
		name := fmt.Sprintf("%020d", i)
		owner := configMap(name, name, nil)
		owner.UID = "01234567-89ab-cdef-0123-456789abcdef"
		return w.rbac.With(ownedBy(owner), ensure.Shared()), clusterBinding(desired.Name, "view", robot(name, name))
	}
	for _, err := range atOnce(560, func(i int) error { rbac, b := sharer(i); return errorOf(rbac.Ensure(w.ctx, b)) }) {
		if err == nil {
			fits++
		} else {
			assert.ErrorIs(t, err, ensure.ErrTooLarge)
		}
	}
	assert.Equal(t, 543, fits)
	assert.Len(t, stored(w, desired).Subjects, fits)
	w.delete(desired)
}
