package ensure_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/retry"
)

// forEachKind runs test with a desired object of each built-in kind.
func forEachKind(t *testing.T, test func(w *world, desired client.Object)) {
	t.Parallel()
	for kind, build := range map[string]func(ns string) client.Object{
		"ServiceAccount":     func(ns string) client.Object { return account(ns, "x", "registry") },
		"Role":               func(ns string) client.Object { return role(ns, "x", rule("get", "pods")) },
		"RoleBinding":        func(ns string) client.Object { return binding(ns, "x", "view", user("alice"), robot("", "app")) },
		"ClusterRole":        func(ns string) client.Object { return clusterRole(ns, rule("get", "pods")) },
		"ClusterRoleBinding": func(ns string) client.Object { return clusterBinding(ns, "view", user("alice")) },
		"ConfigMap":          func(ns string) client.Object { return configMap(ns, "x", strs{"k": "v", "empty": ""}) },
		"Secret":             func(ns string) client.Object { return secret(ns, "x", strs{"k": "v", "empty": ""}) },
	} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			test(w, build(w.ns))
		})
	}
}

// metadata reads the stored metadata of an object of any type.
func (w *world) metadata(obj client.Object) *metav1.PartialObjectMetadata {
	w.Helper()
	gvk, err := w.admin().GroupVersionKindFor(obj)
	require.NoError(w, err)
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(gvk)
	require.NoError(w, w.admin().Get(w.ctx, client.ObjectKeyFromObject(obj), live))
	return live
}

// labelAsTeam sets team=a as another tool would.
func (w *world) labelAsTeam(obj client.Object) {
	w.Helper()
	live := w.metadata(obj)
	before := live.DeepCopy()
	metav1.SetMetaDataLabel(&live.ObjectMeta, "team", "a")
	require.NoError(w, w.admin().Patch(w.ctx, live, client.MergeFrom(before)))
}

func (w *world) loose(obj client.Object) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	require.NoError(w, err)
	gvk, err := w.admin().GroupVersionKindFor(obj)
	require.NoError(w, err)
	loose := &unstructured.Unstructured{Object: content}
	loose.SetGroupVersionKind(gvk)
	return loose
}

func TestEnsureCreatesWithOneRequestAndThenMakesNone(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		untouched := clone(desired)
		result := w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, desired))
		assert.Equal(w, []string{"create"}, w.verbs())
		assert.Equal(w, untouched, desired)
		assert.True(w, result.Changed())

		live := w.metadata(desired)
		assert.Equal(w, live.UID, result.Object().GetUID())
		assert.Empty(w, live.Labels, "the library adds no key of its own")
		assert.Empty(w, live.Annotations)
		assert.Equal(w, manager, live.ManagedFields[0].Manager)

		w.settle()
		for _, again := range []client.Object{desired, w.loose(desired), result.Object()} {
			assert.False(w, w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, again)).Changed())
		}
		assert.Empty(w, w.verbs())
	})
}

func TestEnsureLeavesAnotherToolsLabelWithoutAWrite(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		desired = labelled(desired, strs{"app": "x"})
		w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, desired))
		w.labelAsTeam(desired)
		w.settle()
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, desired))
		assert.Empty(w, w.verbs())
	})
}

func TestEnsureRefreshesAStaleLabelAndKeepsOthers(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		create(w, labelled(desired, strs{"example.com/version": "1", "team": "a"}))
		w.settle()
		result := w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, labelled(desired, strs{"example.com/version": "2"})))
		assert.Equal(w, []string{"patch"}, w.verbs())
		assert.Equal(w, []ensure.Change{{Field: "label", Key: "example.com/version", Action: ensure.Updated}}, result.Changes)
		assert.Equal(w, strs{"example.com/version": "2", "team": "a"}, w.metadata(desired).Labels)
	})
}

func TestEnsureUpgradesAnObjectFromBeforeLabelsWereManaged(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		create(w, desired)
		w.settle()
		w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, annotated(labelled(desired, strs{"app": "x"}), strs{"note": ""})))
		assert.Equal(w, []string{"patch"}, w.verbs())
		assert.Equal(w, strs{"app": "x"}, w.metadata(desired).Labels)
		assert.Equal(w, strs{"note": ""}, w.metadata(desired).Annotations)
	})
}

