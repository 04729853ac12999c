package ensure_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func TestAClaimThatCannotBeTrustedLeadsToNoDeletion(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(text string) string{
		"truncated":    func(text string) string { return text[:20] },
		"empty":        func(string) string { return "" },
		"newer":        func(text string) string { return strings.Replace(text, `"format":1`, `"format":3`, 1) },
		"unknown mode": func(text string) string { return strings.Replace(text, "Exclusive", "Supreme", 1) },
		"rekeyed":      func(text string) string { return strings.Replace(text, manager, "other", 1) },
		"copied":       func(text string) string { return strings.Replace(text, `"name":"x"`, `"name":"y"`, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "newer")
			owner, b, rbac := w.owner(w.ns, "owner"), binding(w.namespace(), "x", "view"), newEnsurer(w.withoutCache(), ensure.Reader(w.admin()))
			w.sync(rbac.For(owner).Add(b))
			key := keysWith(stored(w, b).Annotations, "owner.")[0]
			edit(w, b, func(b *rbacv1.RoleBinding) { b.Annotations[key] = spoil(b.Annotations[key]) })
			spoilt := stored(w, b)

			assert.ErrorIs(t, errorOf(rbac.For(owner).Add(b).Sync(w.ctx)), ensure.ErrNotOwned)
			w.sync(rbac.For(owner))
			w.deleteOwner(rbac, owner)
			assert.Empty(t, w.sweepTwice(w.collector(rbac)))
			assert.Equal(t, spoilt, stored(w, b))
		})
	}
}

func TestAnUnreadableClaimPreventsTheDeleteOnly(t *testing.T) {
	w := newWorld(t)
	owner, b, rbac := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("ours")), newEnsurer(w.uncached())
	w.sync(rbac.For(owner).Add(b))
	edit(w, b, func(b *rbacv1.RoleBinding) {
		b.Annotations["owner.rbackit/future"], b.Annotations["record.rbackit/future"] = `{"format":3}`, "?"
		b.Subjects = append(b.Subjects, user("theirs"))
	})
	assert.Equal(t, []ensure.Operation{ensure.Patched}, operations(w.sync(rbac.For(owner))))
	live := stored(w, b)
	assert.Equal(t, strs{"owner.rbackit/future": `{"format":3}`, "record.rbackit/future": "?"}, live.Annotations)
	assert.Equal(t, []string{"theirs"}, names(live.Subjects))
	assert.Empty(t, live.OwnerReferences)
	w.expectError(ensure.ErrNotOwned)(rbac.EnsureAbsent(w.ctx, b))
	w.expectError(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, b, ownedBy(owner), ensure.WhenForeign(ensure.Adopt)))
}

func TestAnOwnerWhoseOwnClaimIsUnreadableStillRevokesItsGrant(t *testing.T) {
	w := newWorld(t)
	owner, b, rbac := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("ours")), newEnsurer(w.uncached())
	w.sync(rbac.For(owner).Add(b))
	key := keysWith(stored(w, b).Annotations, "owner.")[0]
	edit(w, b, func(b *rbacv1.RoleBinding) { b.Annotations[key] = `{"format":3}` })
	w.finalize(rbac, owner)
	assert.Equal(t, strs{key: `{"format":3}`}, stored(w, b).Annotations)
	assert.Empty(t, stored(w, b).Subjects)
	assert.Empty(t, stored(w, b).OwnerReferences)
}

func TestAClaimThatTrustRejectsLeadsToNoWriteAndKeepsNothingAlive(t *testing.T) {
	w := newWorld(t)
	owner, outside := w.owner(w.ns, "owner"), w.namespace()
	rbac := newEnsurer(w.uncached(), ensure.Trust(func(owner ownership.Ref, dependent client.Object) bool {
		return owner.Namespace == dependent.GetNamespace()
	}))
	victim := role(outside, "victim")
	require.NoError(t, ownership.Set(victim, ownership.Claim{Owner: w.ref(owner), Manager: manager, Scope: ownership.DefaultScope}))
	create(w, victim)

	assert.Empty(t, w.sync(rbac.For(owner)))
	w.finalize(rbac, owner)
	w.expect(ensure.Skipped)(rbac.EnsureAbsent(w.ctx, victim, ownedBy(owner)))
	w.expectError(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, role(outside, "victim", rule("*", "*")), ownedBy(owner)))
	w.expectError(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, role(outside, "new"), ownedBy(owner)))
	assert.Empty(t, w.writes())

	// A forged sharer holds on to neither the subject nor the binding.
	b := binding(w.ns, "x", "view", user("alice"))
	w.sync(rbac.For(owner).Add(b, ensure.Shared()))
	w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, b, ownedBy(w.owner(outside, "forger")), ensure.Shared()))
	w.sync(rbac.For(owner).Add(binding(w.ns, "x", "view"), ensure.Shared()))
	assert.Empty(t, stored(w, b).Subjects)
	w.deleteOwner(rbac, owner)
	assert.False(t, w.exists(b))
}

func TestAForgedRecordCannotRemoveClaims(t *testing.T) {
	w := newWorld(t)
	r, rbac := labelled(role(w.ns, "x"), strs{"a": "1"}), newEnsurer(w.uncached(), ownedBy(w.owner(w.ns, "owner")), ensure.Shared())
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, r))
	own := keysWith(stored(w, r).Annotations, "record.")[0]
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, r, ownedBy(w.owner(w.ns, "other"))))
	edit(w, r, func(r *rbacv1.Role) {
		claims := `"` + strings.Join(keysWith(r.Annotations, "owner."), `","`) + `"`
		r.Annotations[own] = strings.Replace(r.Annotations[own], `"labels"`, `"annotations":[`+claims+`],"labels"`, 1)
	})
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, r))
	assert.Len(t, w.claims(r), 2)
}

func TestAnUnreadableClaimDoesNotCostAnotherManagerItsReference(t *testing.T) {
	w := newWorld(t)
	owner, r := w.owner(w.ns, "owner"), role(w.ns, "x")
	other := newUnbounded(w.uncached(), "other", managesRBAC())
	w.sync(w.rbac.For(owner).Add(r))
	w.sync(other.For(owner).Add(r, ensure.WhenForeign(ensure.Contribute)))
	edit(w, r, func(r *rbacv1.Role) {
		for key, text := range r.Annotations {
			r.Annotations[key] = strings.Replace(text, "Contributor", "Damaged", 1)
		}
	})
	w.finalize(other, owner)
	assert.Len(t, stored(w, r).OwnerReferences, 1)
}

func TestALabelAloneDoesNotMoveAnObjectToAnotherScope(t *testing.T) {
	w := newWorld(t)
	owner, rbac := w.owner(w.ns, "owner"), newEnsurer(w.uncached())
	labels := w.sync(rbac.For(owner).Scope("a").Add(role(w.ns, "a")))[0].Object().GetLabels()
	w.sync(rbac.For(owner).Scope("b").Add(role(w.ns, "b")))
	edit(w, role(w.ns, "b"), func(r *rbacv1.Role) { r.Labels = labels })
	assert.Len(t, w.sync(rbac.For(owner).Scope("a")), 1)
	assert.True(t, w.exists(role(w.ns, "b")))
}
