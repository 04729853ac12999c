package ensure_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

// newGrantWorld returns a world whose Ensurer has no cache, so that it sees an administrator's edit at once. The
// ClusterRole named w.ns grants what awaitGrant asks about, and no other test grants that.
func newGrantWorld(t *testing.T) *world {
	t.Helper()
	return newGrantWorldOn(t, true)
}

// newGrantWorldOn is to newGrantWorld what newWorldOn is to newWorld.
func newGrantWorldOn(t *testing.T, onServer bool) *world {
	t.Helper()
	w := newWorldOn(t, onServer)
	w.rbac = newEnsurer(w.withoutCache())
	create(w, clusterRole(w.ns, rule("get", w.ns)))
	return w
}

// awaitGrant does nothing in memory, where there is no authorizer to ask.
func (w *world) awaitGrant(user string, allowed bool) {
	w.Helper()
	if w.isInMemory() {
		return
	}
	w.awaitAccess(user, authorizationv1.ResourceAttributes{Namespace: w.ns, Verb: "get", Resource: w.ns}, allowed)
}

// bindFunc returns one and the same binding, with these subjects.
type bindFunc func(subjects ...rbacv1.Subject) client.Object

// forEachBindingKind runs test in a grant world, with a binding of that world's ClusterRole.
func forEachBindingKind(t *testing.T, test func(w *world, bind bindFunc)) {
	forEachBindingKindOn(t, true, test)
}

func forEachBindingKindOn(t *testing.T, onServer bool, test func(w *world, bind bindFunc)) {
	t.Parallel()
	t.Run("RoleBinding", func(t *testing.T) {
		w := newGrantWorldOn(t, onServer)
		test(w, func(subjects ...rbacv1.Subject) client.Object { return binding(w.ns, w.ns+"-x", w.ns, subjects...) })
	})
	t.Run("ClusterRoleBinding", func(t *testing.T) {
		w := newGrantWorldOn(t, onServer)
		test(w, func(subjects ...rbacv1.Subject) client.Object { return clusterBinding(w.ns+"-x", w.ns, subjects...) })
	})
}

// subjectsIn returns the subjects of a binding to read or change, and an empty list for anything else.
func subjectsIn(obj client.Object) *[]rbacv1.Subject {
	switch b := obj.(type) {
	case *rbacv1.RoleBinding:
		return &b.Subjects
	case *rbacv1.ClusterRoleBinding:
		return &b.Subjects
	}
	return new([]rbacv1.Subject)
}

func withRoleRef(b client.Object, name string) client.Object {
	return with(b, func(b client.Object) {
		switch b := b.(type) {
		case *rbacv1.RoleBinding:
			b.RoleRef.Name = name
		case *rbacv1.ClusterRoleBinding:
			b.RoleRef.Name = name
		}
	})
}

// reread is stored for an object whose type is known only at run time.
func (w *world) reread(obj client.Object) client.Object {
	w.Helper()
	gvk, err := w.admin().GroupVersionKindFor(obj)
	require.NoError(w, err)
	blank, err := w.admin().Scheme().New(gvk)
	require.NoError(w, err)
	live := blank.(client.Object)
	require.NoError(w, w.admin().Get(w.ctx, client.ObjectKeyFromObject(obj), live))
	return live
}

func (w *world) boundBy(b client.Object) []string { return names(*subjectsIn(w.reread(b))) }

func subjectChanges(result ensure.Result) []string {
	return slices.DeleteFunc(changes(result), func(change string) bool { return !strings.HasPrefix(change[1:], "subject ") })
}

// denyWrites installs a webhook that denies the requests that picks returns true for.
func (w *world) denyWrites(picks func(webhook.Request) bool) (remove func()) {
	return webhook.Install(w, server.admin, w.ns, func(r webhook.Request) error {
		if picks(r) {
			return errors.New("against policy")
		}
		return nil
	})
}

