package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func managesData() ensure.Option { return ensure.Manages(&corev1.Secret{}, &corev1.ConfigMap{}) }

func tokenSecretOf(a *corev1.ServiceAccount) *corev1.Secret {
	token := annotated(secret(a.Namespace, a.Name+"-token", nil), strs{corev1.ServiceAccountNameKey: a.Name})
	token.Type = corev1.SecretTypeServiceAccountToken
	return token
}

func TestIdenticalDuplicatesAreWrittenOnceAndEachGetsAResult(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		set := newEnsurer(w.uncached(), managesData()).For(w.owner(w.ns, "owner"), ensure.WithoutFinalizer())
		results := w.sync(set.Add(desired).Keep(role(w.ns, "kept")).Add(desired).Keep(role(w.ns, "kept")))
		require.Len(w, results, 2)
		assert.Equal(w, ensure.Created, results[0].Operation)
		assert.Equal(w, client.ObjectKeyFromObject(desired), results[1].Key)
		assert.NoError(w, results[1].Err)
		assert.Equal(w, []string{"create"}, w.writes())
	})
}

func TestADuplicateDoesNotHoldUpARevocation(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		second string
		option ensure.Option
		fails  bool
	}{
		"identical":     {second: "a"},
		"other content": {second: "b", fails: true},
		"other options": {second: "a", option: ensure.Shared(), fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorldOn(t, name == "other content")
			owner, twice := w.owner(w.ns, "owner"), binding(w.ns, "twice", "view", user("a"))
			w.sync(w.rbac.For(owner).Add(binding(w.ns, "twice", "view", user("old"))).
				Add(binding(w.ns, "x", w.ns, users("kept", "dropped")...)).Add(role(w.ns, "unwanted")))
			w.awaitGrant("dropped", true)

			results, err := w.rbac.For(owner).Add(twice).Add(binding(w.ns, "twice", "view", user(test.second)), test.option).
				Add(binding(w.ns, "x", w.ns, user("kept"))).Sync(w.ctx)
			require.Len(t, results, 4, "%v", err)
			require.Equal(t, []ensure.Operation{ensure.Patched, ensure.Deleted}, operations(results[2:]))
			w.awaitGrant("dropped", false)
			if !test.fails {
				assert.NoError(t, err)
				assert.Equal(t, []string{"a"}, w.boundBy(twice))
				return
			}
			assert.ErrorIs(t, err, ensure.ErrInvalid)
			for _, result := range results[:2] {
				w.expectError(ensure.ErrInvalid)(result, result.Err)
			}
			assert.Equal(t, []string{"old"}, w.boundBy(twice))
		})
	}
}

func TestAMemberThatIsBothAddedAndKeptIsLeftAsItIs(t *testing.T) {
	w := newWorld(t)
	owner, changed := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("new"))
	w.sync(w.rbac.For(owner).Add(binding(w.ns, "x", "view", user("old"))))
	w.settle()

	for _, set := range []*ensure.Set{w.rbac.For(owner).Add(changed).Keep(changed), w.rbac.For(owner).Keep(changed).Add(changed)} {
		results, err := set.Sync(w.ctx)
		require.Len(t, results, 1)
		assert.ErrorContains(t, w.errorFrom(ensure.ErrInvalid)(results[0], results[0].Err), "twice")
		assert.ErrorIs(t, err, ensure.ErrInvalid)
		assert.Empty(t, w.writes())
	}
}

