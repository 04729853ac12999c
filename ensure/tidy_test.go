package ensure_test

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
)

// tidy deletes what a test has left in a namespace, and the cluster-scoped objects that are named after it or claimed from it.
// Each new Ensurer lists the claimed objects of the whole cluster, so every test would pay for those before it. To delete the
// namespace would cost more: its controller makes requests for every resource that the server has.
func (w *world) tidy(ns string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	require.NoError(w, server.tracker.Wait(ctx))
	deleteAll := func(list client.ObjectList, matches func(client.Object) bool, opts ...client.ListOption) {
		require.NoError(w, server.cache.List(ctx, list, append(opts, client.UnsafeDisableDeepCopy)...))
		_ = meta.EachListItem(list, func(item runtime.Object) error {
			if obj := item.(client.Object); matches(obj) {
				_ = server.admin.Delete(ctx, obj) // it may have gone, or the test's webhook may still refuse
			}
			return nil
		})
	}

	every := func(client.Object) bool { return true }
	for _, list := range []client.ObjectList{&rbacv1.RoleBindingList{}, &rbacv1.RoleList{}, &corev1.ServiceAccountList{}, &corev1.SecretList{}} {
		deleteAll(list, every, client.InNamespace(ns))
	}
	// The other ConfigMaps are mostly owners, which their finalizer would hold.
	deleteAll(&corev1.ConfigMapList{}, every, client.InNamespace(ns), client.HasLabels{claim.OwnedLabel})

	word := regexp.MustCompile(`\b` + ns + `\b`)
	mentions := func(obj client.Object) bool {
		return word.MatchString(fmt.Sprint(obj.GetName(), " ", obj.GetAnnotations()))
	}
	deleteAll(&rbacv1.ClusterRoleBindingList{}, mentions)
	deleteAll(&rbacv1.ClusterRoleList{}, mentions)
}

// dropNamespace ends a terminating namespace, whatever it holds. Its controller would try to empty it again and again.
func (w *world) dropNamespace(ns string) {
	withoutFinalizers := &corev1.Namespace{ObjectMeta: named("", ns)}
	require.NoError(w, client.IgnoreNotFound(server.admin.SubResource("finalize").Update(context.Background(), withoutFinalizers)))
}
