package ensure_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

func TestACacheHidesNothingFromPruning(t *testing.T) {
	t.Parallel()
	for _, operator := range []string{"a ClusterRole", "Roles only"} {
		t.Run(operator, func(t *testing.T) {
			w := newWorld(t)
			owner, hidden, config := w.owner(w.ns, "owner"), account(w.ns, "hidden"), server.Config()
			options := cache.Options{DefaultLabelSelector: labels.SelectorFromSet(strs{"app": w.ns})}
			if operator == "Roles only" {
				config, options.DefaultNamespaces = w.operatorIn(w.ns), map[string]cache.Config{w.ns: {}}
			}
			w.sync(w.byDefault().For(owner).Add(hidden))

			restarted := ensure.New(w.connect(config, w.startCache(options)), manager, managesNamespaced())
			w.expect(ensure.Deleted)(w.syncOfOne(restarted.For(owner)))
			assert.False(t, w.exists(hidden))
		})
	}
}

func TestEachKindIsListedLiveOnceAndUntilThatSucceeds(t *testing.T) {
	w := newWorld(t)
	all := &requestlog.Log{}
	w.log = all
	var down atomic.Bool
	live := intercept(w.uncached(), interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			assert.IsType(t, &metav1.PartialObjectMetadataList{}, list)
			if down.Load() && list.GetObjectKind().GroupVersionKind().Kind == "SecretList" {
				return apierrors.NewServiceUnavailable("down")
			}
			return c.List(ctx, list, opts...)
		},
	})
	rbac := ensure.New(w.connect(server.Config(), w.cache), manager, managesNamespaced(), ensure.Manages(&corev1.Secret{}), ensure.Reader(live))

	down.Store(true)
	assert.ErrorContains(t, errorOf(rbac.For(w.owner(w.ns, "a")).Sync(w.ctx)), "Secret: cannot list them")
	assert.Equal(t, "list serviceaccounts, list roles, list rolebindings, create selfsubjectaccessreviews, list clusterroles, "+
		"create selfsubjectaccessreviews, list clusterrolebindings", all.Take().String())
	down.Store(false)
	w.sync(rbac.For(w.owner(w.ns, "b")))
	assert.Equal(t, "list secrets", all.Take().String())
	w.sync(rbac.For(w.owner(w.namespace(), "c")))
	assert.Empty(t, all.Take())
}

func TestAnUnmanagedKindIsListedOnlyIfAReviewAllowsAndIsNoNeededPermission(t *testing.T) {
	w := newWorld(t)
	all := &requestlog.Log{}
	w.log = all
	config, recorder := accesstest.Record(w.operator(rule("list", "serviceaccounts"), rule("get", "configmaps"), ruleIn(rbacv1.GroupName, "list", "roles")))
	rbac, owner := ensure.New(w.connect(config, nil), manager, ensure.Manages(&corev1.ServiceAccount{})), w.owner(w.ns, "owner")

	w.sync(rbac.For(owner))
	w.finalize(rbac, owner)
	assert.Equal(t, []string{"serviceaccounts", "roles", "serviceaccounts", "roles"}, resourcesOf(all.Take(), "list"))
	assert.NotContains(t, recorder.Used().String(), "role")
}
