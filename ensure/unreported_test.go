package ensure_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
)

func TestASyncSaysThatTheFinalizerIsMissingAlsoIfTheMemberHasFailed(t *testing.T) {
	w := newWorld(t)
	owner, b := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("alice"))
	rbac := w.intercepted(interceptor.Funcs{Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
		if _, isOwner := obj.(*corev1.ConfigMap); isOwner {
			return apierrors.NewInternalError(errors.New("the owner cannot be patched"))
		}
		return c.Patch(ctx, obj, patch, opts...)
	}})
	w.sync(rbac.For(owner).Add(b))
	edit(w, b, func(b *rbacv1.RoleBinding) { b.Finalizers = []string{"example.com/audit"} })

	_, err := rbac.For(owner).Add(binding(w.ns, "x", "edit", user("alice"))).Sync(w.ctx)
	assert.ErrorIs(t, err, ensure.ErrImmutable)
	assert.Empty(t, stored(w, owner).Finalizers)
	assert.ErrorContains(t, err, "the owner cannot be patched")
}

func TestASyncFailsIfItCannotReadAKeptMemberThatMayUseAnUnwantedObject(t *testing.T) {
	w := newUsesWorld(t)
	app, conf := w.mounting("app", "conf"), configMap(w.ns, "conf", nil)
	w.given(app, conf, configMap(w.ns, "unused", nil))
	rbac := w.intercepted(interceptor.Funcs{Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
		if key.Name == app.Name {
			return apierrors.NewInternalError(errors.New("the Deployment cannot be read"))
		}
		return c.Get(ctx, key, obj, opts...)
	}}, ensure.Manages(&corev1.ConfigMap{}, &appsv1.Deployment{}))

	results, err := rbac.For(w.parent).Keep(app).Add(conf).Sync(w.ctx)
	require.Equal(t, []string{"conf unchanged", "unused skipped"}, outcomesOf(results))
	assert.True(t, apierrors.IsInternalError(err), "only an error has the owner reconciled again, and it is %v", err)
}

func TestAConfigMapStaysWhileTheWorkloadsThatMayUseItCannotBeListed(t *testing.T) {
	w := newUsesWorld(t)
	w.given(w.mounting("app", "conf"), configMap(w.ns, "conf", nil))
	rbac := w.intercepted(interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
		if gvk, _ := c.GroupVersionKindFor(list); gvk.Group == appsv1.GroupName {
			return apierrors.NewInternalError(errors.New("the list has failed"))
		}
		return c.List(ctx, list, opts...)
	}}, ensure.Manages(&corev1.ConfigMap{}, &appsv1.Deployment{}))

	results, err := rbac.For(w.parent).Sync(w.ctx)
	require.Error(t, err)
	assert.Equal(t, []string{"conf skipped"}, outcomesOf(results))
}