func TestEnsureGoesOnWhenAColdCacheHidesTheObject(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		cold := ensuretest.Lag(w.uncached())
		require.True(w, apierrors.IsNotFound(cold.Get(w.ctx, client.ObjectKeyFromObject(desired), clone(desired))))
		create(w, labelled(desired, strs{"team": "a"}))
		w.log.Take()

		w.expect(ensure.Patched)(newEnsurer(cold).Ensure(w.ctx, labelled(desired, strs{"app": "x"})))
		assert.Equal(w, []string{"create", "get", "patch"}, w.verbs())
		assert.Equal(w, strs{"app": "x", "team": "a"}, w.metadata(desired).Labels)
	})
}

// beforeFirstPatch runs meddle between a call's read and its first patch.
func beforeFirstPatch(meddle func()) interceptor.Funcs {
	once := sync.OnceFunc(meddle)
	return interceptor.Funcs{Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
		once()
		return c.Patch(ctx, obj, patch, opts...)
	}}
}

func TestEnsureKeepsBothChangesAfterARealConflict(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		create(w, labelled(desired, strs{"old": "1"}))
		rbac := w.intercepted(beforeFirstPatch(func() { w.labelAsTeam(desired) }))
		result := w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(desired, strs{"app": "x"})))
		assert.Equal(w, 409, w.log.Take().Writes()[0].Status)
		assert.Equal(w, 1, result.Stats.Conflicts)
		assert.Equal(w, strs{"old": "1", "app": "x", "team": "a"}, w.metadata(desired).Labels)
	})
}

func TestEnsureRetriesWhateverARaceLooksLike(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		meddle func(*world, *rbacv1.RoleBinding)
		want   []string
	}{
		"a subject is added": {func(w *world, b *rbacv1.RoleBinding) {
			edit(w, b, func(b *rbacv1.RoleBinding) { b.Subjects = users("bob", "alice") })
		}, []string{"bob", "alice", "carol"}},
		"the list is emptied": {func(w *world, b *rbacv1.RoleBinding) {
			edit(w, b, func(b *rbacv1.RoleBinding) { b.Subjects = nil })
		}, []string{"carol"}},
		"the binding is deleted": {func(w *world, b *rbacv1.RoleBinding) { w.delete(b) }, []string{"carol"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			b := create(w, binding(w.ns, "x", "view", user("alice")))
			_, err := w.intercepted(beforeFirstPatch(func() { test.meddle(w, b) })).Ensure(w.ctx, binding(w.ns, "x", "view", user("carol")))
			require.NoError(t, err)
			assert.Equal(t, test.want, names(stored(w, b).Subjects))
		})
	}
}

func TestEnsureGivesUpAsTheRetryPolicySays(t *testing.T) {
	w := newWorld(t)
	create(w, binding(w.ns, "x", "view"))
	recorder := ensuretest.Record(ensuretest.Conflict(w.uncached(), 100))
	result, err := newEnsurer(recorder).Ensure(w.ctx, binding(w.ns, "x", "view", user("alice")), ensure.Retry(retry.Policy{Attempts: 2}))
	assert.True(t, apierrors.IsConflict(err))
	assert.ErrorContains(t, err, "2 attempts")
	assert.Len(t, recorder.Writes(), 2)
	assert.Equal(t, 2, result.Stats.Conflicts)
}

func TestALiveObjectIsAValidDesiredObjectForAnotherNamespace(t *testing.T) {
	w := newWorld(t)
	original := annotated(configMap(w.ns, "x", strs{"k": "v"}), strs{corev1.LastAppliedConfigAnnotation: "{}", "note": "kept"})
	original.Finalizers = []string{"example.com/hold"}
	copied := w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, original, ensure.OwnedBy(w.owner(w.ns, "owner")), ensure.PruneStale())).Object()
	require.NotEmpty(t, copied.GetFinalizers())
	copied.SetNamespace(w.namespace())

	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, copied))
	live := w.metadata(copied)
	assert.Equal(t, strs{"note": "kept"}, live.Annotations)
	assert.Empty(t, live.Labels)
	assert.Empty(t, live.OwnerReferences)
	assert.Empty(t, live.Finalizers)
}

