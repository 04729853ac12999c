package ensure_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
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

func TestTwoControllersCanShareAnEnsurerAndEachGetsItsOwnersEvents(t *testing.T) {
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
	queues := map[client.Object]workqueue.TypedRateLimitingInterface[reconcile.Request]{byMap: w.newQueue(), byAccount: w.newQueue()}
	for owner, queue := range queues {
		controllers.Go(func() {
			assert.NoError(t, w.syncSource(rbac.Source(mgr.GetCache(), owner), queue))
		})
	}
	controllers.Wait()
	for owner, queue := range queues {
		assert.Equal(t, owner.GetName(), w.takeRequest(queue))
		assert.Zero(t, queue.Len())
	}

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

func TestAKindWhoseAPIIsDownKeepsNoControllerFromStarting(t *testing.T) {
	w := newApplyWorld(t)
	config := server.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/gadgets") {
				return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody, Request: r}, nil
			}
			return next.RoundTrip(r)
		})
	})
	mgr := w.managerIn(config)
	exampletest.Run(t, mgr)
	require.True(t, mgr.GetCache().WaitForCacheSync(w.ctx))
	rbac := ensure.New(mgr.GetClient(), manager, managesNamespaced(), ensure.Manages(appliedKinds(t)[13]))
	require.NoError(t, w.syncSource(rbac.Source(mgr.GetCache(), w.parent), w.newQueue()))
	ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
	defer cancel()
	assert.True(t, mgr.GetCache().WaitForCacheSync(ctx), "every other source of the manager waits for this")
}

func TestOnlyTheMetadataOfAKindThatTheClientDoesNotCacheIsWatched(t *testing.T) {
	w := newWorld(t)
	var wholeSecrets atomic.Int64
	options := exampletest.ManagerOptions()
	options.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}
	options.Cache = cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}, DefaultTransform: func(obj any) (any, error) {
		if _, isWhole := obj.(*corev1.Secret); isWhole {
			wholeSecrets.Add(1)
		}
		return obj, nil
	}}
	mgr, err := ctrl.NewManager(server.Config(), options)
	require.NoError(t, err)
	exampletest.Run(t, mgr)
	require.True(t, mgr.GetCache().WaitForCacheSync(w.ctx))

	rbac, owner, queue := ensure.New(mgr.GetClient(), manager, ensure.Manages(&corev1.Secret{})), w.owner(w.ns, "owner"), w.newQueue()
	require.NoError(t, w.syncSource(rbac.Source(mgr.GetCache(), owner), queue))
	w.sync(rbac.For(owner).Add(secret(w.ns, "x", strs{"password": "1"})))
	assert.Equal(t, owner.Name, w.takeRequest(queue))
	assert.Zero(t, wholeSecrets.Load())
}

func TestTwoEnsurersOfOneNameCanIndexACacheAtOnce(t *testing.T) {
	w := newWorld(t)
	mgr := w.managerIn(server.Config()) // which has not started, so that neither sees the other's index
	for range 2 {
		assert.NoError(t, ensure.New(mgr.GetClient(), manager, managesNamespaced()).Index(w.ctx, mgr.GetFieldIndexer()))
	}
}

// It waits ten seconds for the next look.
func TestSlowAnOwnerIsEnqueuedWhenACRDThatHadGoneComesBack(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	w := newApplyWorld(t)
	k := w.defineKind(w.crdVersion("v1", "{type: object}"))
	mgr, queue, desired := w.managerIn(server.Config()), w.newQueue(), k.widget("v1", "{}")
	exampletest.Run(t, mgr)
	require.True(t, mgr.GetCache().WaitForCacheSync(w.ctx))
	rbac := ensure.New(mgr.GetClient(), manager, ensure.Manages(desired), ensure.InNamespaces(w.ns), ensure.WithoutFinalizer())
	require.NoError(t, w.syncSource(rbac.Source(mgr.GetCache(), w.parent), queue))

	require.NoError(t, k.definitions.Delete(w.ctx, k.crd))
	w.eventually("the CRD has gone", func() bool {
		return apierrors.IsNotFound(k.definitions.Get(w.ctx, client.ObjectKeyFromObject(k.crd), k.crd.DeepCopy())) && !k.isServed("v1")
	})
	_, err := rbac.For(w.parent).Add(desired).Sync(w.ctx)
	require.ErrorIs(t, err, ensure.ErrMissing)
	require.ErrorContains(t, err, "install the CRD")
	require.Zero(t, queue.Len())

	require.NoError(t, k.definitions.Create(w.ctx, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("", k.crd.Name), Spec: k.crd.Spec}))
	assert.Equal(t, w.parent.Name, w.takeRequest(queue))
}

// Each case waits five seconds for its cache.
func TestSlowASourceFailsAndNamesTheKindThatTheOperatorMayNotList(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	for name, namespaced := range map[string]bool{"in all namespaces": false, "in its owners' namespace": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner, config, managed := create(w, account(w.ns, "owner")), w.operatorIn(w.ns), []client.Object{&corev1.Secret{}}
			var options cache.Options
			if namespaced {
				options.DefaultNamespaces, managed = map[string]cache.Config{w.ns: {}}, append(managed, &rbacv1.Role{})
			}
			informers, err := cache.New(config, options)
			require.NoError(t, err)
			go func() { _ = informers.Start(w.ctx) }()
			require.True(t, informers.WaitForCacheSync(w.ctx))

			rbac := ensure.New(w.connect(config, informers), manager, ensure.Manages(managed...))
			err = w.syncSource(rbac.Source(informers, owner), w.newQueue())
			assert.True(t, apierrors.IsForbidden(err), "%v", err)
			assert.ErrorContains(t, err, "Secret: cannot watch them")
			assert.ErrorContains(t, err, "grant list and watch")
		})
	}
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
