package ensure_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

func withPod(d *appsv1.Deployment, change func(pod *corev1.PodSpec, main *corev1.Container)) *appsv1.Deployment {
	return with(d, func(d *appsv1.Deployment) { change(&d.Spec.Template.Spec, &d.Spec.Template.Spec.Containers[0]) })
}

func addOthers(pod *corev1.PodSpec, main *corev1.Container) {
	pod.Containers = append(pod.Containers, corev1.Container{Name: "sidecar", Image: "mesh"})
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "mesh"})
	pod.Hostname, main.WorkingDir = "theirs", "/theirs"
}

// mountHost puts a hostPath in the place of the sample's emptyDir.
func mountHost(pod *corev1.PodSpec, _ *corev1.Container) {
	pod.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}
}

// editPod changes the stored Deployment as somebody else.
func (w *applyWorld) editPod(d *appsv1.Deployment, change func(*corev1.PodSpec, *corev1.Container)) {
	w.Helper()
	require.NoError(w, server.admin.Update(w.ctx, withPod(stored(w.world, d), change)))
	w.catchUp(d)
}

func TestWhatSomebodyHasPutInThePlaceOfAnAppliedFieldGoesAndTheirOtherFieldsStay(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		desired := w.deployment()
		w.ensure(ensure.Created, desired)
		require.NoError(w, server.admin.Update(w.ctx, withPod(stored(w.world, desired), addOthers)))
		for name, change := range map[string]func(*corev1.PodSpec, *corev1.Container){
			"volume":              mountHost,
			"value for valueFrom": func(_ *corev1.PodSpec, c *corev1.Container) { c.Env[2] = corev1.EnvVar{Name: "POD", Value: "x"} },
			"valueFrom for value": func(_ *corev1.PodSpec, c *corev1.Container) {
				c.Env[0].Value, c.Env[0].ValueFrom = "", c.Env[2].ValueFrom
			},
			"other source of a value": func(_ *corev1.PodSpec, c *corev1.Container) {
				secret := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "s"}, Key: "k"}
				c.Env[2].ValueFrom = &corev1.EnvVarSource{SecretKeyRef: secret}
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
			assert.Equal(w, []string{"~spec template"}, changes(w.ensure(ensure.Patched, desired, ensure.Recreate())), name)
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

func TestAReplacedFieldIsPutBackHoweverTheServerNamesIt(t *testing.T) {
	w := newApplyWorld(t)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: named(w.ns, "x"), Spec: policyv1.PodDisruptionBudgetSpec{MinAvailable: ptr.To(intstr.FromInt(1))}}
	w.ensure(ensure.Created, budget)
	w.patchAs("admin", budget, `{"spec":{"minAvailable":null,"maxUnavailable":1,"unhealthyPodEvictionPolicy":"AlwaysAllow"}}`)
	w.ensure(ensure.Patched, budget)
	want := budget.Spec
	want.UnhealthyPodEvictionPolicy = ptr.To(policyv1.AlwaysAllow)
	assert.Equal(t, want, stored(w.world, budget).Spec, "by its parent")

	desired := with(w.deployment(), func(d *appsv1.Deployment) { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })
	w.ensure(ensure.Created, desired)
	w.patchAs("admin", desired, `{"spec":{"strategy":{"type":"RollingUpdate","rollingUpdate":{"maxSurge":1}}}}`)
	w.ensure(ensure.Patched, desired)
	assert.Equal(t, desired.Spec.Strategy, stored(w.world, desired).Spec.Strategy, "by what goes with its value")

	w.editPod(desired, mountHost)
	w.ensure(ensure.Patched, withPod(desired, func(pod *corev1.PodSpec, _ *corev1.Container) {
		pod.Volumes = slices.Insert(pod.Volumes, 0, corev1.Volume{Name: "first"})
	}))
	assert.Nil(t, stored(w.world, desired).Spec.Template.Spec.Volumes[1].HostPath, "by the place that it would have")
}

func TestAFightOverAReplacedFieldBacksOff(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	w.ensure(ensure.Created, desired)
	var err error
	w.eventually("it backs off", func() bool {
		w.editPod(desired, mountHost)
		_, err = w.rbac.Ensure(w.ctx, desired, ensure.OwnedBy(w.parent))
		return err != nil
	})
	assert.ErrorIs(t, err, ensure.ErrContested)
	assert.ErrorContains(t, err, "emptyDir")
}

func TestARefusedChangeCostsOthersNothingThatItDoesNotReplace(t *testing.T) {
	t.Parallel()
	cpu := func(amount string) corev1.ResourceList { return corev1.ResourceList{"cpu": resource.MustParse(amount)} }
	for name, test := range map[string]struct {
		theirs, ours func(*corev1.PodSpec, *corev1.Container)
	}{
		"a limit below the new request": {
			theirs: func(_ *corev1.PodSpec, c *corev1.Container) { c.Resources.Limits = cpu("500m") },
			ours:   func(_ *corev1.PodSpec, c *corev1.Container) { c.Resources.Requests = cpu("1") },
		},
		"a port without a name": {
			theirs: func(_ *corev1.PodSpec, c *corev1.Container) {
				c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: 9998}, corev1.ContainerPort{ContainerPort: 9999, Name: "taken"})
			},
			ours: func(_ *corev1.PodSpec, c *corev1.Container) {
				c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: 81})
				c.Ports[0].Name = "taken"
			},
		},
		"a replaced field, if desired is invalid anyway": {
			theirs: mountHost,
			ours:   func(_ *corev1.PodSpec, c *corev1.Container) { c.Image = "" },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newApplyWorld(t)
			desired := withPod(w.deployment(), func(_ *corev1.PodSpec, c *corev1.Container) { c.Resources = corev1.ResourceRequirements{} })
			w.ensure(ensure.Created, desired)
			w.editPod(desired, test.theirs)
			before := w.live(desired)
			w.expectError(ensure.ErrInvalid)(w.rbac.Ensure(w.ctx, withPod(desired, test.ours), ensure.OwnedBy(w.parent)))
			assert.Equal(t, before, w.live(desired))
		})
	}
}

func TestWhatAdmissionMakesOfAnImmutableFieldIsNoReasonToFailOrRecreate(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		create(w.world, account(w.ns, "robot"))
		webhook.Install(w, server.admin, w.ns, func(r webhook.Request) error {
			if pod, ok := r.Object.(*corev1.Pod); ok && r.Old == nil {
				pod.Spec.NodeSelector["pool"] = "tenants"
				slices.Reverse(pod.Spec.Containers)
			}
			return nil
		})
		pod := &corev1.Pod{ObjectMeta: named(w.ns, "x"), Spec: corev1.PodSpec{
			ServiceAccountName: "robot", NodeSelector: strs{"pool": "any"},
			Containers: []corev1.Container{{Name: "a", Image: "a:1"}, {Name: "b", Image: "b:1"}},
		}}
		w.ensure(ensure.Created, pod)
		w.patchAs("network", pod, `{"metadata":{"annotations":{"address":"1"}}}`)
		w.ensure(ensure.Unchanged, pod, ensure.Recreate())
		w.assertAtRest(pod)
		w.restart()
		w.ensure(ensure.Unchanged, pod)

		edit(w.world, pod, func(p *corev1.Pod) { p.Spec.Containers[0].Image = "theirs" })
		w.catchUp(pod)
		w.ensure(ensure.Patched, pod, ensure.Recreate())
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
	desired = withOtherSelector(desired)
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