func TestAnOwnerThatIsAmongItsOwnCopiesIsNeverPruned(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		opts []ensure.Option
		want ensure.Operation
	}{
		"Refuse":       {nil, ensure.Failed},
		"Adopt":        {[]ensure.Option{ensure.WhenForeign(ensure.Adopt)}, ensure.Failed},
		"Shared":       {[]ensure.Option{ensure.WhenForeign(ensure.Adopt), ensure.Shared()}, ensure.Failed},
		"Skip":         {[]ensure.Option{ensure.WhenForeign(ensure.Skip)}, ensure.Skipped},
		"Contribute":   {[]ensure.Option{ensure.WhenForeign(ensure.Contribute)}, ensure.Patched},
		"MetadataOnly": {[]ensure.Option{ensure.WhenForeign(ensure.Adopt), ensure.MetadataOnly()}, ensure.Patched},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "Contribute")
			rbac, data := newEnsurer(w.withoutCache(), managesData()), strs{"password": "1"}
			source := create(w, secret(w.ns, "source", data))

			results, _ := rbac.For(source).Add(labelled(secret(w.ns, "source", data), strs{"copied": "true"}), test.opts...).
				Add(secret(w.ns, "copy", data)).Sync(w.ctx)
			require.Equal(t, []ensure.Operation{test.want, ensure.Created}, operations(results))
			if test.want == ensure.Failed {
				assert.ErrorIs(t, results[0].Err, ensure.ErrInvalid)
			}
			assert.Empty(t, stored(w, source).OwnerReferences)

			w.sync(rbac.For(stored(w, source)))
			left := stored(w, source)
			assert.Nil(t, left.DeletionTimestamp)
			assert.Equal(t, "1", string(left.Data["password"]))
			assert.Empty(t, left.Labels)
		})
	}
}

func TestAClaimOnTheOwnerItselfIsReleasedWithoutDeletingIt(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]func(w *world, rbac *ensure.Ensurer, owner client.Object) error{
		"Sync": func(w *world, rbac *ensure.Ensurer, owner client.Object) error {
			return errorOf(rbac.For(owner).Sync(w.ctx))
		},
		"Finalize": func(w *world, rbac *ensure.Ensurer, owner client.Object) error {
			return errorOf(rbac.Finalize(w.ctx, owner))
		},
		"EnsureAbsent": func(w *world, rbac *ensure.Ensurer, owner client.Object) error {
			return errorOf(rbac.EnsureAbsent(w.ctx, owner, ensure.OwnedBy(owner)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "Sync")
			owner := edit(w, create(w, configMap(w.ns, "owner", strs{"k": "v"})), func(m *corev1.ConfigMap) {
				require.NoError(t, ownership.Set(m, ownership.Claim{Owner: w.ref(m), Manager: manager, Scope: ownership.DefaultScope}))
			})
			require.NoError(t, release(w, newEnsurer(w.withoutCache(), managesData()), owner))
			require.True(t, w.exists(owner))
			assert.Equal(t, strs{"k": "v"}, stored(w, owner).Data)
			assert.Empty(t, w.claims(owner))
		})
	}
}

// forEachUnusableMember runs test with each way in which a role or ServiceAccount can be unfit for a binding. add puts
// one in a Set in that way, and the binding is to report operation and cause.
func forEachUnusableMember(t *testing.T, test func(w *world, add func(*ensure.Set, client.Object), operation ensure.Operation, cause error)) {
	t.Parallel()
	for name, way := range map[string]struct {
		add       func(w *world, set *ensure.Set, obj client.Object)
		operation ensure.Operation
		cause     error
	}{
		"invalid": {func(_ *world, set *ensure.Set, obj client.Object) { set.Add(labelled(obj, strs{"": ""})) }, ensure.Failed, ensure.ErrInvalid},
		"differing duplicates": {func(_ *world, set *ensure.Set, obj client.Object) {
			set.Add(obj).Add(labelled(obj, strs{"a": "1"}))
		}, ensure.Failed, ensure.ErrInvalid},
		"foreign": {func(w *world, set *ensure.Set, obj client.Object) { set.Add(create(w, obj)) }, ensure.Failed, ensure.ErrNotOwned},
		"foreign and skipped": {func(w *world, set *ensure.Set, obj client.Object) {
			set.Add(create(w, obj), ensure.WhenForeign(ensure.Skip))
		}, ensure.Skipped, ensure.ErrNotOwned},
		"foreign and kept": {func(w *world, set *ensure.Set, obj client.Object) { set.Keep(create(w, obj)) }, ensure.Failed, ensure.ErrNotOwned},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGrantWorldOn(t, name == "foreign")
			test(w, func(set *ensure.Set, obj client.Object) { way.add(w, set, obj) }, way.operation, way.cause)
		})
	}
}