// syncOfOne syncs a Set that has one member and nothing to release.
func (w *world) syncOfOne(set *ensure.Set) (ensure.Result, error) {
	w.Helper()
	results, err := set.Sync(w.ctx)
	require.Len(w, results, 1, "%v", err)
	require.Equal(w, results[0].Operation == ensure.Failed, err != nil, "%v", err)
	if err != nil {
		return results[0], results[0].Err
	}
	return results[0], nil
}

func TestADroppedSubjectIsRevokedThoughTheRestOfTheWriteFails(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spoil  func(w *world, b client.Object) client.Object
		option ensure.Option
		want   error
	}{
		"an invalid subject": {want: ensure.ErrInvalid, spoil: func(_ *world, b client.Object) client.Object {
			*subjectsIn(b) = append(*subjectsIn(b), robot("ns", "Typo"))
			return b
		}},
		"an invalid label": {want: ensure.ErrInvalid, spoil: func(_ *world, b client.Object) client.Object { return labelled(b, strs{"": ""}) }},
		"another roleRef":  {want: ensure.ErrImmutable, spoil: func(_ *world, b client.Object) client.Object { return withRoleRef(b, "other") }},
		"a bad option":     {want: ensure.ErrInvalid, option: ensure.AdditiveRules(), spoil: func(_ *world, b client.Object) client.Object { return b }},
		"size": {want: ensure.ErrTooLarge, spoil: func(_ *world, b client.Object) client.Object {
			return annotated(b, strs{"big": strings.Repeat("x", 300<<10)})
		}},
		"a denial": {spoil: func(w *world, b client.Object) client.Object {
			w.denyWrites(func(r webhook.Request) bool { return slices.Contains(names(*subjectsIn(r.Object)), "added") })
			return b
		}},
	} {
		for way, call := range map[string]func(w *world, owner, b client.Object, option ensure.Option) (ensure.Result, error){
			"in a Set": func(w *world, owner, b client.Object, option ensure.Option) (ensure.Result, error) {
				return w.syncOfOne(w.rbac.For(owner).Add(b, option))
			},
			"shared": func(w *world, owner, b client.Object, option ensure.Option) (ensure.Result, error) {
				return w.rbac.Ensure(w.ctx, b, ownedBy(owner), ensure.Shared(), option)
			},
		} {
			if test.option != nil && way == "shared" {
				continue
			}
			t.Run(name+" "+way, func(t *testing.T) {
				forEachBindingKindOn(t, name == "a denial", func(w *world, bind bindFunc) {
					owner := w.owner(w.ns, "owner")
					w.expect(ensure.Created)(call(w, owner, bind(users("kept", "dropped")...), nil))
					w.awaitGrant("dropped", true)
					desired := test.spoil(w, bind(users("kept", "added")...))

					result, err := call(w, owner, desired, test.option)
					require.Equal(w, ensure.Failed, result.Operation)
					if test.want != nil {
						assert.ErrorIs(w, err, test.want)
					}
					require.Equal(w, []string{"kept"}, w.boundBy(desired))
					assert.Equal(w, []string{"-subject User dropped"}, subjectChanges(result))
					w.awaitGrant("dropped", false)

					result, _ = call(w, owner, desired, test.option)
					assert.Equal(w, ensure.Failed, result.Operation)
					assert.Empty(w, result.Changes)
				})
			})
		}
	}
}

