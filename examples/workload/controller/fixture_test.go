package controller_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/workload/controller"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
	"github.com/rbackit/rbackit/retry"
)

const (
	managedName = "app-workload"
	asExpected  = "AsExpected"
)

// fixture is a namespace with a Workload named app, which has the components web and jobs and is not yet created.
type fixture struct {
	t        *testing.T
	home     string
	workload *v1alpha1.Workload
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t}
	f.home = f.namespace(map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}).Name
	f.workload = &v1alpha1.Workload{ObjectMeta: f.named("app"), Spec: v1alpha1.WorkloadSpec{Components: []v1alpha1.Component{
		{Name: "web", Image: "web:1", InitCommand: []string{"migrate"}},
		{Name: "jobs", Image: "jobs:1"},
	}}}
	return f
}

// operator is a running manager.
type operator struct {
	ctrl.Manager
	stop     func()
	requests requestlog.Log
	recorder *accesstest.Recorder
	syncs    atomic.Int64
}

// start runs the operator. It sees this fixture's Workloads only, so that tests can run side by side.
func (f *fixture) start(adjust ...func(*ctrl.Options)) *operator {
	f.t.Helper()
	options := exampletest.ManagerOptions()
	options.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		options.ByObject[&v1alpha1.Workload{}] = cache.ByObject{Namespaces: map[string]cache.Config{f.home: {}}}
		return cache.New(config, options)
	}
	for _, change := range adjust {
		change(&options)
	}
	config, recorder := accesstest.Record(asOperator)
	op := &operator{recorder: recorder}
	var err error
	op.Manager, err = controller.NewManager(f.t.Context(), op.requests.Wrap(config), options,
		ensure.Observe(func(_ context.Context, result ensure.Result) {
			if result.Kind == "Role" {
				op.syncs.Add(1)
			}
		}))
	require.NoError(f.t, err)
	op.stop = exampletest.Run(f.t, op)
	return op
}

// assertUntouched checks that op has not tried to change or delete objects. It empties op's log.
func (f *fixture) assertUntouched(op *operator, objects ...client.Object) {
	f.t.Helper()
	exampletest.AssertUntouched(f.t, admin, op.requests.Take(), objects...)
}

// run starts the operator, creates the Workload and waits for its first status.
func (f *fixture) run() *operator {
	f.t.Helper()
	op := f.start()
	f.create(f.workload)
	f.awaitCondition(v1alpha1.Synced, "")
	return op
}

// respec changes the Workload, and waits until the operator has been through it.
func (f *fixture) respec(change func(spec *v1alpha1.WorkloadSpec)) {
	f.t.Helper()
	edit(f, f.workload, func(w *v1alpha1.Workload) { change(&w.Spec) })
	f.awaitCondition(v1alpha1.Synced, "")
}

// awaitCondition waits for a condition of the current generation to have that reason, or any if that is empty.
func (f *fixture) awaitCondition(conditionType, reason string) (condition *metav1.Condition) {
	f.t.Helper()
	await(f, f.workload, func(c *assert.CollectT, w *v1alpha1.Workload) {
		condition = meta.FindStatusCondition(w.Status.Conditions, conditionType)
		require.NotNil(c, condition)
		assert.Equal(c, w.Generation, condition.ObservedGeneration)
		if reason != "" {
			assert.Equal(c, reason, condition.Reason, condition.Message)
			assert.Equal(c, reason == asExpected, condition.Status == metav1.ConditionTrue)
		}
	})
	return condition
}

func (f *fixture) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: f.home, Name: name}
}

func (f *fixture) create(objects ...client.Object) {
	f.t.Helper()
	for _, obj := range objects {
		require.NoError(f.t, admin.Create(f.t.Context(), obj))
	}
}

func (f *fixture) delete(obj client.Object) {
	f.t.Helper()
	require.NoError(f.t, admin.Delete(f.t.Context(), obj))
}

func (f *fixture) namespace(labels map[string]string) *corev1.Namespace {
	f.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: labels}}
	f.create(namespace)
	return namespace
}

// accepting makes a namespace that accepts the fixture's credentials.
func (f *fixture) accepting() *corev1.Namespace {
	return f.namespace(map[string]string{"accept-from.workload.rbackit.example/" + f.home: "true"})
}

// offer makes the Secret "key", and lists it in the Workload for those namespaces.
func (f *fixture) offer(to ...*corev1.Namespace) *corev1.Secret {
	f.workload.Spec.Credentials = &v1alpha1.Credentials{SecretName: "key"}
	for _, namespace := range to {
		f.workload.Spec.Credentials.Namespaces = append(f.workload.Spec.Credentials.Namespaces, namespace.Name)
	}
	source := f.source()
	f.create(source)
	return source
}

