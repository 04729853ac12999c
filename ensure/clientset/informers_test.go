package clientset_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/clientset"
	"github.com/rbackit/rbackit/ownership"
)

// informed returns a client that reads Roles from the factories, which have synced.
func (w *world) informed(factories ...informers.SharedInformerFactory) client.Client {
	var opts []clientset.Option
	for _, f := range factories {
		opts = append(opts, clientset.Informers(f, &rbacv1.Role{}))
	}
	c := clientset.Client(w.cs, opts...)
	for _, f := range factories {
		start(w.T, f)
	}
	w.log.Take()
	return c
}

// leftBehind returns an owner whose Set, in an earlier process, had a Role "x" in each namespace.
func (w *world) leftBehind(namespaces ...string) *corev1.ConfigMap {
	owner := create(w, configMap(w.ns, "owner"))
	set := newEnsurer(w.admin).For(owner)
	for _, ns := range namespaces {
		set.Add(role(ns, "x"))
	}
	operations(w.T)(set.Sync(w.ctx))
	return owner
}

func TestOnlyWhatTheInformersCannotAnswerGoesToTheServer(t *testing.T) {
	w := newWorld(t)
	create(w, role(w.ns, "x"))
	create(w, &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "y", Labels: map[string]string{"app": "y"}}})
	create(w, role(w.namespace(), "elsewhere"))
	c, in := w.informed(w.factory(), w.factory(informers.WithNamespace(w.ns))), client.InNamespace(w.ns)

	var list rbacv1.RoleList
	require.NoError(t, c.Get(w.ctx, key(w.ns, "x"), &rbacv1.Role{}))
	require.NoError(t, c.List(w.ctx, &list, in))
	assert.Len(t, list.Items, 2, "what both factories hold is listed once")
	require.NoError(t, c.List(w.ctx, &list, in, client.MatchingLabels{"app": "y"}))
	assert.Len(t, list.Items, 1)
	assert.Empty(t, w.requests())

	assert.True(t, apierrors.IsNotFound(c.Get(w.ctx, key(w.ns, "missing"), &rbacv1.Role{})))
	require.NoError(t, c.Get(w.ctx, key(w.ns, "x"), untyped("rbac.authorization.k8s.io/v1", "Role", "", "")))
	require.NoError(t, c.List(w.ctx, &list, in, client.MatchingFields{"metadata.name": "x"}))
	require.NoError(t, c.List(w.ctx, &list, in, client.Limit(1)))
	require.NoError(t, c.List(w.ctx, &list, in, client.Continue(list.Continue)))
	require.NoError(t, c.List(w.ctx, &corev1.SecretList{}, in))
	assert.Equal(t, fmt.Sprintf("get roles %s/missing, get roles %[1]s/x, list roles in %[1]s, list roles in %[1]s, list roles in %[1]s, "+
		"list secrets in %[1]s", w.ns), w.requests())
}

func TestInformersIgnoreTheNamespaceOfAClusterScopedKind(t *testing.T) {
	w := newWorld(t)
	f := w.factory()
	c := clientset.Client(w.cs, clientset.Informers(f, &corev1.Namespace{}))
	start(t, f)
	var list corev1.NamespaceList
	require.NoError(t, c.Get(w.ctx, key("stray", w.ns), &corev1.Namespace{}))
	require.NoError(t, c.List(w.ctx, &list, client.InNamespace("stray")))
	assert.NotEmpty(t, list.Items)
	assert.Empty(t, w.requests())
}

func TestACallerCannotChangeAnInformersObject(t *testing.T) {
	w := newWorld(t)
	create(w, &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "x", Labels: map[string]string{"app": "x"}}})
	c := w.informed(w.factory(informers.WithNamespace(w.ns)))
	for range 2 {
		var r rbacv1.Role
		var list rbacv1.RoleList
		require.NoError(t, c.Get(w.ctx, key(w.ns, "x"), &r))
		require.NoError(t, c.List(w.ctx, &list))
		assert.Equal(t, "x", r.Labels["app"])
		r.Labels["app"], list.Items[0].Labels["app"] = "changed", "changed"
	}
}

