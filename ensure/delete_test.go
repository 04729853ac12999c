package ensure_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
)

func held[T client.Object](obj T) T {
	return with(obj, func(o T) { o.SetFinalizers([]string{"example.com/hold"}) })
}

func forbidden() error {
	return apierrors.NewForbidden(schema.GroupResource{}, "x", errors.New("by policy"))
}

func TestEnsureAbsentDeletesOnce(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		create(w, desired)
		w.settle()
		assert.Nil(w, w.expect(ensure.Deleted)(w.rbac.EnsureAbsent(w.ctx, desired)).Object())
		w.expect(ensure.Unchanged)(w.rbac.EnsureAbsent(w.ctx, desired))
		assert.Equal(w, []string{"delete", "get"}, w.verbs())
	})
}

func TestADeleteNeverHitsAnObjectThatChangedMeanwhile(t *testing.T) {
	w := newWorld(t)
	r := create(w, role(w.ns, "x"))
	adopt := sync.OnceFunc(func() {
		w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, r, ownedBy(w.owner(w.ns, "owner")), ensure.WhenForeign(ensure.Adopt)))
	})
	rbac := w.intercepted(interceptor.Funcs{Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
		adopt()
		assert.Equal(t, r.UID, *(&client.DeleteOptions{}).ApplyOptions(opts).Preconditions.UID)
		return c.Delete(ctx, obj, opts...)
	}})
	w.expectError(ensure.ErrNotOwned)(rbac.EnsureAbsent(w.ctx, r))
	assert.True(t, w.exists(r))
}

func TestWhatFinalizersKeepIsEmptiedFirst(t *testing.T) {
	w := newWorld(t)
	b, r := create(w, held(binding(w.ns, "x", "view", user("alice")))), create(w, held(role(w.ns, "x", rule("get", "pods"))))
	for _, obj := range []client.Object{b, r} {
		w.expect(ensure.Deleted)(w.rbac.EnsureAbsent(w.ctx, obj))
		assert.NotNil(t, w.metadata(obj).DeletionTimestamp)
		w.expect(ensure.Unchanged)(w.rbac.EnsureAbsent(w.ctx, obj))
		w.expectError(ensure.ErrTerminating)(w.rbac.Ensure(w.ctx, obj))
	}
	assert.Empty(t, stored(w, b).Subjects)
	assert.Empty(t, stored(w, r).Rules)
}

func TestARefusedEmptyingIsReportedAndDoesNotStopTheDelete(t *testing.T) {
	w := newWorld(t)
	b := create(w, held(binding(w.ns, "x", "cluster-admin", user("alice"))))
	cannotBind := newEnsurer(w.connect(w.operator(ruleIn(rbacv1.GroupName, "get,patch,delete", "rolebindings")), nil))
	result, err := cannotBind.EnsureAbsent(w.ctx, b)
	assert.True(t, apierrors.IsForbidden(err))
	assert.ErrorContains(t, err, "grants access until")
	assert.Equal(t, ensure.Failed, result.Operation, "Deleted would mean revoked")
	assert.NotNil(t, stored(w, b).DeletionTimestamp)
}

func TestRemovalsWorkInATerminatingNamespace(t *testing.T) {
	w := newWorld(t)
	b := held(binding(w.ns, "x", "view", users("a", "b", "c")...))
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, b, ensure.PruneStale()))
	w.delete(b)
	w.terminate(w.ns)
	w.settle()

	err := w.errorFrom(ensure.ErrTerminating)(w.rbac.Ensure(w.ctx, role(w.ns, "new")))
	assert.True(t, apierrors.IsForbidden(err))
	w.expect(ensure.Patched)(w.rbac.RemoveSubjects(w.ctx, b, users("a")))
	result, err := w.rbac.Ensure(w.ctx, binding(w.ns, "x", "view", users("c", "new")...), ensure.PruneStale())
	require.ErrorIs(t, err, ensure.ErrTerminating)
	assert.Contains(t, changes(result), "-subject User b")
	assert.Equal(t, []string{"c"}, names(stored(w, b).Subjects))
	w.expect(ensure.Deleted)(w.rbac.EnsureAbsent(w.ctx, b))
	assert.Empty(t, stored(w, b).Subjects)
}
