package controller_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/workload/controller"
)

// These tests call Reconcile themselves, to choose what it reads and when.

// direct returns a client with the operator's permissions and no cache.
func (f *fixture) direct() client.Client {
	c, err := client.New(asOperator, client.Options{Scheme: admin.Scheme()})
	require.NoError(f.t, err)
	return withNamespaces{c}
}

// withNamespaces reads namespaces as an administrator: the operator's cache needs no permission to get one, so it has none.
type withNamespaces struct{ client.Client }

func (c withNamespaces) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if _, ok := obj.(*corev1.Namespace); ok {
		return admin.Get(ctx, key, obj, opts...)
	}
	return c.Client.Get(ctx, key, obj, opts...)
}

// afterGet lets a test change what a Get gives, or fail it.
type afterGet struct {
	client.Client
	hook func(obj client.Object) error
}

func (c afterGet) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if err := c.Client.Get(ctx, key, obj, opts...); err != nil {
		return err
	}
	return c.hook(obj)
}

func (f *fixture) reconciler(c client.Client) func() error {
	r := controller.NewReconciler(c)
	return func() error {
		_, err := r.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(f.workload)})
		return err
	}
}

func TestASecondReconcileWritesNothing(t *testing.T) {
	f := newFixture(t)
	f.useEverything()
	f.create(f.workload)
	recorder := ensuretest.Record(f.direct())
	ensuretest.AssertIdempotent(t, recorder, f.reconciler(recorder))
	f.awaitCondition(v1alpha1.Synced, asExpected)
}

func TestAWorkloadIsReadyOnlyWhileAllItsComponentsAre(t *testing.T) {
	f := newFixture(t)
	f.workload.Finalizers = []string{"example.com/hold"}
	f.create(f.workload)
	reconcile := f.reconciler(f.direct())
	assertReady := func(status metav1.ConditionStatus, reason string) {
		t.Helper()
		require.NoError(t, reconcile())
		ready := meta.FindStatusCondition(get(f, f.workload).Status.Conditions, v1alpha1.Ready)
		require.NotNil(t, ready)
		assert.Equal(t, status, ready.Status)
		assert.Equal(t, reason, ready.Reason, ready.Message)
	}

	for _, component := range []string{"web", "jobs"} {
		assertReady(metav1.ConditionFalse, "Progressing")
		d := get(f, f.deployment(component)) // this control plane runs no Deployment controller
		d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
		require.NoError(t, admin.Status().Update(t.Context(), d))
	}
	assertReady(metav1.ConditionTrue, "Ready")

	edit(f, f.workload, func(w *v1alpha1.Workload) { w.Spec.Components[0].ServiceAccountName = "absent" })
	assertReady(metav1.ConditionFalse, "ServiceAccountMissing")

	f.delete(f.workload)
	assertReady(metav1.ConditionFalse, "Deleting")
}

func TestChangedCredentialsRestartOnlyThePodsThatMountThemAndWithdrawnOnesAreEmptied(t *testing.T) {
	f := newFixture(t)
	source := f.offer()
	f.workload.Spec.Components[0].CredentialsPath = "/etc/key"
	f.create(f.workload)
	reconcile := f.reconciler(f.direct())
	require.NoError(t, reconcile())
	web, jobs := get(f, f.deployment("web")), get(f, f.deployment("jobs"))
	pod := web.Spec.Template.Spec
	assert.Contains(t, pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "credentials", MountPath: "/etc/key", ReadOnly: true})
	mounted := &corev1.Secret{ObjectMeta: f.named(pod.Volumes[1].Secret.SecretName)}
	assert.Equal(t, source.Data, get(f, mounted).Data)

	edit(f, source, func(s *corev1.Secret) { s.Data["password"] = []byte("second") })
	require.NoError(t, reconcile())
	assert.Equal(t, "second", string(get(f, mounted).Data["password"]))
	assert.NotEqual(t, web.Spec.Template.Annotations, get(f, web).Spec.Template.Annotations)
	assert.Equal(t, jobs.Generation, get(f, jobs).Generation)
	assert.Empty(t, jobs.Spec.Template.Annotations, "a digest would have rolled these pods at the upgrade")

	edit(f, source, func(s *corev1.Secret) { s.Labels = nil })
	require.NoError(t, reconcile())
	assert.Empty(t, get(f, mounted).Data)

	edit(f, f.workload, func(w *v1alpha1.Workload) { w.Spec.Components[0].CredentialsPath = "" })
	require.NoError(t, reconcile())
	assert.False(t, f.exists(t, mounted))
}

func TestADeploymentInheritsTheWorkloadsLabelsButNotThoseThatTrackIt(t *testing.T) {
	f := newFixture(t)
	f.workload.Labels = map[string]string{"team": "shop", "app.kubernetes.io/instance": "argo", v1alpha1.NameLabel: "another"}
	f.create(f.workload)
	require.NoError(t, f.reconciler(f.direct())())

	web := get(f, f.deployment("web"))
	assert.Subset(t, web.Labels, map[string]string{"team": "shop", v1alpha1.NameLabel: "app"})
	assert.NotContains(t, web.Labels, "app.kubernetes.io/instance")
	assert.NotContains(t, web.Spec.Template.Labels, "team")
}

