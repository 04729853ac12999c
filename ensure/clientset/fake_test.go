package clientset_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure/clientset"
)

// writes returns the verbs of the fake's writes.
func writes(cs *fake.Clientset) (verbs []string) {
	for _, action := range cs.Actions() {
		if verb := action.GetVerb(); verb != "get" && verb != "list" && verb != "watch" {
			verbs = append(verbs, verb)
		}
	}
	return verbs
}

func lockedPatch(from client.Object) client.Patch {
	return client.MergeFromWithOptions(from.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

func TestALockSeesAChangeMadeOnTheFakeItself(t *testing.T) {
	t.Parallel()
	ctx, cs := t.Context(), fake.NewClientset(configMap("ns", "x"))
	c, stale := clientset.Client(cs), &corev1.ConfigMap{}
	require.NoError(t, c.Get(ctx, key("ns", "x"), stale))
	changed := &corev1.ConfigMap{ObjectMeta: named("ns", "x"), Data: map[string]string{"k": "v"}}
	require.NoError(t, errorOf(cs.CoreV1().ConfigMaps("ns").Update(ctx, changed, metav1.UpdateOptions{})))
	cs.ClearActions()

	otherUID := types.UID("other")
	for _, err := range []error{
		c.Update(ctx, stale), c.Patch(ctx, stale, lockedPatch(stale)),
		c.Delete(ctx, stale, client.Preconditions{ResourceVersion: &stale.ResourceVersion}), c.Delete(ctx, stale, client.Preconditions{UID: &otherUID}),
	} {
		assert.True(t, apierrors.IsConflict(err), err)
	}
	assert.Empty(t, writes(cs))
}

func TestTheFakeStoresNoMadeUpVersion(t *testing.T) {
	t.Parallel()
	ctx, cs := t.Context(), fake.NewClientset()
	c, m := clientset.Client(cs), configMap("ns", "x")
	require.NoError(t, c.Create(ctx, m))
	m.Data = map[string]string{"k": "updated"}
	require.NoError(t, c.Update(ctx, m))
	patch := lockedPatch(m)
	m.Data["k"] = "patched"
	require.NoError(t, c.Patch(ctx, m, patch))

	live, err := cs.CoreV1().ConfigMaps("ns").Get(ctx, "x", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, m.Data, live.Data)
	assert.NotContains(t, live.ResourceVersion, "fake")
	var list corev1.ConfigMapList
	require.NoError(t, c.List(ctx, &list))
	assert.Equal(t, m.ResourceVersion, list.Items[0].ResourceVersion, "a write's reply and a list agree")

	require.NoError(t, c.Delete(ctx, m, client.Preconditions{ResourceVersion: &m.ResourceVersion}))
	actions := cs.Actions()
	assert.Nil(t, actions[len(actions)-1].(clienttesting.DeleteAction).GetDeleteOptions().Preconditions)
}

func TestADryRunDoesNotReachTheFake(t *testing.T) {
	t.Parallel()
	ctx, cs := t.Context(), fake.NewClientset(configMap("ns", "x"))
	c := client.NewDryRunClient(clientset.Client(cs))
	assert.NoError(t, c.Create(ctx, configMap("ns", "new")))
	assert.True(t, apierrors.IsAlreadyExists(c.Create(ctx, configMap("ns", "x"))))
	assert.NoError(t, c.Update(ctx, configMap("ns", "x")))
	assert.NoError(t, c.Patch(ctx, configMap("ns", "x"), client.Merge))
	assert.NoError(t, c.Delete(ctx, configMap("ns", "x")))
	assert.Empty(t, writes(cs))
}

func TestOneOfManyWritersOfAVersionWinsOnTheFake(t *testing.T) {
	t.Parallel()
	c, m := clientset.Client(fake.NewClientset(configMap("ns", "x"))), &corev1.ConfigMap{}
	for round := range 20 {
		require.NoError(t, c.Get(t.Context(), key("ns", "x"), m))
		var writers sync.WaitGroup
		var winners atomic.Int32
		for i := range 8 {
			writers.Go(func() {
				next := m.DeepCopy()
				next.Data = map[string]string{"writer": fmt.Sprint(round, i)}
				if c.Patch(t.Context(), next, lockedPatch(m)) == nil {
					winners.Add(1)
				}
			})
		}
		writers.Wait()
		require.EqualValues(t, 1, winners.Load())
	}
}

func TestInformersOfTheFakeGiveTheVersionsThatItsWritesDo(t *testing.T) {
	t.Parallel()
	cs, created := fake.NewClientset(), role("ns", "x")
	created.Labels = map[string]string{"app": "x"}
	f := informers.NewSharedInformerFactoryWithOptions(cs, 0, informers.WithTransform(cache.TransformStripManagedFields()))
	c := clientset.Client(cs, clientset.Informers(f, &rbacv1.Role{}))
	require.NoError(t, c.Create(t.Context(), created))
	require.NotEmpty(t, created.ManagedFields)
	start(t, f)

	cached := &rbacv1.Role{}
	require.NoError(t, c.Get(t.Context(), key("ns", "x"), cached))
	assert.Empty(t, cached.ManagedFields, "it is the informer's")
	assert.Equal(t, created.ResourceVersion, cached.ResourceVersion)
}

func TestReactorsStillDecide(t *testing.T) {
	t.Parallel()
	cs := fake.NewClientset()
	c := clientset.Client(cs)
	cs.PrependReactor("create", "roles", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(rbacv1.Resource("roles"), "x", assert.AnError)
	})
	assert.True(t, apierrors.IsForbidden(errorOf(newEnsurer(c).Ensure(t.Context(), role("ns", "x")))))

	cs.PrependReactor("get", "roles", func(clienttesting.Action) (bool, runtime.Object, error) { return true, (*rbacv1.Role)(nil), nil })
	r := role("ns", "x")
	for _, err := range []error{c.Get(t.Context(), key("ns", "x"), r), c.Update(t.Context(), r), c.Patch(t.Context(), r, client.Merge), c.Delete(t.Context(), r)} {
		assert.ErrorContains(t, err, "have the fake's reactor return one")
	}
}

func TestOnlyAReactorAllowsAReviewOnTheFake(t *testing.T) {
	t.Parallel()
	for _, cs := range []*fake.Clientset{fake.NewClientset(), fake.NewSimpleClientset()} { //nolint:staticcheck // most tests still use it
		allowed := func() bool {
			review := &authorizationv1.SubjectAccessReview{}
			return clientset.Client(cs).Create(t.Context(), review, client.DryRunAll) == nil && review.Status.Allowed
		}
		assert.False(t, allowed())
		cs.PrependReactor("create", "subjectaccessreviews", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, &authorizationv1.SubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}, nil
		})
		assert.True(t, allowed())
	}
}

func TestWhatTheFakeWouldGetWrongIsRefused(t *testing.T) {
	t.Parallel()
	ctx, cs := t.Context(), fake.NewClientset(configMap("ns", "x"))
	c, m := clientset.Client(cs), configMap("ns", "x")
	assert.ErrorIs(t, c.Apply(ctx, corev1apply.ConfigMap("x", "ns")), errors.ErrUnsupported)
	assert.ErrorIs(t, c.Patch(ctx, m, client.StrategicMergeFrom(m)), errors.ErrUnsupported)
	assert.ErrorContains(t, c.List(ctx, &corev1.ConfigMapList{}, client.MatchingFields{"metadata.name": "y"}), "select by label")
	assert.True(t, apierrors.IsInvalid(c.Patch(ctx, m, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/data/k"}]`)))))
	assert.Empty(t, writes(cs))
}