func TestAnUnusableRoleWithholdsItsWholeBinding(t *testing.T) {
	forEachUnusableMember(t, func(w *world, add func(*ensure.Set, client.Object), operation ensure.Operation, cause error) {
		owner, r, wide := w.owner(w.ns, "owner"), role(w.ns, "r"), clusterRole(w.ns+"-r")
		w.sync(w.rbac.For(owner).Add(bindingOf(r, users("kept", "dropped")...)))
		set := w.rbac.For(owner).Add(bindingOf(r, users("kept", "added")...)).Add(clusterBinding(w.ns, wide.Name, user("added")))
		add(set, r)
		add(set, wide)

		results, err := set.Sync(w.ctx)
		require.NotEmpty(w, results, "%v", err)
		for _, result := range results[:2] {
			assert.Equal(w, operation, result.Operation)
			assert.ErrorIs(w, result.Err, cause)
		}
		assert.Equal(w, []string{"kept"}, w.boundBy(bindingOf(r)))
		assert.False(w, w.exists(clusterBinding(w.ns, "")))
	})
}

func TestAnUnusableServiceAccountWithholdsItsTokenAndItsOwnSubjectAlone(t *testing.T) {
	forEachUnusableMember(t, func(w *world, add func(*ensure.Set, client.Object), operation ensure.Operation, cause error) {
		owner, a, app := w.owner(w.ns, "owner"), account(w.ns, "app"), robot("", "app")
		w.sync(w.rbac.For(owner).Add(binding(w.ns, "bound", w.ns, app, user("dropped"))).Add(binding(w.ns, "unbound", w.ns)))
		members := []client.Object{
			clusterBinding(w.ns, w.ns, robot(w.ns, "app"), user("alice")), binding(w.ns, "unbound", w.ns, app, user("bob")),
			binding(w.ns, "alone", w.ns, app), tokenSecretOf(a), binding(w.ns, "bound", w.ns, app, user("carol")),
		}
		set := w.rbac.With(managesData()).For(owner)
		for _, member := range members {
			set.Add(member)
		}
		add(set, a)

		results, err := set.Sync(w.ctx)
		require.NotEmpty(w, results, "%v", err)
		for _, result := range results[:4] {
			assert.Equal(w, operation, result.Operation, result.String())
			assert.ErrorIs(w, result.Err, cause, result.String())
			assert.ErrorContains(w, result.Err, "ServiceAccount "+w.ns+"/app")
		}
		assert.Equal(w, []string{"alice"}, w.boundBy(members[0]))
		assert.Equal(w, []string{"+subject User bob"}, subjectChanges(results[1]))
		assert.Equal(w, []string{"bob"}, w.boundBy(members[1]))
		assert.False(w, w.exists(members[2]))
		assert.False(w, w.exists(members[3]))
		assert.Equal(w, []string{"app", "carol"}, w.boundBy(members[4]))
	})
}

func TestAUserIsBoundBesideAServiceAccountWhoseNamespaceIsMissing(t *testing.T) {
	forEachBindingKind(t, func(w *world, bind bindFunc) {
		a := account(w.ns+"-later", "app")
		set := w.rbac.For(w.owner(w.ns, "owner")).Add(bind(user("alice"), robot(a.Namespace, a.Name))).Add(a)
		results, _ := set.Sync(w.ctx)
		w.expectError(ensure.ErrMissing)(results[0], results[0].Err)
		require.Equal(w, []string{"alice"}, w.boundBy(bind()))
		assert.True(w, results[0].Changed())
		w.awaitGrant("alice", true)

		create(w, &corev1.Namespace{ObjectMeta: named("", a.Namespace)})
		w.sync(set)
		assert.Equal(w, []string{"alice", "app"}, w.boundBy(bind()))
	})
}

func TestKeptMembersThatTheOwnerHoldsAreBoundAndCostNoRequest(t *testing.T) {
	w := newWorld(t)
	owner, r, a := w.owner(w.ns, "owner"), role(w.ns, "r"), account(w.ns, "app")
	w.sync(w.rbac.For(owner).Add(r).Add(a))
	set := w.rbac.For(owner).Keep(r).Keep(a).Add(bindingOf(r, robot("", "app")))
	w.expect(ensure.Created)(w.syncOfOne(set))
	w.settle()
	w.expect(ensure.Unchanged)(w.syncOfOne(set))
	assert.Empty(t, w.verbs())
}
