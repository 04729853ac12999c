package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/catchup"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

const manager = "test-operator"

// server is the control plane that all tests of the package share.
var server sharedServer

type sharedServer struct {
	*controlplane.ControlPlane
	admin  client.WithWatch
	cache  cache.Cache
	serial atomic.Int64
	// anyKindCache knows the custom resource too.
	anyKindCache cache.Cache
	// informers serves the tests that run through a clientset.
	informers informers.SharedInformerFactory
	// tracker sees the replies to every client, and the events of those three caches.
	tracker *catchup.Tracker
}

// Config returns an administrator's configuration. settle waits for what its clients write.
func (s *sharedServer) Config() *rest.Config { return s.tracker.Wrap(s.ControlPlane.Config()) }

// ConfigAs is like Config, for a user who has only what RBAC grants it.
func (s *sharedServer) ConfigAs(user string, groups ...string) *rest.Config {
	return s.tracker.Wrap(s.ControlPlane.ConfigAs(user, groups...))
}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	controlplane.RunTests(m, runWithServer)
}

func runWithServer(m *testing.M) (err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	options := controlplane.Options{CRDPaths: []string{"testdata/gadget.yaml"}, NoDefaultAccounts: true}
	if server.ControlPlane, err = controlplane.Start(ctx, options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if server.tracker, err = catchup.New(server.ControlPlane.Config()); err != nil {
		return err
	}
	if server.admin, err = client.NewWithWatch(server.Config(), client.Options{}); err != nil {
		return err
	}
	if server.cache, err = cache.New(server.Config(), cache.Options{}); err != nil {
		return err
	}
	go func() { _ = server.cache.Start(ctx) }()
	server.cache.WaitForCacheSync(ctx)
	if server.anyKindCache, err = startAnyKindCache(ctx); err != nil {
		return err
	}
	server.informers = informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(server.Config()), 0)
	for _, kind := range settledKinds() {
		if err := follow(ctx, kind); err != nil {
			return err
		}
	}
	server.informers.Start(ctx.Done())
	server.informers.WaitForCacheSync(ctx.Done())
	m.Run()
	return nil
}

// settledKinds are the kinds that settle waits for.
func settledKinds() []client.Object {
	return []client.Object{
		&corev1.ServiceAccount{}, &corev1.ConfigMap{}, &corev1.Secret{},
		&rbacv1.Role{}, &rbacv1.RoleBinding{}, &rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{},
	}
}

// follow has the tracker follow each shared cache's informer for a kind.
func follow(ctx context.Context, kind client.Object) error {
	gvk, err := server.admin.GroupVersionKindFor(kind)
	if err != nil {
		return err
	}
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	for _, c := range []cache.Cache{server.cache, server.anyKindCache} {
		informer, err := c.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if err := server.tracker.Follow(resource, informer.(toolscache.SharedInformer)); err != nil {
			return err
		}
	}
	generic, err := server.informers.ForResource(resource)
	if err != nil {
		return err
	}
	return server.tracker.Follow(resource, generic.Informer())
}

// world is one test's share of the server.
type world struct {
	*testing.T
	ctx context.Context
	ns  string
	// client is an operator's: it reads from a real cache, and log has its requests.
	client client.WithWatch
	log    requestLog
	rbac   *ensure.Ensurer
	// cache is what client reads from, or nil if it has none.
	cache client.Reader
	// adapter is set when the test runs through package clientset.
	adapter *adapter
}

type requestLog interface {
	Wrap(*rest.Config) *rest.Config
	Take() requestlog.Requests
}

// requiredLog leaves out what an Ensurer asks once, or for kinds that it does not manage. inventory_test.go counts those.
type requiredLog struct{ requestlog.Log }

func (l *requiredLog) Take() requestlog.Requests { return l.Log.Take().Required() }

// admin returns an administrator's client, whose requests are not logged.
func (w *world) admin() client.Client {
	if w.adapter != nil && w.adapter.fakeAdmin != nil {
		return w.adapter.fakeAdmin
	}
	return server.admin
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return newSerialWorld(t)
}

func newSerialWorld(t *testing.T) *world {
	t.Helper()
	controlplane.SkipIfShort(t)
	w := &world{T: t, ctx: t.Context(), log: &requiredLog{}, cache: server.cache}
	w.chooseAdapter()
	w.ns = w.namespace()
	w.client = w.connect(server.Config(), w.cache)
	w.rbac = newEnsurer(w.client)
	return w
}

