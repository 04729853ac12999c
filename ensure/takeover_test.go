package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
	"github.com/rbackit/rbackit/ownership"
)

// forEachPartialMember runs test with each way to have a member that Sync does not write whole.
func forEachPartialMember(t *testing.T, test func(t *testing.T, add func(*ensure.Set, client.Object))) {
	t.Parallel()
	for name, add := range map[string]func(*ensure.Set, client.Object){
		"kept":          func(s *ensure.Set, obj client.Object) { s.Keep(obj) },
		"metadata only": func(s *ensure.Set, obj client.Object) { s.Add(obj, ensure.MetadataOnly()) },
	} {
		t.Run(name, func(t *testing.T) { test(t, add) })
	}
}

func TestAMemberThatIsNotWrittenWholeOutlivesTheFormerOwner(t *testing.T) {
	forEachPartialMember(t, func(t *testing.T, add func(*ensure.Set, client.Object)) {
		w := newWorld(t)
		formerOwner, owner := w.owner(w.ns, "former"), w.owner(w.ns, "owner")
		rbac := newEnsurer(w.uncached(), managesData())
		members := []*corev1.Secret{secret(w.ns, "near", strs{"key": "1"}), secret(w.namespace(), "far", strs{"key": "2"}), secret(w.ns, "shared", strs{"key": "3"})}
		w.sync(rbac.For(formerOwner).Add(members[0]).Add(members[1]).Add(members[2], ensure.Shared()))
		sync := func() {
			set := rbac.For(owner, ensure.Succeeds(ownership.Claim{Owner: w.ref(formerOwner)}))
			for _, m := range members {
				add(set, secret(m.Namespace, m.Name, nil))
			}
			w.sync(set)
		}
		sync()
		assert.Equal(t, controlledBy(members[0], owner).OwnerReferences, stored(w, members[0]).OwnerReferences)
		w.log.Take()
		sync()
		assert.Empty(t, w.writes())

		w.deleteOwner(rbac, formerOwner)
		w.awaitGarbageCollector()
		for _, m := range members {
			assert.Equal(t, m.StringData, dataOf(stored(w, m)))
		}
		w.deleteOwner(rbac, owner)
		for _, m := range members {
			assert.False(t, w.exists(m))
		}
	})
}

func TestKeepingTakesOverOnlyWhatIsTheFormerOwners(t *testing.T) {
	w := newWorld(t)
	formerOwner, owner := w.owner(w.ns, "former"), w.owner(w.ns, "owner")
	controlled, strangers := create(w, controlledBy(role(w.ns, "controlled", rule("get", "pods")), formerOwner)), create(w, role(w.ns, "strangers"))
	w.sync(w.rbac.For(formerOwner).Scope("other").Add(role(w.ns, "other-scope")))
	w.sync(w.rbac.For(owner).Scope("old").Add(role(w.ns, "to-split")))
	otherScope, toSplit := stored(w, role(w.ns, "other-scope")), stored(w, role(w.ns, "to-split"))
	w.settle()
	rbac := w.rbac.With(ensure.Succeeds(ownership.Claim{Owner: w.ref(formerOwner)}), ensure.Succeeds(ownership.Claim{Scope: "old"}), ensure.WhenForeign(ensure.Adopt))
	keeping := func(opts ...ensure.Option) *ensure.Set {
		set := rbac.For(owner, opts...)
		return set.Keep(controlled).Keep(strangers).Keep(otherScope).Keep(toSplit).Keep(role(w.ns, "missing"))
	}

	assert.Equal(t, []ensure.Operation{ensure.Patched}, operations(w.sync(keeping(ensure.DryRun()))))
	w.log.Take()
	assert.Equal(t, []ensure.Operation{ensure.Patched}, operations(w.sync(keeping())))
	assert.Equal(t, []string{"patch"}, w.writes())
	assert.Equal(t, w.ref(owner), w.claims(controlled)[0].Owner)
	assert.Equal(t, []string{"owner"}, w.referencedBy(controlled))
	assert.Equal(t, controlled.Rules, stored(w, controlled).Rules)
}

