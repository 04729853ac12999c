package ensure_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

// mutateWrites installs a webhook that calls change on each create and update of the object that obj names.
func (w *world) mutateWrites(obj client.Object, change func(client.Object)) (remove func()) {
	name := obj.GetName()
	return webhook.Install(w, server.admin, w.ns, func(r webhook.Request) error {
		if r.Object != nil && r.Object.GetName() == name {
			change(r.Object)
		}
		return nil
	})
}

func lowerCaseSubjects(b client.Object) {
	subjects := *subjectsIn(b)
	for i := range subjects {
		subjects[i].Name = strings.ToLower(subjects[i].Name)
	}
}

func alwaysBinding(name string) func(client.Object) {
	return func(b client.Object) {
		if subjects := subjectsIn(b); !slices.Contains(names(*subjects), name) {
			*subjects = append(*subjects, user(name))
		}
	}
}

// expectOnlyADryRun repeats a call that admission has altered.
func (w *world) expectOnlyADryRun(call func() (ensure.Result, error)) {
	w.Helper()
	for range 3 {
		w.log.Take()
		result, err := call()
		w.expectError(ensure.ErrContested)(result, err)
		assert.Empty(w, result.Changes)
		requests := w.log.Take()
		require.Empty(w, requests.Writes())
		assert.True(w, slices.ContainsFunc(requests, func(r requestlog.Request) bool { return r.DryRun }), requests.String())
	}
}

func TestASubjectThatAdmissionRewritesIsStoredOnceAndReported(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ exists, inSet bool }{
		"created": {}, "patched": {exists: true}, "created in a Set": {inSet: true}, "patched in a Set": {exists: true, inSet: true},
	} {
		t.Run(name, func(t *testing.T) {
			forEachBindingKind(t, func(w *world, bind bindFunc) {
				owner := w.owner(w.ns, "owner")
				want := func(subjects ...string) (ensure.Result, error) {
					if test.inSet {
						return w.syncOfOne(w.rbac.For(owner).Add(bind(users(subjects...)...)))
					}
					return w.rbac.Ensure(w.ctx, bind(users(subjects...)...))
				}
				if test.exists {
					w.expect(ensure.Created)(want())
				}
				remove := w.mutateWrites(bind(), lowerCaseSubjects)

				result, err := want("Alice", "bob")
				assert.ErrorContains(w, w.errorFrom(ensure.ErrContested)(result, err), "Alice")
				assert.Contains(w, changes(result), "+subject User bob")
				assert.NotContains(w, changes(result), "+subject User Alice")
				w.expectOnlyADryRun(func() (ensure.Result, error) { return want("Alice", "bob") })
				assert.Equal(w, []string{"alice", "bob"}, w.boundBy(bind()))

				remove()
				w.expect(ensure.Patched)(want("Alice", "bob"))
				assert.Contains(w, w.boundBy(bind()), "Alice")
			})
		})
	}
}

func TestASubjectThatAdmissionSubstitutedGoesWhenItIsNoLongerWanted(t *testing.T) {
	t.Parallel()
	for name, exists := range map[string]bool{"created": false, "patched": true} {
		t.Run(name, func(t *testing.T) {
			forEachBindingKind(t, func(w *world, bind bindFunc) {
				owner := w.owner(w.ns, "owner")
				if exists {
					w.sync(w.rbac.For(owner).Add(bind(user("kept"))))
				}
				w.mutateWrites(bind(), lowerCaseSubjects)
				w.expectError(ensure.ErrContested)(w.syncOfOne(w.rbac.For(owner).Add(bind(users("kept", "Alice")...))))
				w.awaitGrant("alice", true)

				restarted := newEnsurer(w.uncached())
				w.sync(restarted.For(owner).Add(bind(user("kept"))))
				require.Equal(w, []string{"kept"}, w.boundBy(bind()))
				w.awaitGrant("alice", false)
			})
		})
	}
}

func TestADroppedSubjectIsRevokedWhileAnotherIsContested(t *testing.T) {
	forEachBindingKind(t, func(w *world, bind bindFunc) {
		owner := w.owner(w.ns, "owner")
		w.sync(w.rbac.For(owner).Add(bind(user("dropped"))))
		w.awaitGrant("dropped", true)
		w.mutateWrites(bind(), lowerCaseSubjects)
		w.expectError(ensure.ErrContested)(w.syncOfOne(w.rbac.For(owner).Add(bind(users("dropped", "Alice")...))))

		result, err := w.syncOfOne(w.rbac.For(owner).Add(bind(user("Alice"))))
		w.expectError(ensure.ErrContested)(result, err)
		assert.Contains(w, changes(result), "-subject User dropped")
		require.Equal(w, []string{"alice"}, w.boundBy(bind()))
		w.awaitGrant("dropped", false)
	})
}

