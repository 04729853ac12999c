package ensure_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

func withPod(d *appsv1.Deployment, change func(pod *corev1.PodSpec, main *corev1.Container)) *appsv1.Deployment {
	return with(d, func(d *appsv1.Deployment) { change(&d.Spec.Template.Spec, &d.Spec.Template.Spec.Containers[0]) })
}

func addOthers(pod *corev1.PodSpec, main *corev1.Container) {
	pod.Containers = append(pod.Containers, corev1.Container{Name: "sidecar", Image: "mesh"})
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "mesh"})
	pod.Hostname, main.WorkingDir = "theirs", "/theirs"
}

func TestWhatSomebodyHasPutInThePlaceOfAnAppliedFieldGoesAndTheirOtherFieldsStay(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		desired := w.deployment()
		w.ensure(ensure.Created, desired)
		require.NoError(w, server.admin.Update(w.ctx, withPod(stored(w.world, desired), addOthers)))
		for name, change := range map[string]func(*corev1.PodSpec, *corev1.Container){
			"volume": func(pod *corev1.PodSpec, _ *corev1.Container) {
				pod.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}
			},
			"value for valueFrom": func(_ *corev1.PodSpec, c *corev1.Container) { c.Env[2] = corev1.EnvVar{Name: "POD", Value: "x"} },
			"valueFrom for value": func(_ *corev1.PodSpec, c *corev1.Container) {
				c.Env[0].Value, c.Env[0].ValueFrom = "", c.Env[2].ValueFrom
			},
			"probe": func(_ *corev1.PodSpec, c *corev1.Container) {
				c.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}
			},
		} {
			want := withImage(stored(w.world, desired), name[:5]+":2")
			require.NoError(w, server.admin.Update(w.ctx, withPod(stored(w.world, desired), change)))
			w.catchUp(desired)
			desired = withImage(desired, name[:5]+":2")
			w.ensure(ensure.Patched, desired, ensure.Recreate(), ensure.DryRun())
			assert.Equal(w, []string{"~spec"}, changes(w.ensure(ensure.Patched, desired, ensure.Recreate())), name)
			assert.Equal(w, want.Spec, stored(w.world, desired).Spec, name)
			w.assertAtRest(desired)
		}

		edit(w.world, desired, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].ReadinessProbe.TimeoutSeconds = 9 })
		w.catchUp(desired)
		dropProbe := func(_ *corev1.PodSpec, c *corev1.Container) { c.ReadinessProbe = nil }
		want := withPod(stored(w.world, desired), dropProbe)
		w.ensure(ensure.Patched, withPod(desired, dropProbe))
		assert.Equal(w, want.Spec, stored(w.world, desired).Spec)
	})
}

func TestAPortWhoseNumberSomebodyHasChangedIsPutBack(t *testing.T) {
	w := newApplyWorld(t)
	unnamed := with(sample[*corev1.Service](w), func(s *corev1.Service) { s.Name, s.Spec.Ports = "unnamed", []corev1.ServicePort{{Port: 80}} })
	for _, desired := range []*corev1.Service{sample[*corev1.Service](w), unnamed} {
		w.ensure(ensure.Created, desired)
		want := edit(w.world, desired, func(s *corev1.Service) {
			if len(s.Spec.Ports) > 1 {
				s.Spec.Ports = slices.Insert(s.Spec.Ports, 0, corev1.ServicePort{Name: "theirs", Port: 1})
			}
		})
		edit(w.world, desired, func(s *corev1.Service) { s.Spec.Ports[len(s.Spec.Ports)-1].Port = 9090 })
		w.catchUp(desired)
		w.ensure(ensure.Patched, desired)
		assert.Equal(t, want.Spec, stored(w.world, desired).Spec)
		w.assertAtRest(desired)
	}
}