func TestSharersThatBlockEachOtherStillRevokeWhatOnlyTheyWanted(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		roleRef   string
		opts      []ensure.Option
		operation ensure.Operation
		want      error
	}{
		"another roleRef":       {"other", []ensure.Option{ensure.Shared()}, ensure.Failed, ensure.ErrImmutable},
		"a refused Recreate":    {"other", []ensure.Option{ensure.Shared(), ensure.Recreate()}, ensure.Failed, ensure.ErrImmutable},
		"another mode":          {"", nil, ensure.Failed, ensure.ErrNotOwned},
		"another mode, skipped": {"", []ensure.Option{ensure.WhenForeign(ensure.Skip)}, ensure.Skipped, ensure.ErrNotOwned},
		"another mode, Exact":   {"", []ensure.Option{ensure.Exact()}, ensure.Failed, ensure.ErrNotOwned},
	} {
		t.Run(name, func(t *testing.T) {
			forEachBindingKindOn(t, name == "another roleRef", func(w *world, bind bindFunc) {
				a, b := w.owner(w.ns, "a"), w.owner(w.ns, "b")
				w.sync(w.rbac.For(a).Add(bind(users("a", "common", "dropped")...), ensure.Shared()))
				w.sync(w.rbac.For(b).Add(bind(users("b", "common")...), ensure.Shared()))
				w.awaitGrant("dropped", true)
				desired := bind(users("a", "added")...)
				if test.roleRef != "" {
					desired = withRoleRef(desired, test.roleRef)
				}

				result, _ := w.syncOfOne(w.rbac.For(a).Add(desired, test.opts...))
				assert.Equal(w, test.operation, result.Operation)
				assert.ErrorIs(w, result.Err, test.want)
				require.Equal(w, []string{"a", "common", "b"}, w.boundBy(desired))
				assert.Equal(w, []string{"-subject User dropped"}, subjectChanges(result))
				assert.Len(w, w.claims(desired), 2)
				w.awaitGrant("dropped", false)
			})
		})
	}
}

func TestARefusedContributionStillRevokesWhatItDropped(t *testing.T) {
	forEachBindingKind(t, func(w *world, bind bindFunc) {
		guest, contribute := w.owner(w.ns, "guest"), ensure.WhenForeign(ensure.Contribute)
		w.sync(w.rbac.For(w.owner(w.ns, "host")).Add(labelled(bind(user("host")), strs{"tier": "a"})))
		w.sync(w.rbac.For(guest).Add(bind(user("dropped")), contribute))
		w.awaitGrant("dropped", true)

		w.expectError(ensure.ErrNotOwned)(w.syncOfOne(w.rbac.For(guest).Add(labelled(bind(user("added")), strs{"tier": "b"}), contribute)))
		require.Equal(w, []string{"host"}, w.boundBy(bind()))
		w.awaitGrant("dropped", false)
	})
}

func TestAFailedMemberRevokesAStrangersSubjectOnlyWithExact(t *testing.T) {
	w := newGrantWorld(t)
	owner, b := w.owner(w.ns, "owner"), binding(w.ns, "x", w.ns, user("kept"))
	w.sync(w.rbac.For(owner).Add(b))
	edit(w, b, func(b *rbacv1.RoleBinding) { b.Subjects = append(b.Subjects, user("foreign")) })
	w.awaitGrant("foreign", true)
	invalid := binding(w.ns, "x", w.ns, users("kept", "")...)

	w.expectError(ensure.ErrInvalid)(w.syncOfOne(w.rbac.For(owner).Add(invalid)))
	assert.Equal(t, []string{"kept", "foreign"}, w.boundBy(b))
	w.expectError(ensure.ErrInvalid)(w.syncOfOne(w.rbac.For(owner).Add(invalid, ensure.Exact())))
	require.Equal(t, []string{"kept"}, w.boundBy(b))
	w.awaitGrant("foreign", false)
}

func TestADroppedSubjectIsRevokedThoughTheOwnerCannotGetItsFinalizer(t *testing.T) {
	w := newGrantWorld(t)
	owner, b := w.owner(w.ns, "owner"), clusterBinding(w.ns, w.ns, users("kept", "added")...)
	w.sync(w.rbac.For(owner, ensure.WithoutFinalizer()).Add(clusterBinding(w.ns, w.ns, users("kept", "dropped")...)))
	w.awaitGrant("dropped", true)
	w.denyWrites(func(r webhook.Request) bool { return r.Old != nil && r.Old.GetName() == owner.Name })

	result, err := w.syncOfOne(w.rbac.For(owner).Add(b))
	assert.ErrorContains(t, err, "finalizer")
	require.Equal(t, []string{"kept"}, w.boundBy(b))
	assert.Equal(t, []string{"-subject User dropped"}, subjectChanges(result))
	w.awaitGrant("dropped", false)
}

