package ensuretest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
)

func pod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"name": name}}}
}

func TestRecordSeesEveryWayToWrite(t *testing.T) {
	// The fake client of controller-runtime v0.23.0 fails to apply a status.
	applyStatus := func(context.Context, client.Client, string, runtime.ApplyConfiguration, ...client.SubResourceApplyOption) error {
		return nil
	}
	c := ensuretest.Record(fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{SubResourceApply: applyStatus}).Build())
	ctx, p := t.Context(), pod("ns", "x")
	nothing := client.RawPatch("application/merge-patch+json", []byte("{}"))
	require.NoError(t, errors.Join(
		c.Create(ctx, pod("ns", "dry"), client.DryRunAll), c.Create(ctx, p), c.Get(ctx, client.ObjectKeyFromObject(p), p),
		c.List(ctx, &corev1.PodList{}, client.InNamespace("ns")), c.Update(ctx, p), c.Patch(ctx, p, nothing),
		c.Status().Update(ctx, p), c.Status().Patch(ctx, p, nothing), c.Apply(ctx, applycorev1.Pod("y", "ns"), client.FieldOwner("m")),
		c.Status().Apply(ctx, applycorev1.Pod("y", "ns"), client.FieldOwner("m")),
		c.Delete(ctx, p), c.DeleteAllOf(ctx, p, client.InNamespace("ns")),
	))
	assert.Equal(t, "[create Pod ns/dry (dry run) create Pod ns/x get Pod ns/x list Pod ns/]", fmt.Sprint(c.Requests()[:4]))
	assert.Equal(t, "[create Pod ns/x update Pod ns/x patch Pod ns/x update Pod ns/x status patch Pod ns/x status "+
		"apply Pod ns/y apply Pod ns/y status delete Pod ns/x deletecollection Pod ns/]", fmt.Sprint(c.Writes()))
	c.Reset()
	assert.Empty(t, c.Requests())
}

func TestLagHidesWritesFromTypedReadsUntilItCatchesUp(t *testing.T) {
	ctx, live := t.Context(), fake.NewClientBuilder().WithObjects(pod("ns", "old"), pod("ns", "other"), pod("away", "old")).Build()
	c := ensuretest.Lag(live)
	require.NoError(t, c.Create(ctx, pod("ns", "new")))
	require.NoError(t, live.Delete(ctx, pod("ns", "old")))
	sees := func(name string, into client.Object) bool {
		err := c.Get(ctx, client.ObjectKey{Namespace: "ns", Name: name}, into)
		require.NoError(t, client.IgnoreNotFound(err))
		return err == nil && into.GetName() == name
	}
	loose := &unstructured.Unstructured{}
	loose.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	assert.True(t, sees("old", &corev1.Pod{}))
	assert.False(t, sees("new", &corev1.Pod{}))
	assert.True(t, sees("new", loose))
	var list corev1.PodList
	require.NoError(t, c.List(ctx, &list, client.InNamespace("ns"), client.MatchingLabels{"name": "old"}))
	assert.Len(t, list.Items, 1)

	c.CatchUp()
	assert.False(t, sees("old", &corev1.Pod{}))
	assert.True(t, sees("new", &corev1.Pod{}))
}

func TestConflictFailsJustTheFirstWritesToExistingObjects(t *testing.T) {
	ctx, c, p := t.Context(), ensuretest.Conflict(fake.NewClientBuilder().Build(), 2), pod("ns", "x")
	require.NoError(t, c.Create(ctx, p))
	assert.True(t, apierrors.IsConflict(c.Status().Update(ctx, p)))
	assert.True(t, apierrors.IsConflict(c.Delete(ctx, p)))
	assert.NoError(t, c.Delete(ctx, p))
}

// printer is a test that prints its failures.
type printer struct{}

func (printer) Helper()                           {}
func (printer) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

func ExampleAssertIdempotent() {
	t, ctx := printer{}, context.Background() // in a test, its *testing.T
	c := ensuretest.Record(fake.NewClientBuilder().Build())
	rbac := ensure.New(c, "backup-operator")
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "backup"}}

	fmt.Println(ensuretest.AssertIdempotent(t, c, func() error {
		_, err := rbac.EnsureServiceAccount(ctx, account)
		return err
	}))
	fmt.Println(ensuretest.AssertIdempotent(t, c, func() error { return c.Update(ctx, account.DeepCopy()) }))
	fmt.Println(ensuretest.AssertIdempotent(t, c, func() error { return c.Delete(ctx, account) }))
	// Output:
	// true
	// the second reconcile should have found nothing to do, but sent ["update ServiceAccount team-a/backup"]
	// false
	// the second reconcile failed: serviceaccounts "backup" not found
	// false
}