func TestAnInvalidDesiredObjectCostsOthersNoField(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	w.ensure(ensure.Created, desired)
	require.NoError(t, server.admin.Update(w.ctx, withPod(stored(w.world, desired), addOthers)))
	before := w.live(desired)
	for name, change := range map[string]func(*corev1.PodSpec, *corev1.Container){
		"a bad new field":                      func(_ *corev1.PodSpec, c *corev1.Container) { c.TerminationMessagePolicy, c.Stdin = "bad", true },
		"a bad missing field beside another's": func(pod *corev1.PodSpec, _ *corev1.Container) { pod.Subdomain = "NOT VALID" },
		"a good new container beside a bad one": func(pod *corev1.PodSpec, c *corev1.Container) {
			c.Image = ""
			pod.Containers = append(pod.Containers, corev1.Container{Name: "new", Image: "new"})
		},
	} {
		w.catchUp(desired)
		err := w.errorFrom(ensure.ErrInvalid)(w.rbac.Ensure(w.ctx, withPod(desired, change), ensure.OwnedBy(w.parent)))
		assert.ErrorContains(t, err, "spec.template.spec", name)
		assert.Equal(t, before, w.live(desired), name)
	}
}

func TestAMapOfACustomResourceCanBeEmptied(t *testing.T) {
	w := newApplyWorld(t)
	desired := place(t, appliedKinds(t)[13], w.ns, false).(*unstructured.Unstructured)
	w.ensure(ensure.Created, desired)
	for _, path := range [][]string{{"spec", "free", "nested"}, {"spec", "settings", "only"}, {"spec", "settings"}} {
		require.NoError(t, unstructured.SetNestedMap(desired.Object, map[string]any{}, path...))
		w.ensure(ensure.Patched, desired)
		now, _, _ := unstructured.NestedFieldNoCopy(w.live(desired).Object, path...)
		assert.Equal(t, map[string]any{}, now, path)
		w.restart()
		w.assertAtRest(desired)
	}
}

func TestDriftIsSeenWhereACustomResourcesLastAppliedEntryIsReplaced(t *testing.T) {
	w := newApplyWorld(t)
	desired := sample[*Gadget](w)
	w.ensure(ensure.Created, desired)
	for _, patch := range []string{`{"spec":{"groups":{"only":["b"]}}}`, `{"spec":{"settings":{"only":{"value":"y"}}}}`, `{"spec":{"free":{"nested":{"only":1}}}}`} {
		w.patchAs("stranger", desired, patch)
		w.ensure(ensure.Patched, desired)
	}
}

func TestRecreateKeepsAnAutoscalersReplicasAndSparesVolumes(t *testing.T) {
	w := newApplyWorld(t)
	desired := with(w.deployment(), func(d *appsv1.Deployment) { d.Spec.Replicas = nil })
	w.ensure(ensure.Created, desired)
	w.scale(desired, 7)
	desired.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	w.ensure(ensure.Recreated, desired, ensure.Recreate())
	w.ensure(ensure.Patched, withImage(desired, "app:2"))
	assert.Equal(t, ptr.To[int32](7), stored(w.world, desired).Spec.Replicas)

	set := sample[*appsv1.StatefulSet](w)
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete"}
	w.ensure(ensure.Created, set)
	set.Spec.ServiceName = "other"
	assert.ErrorContains(t, w.errorFrom(ensure.ErrImmutable)(w.rbac.Ensure(w.ctx, set, ensure.OwnedBy(w.parent), ensure.Recreate())), "volumes would be deleted")
}

func TestARecreatedObjectThatLingersIsSaidToHaveBeenDeleted(t *testing.T) {
	w := newApplyWorld(t)
	create(w.world, account(w.ns, "robot"))
	pod := &corev1.Pod{ObjectMeta: named(w.ns, "x"), Spec: corev1.PodSpec{
		NodeName: "node", ServiceAccountName: "robot", Containers: []corev1.Container{{Name: "main", Image: "app:1"}},
	}}
	w.ensure(ensure.Created, pod)
	pod.Spec.Hostname = "other"
	call := func() error {
		return w.errorFrom(ensure.ErrTerminating)(w.rbac.Ensure(w.ctx, pod, ensure.OwnedBy(w.parent), ensure.Recreate()))
	}
	assert.ErrorContains(t, call(), "deleted so as to be replaced")
	assert.ErrorContains(t, call(), "wait until it has gone")
	require.NoError(t, server.admin.Delete(w.ctx, clone(pod), client.GracePeriodSeconds(0)))
	w.restart(ensure.Uncached(pod))
	w.ensure(ensure.Created, pod)
}
