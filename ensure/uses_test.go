package ensure_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// usesWorld has one owner, whose members use each other.
type usesWorld struct {
	*world
	parent *corev1.ConfigMap
}

func newUsesWorld(t *testing.T, managed ...client.Object) *usesWorld {
	t.Helper()
	w := &usesWorld{world: newWorld(t)}
	w.parent = w.owner(w.ns, "owner")
	managed = append(managed, &corev1.ServiceAccount{}, &corev1.ConfigMap{}, &appsv1.Deployment{})
	w.rbac = newUnbounded(w.client, manager, ensure.Manages(managed...))
	return w
}

func (w *usesWorld) set(members ...client.Object) *ensure.Set {
	set := w.rbac.For(w.parent)
	for _, member := range members {
		set.Add(member)
	}
	return set
}

// given syncs the members, and clears the log.
func (w *usesWorld) given(members ...client.Object) {
	w.Helper()
	w.sync(w.set(members...))
	w.log.Take()
}

// sent returns the writes since the last look at the log, such as "patch deployments app". An apply is a patch also when it
// creates. The owner's finalizer is left out.
func (w *usesWorld) sent() (writes []string) {
	for _, r := range w.log.Take().Writes() {
		if r.Name != w.parent.Name {
			writes = append(writes, fmt.Sprint(r.Verb, " ", r.Resource, " ", r.Name))
		}
	}
	return writes
}

// mounting returns a Deployment whose pods mount a ConfigMap.
func (w *usesWorld) mounting(name, configMap string) *appsv1.Deployment {
	labels := strs{"app": name}
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
	return &appsv1.Deployment{ObjectMeta: named(w.ns, name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "app", Image: "app:1"}},
			Volumes:    []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: source}}},
		}},
	}}
}

// outcomesOf returns a line for each result, such as "app patched".
func outcomesOf(results []ensure.Result) (lines []string) {
	for _, result := range results {
		lines = append(lines, fmt.Sprint(result.Key.Name, " ", result.Operation))
	}
	return lines
}