func TestOwnerReferencesAndFinalizersAreSetOnCreationOnly(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	desired := account(w.ns, "x")
	desired.Finalizers = []string{"example.com/hold"}
	desired.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, desired))
	assert.Equal(t, desired.OwnerReferences, stored(w, desired).OwnerReferences)
	assert.Equal(t, desired.Finalizers, stored(w, desired).Finalizers)

	edit(w, desired, func(a *corev1.ServiceAccount) { a.Finalizers, a.OwnerReferences = nil, nil })
	w.settle()
	w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, desired))
}

func TestANamespaceOnAClusterScopedObjectIsIgnored(t *testing.T) {
	w := newWorld(t)
	desired := clusterRole(w.ns, rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/healthz"}})
	desired.Namespace = "stray"
	assert.Equal(t, client.ObjectKey{Name: w.ns}, w.expect(ensure.Created)(w.rbac.EnsureClusterRole(w.ctx, desired)).Key)
	w.expect(ensure.Unchanged)(w.rbac.EnsureClusterRole(w.ctx, desired))
}

func TestUpdateOnlyAndMetadataOnlySkipAMissingObject(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		for _, option := range []ensure.Option{ensure.UpdateOnly(), ensure.MetadataOnly()} {
			result := w.expect(ensure.Skipped)(w.rbac.Ensure(w.ctx, desired, option))
			assert.ErrorIs(w, result.Err, ensure.ErrMissing)
			assert.Nil(w, result.Object())
			assert.Equal(w, []string{"get"}, w.verbs(), "a cached NotFound is confirmed")
		}
	})
}

func TestDryRunShowsTheDiffAndStoresNothing(t *testing.T) {
	w := newWorld(t)
	live := create(w, binding(w.ns, "x", "view", user("alice")))
	w.settle()
	dry := w.rbac.With(ensure.DryRun())

	result := w.expect(ensure.Patched)(dry.Ensure(w.ctx, binding(w.ns, "x", "view", user("bob")), ensure.Exact()))
	assert.Equal(t, "RoleBinding "+w.ns+"/x patched (dry run): +subject User bob, -subject User alice", result.String())
	assert.Nil(t, w.expect(ensure.Created)(dry.Ensure(w.ctx, binding(w.ns, "y", "view"))).Object())
	w.expect(ensure.Recreated)(dry.Ensure(w.ctx, binding(w.ns, "x", "edit"), ensure.Recreate()))
	w.expect(ensure.Patched)(dry.RemoveSubjects(w.ctx, live, users("alice")))
	w.expect(ensure.Deleted)(dry.EnsureAbsent(w.ctx, live))
	w.expectError(ensure.ErrMissing)(dry.Ensure(w.ctx, binding("no-such-namespace", "x", "view")))
	assert.Empty(t, w.writes())

	w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, live))
	assert.Empty(t, w.verbs(), "a dry run leaves the cache trusted")
}

func TestEveryBootstrappedRoleAndBindingConverges(t *testing.T) {
	w := newWorld(t)
	var all []client.Object
	for _, kind := range []string{"ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind + "List"))
		require.NoError(t, server.admin.List(w.ctx, list, client.MatchingLabels{"kubernetes.io/bootstrapping": "rbac-defaults"}))
		for _, item := range list.Items {
			all = append(all, &item)
		}
	}
	require.Greater(t, len(all), 100)
	w.settle()
	for _, obj := range all {
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, obj))
	}
	assert.Empty(t, w.verbs())

	for _, obj := range all {
		obj.SetName(w.ns + ":" + obj.GetName())
		obj.SetLabels(nil) // or the copies would be aggregated, and listed above
		w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, obj))
	}
	w.settle()
	for _, obj := range all {
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, obj))
	}
	assert.Empty(t, w.verbs())
	for _, obj := range all {
		w.expect(ensure.Deleted)(w.rbac.EnsureAbsent(w.ctx, obj))
	}
}