func TestAFailedCallRemovesNothingUnlessItIsSureOfItsPart(t *testing.T) {
	w := newGrantWorld(t)
	owner, stranger := w.owner(w.ns, "owner"), w.owner(w.ns, "stranger")
	rbac, bad := w.rbac.With(ensure.Manages(&corev1.Secret{})), strs{"": ""}
	first := func(name string) client.Object { return binding(w.ns, name, w.ns, users("kept", "dropped")...) }
	next := func(name string) client.Object { return binding(w.ns, name, "other", user("kept")) }
	unreadable := w.loose(next("member"))
	unreadable.Object["subjects"] = "kept"
	w.sync(rbac.For(owner).Add(first("member")))
	w.sync(rbac.For(owner).Scope("data").Add(secret(w.ns, "x", strs{"dropped": "1"})).Add(account(w.ns, "x", "dropped")))
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, first("owned"), ownedBy(owner), ensure.PruneStale()))
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, first("ownerless"), ensure.PruneStale()))
	w.log.Take()

	for name, err := range map[string]error{
		"a single call with an owner": errorOf(rbac.Ensure(w.ctx, next("owned"), ownedBy(owner), ensure.PruneStale())),
		"a single call without":       errorOf(rbac.Ensure(w.ctx, next("ownerless"), ensure.PruneStale())),
		"a single call with Exact":    errorOf(rbac.Ensure(w.ctx, next("ownerless"), ensure.Exact())),
		"an unreadable member":        errorOf(rbac.For(owner).Add(unreadable).Sync(w.ctx)),
		"another scope":               errorOf(rbac.For(owner).Scope("other").Add(next("member")).Sync(w.ctx)),
		"another owner":               errorOf(rbac.For(stranger).Add(next("member"), ensure.Exact()).Sync(w.ctx)),
		"a dry run":                   errorOf(rbac.For(owner, ensure.DryRun()).Add(next("member")).Sync(w.ctx)),
		"data and pull secrets": errorOf(rbac.For(owner).Scope("data").
			Add(labelled(secret(w.ns, "x", nil), bad)).Add(labelled(account(w.ns, "x"), bad)).Sync(w.ctx)),
	} {
		assert.Error(t, err, name)
	}
	assert.Empty(t, w.log.Take().Writes())
}

func TestACallThatIsCancelledBeforeItCanRevokeSaysSo(t *testing.T) {
	w := newGrantWorld(t)
	owner := w.owner(w.ns, "owner")
	share := func(ctx context.Context, subjects ...string) error {
		return errorOf(w.rbac.Ensure(ctx, binding(w.ns, "x", w.ns, users(subjects...)...), ownedBy(owner), ensure.Shared()))
	}
	require.NoError(t, share(w.ctx, "dropped"))
	cancelled, cancel := context.WithCancel(w.ctx)
	cancel()

	err := share(cancelled, "")
	assert.ErrorIs(t, err, ensure.ErrInvalid)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "still bound")
}

func TestABindingThatTheOwnerDoesNotHoldIsNotReadAgainToRevoke(t *testing.T) {
	w := newWorld(t)
	foreign := create(w, binding(w.ns, "x", "view", user("a")))
	rbac := newEnsurer(w.uncached(), ownedBy(w.owner(w.ns, "owner")), ensure.Shared())
	desired := binding(w.ns, foreign.Name, "view", user("b"))
	for name, call := range map[string]func() (ensure.Result, error){
		"released": func() (ensure.Result, error) { return rbac.EnsureAbsent(w.ctx, desired) },
		"skipped":  func() (ensure.Result, error) { return rbac.Ensure(w.ctx, desired, ensure.WhenForeign(ensure.Skip)) },
		"refused":  func() (ensure.Result, error) { return rbac.Ensure(w.ctx, desired) },
	} {
		w.log.Take()
		result, _ := call()
		require.ErrorIs(t, result.Err, ensure.ErrNotOwned, name)
		assert.Equal(t, "get rolebindings "+w.ns+"/x", w.log.Take().String(), name)
	}
}