func TestAnInformerThatIsNotRunningIsNeitherAwaitedNorBelieved(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		user    string
		prepare func(*world, informers.SharedInformerFactory)
	}{
		"not started": {prepare: func(*world, informers.SharedInformerFactory) {}},
		"not synced":  {user: "may-not-list", prepare: func(w *world, f informers.SharedInformerFactory) { f.Start(w.ctx.Done()) }},
		"stopped": {prepare: func(w *world, f informers.SharedInformerFactory) {
			ctx, stop := context.WithCancel(w.ctx)
			f.Start(ctx.Done())
			f.WaitForCacheSync(ctx.Done())
			stop()
			f.Shutdown()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			f := w.factory()
			if test.user != "" {
				f = informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(server.ConfigAs(test.user)), 0)
			}
			rbac := newEnsurer(clientset.Client(w.cs, clientset.Informers(f, &rbacv1.Role{})))
			test.prepare(w, f)
			owner := w.leftBehind(w.ns)
			assert.Equal(t, ops{ensure.Deleted}, operations(t)(rbac.For(owner).Sync(w.ctx)))
			assert.Equal(t, "list roles, delete roles "+w.ns+"/x", w.requests())
		})
	}
}

func TestSyncListsOnceToFindWhatALimitedFactoryLacks(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(ns string) informers.SharedInformerOption{
		"namespace": informers.WithNamespace,
		"selector": func(ns string) informers.SharedInformerOption {
			return informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "metadata.namespace=" + ns })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			far := w.namespace()
			owner := w.leftBehind(w.ns, far)
			rbac := newEnsurer(w.informed(w.factory(limit(w.ns))))
			sync := func() []ensure.Operation { return operations(t)(rbac.For(owner).Add(role(w.ns, "x")).Sync(w.ctx)) }

			assert.Equal(t, ops{ensure.Unchanged, ensure.Deleted}, sync())
			assert.Equal(t, fmt.Sprintf("list roles, get roles %s/x, delete roles %[1]s/x", far), w.requests())
			assert.Equal(t, ops{ensure.Unchanged}, sync())
			assert.Empty(t, w.requests())
		})
	}
}

func TestAMemberOutsideTheFactoryCostsOneGet(t *testing.T) {
	w := newWorld(t)
	far := w.namespace()
	owner := w.leftBehind(far)
	rbac := newEnsurer(w.informed(w.factory(informers.WithNamespace(w.ns))))
	operations(t)(rbac.For(owner).Add(role(far, "x")).Sync(w.ctx))
	w.log.Take()
	assert.Equal(t, ops{ensure.Unchanged}, operations(t)(rbac.For(owner).Add(role(far, "x")).Sync(w.ctx)))
	assert.Equal(t, "get roles "+far+"/x", w.requests())
}

func TestInNamespacesRestsOnAFactoryForEachNamespace(t *testing.T) {
	w := newWorld(t)
	other := w.namespace()
	owner := w.leftBehind(w.ns, other)
	c := w.informed(w.factory(informers.WithNamespace(w.ns)), w.factory(informers.WithNamespace(other)))
	rbac := newEnsurer(c, ensure.InNamespaces(w.ns, other))

	both := rbac.For(owner).Add(role(w.ns, "x")).Add(role(other, "x"))
	assert.Equal(t, ops{ensure.Unchanged, ensure.Unchanged}, operations(t)(both.Sync(w.ctx)))
	for _, request := range w.roleRequests() {
		assert.NotEmpty(t, request.Namespace, request.String())
	}
	assert.Equal(t, ops{ensure.Unchanged, ensure.Unchanged}, operations(t)(both.Sync(w.ctx)))
	assert.Empty(t, w.requests())
	assert.Equal(t, ops{ensure.Unchanged, ensure.Deleted}, operations(t)(rbac.For(owner).Add(role(w.ns, "x")).Sync(w.ctx)))
	assert.Equal(t, "delete roles "+other+"/x", w.requests())

	assert.Equal(t, ops{ensure.Deleted}, operations(t)(rbac.Finalize(w.ctx, owner)))
	for _, request := range w.roleRequests() {
		assert.NotEmpty(t, request.Namespace, request.String())
	}
}

func TestInNamespacesPrunesWhereNoFactoryLooks(t *testing.T) {
	w := newWorld(t)
	other := w.namespace()
	owner := w.leftBehind(w.ns, other)
	rbac := newEnsurer(w.informed(w.factory(informers.WithNamespace(w.ns))), ensure.InNamespaces(w.ns, other))
	assert.Equal(t, ops{ensure.Unchanged, ensure.Deleted}, operations(t)(rbac.For(owner).Add(role(w.ns, "x")).Sync(w.ctx)))
}