func TestAnyEntryThatAdmissionAltersIsContested(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		before, desired client.Object
		alter           func(client.Object)
		entry           string
	}{
		"a label":       {role("", "x"), labelled(role("", "x"), strs{"tier": "a"}), func(o client.Object) { o.SetLabels(strs{"tier": "b"}) }, "tier"},
		"an annotation": {role("", "x"), annotated(role("", "x"), strs{"note": "a"}), func(o client.Object) { o.SetAnnotations(nil) }, "note"},
		"a removed label": {labelled(role("", "x"), strs{"unwanted": "a"}), role("", "x"), func(o client.Object) {
			o.SetLabels(strs{"unwanted": "a"})
		}, "unwanted"},
		"a rule": {role("", "x"), role("", "x", rule("*", "pods")), func(o client.Object) {
			o.(*rbacv1.Role).Rules = []rbacv1.PolicyRule{rule("get", "pods")}
		}, "rule"},
		"a pull secret": {account("", "x"), account("", "x", "registry"), func(o client.Object) {
			o.(*corev1.ServiceAccount).ImagePullSecrets = nil
		}, "registry"},
		"a ConfigMap's data": {configMap("", "x", nil), configMap("", "x", strs{"colour": "red"}), func(o client.Object) {
			o.(*corev1.ConfigMap).Data = strs{"colour": "blue"}
		}, "colour"},
		"a Secret's data": {secret("", "x", nil), secret("", "x", strs{"password": "hunter2"}), func(o client.Object) {
			o.(*corev1.Secret).Data = map[string][]byte{"password": []byte("hunter3")}
		}, "password"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test.before.SetNamespace(w.ns)
			test.desired.SetNamespace(w.ns)
			create(w, test.before)
			remove := w.mutateWrites(test.desired, test.alter)
			rbac := newEnsurer(w.uncached(), ensure.WithoutLabels("unwanted"))
			call := func() (ensure.Result, error) { return rbac.Ensure(w.ctx, test.desired) }

			err := w.errorFrom(ensure.ErrContested)(call())
			assert.ErrorContains(t, err, test.entry)
			assert.NotContains(t, err.Error(), "hunter")
			w.expectOnlyADryRun(call)
			remove()
			w.expect(ensure.Patched)(call())
			w.expect(ensure.Unchanged)(call())
		})
	}
}

func TestWhatAdmissionMerelyAddsIsSomebodyElses(t *testing.T) {
	forEachBindingKind(t, func(w *world, bind bindFunc) {
		owner := w.owner(w.ns, "owner")
		remove := w.mutateWrites(bind(), func(b client.Object) {
			alwaysBinding("auditor")(b)
			b.GetLabels()["audited"] = "true"
		})
		w.expect(ensure.Created)(w.syncOfOne(w.rbac.For(owner).Add(bind(user("a")))))
		w.expect(ensure.Patched)(w.syncOfOne(w.rbac.For(owner).Add(bind(user("b")))))
		remove()
		w.expect(ensure.Patched)(w.syncOfOne(w.rbac.For(owner).Add(bind())))
		assert.Equal(w, []string{"auditor"}, w.boundBy(bind()))
		assert.Equal(w, strs{"audited": "true"}, usersKeys(w.metadata(bind()).Labels))
	})
}