func (f *fixture) source() *corev1.Secret {
	source := &corev1.Secret{ObjectMeta: f.named("key"), Data: map[string][]byte{"password": []byte("first")}}
	source.Labels = map[string]string{"workload.rbackit.example/credentials": "source"}
	return source
}

func (f *fixture) copyIn(namespace *corev1.Namespace) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: f.home + ".app"}}
}

func (f *fixture) account(name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: f.named(name)}
}

func (f *fixture) deployment(component string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: f.named("app-" + component)}
}

// mayGet asks the authorizer about the managed account.
func (f *fixture) mayGet(t require.TestingT, group, resource, name string) bool {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + f.home + ":" + managedName,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Group: group, Resource: resource, Namespace: f.home, Name: name},
	}}
	require.NoError(t, admin.Create(f.t.Context(), review))
	return review.Status.Allowed
}

func (f *fixture) exists(t require.TestingT, obj client.Object) bool {
	err := admin.Get(f.t.Context(), client.ObjectKeyFromObject(obj), object.Copy(obj))
	require.NoError(t, client.IgnoreNotFound(err))
	return !apierrors.IsNotFound(err)
}

func (f *fixture) awaitGone(obj client.Object) {
	f.t.Helper()
	exampletest.Eventually(f.t, func(c *assert.CollectT) { assert.False(c, f.exists(c, obj), "%s is still there", obj.GetName()) })
}

// pointer is a pointer to an API type.
type pointer[T any] interface {
	*T
	client.Object
}

// get returns the stored object that obj names.
func get[T any, P pointer[T]](f *fixture, obj P) P {
	f.t.Helper()
	stored := P(new(T))
	require.NoError(f.t, admin.Get(f.t.Context(), client.ObjectKeyFromObject(obj), stored))
	return stored
}

// await waits until the object that obj names exists and passes check.
func await[T any, P pointer[T]](f *fixture, obj P, check func(c *assert.CollectT, stored P)) {
	f.t.Helper()
	exampletest.Eventually(f.t, func(c *assert.CollectT) {
		stored := P(new(T))
		require.NoError(c, admin.Get(f.t.Context(), client.ObjectKeyFromObject(obj), stored))
		check(c, stored)
	})
}

// edit changes the stored object that obj names, as an administrator.
func edit[T any, P pointer[T]](f *fixture, obj P, change func(stored P)) {
	f.t.Helper()
	require.NoError(f.t, retry.OnConflict(f.t.Context(), func(ctx context.Context, _ int) error {
		stored := get(f, obj)
		change(stored)
		return admin.Update(ctx, stored)
	}))
}

func pullSecrets(names ...string) (references []corev1.LocalObjectReference) {
	for _, name := range names {
		references = append(references, corev1.LocalObjectReference{Name: name})
	}
	return references
}

// mountSettings gives a component the ConfigMap "settings" at path.
func mountSettings(component *v1alpha1.Component, path string) {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}
	component.ExtraVolumes = []corev1.Volume{{Name: "settings", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
	component.ExtraVolumeMounts = []corev1.VolumeMount{{Name: "settings", MountPath: path}}
}

// useEverything fills in every field of the Workload, with each kind of volume, and leaves out all that has a default.
func (f *fixture) useEverything() {
	f.offer(f.accepting())
	own := f.account("own")
	own.ImagePullSecrets = pullSecrets("own-registry")
	f.create(own)
	spec := &f.workload.Spec
	spec.ImagePullSecrets = pullSecrets("registry")
	spec.ServiceAccountAnnotations = map[string]string{"example.com/role": "app"}
	downward := []corev1.DownwardAPIVolumeFile{
		{Path: "name", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}},
		{Path: "cpu", ResourceFieldRef: &corev1.ResourceFieldSelector{ContainerName: "main", Resource: "limits.cpu"}},
	}
	web := &spec.Components[0]
	web.ServiceAccountName, web.Command, web.Replicas = "own", []string{"serve"}, new(int32)
	web.CredentialsPath = "/etc/key"
	mountSettings(web, "/etc/settings")
	web.ExtraVolumes = append(web.ExtraVolumes,
		corev1.Volume{Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "key"}}},
		corev1.Volume{Name: "empty", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		corev1.Volume{Name: "csi", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "store.example"}}},
		corev1.Volume{Name: "claim", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}},
		corev1.Volume{Name: "downward", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: downward}}},
		corev1.Volume{Name: "projected", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: downward}},
		}}}},
	)
}