func TestALaggingCacheCausesNoSecondCreateAndHidesNoCopyFromPruning(t *testing.T) {
	f := newFixture(t)
	target := f.accepting()
	f.offer(target)
	f.create(f.workload)
	// Workloads stay current while the cache of every other kind is stalled.
	recorder := ensuretest.Record(afterGet{ensuretest.Lag(f.direct()), func(obj client.Object) error {
		if w, ok := obj.(*v1alpha1.Workload); ok {
			*w = *get(f, w)
		}
		return nil
	}})
	reconcile := f.reconciler(recorder)
	ensuretest.AssertIdempotent(t, recorder, reconcile)
	require.True(t, f.exists(t, f.copyIn(target)))

	edit(f, f.workload, func(w *v1alpha1.Workload) { w.Spec.Credentials.Namespaces = nil })
	require.NoError(t, reconcile())
	assert.False(t, f.exists(t, f.copyIn(target)))
}

func TestAStaleWorkloadIsNoErrorAndOverwritesNoStatus(t *testing.T) {
	f := newFixture(t)
	f.create(f.workload)
	reconcile := f.reconciler(ensuretest.Lag(f.direct()))
	require.NoError(t, reconcile())
	version := get(f, f.workload).ResourceVersion
	require.NoError(t, reconcile())
	assert.Equal(t, version, get(f, f.workload).ResourceVersion)
}

func TestConflictsAreSettledWithinOneReconcile(t *testing.T) {
	f := newFixture(t)
	f.create(f.workload)
	require.NoError(t, f.reconciler(f.direct())())
	edit(f, f.workload, func(w *v1alpha1.Workload) { w.Spec.Components[0].Image = "web:2" })

	require.NoError(t, f.reconciler(ensuretest.Conflict(f.direct(), 2))())
	assert.Equal(t, "web:2", get(f, f.deployment("web")).Spec.Template.Spec.Containers[0].Image)
}

func TestAFailedReadRemovesNothingAndBlocksNoDeletion(t *testing.T) {
	for _, unreadable := range []string{"key", "own", "target"} {
		t.Run(unreadable, func(t *testing.T) {
			f := newFixture(t)
			target := f.accepting()
			f.offer(target)
			f.create(f.account("own"))
			f.workload.Spec.Components[0].ServiceAccountName = "own"
			f.create(f.workload)
			require.NoError(t, f.reconciler(f.direct())())

			broken := errors.New("broken")
			reconcile := f.reconciler(afterGet{f.direct(), func(obj client.Object) error {
				if obj.GetName() == unreadable || unreadable == "target" && obj.GetName() == target.Name {
					return broken
				}
				return nil
			}})
			assert.ErrorIs(t, reconcile(), broken)
			assert.True(t, f.exists(t, f.copyIn(target)))
			assert.True(t, f.exists(t, f.deployment("web")))

			f.delete(f.workload)
			require.NoError(t, reconcile())
			assert.False(t, f.exists(t, f.workload))
		})
	}
}

func TestNothingWritesIntoTheWorkloadsSlices(t *testing.T) {
	f := newFixture(t)
	f.useEverything()
	f.create(f.workload)

	// whole has one more element in each slice: the spare capacity of those that Reconcile gets.
	whole, given := get(f, f.workload).Spec, get(f, f.workload).Spec
	given.Components = withSpare(&whole.Components)
	given.ImagePullSecrets = withSpare(&whole.ImagePullSecrets)
	given.ServiceAccountAnnotations = whole.ServiceAccountAnnotations
	given.Credentials.Namespaces = withSpare(&whole.Credentials.Namespaces)
	web := &given.Components[0]
	volumes, mounts, command := web.ExtraVolumes, web.ExtraVolumeMounts, web.Command
	web.ExtraVolumes, web.ExtraVolumeMounts, web.Command = withSpare(&volumes), withSpare(&mounts), withSpare(&command)
	before := whole.DeepCopy()

	reconcile := f.reconciler(afterGet{f.direct(), func(obj client.Object) error {
		if w, ok := obj.(*v1alpha1.Workload); ok {
			w.Spec = given
		}
		return nil
	}})
	require.NoError(t, reconcile()) // creates
	require.NoError(t, reconcile()) // merges
	assert.Equal(t, *before, whole)
	assert.Zero(t, volumes[len(volumes)-1])
	assert.Zero(t, mounts[len(mounts)-1])
	assert.Empty(t, command[len(command)-1])
}

// withSpare appends a zero element to list, and returns the list as it was, with that element as its spare capacity.
func withSpare[T any](list *[]T) []T {
	var zero T
	*list = slices.Clip(append(*list, zero))
	return (*list)[:len(*list)-1]
}