func newEnsurer(c client.Client, opts ...ensure.Option) *ensure.Ensurer {
	return newUnbounded(c, manager, managesRBAC()).With(opts...)
}

// newUnbounded is ensure.New for an operator whose owners may write anywhere.
func newUnbounded(c client.Client, name string, opts ...ensure.Option) *ensure.Ensurer {
	return ensure.New(c, name, append([]ensure.Option{anywhere()}, opts...)...)
}

func anywhere() ensure.Option { return ensure.Allow(access.Anywhere()) }

// ownedBy is ensure.OwnedBy for a test that does its own clean-up.
func ownedBy(owner client.Object) ensure.Option {
	return both(ensure.OwnedBy(owner), ensure.WithoutFinalizer())
}

func both[Settings any](first, second func(Settings)) func(Settings) {
	return func(s Settings) {
		first(s)
		second(s)
	}
}

func managesRBAC() ensure.Option {
	return ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}, &rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{})
}

// connect returns a client whose requests go to w.log. It has no cache if reader is nil.
func (w *world) connect(config *rest.Config, reader client.Reader) client.WithWatch {
	if w.adapter != nil {
		return w.connectAdapter(config, reader != nil)
	}
	c, err := client.NewWithWatch(w.log.Wrap(config), client.Options{Mapper: server.admin.RESTMapper(), Cache: &client.CacheOptions{Reader: reader}})
	require.NoError(w, err)
	return c
}

func (w *world) uncached() client.WithWatch { return w.connect(server.Config(), nil) }

// intercepted returns an Ensurer without a cache, whose calls go through funcs.
func (w *world) intercepted(funcs interceptor.Funcs, opts ...ensure.Option) *ensure.Ensurer {
	return newEnsurer(intercept(w.uncached(), funcs), opts...)
}

// intercept is interceptor.NewClient, but for the Get without a name by which an Ensurer finds out what its client is, and for
// the access reviews about kinds that it does not manage.
func intercept(c client.WithWatch, funcs interceptor.Funcs) client.WithWatch {
	if get := funcs.Get; get != nil {
		funcs.Get = func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			if key.Name == "" {
				return c.Get(ctx, key, obj, opts...)
			}
			return get(ctx, c, key, obj, opts...)
		}
	}
	if create := funcs.Create; create != nil {
		funcs.Create = func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if obj.GetObjectKind().GroupVersionKind().Kind == "SelfSubjectAccessReview" {
				return c.Create(ctx, obj, opts...)
			}
			return create(ctx, c, obj, opts...)
		}
	}
	return interceptor.NewClient(c, funcs)
}

func (w *world) startCache(options cache.Options) cache.Cache {
	c, err := cache.New(server.Config(), options)
	require.NoError(w, err)
	go func() { _ = c.Start(w.ctx) }()
	require.True(w, c.WaitForCacheSync(w.ctx))
	return c
}

// uniqueName returns a name that no other test has.
func uniqueName(prefix string) string {
	return prefix + "-" + strconv.FormatInt(server.serial.Add(1), 10)
}

func (w *world) namespace() string {
	ns := create(w, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: uniqueName("ns")}}).Name
	if w.admin() == server.admin {
		w.Cleanup(func() { w.tidy(ns) })
	}
	return ns
}

// terminate leaves a namespace terminating until the test ends.
func (w *world) terminate(ns string) {
	blocker := configMap(ns, "blocker", nil)
	blocker.Finalizers = []string{"example.com/hold"}
	create(w, blocker)
	w.delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}})
	w.Cleanup(func() { w.dropNamespace(ns) })
	// The server's admission learns of it through a cache of its own.
	w.eventually("the namespace refuses new objects", func() bool {
		return apierrors.IsForbidden(server.admin.Create(w.ctx, configMap(ns, "probe", nil), client.DryRunAll))
	})
}

// settle waits until the shared caches have all that was written so far to the settledKinds, and then clears the log. What
// a controller of the cluster wrote counts once the test has read that object by name.
func (w *world) settle() {
	w.Helper()
	if w.cache != nil {
		isShared := w.adapter != nil || w.cache == server.cache || w.cache == server.anyKindCache
		require.True(w, isShared, "settle does not know this test's own cache: use awaitCache")
		ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
		defer cancel()
		require.NoError(w, server.tracker.Wait(ctx))
	}
	w.log.Take()
}