func TestASyncFailsIfAKeptMemberStaysWithTheFormerOwner(t *testing.T) {
	w := newGrantWorld(t)
	formerOwner, owner, b := w.owner(w.ns, "former"), w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("a"))
	w.sync(w.rbac.For(formerOwner).Add(b))
	w.denyWrites(func(webhook.Request) bool { return true })
	assert.ErrorContains(t, errorOf(w.rbac.For(owner, ensure.Succeeds(ownership.Claim{Owner: w.ref(formerOwner)})).Keep(b).Sync(w.ctx)), "RoleBinding "+w.ns+"/x")
}

func TestAMemberThatIsNotWrittenWholeMovesToItsSuccessorsAnchor(t *testing.T) {
	forEachPartialMember(t, func(t *testing.T, add func(*ensure.Set, client.Object)) {
		w := newWorld(t)
		formerOwner, owner, sharer := create(w, clusterRole(w.ns+"-former")), w.owner(w.ns, "owner"), w.owner(w.ns, "sharer")
		oldAnchor, newAnchor := create(w, clusterRole(w.ns+"-old")), create(w, clusterRole(w.ns+"-new"))
		rbac, anchored, anchoredToFormer := newEnsurer(w.uncached()), role(w.ns, "a"), role(w.ns, "b")
		w.sync(rbac.For(formerOwner, ensure.Shared()).Add(anchored, ensure.Anchor(oldAnchor)).Add(anchoredToFormer, ensure.Anchor(formerOwner)))
		w.sync(rbac.For(sharer, ensure.Shared()).Add(anchored).Add(anchoredToFormer))

		set := rbac.For(owner, ensure.Succeeds(ownership.Claim{Owner: w.ref(formerOwner)}), ensure.Anchor(newAnchor))
		add(set, anchored)
		add(set, anchoredToFormer)
		w.sync(set)
		assert.Equal(t, []string{newAnchor.Name}, w.referencedBy(anchored))
		assert.Equal(t, []string{newAnchor.Name}, w.referencedBy(anchoredToFormer))
		w.sync(rbac.For(owner))
		assert.Empty(t, w.referencedBy(anchored))
		assert.Empty(t, w.referencedBy(anchoredToFormer))
	})
}

func TestLabellingWhatAFormerOwnerControlsMovesItsReferenceAndNeverDeletesIt(t *testing.T) {
	w := newWorld(t)
	formerOwner, owner := w.owner(w.ns, "former"), w.owner(w.ns, "owner")
	rbac := newEnsurer(w.uncached(), ensure.Succeeds(ownership.Claim{Owner: w.ref(formerOwner)}))
	unclaimed, held := create(w, controlledBy(role(w.ns, "unclaimed"), formerOwner)), role(w.ns, "held")
	w.sync(rbac.For(formerOwner).Scope("other").Add(held))

	w.sync(rbac.For(owner, ensure.MetadataOnly()).Add(labelled(role(w.ns, "unclaimed"), strs{"a": "b"})).Add(held))
	w.sync(rbac.For(owner))
	assert.Equal(t, controlledBy(unclaimed, owner).OwnerReferences, stored(w, unclaimed).OwnerReferences)
	assert.Equal(t, []string{"former"}, w.referencedBy(held))
}

func TestAKeptMemberIsRetainedIfEitherOwnerSaysSo(t *testing.T) {
	t.Parallel()
	for name, retains := range map[string]struct{ former, successor ensure.Option }{
		"the former": {former: ensure.Retain()}, "the successor": {successor: ensure.Retain()},
	} {
		t.Run(name, func(t *testing.T) {
			w, owner, key := newRetainWorld(t)
			formerOwner := w.owner(w.ns, "former")
			w.sync(w.rbac.For(formerOwner, retains.former).Add(key))
			w.sync(w.rbac.For(owner, ensure.Succeeds(ownership.Claim{Owner: w.ref(formerOwner)}), retains.successor).Keep(key))
			w.deleteOwner(w.rbac, owner)
			w.assertRetained(key)
		})
	}
}
