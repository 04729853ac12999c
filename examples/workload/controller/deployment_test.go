package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/workload/controller"
)

func TestExtrasRollTheirComponentAloneAndRemovingThemRollsItBack(t *testing.T) {
	f := newFixture(t)
	f.workload.Spec.ImagePullSecrets = pullSecrets("registry")
	f.create(f.account("own"))
	op := f.run()
	plain, jobs := get(f, f.deployment("web")), get(f, f.deployment("jobs"))

	f.respec(func(s *v1alpha1.WorkloadSpec) {
		s.Components[0].ServiceAccountName = "own"
		mountSettings(&s.Components[0], "/etc/settings")
	})
	web := get(f, plain)
	pod := web.Spec.Template.Spec
	assert.Equal(t, plain.Generation+1, web.Generation)
	assert.Equal(t, "own", pod.ServiceAccountName)
	require.Len(t, pod.Volumes, 2)
	assert.Equal(t, "settings", pod.Volumes[1].ConfigMap.Name)
	assert.Contains(t, pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "settings", MountPath: "/etc/settings"})
	require.Len(t, pod.InitContainers, 1)
	assert.Equal(t, plain.Spec.Template.Spec.InitContainers, pod.InitContainers)

	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Components[0] = f.workload.Spec.Components[0] })
	assert.Equal(t, plain.Spec, get(f, plain).Spec)
	f.assertUntouched(op, jobs)
}

func TestAVolumesModeReturnsToTheDefaultWhenItIsUnset(t *testing.T) {
	f := newFixture(t)
	mountSettings(&f.workload.Spec.Components[0], "/etc/settings")
	f.workload.Spec.Components[0].ExtraVolumes[0].ConfigMap.DefaultMode = ptr.To[int32](0o400)
	mode := func() int32 { return *get(f, f.deployment("web")).Spec.Template.Spec.Volumes[1].ConfigMap.DefaultMode }
	f.run()
	assert.Equal(t, int32(0o400), mode())

	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Components[0].ExtraVolumes[0].ConfigMap.DefaultMode = nil })
	assert.Equal(t, int32(0o644), mode())
}

func TestDriftInAPodIsPutRight(t *testing.T) {
	f := newFixture(t)
	f.run()
	web := get(f, f.deployment("web"))
	for name, drift := range map[string]func(*corev1.PodSpec){
		"a changed field": func(p *corev1.PodSpec) { p.Containers[0].Image = "other:1" },
		"another account": func(p *corev1.PodSpec) { p.ServiceAccountName = "default" },
		"a removed entry": func(p *corev1.PodSpec) { p.InitContainers = nil },
	} {
		edit(f, web, func(d *appsv1.Deployment) { drift(&d.Spec.Template.Spec) })
		await(f, web, func(c *assert.CollectT, d *appsv1.Deployment) { assert.Equal(c, web.Spec, d.Spec, name) })
	}
}

func TestUpgradingFromAReleaseThatMergedDeploymentsRollsNoPod(t *testing.T) {
	f := newFixture(t)
	mountSettings(&f.workload.Spec.Components[0], "/etc/settings")
	f.run().stop()
	// That release wrote a pod with all of the server's defaults spelt out.
	web := get(f, f.deployment("web"))
	f.delete(web)
	released := ensure.New(admin, controller.Name, ensure.Manages(web), ensure.MergeWith(func(_, _ *appsv1.Deployment) error { return nil }))
	_, err := released.For(f.workload).Add(web).Sync(t.Context())
	require.NoError(t, err)
	before := get(f, web)

	f.start()
	await(f, web, func(c *assert.CollectT, d *appsv1.Deployment) {
		require.Len(c, d.Annotations, len(before.Annotations)+1, "it has been applied")
		assert.Subset(c, d.Annotations, before.Annotations)
		assert.Equal(c, before.UID, d.UID)
		assert.Equal(c, before.Spec, d.Spec)
	})
	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Components[0].InitCommand = nil })
	assert.Empty(t, get(f, web).Spec.Template.Spec.InitContainers)
}

func TestScalingAndRestartingAreLeftToOthersUntilReplicasIsSet(t *testing.T) {
	f := newFixture(t)
	f.run()
	edit(f, f.deployment("web"), func(d *appsv1.Deployment) {
		d.Spec.Replicas = ptr.To[int32](5)
		d.Spec.Template.Annotations = map[string]string{"kubectl.kubernetes.io/restartedAt": "now"}
	})
	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Components[0].Image = "web:2" })
	web := get(f, f.deployment("web"))
	assert.Equal(t, "web:2", web.Spec.Template.Spec.Containers[0].Image)
	assert.Equal(t, int32(5), *web.Spec.Replicas)
	assert.Contains(t, web.Spec.Template.Annotations, "kubectl.kubernetes.io/restartedAt")

	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Components[0].Replicas = ptr.To[int32](0) })
	assert.Zero(t, *get(f, web).Spec.Replicas)
}

func TestARemovedComponentLosesItsDeployment(t *testing.T) {
	f := newFixture(t)
	f.run()
	require.True(t, f.exists(t, f.deployment("jobs")))
	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Components = s.Components[:1] })
	assert.False(t, f.exists(t, f.deployment("jobs")))
	assert.True(t, f.exists(t, f.deployment("web")))
}

func TestAComponentThatCannotBeBuiltKeepsItsDeploymentAndHoldsUpNoOther(t *testing.T) {
	f := newFixture(t)
	op := f.run()
	web := get(f, f.deployment("web"))
	f.respec(func(s *v1alpha1.WorkloadSpec) {
		mountSettings(&s.Components[0], "/tmp")
		s.Components[1].Image = "jobs:2"
	})
	assert.Contains(t, f.awaitCondition(v1alpha1.Synced, "InvalidComponent").Message, `component web: container "main": mount path "/tmp" is taken`)
	f.assertUntouched(op, web)
	assert.Equal(t, "jobs:2", get(f, f.deployment("jobs")).Spec.Template.Spec.Containers[0].Image)
}

func TestPodsMeetTheRestrictedStandard(t *testing.T) {
	f := newFixture(t) // its namespace enforces that standard
	f.useEverything()
	f.run()
	f.create(&corev1.Pod{ObjectMeta: f.named("web"), Spec: get(f, f.deployment("web")).Spec.Template.Spec})
}
