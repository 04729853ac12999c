package ensure_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

// managerIn returns a manager that watches the test's namespace alone.
func (w *world) managerIn(config *rest.Config) ctrl.Manager {
	options := exampletest.ManagerOptions()
	options.Cache = cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}}
	mgr, err := ctrl.NewManager(config, options)
	require.NoError(w, err)
	return mgr
}

func (w *world) newQueue() workqueue.TypedRateLimitingInterface[reconcile.Request] {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	w.Cleanup(queue.ShutDown)
	return queue
}

// syncSource starts src as a controller would.
func (w *world) syncSource(src source.Source, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	if err := src.Start(w.ctx, queue); err != nil {
		return err
	}
	return src.(source.SyncingSource).WaitForSync(w.ctx)
}

// takeRequest waits for the next name in queue.
func (w *world) takeRequest(queue workqueue.TypedRateLimitingInterface[reconcile.Request]) string {
	w.Helper()
	w.eventually("an owner is enqueued", func() bool { return queue.Len() > 0 })
	request, _ := queue.Get()
	queue.Done(request)
	return request.Name
}

func TestTwoControllersCanShareAnEnsurerAndEachWaitsForItsOwnersEvents(t *testing.T) {
	w := newWorld(t)
	byMap, byAccount := w.owner(w.ns, "map"), create(w, account(w.ns, "account"))
	earlier := ensure.New(w.uncached(), manager, managesNamespaced(), ensure.InNamespaces(w.ns))
	w.sync(earlier.For(byMap).Add(role(w.ns, "of-map")))
	w.sync(earlier.For(byAccount).Add(role(w.ns, "of-account")))

	mgr := w.managerIn(w.log.Wrap(server.Config()))
	exampletest.Run(t, mgr)
	require.True(t, mgr.GetCache().WaitForCacheSync(w.ctx))
	rbac := ensure.New(mgr.GetClient(), manager, managesNamespaced(), ensure.Manages(&corev1.Secret{}), ensure.Uncached(&corev1.Secret{}))
	var controllers sync.WaitGroup
	for _, owner := range []client.Object{byMap, byAccount} {
		controllers.Go(func() {
			queue := w.newQueue()
			assert.NoError(t, w.syncSource(rbac.Source(mgr.GetCache(), owner), queue))
			if assert.Equal(t, 1, queue.Len(), "once it has synced") {
				request, _ := queue.Get()
				assert.Equal(t, owner.GetName(), request.Name)
			}
		})
	}
	controllers.Wait()

	indexed := client.MatchingFields{"rbackit.sets." + manager: "none"}
	assert.NoError(t, mgr.GetCache().List(w.ctx, &corev1.ServiceAccountList{}, indexed))
	assert.NotContains(t, w.log.Take().String(), "secrets")
}

func TestAKindWhoseCRDComesLaterIsWatchedFromThen(t *testing.T) {
	w := newApplyWorld(t)
	crd, desired := widgetCRD(w.ns+".example.com"), widget(w.ns+".example.com", "v1", "x")
	desired.SetNamespace(w.ns)
	crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["served"] = true
	mgr, queue := w.managerIn(server.Config()), w.newQueue()
	exampletest.Run(t, mgr)
	require.True(t, mgr.GetCache().WaitForCacheSync(w.ctx))
	rbac := ensure.New(mgr.GetClient(), manager, ensure.Manages(desired), ensure.InNamespaces(w.ns), ensure.WithoutFinalizer())
	require.NoError(t, w.syncSource(rbac.Source(mgr.GetCache(), w.parent), queue), "it stops nothing")
	require.ErrorIs(t, errorOf(rbac.For(w.parent).Add(desired).Sync(w.ctx)), ensure.ErrMissing)

	create(w.world, crd)
	t.Cleanup(func() { _ = server.admin.Delete(context.WithoutCancel(w.ctx), crd) })
	w.eventually("another owner's call meets the kind", func() bool {
		return errorOf(rbac.Ensure(w.ctx, with(desired, func(u *unstructured.Unstructured) { u.SetName("other") }), ensure.DryRun())) == nil
	})
	assert.Equal(t, w.parent.Name, w.takeRequest(queue), "it has failed for the CRD")
	w.sync(rbac.For(w.parent).Add(desired))
	assert.Equal(t, w.parent.Name, w.takeRequest(queue), "its member is created")
	require.NoError(t, mgr.GetClient().Delete(w.ctx, desired))
	assert.Equal(t, w.parent.Name, w.takeRequest(queue), "its member is deleted")
}

// It waits five seconds for the cache.
func TestSlowASourceFailsIfTheOperatorMayNotListAKind(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	w := newWorld(t)
	informers, err := cache.New(w.operatorIn(w.ns), cache.Options{})
	require.NoError(t, err)
	go func() { _ = informers.Start(w.ctx) }()
	require.True(t, informers.WaitForCacheSync(w.ctx))

	rbac := ensure.New(w.connect(w.operatorIn(w.ns), informers), manager, ensure.Manages(&corev1.Secret{}))
	err = w.syncSource(rbac.Source(informers, &corev1.ConfigMap{}), w.newQueue())
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
	assert.ErrorContains(t, err, "Secret: cannot watch them")
	assert.ErrorContains(t, err, "grant list and watch")
}

func TestASourceThatCannotWorkSaysWhyWhenItIsStarted(t *testing.T) {
	w := newWorld(t)
	owner, rbac := &corev1.ConfigMap{}, newEnsurer(w.client, ensure.Uncached(settledKinds()...))
	used := rbac.Source(server.cache, owner)
	require.NoError(t, w.syncSource(used, w.newQueue()))
	for want, src := range map[string]source.Source{
		"not made by ensure.New":     (*ensure.Ensurer)(nil).Source(server.cache, owner),
		"give ensure.Manages":        ensure.New(w.client, manager).Source(server.cache, owner),
		"the cache is nil":           rbac.Source(nil, owner),
		"the owner is nil":           rbac.Source(server.cache, nil),
		"add its type to the scheme": rbac.Source(server.cache, &Gadget{}),
		"once for each controller":   used,
	} {
		err := src.Start(w.ctx, w.newQueue())
		assert.ErrorIs(t, err, ensure.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}
