package ensure_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
)

func TestTheFinalizerIsAddedOnlyWhereGarbageCollectionFallsShort(t *testing.T) {
	w := newWorld(t)
	for name, test := range map[string]struct {
		ns     string
		option ensure.Option
		want   bool
	}{
		"near":        {w.ns, nil, false},
		"far":         {w.namespace(), nil, true},
		"shared":      {w.ns, ensure.Shared(), true},
		"contributed": {w.ns, ensure.WhenForeign(ensure.Contribute), true},
		"declined":    {w.namespace(), ensure.WithoutFinalizer(), false},
	} {
		owner := w.owner(w.ns, name)
		w.sync(w.rbac.For(owner, test.option).Add(role(test.ns, name)))
		assert.Equal(t, test.want, len(stored(w, owner).Finalizers) == 1, name)
	}
}

func TestAStatusUpdateStraightAfterSyncSucceeds(t *testing.T) {
	w := newWorld(t)
	owner := create(w, held(service(w.ns, nil)))
	owner.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: "True", Reason: "Granted", LastTransitionTime: metav1.Now()}}
	owner.Spec.Selector = strs{"pending": "1"}
	w.sync(w.rbac.For(owner).Add(clusterRole(w.ns)))
	assert.Equal(t, []string{"example.com/hold", w.rbac.FinalizerName()}, owner.Finalizers)
	require.NoError(t, server.admin.Status().Update(w.ctx, owner))
	assert.Len(t, stored(w, owner).Status.Conditions, 1)
	assert.Empty(t, stored(w, owner).Spec.Selector)
}

func TestAStaleOwnerGetsItsFinalizerButStaysStale(t *testing.T) {
	w := newWorld(t)
	stale := w.owner(w.ns, "owner")
	edit(w, stale, func(m *corev1.ConfigMap) { m.Finalizers = []string{"example.com/hold"} })
	w.sync(w.rbac.For(stale).Add(clusterRole(w.ns)))
	assert.Equal(t, []string{"example.com/hold", w.rbac.FinalizerName()}, stored(w, stale).Finalizers)
	assert.True(t, apierrors.IsConflict(w.admin().Update(w.ctx, clone(stale))))

	w.finalize(w.rbac, stale)
	assert.Equal(t, []string{"example.com/hold"}, stored(w, stale).Finalizers)
}

func TestNothingThatWouldLeakIsMadeWithoutTheFinalizer(t *testing.T) {
	w := newWorld(t)
	gone, replaced, deleting := w.owner(w.ns, "gone"), w.owner(w.ns, "replaced"), create(w, held(configMap(w.ns, "deleting", nil)))
	for _, owner := range []*corev1.ConfigMap{gone, replaced, deleting} {
		w.delete(owner)
	}
	w.owner(w.ns, "replaced")
	for _, owner := range []*corev1.ConfigMap{gone, replaced, deleting} {
		results, _ := w.rbac.For(owner).Add(clusterRole(w.ns)).Sync(w.ctx)
		assert.ErrorContains(t, results[0].Err, "would outlive its owner")
	}
	assert.False(t, w.exists(clusterRole(w.ns)))
}

func TestFinalizeWorksForAnOwnerThatIsGoneAndNeedsNoCache(t *testing.T) {
	w := newWorld(t)
	owner, ns := w.owner(w.ns, "owner"), w.namespace()
	w.sync(granting(w.rbac.For(owner, ensure.WithoutFinalizer()), ns))
	w.delete(owner)
	results, err := newEnsurer(w.connect(server.Config(), w.startCache(cacheOfNothing()))).Finalize(w.ctx, configMap(w.ns, "owner", nil))
	require.NoError(t, err)
	assert.Equal(t, []ensure.Operation{ensure.Deleted, ensure.Deleted}, operations(results))
}

func TestFinalizeWorksForAnOwnerOfAKindThatIsNotServed(t *testing.T) {
	w := newWorld(t)
	owner := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "gone.example/v1", Kind: "Gone"}, ObjectMeta: named(w.ns, "x")}
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, clusterRole(w.ns), ownedBy(owner)))
	w.finalize(w.rbac.With(ensure.Manages(owner)), owner)
	assert.False(t, w.exists(clusterRole(w.ns)))
}

func TestFinalizeReadsEveryPageOfAList(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	w.sync(addRoles(w.rbac.For(owner), w.ns, "a", "b", "c", "d", "e"))
	smallPages := w.intercepted(interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			assert.Positive(t, (&client.ListOptions{}).ApplyOptions(opts).Limit)
			return c.List(ctx, list, append(opts, client.Limit(2))...)
		},
	})
	results, err := smallPages.Finalize(w.ctx, owner)
	require.NoError(t, err)
	assert.Len(t, results, 5)
}

func TestARefusedReleaseKeepsTheFinalizerAndTheBindingsRole(t *testing.T) {
	w := newWorld(t)
	owner, stuck, free := w.owner(w.ns, "owner"), w.namespace(), w.namespace()
	w.sync(granting(w.rbac.For(owner), stuck, free).Add(held(account(free, "lingers"))))
	_, err := w.intercepted(refusing(func(obj client.Object) error {
		if _, binds := obj.(*rbacv1.RoleBinding); binds && obj.GetNamespace() == stuck {
			return forbidden()
		}
		return nil
	})).Finalize(w.ctx, owner)
	assert.ErrorContains(t, err, "RoleBinding "+stuck+"/reader")
	assert.NotEmpty(t, stored(w, owner).Finalizers)
	assert.True(t, w.exists(role(stuck, "reader")))
	assert.False(t, w.exists(role(free, "reader")))

	w.deleteOwner(w.rbac, owner)
	assert.True(t, w.exists(account(free, "lingers")), "clean-up does not wait for a dependent to vanish")
}

func TestAKindThatCannotBeListedKeepsTheFinalizer(t *testing.T) {
	w := newWorld(t)
	owner, ns := w.owner(w.ns, "owner"), w.namespace()
	w.sync(granting(w.rbac.For(owner), ns).Add(account(ns, "x")))
	blind := w.operator(rule("*", "*"), ruleIn(rbacv1.GroupName, "*", "roles,clusterroles,clusterrolebindings"))
	_, err := newEnsurer(w.connect(blind, nil)).Finalize(w.ctx, owner)
	assert.ErrorContains(t, err, "RoleBinding: cannot list")
	assert.NotEmpty(t, stored(w, owner).Finalizers)
	assert.True(t, w.exists(role(ns, "reader")))
	assert.False(t, w.exists(account(ns, "x")))
}

func TestAProxys404IsNotTakenForAbsence(t *testing.T) {
	w := newWorld(t)
	owner, b := w.owner(w.ns, "owner"), clusterBinding(w.ns, "view", user("alice"))
	w.sync(w.rbac.For(owner).Add(b))
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	rbac := newEnsurer(w.connect(&rest.Config{Host: proxy.URL}, nil))

	for _, err := range []error{
		errorOf(rbac.RemoveSubjects(w.ctx, b, b.Subjects)), errorOf(rbac.EnsureAbsent(w.ctx, b)), errorOf(rbac.Finalize(w.ctx, owner)),
	} {
		assert.ErrorContains(t, err, "not the API server's")
	}
}