func TestARemovedSubjectThatAdmissionPutsBackIsContestedUntilItGoes(t *testing.T) {
	t.Parallel()
	for name, revoke := range map[string]func(w *world, owner client.Object, bind bindFunc) (ensure.Result, error){
		"RemoveSubjects": func(w *world, owner client.Object, bind bindFunc) (ensure.Result, error) {
			return w.rbac.RemoveSubjects(w.ctx, bind(), users("sticky", "loose"), ownedBy(owner))
		},
		"Exact": func(w *world, owner client.Object, bind bindFunc) (ensure.Result, error) {
			return w.rbac.Ensure(w.ctx, bind(user("kept")), ownedBy(owner), ensure.Exact())
		},
		"Sync": func(w *world, owner client.Object, bind bindFunc) (ensure.Result, error) {
			return w.syncOfOne(w.rbac.For(owner).Add(bind(user("kept"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			forEachBindingKind(t, func(w *world, bind bindFunc) {
				owner := w.owner(w.ns, "owner")
				w.sync(w.rbac.For(owner).Add(bind(users("kept", "sticky", "loose")...)))
				w.awaitGrant("sticky", true)
				remove := w.mutateWrites(bind(), alwaysBinding("sticky"))

				result, err := revoke(w, owner, bind)
				assert.ErrorContains(w, w.errorFrom(ensure.ErrContested)(result, err), "sticky")
				assert.Equal(w, []string{"-subject User loose"}, subjectChanges(result))
				w.expectError(ensure.ErrContested)(revoke(w, owner, bind))

				remove()
				w.expect(ensure.Patched)(revoke(w, owner, bind))
				require.Equal(w, []string{"kept"}, w.boundBy(bind()))
				w.awaitGrant("sticky", false)
			})
		})
	}
}

func TestASharerHasNotLeftWhileAdmissionPutsItsSubjectBack(t *testing.T) {
	forEachBindingKind(t, func(w *world, bind bindFunc) {
		leaver := w.owner(w.ns, "leaver")
		w.sync(w.rbac.For(w.owner(w.ns, "other")).Add(bind(user("kept")), ensure.Shared()))
		w.sync(w.rbac.For(leaver).Add(bind(user("sticky")), ensure.Shared()))
		w.awaitGrant("sticky", true)
		remove := w.mutateWrites(bind(), alwaysBinding("sticky"))
		for range 2 {
			require.ErrorIs(w, errorOf(w.rbac.Finalize(w.ctx, leaver)), ensure.ErrContested)
			assert.NotEmpty(w, stored(w, leaver).Finalizers)
		}

		remove()
		w.finalize(w.rbac, leaver)
		require.Equal(w, []string{"kept"}, w.boundBy(bind()))
		w.awaitGrant("sticky", false)
	})
}

func TestAnObjectThatAdmissionStripsOfItsClaimIsDeletedAgain(t *testing.T) {
	t.Parallel()
	for name, strip := range map[string]func(client.Object){
		"labels":      func(o client.Object) { o.SetLabels(nil) },
		"annotations": func(o client.Object) { o.SetAnnotations(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			forEachBindingKind(t, func(w *world, bind bindFunc) {
				set := w.rbac.For(w.owner(w.namespace(), "owner")).Add(bind(user("alice")))
				remove := w.mutateWrites(bind(), strip)
				w.expectError(ensure.ErrContested)(w.syncOfOne(set))
				require.False(w, w.exists(bind()))
				w.awaitGrant("alice", false)
				w.expectOnlyADryRun(func() (ensure.Result, error) { return w.syncOfOne(set) })

				remove()
				w.expect(ensure.Created)(w.syncOfOne(set))
			})
		})
	}
}

func TestAnExistingObjectIsNotDeletedWhenAdmissionStripsItsClaim(t *testing.T) {
	w := newGrantWorld(t)
	r := create(w, role(w.ns, "x"))
	w.mutateWrites(r, func(o client.Object) { o.SetLabels(nil) })
	w.expectError(ensure.ErrContested)(w.syncOfOne(w.rbac.For(w.owner(w.ns, "owner")).Add(r, ensure.WhenForeign(ensure.Adopt))))
	assert.Equal(t, r.UID, stored(w, r).UID)
}

func TestMergeWithAcceptsWhatAdmissionMakesOfItsBody(t *testing.T) {
	w := newGrantWorld(t)
	desired := service(w.ns, strs{"app": "a"})
	w.mutateWrites(desired, func(o client.Object) { o.(*corev1.Service).Spec.Selector = strs{"app": "b"} })
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, desired, mergeSelector()))
	for range 2 {
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, desired, mergeSelector()))
	}
	assert.Equal(t, []string{"create", "patch", "patch"}, w.writes())
}

// aliceLowerer stands in for a webhook where the fake client is needed.
type aliceLowerer struct{ client.Client }

func (c aliceLowerer) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	text, err := patch.Data(obj)
	if err != nil {
		return err
	}
	return c.Client.Patch(ctx, obj, client.RawPatch(patch.Type(), bytes.ReplaceAll(text, []byte("Alice"), []byte("alice"))), opts...)
}

func TestOfCallsThatShareAWriteOnlyTheAlteredOneIsContested(t *testing.T) {
	inJamBehind(t, func(c client.Client) client.Client { return aliceLowerer{c} }, func(j *jam) {
		ctx := j.Context()
		altered, plain := j.add(ctx, "Alice"), j.add(ctx, "bob")
		undone, undoing := j.add(ctx, "brief"), j.remove(called("brief"))
		assert.Equal(j, []string{"old", "first", "alice", "bob"}, j.clear())
		assert.ErrorIs(j, altered.Err, ensure.ErrContested)
		for _, result := range []*ensure.Result{plain, undone, undoing} {
			assert.Equal(j, ensure.Patched, result.Operation, result.String())
		}
	})
}

func TestARefusedDeleteLeavesTheObjectAsItWas(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		desired.SetName(w.ns + "-x")
		before := w.reread(create(w, held(desired)))
		w.denyWrites(func(r webhook.Request) bool { return r.Object == nil })

		result, err := newEnsurer(w.uncached()).EnsureAbsent(w.ctx, desired)
		assert.ErrorContains(w, err, "against policy")
		assert.False(w, result.Changed())
		assert.Equal(w, before, w.reread(desired))
	})
}