func (w *world) awaitCache(c client.Reader, obj client.Object) {
	w.Helper()
	w.eventually("the cache catches up", func() bool {
		cached := clone(obj)
		if c.Get(w.ctx, client.ObjectKeyFromObject(obj), cached) != nil {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), obj.GetResourceVersion())
		return err == nil && order >= 0
	})
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	if !holds() {
		require.Eventually(w, holds, time.Minute, 5*time.Millisecond, what)
	}
}

// verbs returns the verbs of the requests since the last look at the log.
func (w *world) verbs() []string { return w.log.Take().Verbs() }

func (w *world) writes() []string { return w.log.Take().Writes().Verbs() }

// expect returns a function that checks the two results of a call.
func (w *world) expect(operation ensure.Operation) func(ensure.Result, error) ensure.Result {
	return func(result ensure.Result, err error) ensure.Result {
		w.Helper()
		require.NoError(w, err)
		require.Equal(w, operation, result.Operation, result.String())
		return result
	}
}

// expectError is expect for a call that fails with target.
func (w *world) expectError(target error) func(ensure.Result, error) {
	return func(result ensure.Result, err error) {
		w.Helper()
		_ = w.errorFrom(target)(result, err)
	}
}

// errorFrom is expectError that hands the error on.
func (w *world) errorFrom(target error) func(ensure.Result, error) error {
	return func(result ensure.Result, err error) error {
		w.Helper()
		require.ErrorIs(w, err, target)
		require.Equal(w, ensure.Failed, result.Operation)
		require.Equal(w, err, result.Err)
		require.NotContains(w, err.Error(), "\n")
		return err
	}
}

func (w *world) sync(set *ensure.Set) []ensure.Result {
	w.Helper()
	results, err := set.Sync(w.ctx)
	require.NoError(w, err)
	return results
}

func (w *world) finalize(rbac *ensure.Ensurer, owner client.Object) {
	w.Helper()
	_, err := rbac.Finalize(w.ctx, owner)
	require.NoError(w, err)
}

// owner creates an object to own others.
func (w *world) owner(ns, name string) *corev1.ConfigMap { return create(w, configMap(ns, name, nil)) }

// create stores a copy of obj as an administrator, and returns it.
func create[T client.Object](w *world, obj T) T {
	w.Helper()
	obj = clone(obj)
	require.NoError(w, w.admin().Create(w.ctx, obj))
	return obj
}

// stored reads the object that obj names from the server.
func stored[T any, P interface {
	*T
	client.Object
}](w *world, obj P) P {
	w.Helper()
	live := P(new(T))
	require.NoError(w, w.admin().Get(w.ctx, client.ObjectKeyFromObject(obj), live))
	return live
}

// edit changes the stored object as an administrator.
func edit[T any, P interface {
	*T
	client.Object
}](w *world, obj P, change func(P)) P {
	w.Helper()
	live := stored(w, obj)
	change(live)
	require.NoError(w, w.admin().Update(w.ctx, live))
	return live
}

func (w *world) delete(obj client.Object) {
	w.Helper()
	require.NoError(w, w.admin().Delete(w.ctx, obj))
}

func (w *world) exists(obj client.Object) bool {
	w.Helper()
	err := w.admin().Get(w.ctx, client.ObjectKeyFromObject(obj), clone(obj))
	require.NoError(w, client.IgnoreNotFound(err))
	return err == nil
}

// awaitAccess waits for the authorizer, which has a cache of its own, to give this answer.
func (w *world) awaitAccess(user string, action authorizationv1.ResourceAttributes, allowed bool) {
	w.Helper()
	w.eventually(fmt.Sprintf("%s may %v: %v", user, action, allowed), func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &action}}
		return server.admin.Create(w.ctx, review) == nil && review.Status.Allowed == allowed
	})
}

// operator returns the configuration of a new user who has just these rules, in all namespaces.
func (w *world) operator(rules ...rbacv1.PolicyRule) *rest.Config {
	name := uniqueName(w.ns + "-operator")
	create(w, clusterRole(name, append(rules, rule("get", name))...))
	create(w, clusterBinding(name, name, user(name)))
	w.awaitAccess(name, authorizationv1.ResourceAttributes{Verb: "get", Resource: name}, true)
	return server.ConfigAs(name)
}