// delayEstablishing returns a client that has to write crd, and read it back, before the server establishes it. Until then
// another CRD holds a short name that crd wants. Otherwise the server would nearly always be quicker than the Sync.
func (w *usesWorld) delayEstablishing(crd *unstructured.Unstructured, group string) client.Client {
	require.NoError(w, unstructured.SetNestedStringSlice(crd.Object, []string{"wd"}, "spec", "names", "shortNames"))
	rival := widgetCRD(group)
	rival.SetName("rivals." + group)
	rival.Object["spec"].(map[string]any)["names"] = map[string]any{"plural": "rivals", "kind": "Rival", "shortNames": []any{"wd"}}
	create(w.world, rival)
	w.eventually("the rival has the short name", func() bool {
		err := server.admin.Get(w.ctx, client.ObjectKeyFromObject(rival), rival)
		accepted, _, _ := unstructured.NestedStringSlice(rival.Object, "status", "acceptedNames", "shortNames")
		return err == nil && len(accepted) > 0
	})
	giveWay := sync.OnceFunc(func() {
		assert.NoError(w, server.admin.Patch(w.ctx, rival, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"names":{"shortNames":null}}}`))))
	})

	var written atomic.Bool
	config := w.log.Wrap(server.Config())
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			switch {
			case path.Base(r.URL.Path) != crd.GetName():
			case r.Method == http.MethodPatch:
				written.Store(true)
			case written.Load():
				giveWay()
			}
			return response, err
		})
	})
	c, err := client.New(config, client.Options{})
	require.NoError(w, err)
	return c
}

func TestACRDAndAnObjectOfItsKindAreCreatedInOneSync(t *testing.T) {
	t.Parallel()
	// The object names a namespace in both cases. If its scope were guessed from that, the next Sync would prune the stored one.
	for _, scope := range []string{"Namespaced", "Cluster"} {
		t.Run(scope, func(t *testing.T) {
			w := newUsesWorld(t)
			group := w.ns + ".example.com"
			crd, object := widgetCRD(group), widget(group, "v1", "first")
			spec := crd.Object["spec"].(map[string]any)
			spec["scope"] = scope
			spec["versions"].([]any)[0].(map[string]any)["served"] = true
			object.SetNamespace(w.ns)
			w.rbac = newUnbounded(w.delayEstablishing(crd, group), manager, ensure.Manages(crd, object))

			results := w.sync(w.set(object, crd))
			assert.Equal(t, []ensure.Operation{ensure.Created, ensure.Created}, operations(results))
			assert.Equal(t, scope == "Namespaced", results[0].Key.Namespace == w.ns, results[0].String())
			assert.Equal(t, []string{"patch customresourcedefinitions " + crd.GetName(), "patch widgets first"}, w.sent())

			assert.Equal(t, []ensure.Operation{ensure.Unchanged, ensure.Unchanged}, operations(w.sync(w.set(object, crd))))
			assert.Empty(t, w.sent())
		})
	}
}

func TestADeploymentDoesNotRollForAConfigMapThatIsTooLarge(t *testing.T) {
	w := newUsesWorld(t)
	app := w.mounting("app", "conf")
	w.given(app, configMap(w.ns, "conf", strs{"key": "small"}))

	app.Spec.Template.Annotations = strs{"hash": "large"}
	results, err := w.set(app, configMap(w.ns, "conf", strs{"key": strings.Repeat("x", corev1.MaxSecretSize+1)})).Sync(w.ctx)
	require.Error(t, err)
	require.Equal(t, []string{"app failed", "conf failed"}, outcomesOf(results))
	assert.ErrorContains(t, results[0].Err, "until ConfigMap "+w.ns+"/conf can be ensured")
	assert.ErrorIs(t, results[0].Err, results[1].Err)
	assert.NotContains(t, w.sent(), "patch deployments app")

	w.sync(w.set(app, configMap(w.ns, "conf", strs{"key": "medium"})))
	assert.Equal(t, []string{"patch configmaps conf", "patch deployments app"}, w.sent())
}

func TestADeploymentIsNotCreatedToRunAsAForeignServiceAccount(t *testing.T) {
	w := newUsesWorld(t)
	foreign := account(w.ns, "robot")
	create(w.world, foreign)
	w.settle()
	app := w.mounting("app", "conf")
	app.Spec.Template.Spec.ServiceAccountName = foreign.Name

	results, err := w.set(app, foreign).Sync(w.ctx)
	require.ErrorIs(t, err, ensure.ErrNotOwned)
	assert.Equal(t, []string{"app failed", "robot failed"}, outcomesOf(results))
	assert.ErrorContains(t, results[0].Err, "until ServiceAccount "+w.ns+"/robot can be ensured")
	assert.ErrorIs(t, results[0].Err, ensure.ErrNotOwned)
	assert.Empty(t, w.sent())
}

func TestAConfigMapStaysUntilItsDeploymentMountsTheNewName(t *testing.T) {
	w := newUsesWorld(t)
	w.given(w.mounting("app", "conf-1"), configMap(w.ns, "conf-1", nil))
	app, renamed := w.mounting("app", "conf-2"), configMap(w.ns, "conf-2", nil)

	refused := with(app, func(d *appsv1.Deployment) { d.Spec.Replicas = ptr.To[int32](-1) })
	results, err := w.set(refused, renamed).Sync(w.ctx)
	require.True(t, apierrors.IsInvalid(err), err)
	require.Equal(t, []string{"app failed", "conf-2 created", "conf-1 skipped"}, outcomesOf(results))
	assert.ErrorContains(t, results[2].Err, "Deployment "+w.ns+"/app")
	assert.Equal(t, []string{"create configmaps conf-2", "patch deployments app"}, w.sent())

	w.sync(w.set(app, renamed))
	assert.Equal(t, []string{"patch deployments app", "delete configmaps conf-1"}, w.sent())
}

func TestACacheThatDropsThePodTemplateHidesNoUse(t *testing.T) {
	w := newUsesWorld(t)
	app := w.mounting("app", "conf")
	w.given(configMap(w.ns, "conf", nil), app)
	trimming := w.startCache(cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}}, DefaultTransform: func(obj any) (any, error) {
		if deployment, ok := obj.(*appsv1.Deployment); ok {
			deployment.Spec.Template = corev1.PodTemplateSpec{}
		}
		return obj, nil
	}})
	restarted := newUnbounded(w.connect(server.Config(), trimming), manager, ensure.Manages(&corev1.ConfigMap{}, &appsv1.Deployment{}))

	assert.Equal(t, []string{"conf skipped"}, outcomesOf(w.sync(restarted.For(w.parent).Keep(app))))
	assert.Empty(t, w.sent())
}

func TestADryRunOfARenameReportsWhatTheSyncDoes(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		replicas int32
		want     []string
	}{
		"the Deployment is accepted": {1, []string{"app patched", "conf-2 created", "conf-1 deleted"}},
		"the Deployment is refused":  {-1, []string{"app failed", "conf-2 created", "conf-1 skipped"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newUsesWorld(t)
			w.given(w.mounting("app", "conf-1"), configMap(w.ns, "conf-1", nil))
			app, renamed := w.mounting("app", "conf-2"), configMap(w.ns, "conf-2", nil)
			app.Spec.Replicas = &tt.replicas

			results, _ := w.rbac.For(w.parent, ensure.DryRun()).Add(app).Add(renamed).Sync(w.ctx)
			assert.Equal(t, tt.want, outcomesOf(results), "the dry run")
			assert.Empty(t, w.log.Take().Writes())

			results, _ = w.set(app, renamed).Sync(w.ctx)
			assert.Equal(t, tt.want, outcomesOf(results), "the Sync")
		})
	}
}

func TestARenamedDeploymentAndItsConfigMapStayWhileItsSuccessorIsWithheld(t *testing.T) {
	w := newUsesWorld(t)
	w.given(w.mounting("app-1", "conf-1"), configMap(w.ns, "conf-1", nil))
	successor := w.mounting("app-2", "conf-2")

	results, err := w.set(successor, configMap(w.ns, "conf-2", strs{"not a key": ""})).Sync(w.ctx)
	require.Error(t, err)
	require.Equal(t, []string{"app-2 failed", "conf-2 failed", "app-1 skipped", "conf-1 skipped"}, outcomesOf(results))
	assert.ErrorContains(t, results[2].Err, "Deployment "+w.ns+"/app-1")
	assert.Empty(t, w.sent())

	w.sync(w.set(successor, configMap(w.ns, "conf-2", nil)))
	assert.Equal(t, []string{"create configmaps conf-2", "patch deployments app-2", "delete deployments app-1", "delete configmaps conf-1"}, w.sent())
}

func TestADisposableNamespaceStaysWhileAMemberIsInIt(t *testing.T) {
	w := newUsesWorld(t, &corev1.Namespace{}, &corev1.PersistentVolumeClaim{})
	ns := &corev1.Namespace{ObjectMeta: named("", w.ns+"-data")}
	volume := &corev1.PersistentVolumeClaim{ObjectMeta: named(ns.Name, "data"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	w.sync(w.set(volume).Add(ns, ensure.Disposable()))
	w.log.Take()

	results := w.sync(w.set(volume))
	require.Equal(t, []string{"data unchanged", ns.Name + " skipped"}, outcomesOf(results))
	assert.ErrorContains(t, results[1].Err, "PersistentVolumeClaim "+ns.Name+"/data")
	assert.Empty(t, w.sent())

	w.sync(w.set())
	assert.Contains(t, w.sent(), "delete namespaces "+ns.Name)
}

func TestAWithheldDeploymentThatIsAsDesiredIsUnchangedAlsoOnACacheWithoutManagedFields(t *testing.T) {
	w := newApplyWorld(t)
	app := (&usesWorld{world: w.world}).mounting("app", "conf")
	managed := ensure.Manages(&corev1.ConfigMap{}, &appsv1.Deployment{})
	w.sync(w.rbac.With(managed).For(w.parent).Add(app).Add(configMap(w.ns, "conf", nil)))
	w.stripManagedFields()
	w.catchUp(app)

	results, err := w.rbac.With(managed).For(w.parent).Add(app).Add(configMap(w.ns, "conf", strs{"not a key": ""})).Sync(w.ctx)
	require.Error(t, err)
	assert.Equal(t, []string{"app unchanged", "conf failed"}, outcomesOf(results))
}

func TestARenamedDeploymentStaysForAsLongAsItsSuccessorIsRefused(t *testing.T) {
	w := newUsesWorld(t)
	w.given(w.mounting("app-1", "conf"))
	refused := with(w.mounting("app-2", "conf"), func(d *appsv1.Deployment) { d.Spec.Replicas = ptr.To[int32](-1) })
	for pass := range 2 { // in the second, the Ensurer remembers that it has tried to write the successor
		results, err := w.set(refused).Sync(w.ctx)
		require.Error(t, err)
		assert.Equal(t, []string{"app-2 failed", "app-1 skipped"}, outcomesOf(results), "pass %d", pass)
	}
}