func TestAClusterScopedMemberThatTheSelectorHidesIsPruned(t *testing.T) {
	w := newWorld(t)
	owner, kind := create(w, configMap(w.ns, "owner")), &rbacv1.ClusterRole{}
	operations(t)(newEnsurer(w.admin, ensure.Manages(kind)).For(owner).Add(&rbacv1.ClusterRole{ObjectMeta: named("", w.ns)}).Sync(w.ctx))
	f := w.factory(informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = "app=other" }))
	rbac := newEnsurer(clientset.Client(w.cs, clientset.Informers(f, kind)), ensure.Manages(kind))
	start(t, f)
	assert.Equal(t, ops{ensure.Deleted}, operations(t)(rbac.For(owner).Sync(w.ctx)))
}

func TestANamedNamespaceThatMayNotBeListedFailsEachSyncUntilItMay(t *testing.T) {
	w := newWorld(t)
	far, operator := w.namespace(), w.ns+"-operator"
	owner, cs := w.leftBehind(far), kubernetes.NewForConfigOrDie(server.ConfigAs(operator))
	permit := func(ns string) {
		create(w, &rbacv1.RoleBinding{
			ObjectMeta: named(ns, "operator"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: operator}},
		})
		eventually(t, "the permission holds", func() bool { return errorOf(cs.RbacV1().Roles(ns).List(w.ctx, metav1.ListOptions{})) == nil })
	}
	permit(w.ns)
	f := w.factory(informers.WithNamespace(w.ns))
	rbac := newEnsurer(clientset.Client(cs, clientset.Informers(f, &rbacv1.Role{})), ensure.InNamespaces(w.ns, far))
	start(t, f)

	assert.True(t, apierrors.IsForbidden(errorOf(rbac.For(owner).Sync(w.ctx))))
	permit(far)
	assert.Equal(t, ops{ensure.Deleted}, operations(t)(rbac.For(owner).Sync(w.ctx)))
}

func TestAMemberOutsideTheFactoryIsPrunedHoweverLongNothingHappened(t *testing.T) {
	t.Parallel()
	for _, idle := range []time.Duration{time.Hour, 24 * time.Hour, 1000 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			owner := configMap("home", "owner")
			cs := fake.NewClientset(owner)
			f := informers.NewSharedInformerFactoryWithOptions(cs, 0, informers.WithNamespace("home"))
			rbac := newEnsurer(clientset.Client(cs, clientset.Informers(f, &rbacv1.Role{})))
			start(t, f)
			operations(t)(rbac.For(owner).Add(role("far", "x")).Sync(t.Context()))
			<-time.After(idle) // on the bubble's clock
			assert.Equal(t, ops{ensure.Deleted}, operations(t)(rbac.For(owner).Sync(t.Context())), idle)
		})
	}
}

type refusingIndexer struct{}

func (refusingIndexer) IndexField(context.Context, client.Object, string, client.IndexerFunc) error {
	return assert.AnError
}

// An index on some other cache would make Sync send its field selector to the adapter.
func TestIndexAddsNoIndexAndSyncGoesOnByLabel(t *testing.T) {
	w := newWorld(t)
	owner := w.leftBehind(w.ns)
	rbac := newEnsurer(w.informed(w.factory()))
	require.NoError(t, rbac.Index(w.ctx, refusingIndexer{}))
	assert.Equal(t, ops{ensure.Deleted}, operations(t)(rbac.For(owner).Sync(w.ctx)))
	assert.NoError(t, newEnsurer(clientset.Client(fake.NewClientset())).Index(w.ctx, refusingIndexer{}))
}

func TestAClientWithoutInformersIsTheReaderForACollector(t *testing.T) {
	w := newWorld(t)
	far := role(w.namespace(), "x")
	owner := w.backup()
	live := clientset.Client(w.cs, clientset.Scheme(backupScheme()), w.withDynamic)
	f := w.factory()
	rbac := newEnsurer(clientset.Client(w.cs, clientset.Scheme(backupScheme()), clientset.Informers(f, &rbacv1.Role{})),
		ensure.Reader(live), ensure.InNamespaces(far.Namespace), ensure.WithoutFinalizer(),
		ensure.Trust(func(ownership.Ref, client.Object) bool { return true }))
	start(t, f)
	operations(t)(rbac.For(owner).Add(far).Sync(w.ctx))
	require.NoError(t, live.Delete(w.ctx, owner))

	collector, err := rbac.Collector(ensure.CollectorOptions{Owners: []client.Object{&Backup{}}, Interval: time.Millisecond, Grace: time.Nanosecond})
	require.NoError(t, err)
	go func() { _ = collector.Start(w.ctx) }()
	eventually(t, "the orphan is released", func() bool { return !w.exists(far) })
}
