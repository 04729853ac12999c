package merge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/rbackit/rbackit/merge"
)

func volume(name, secret string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}}
}

// pod has spare capacity in its slices.
func pod() corev1.PodSpec {
	mounts := append(make([]corev1.VolumeMount, 0, 4), corev1.VolumeMount{Name: "own", MountPath: "/own"})
	return corev1.PodSpec{
		ServiceAccountName: "managed", DeprecatedServiceAccount: "managed",
		Volumes:        append(make([]corev1.Volume, 0, 4), volume("own", "s")),
		InitContainers: []corev1.Container{{Name: "init"}},
		Containers:     []corev1.Container{{Name: "sidecar", VolumeMounts: mounts}, {Name: "main", VolumeMounts: mounts}},
	}
}

func TestPodAddsExtrasToTheNamedContainerAndTouchesNoArgument(t *testing.T) {
	t.Parallel()
	spec, extras := pod(), merge.PodExtras{
		Identity:     merge.Identity{ServiceAccountName: "theirs", ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}},
		Volumes:      []corev1.Volume{volume("own", "s"), volume("ca", "ca")},
		VolumeMounts: []corev1.VolumeMount{{Name: "own", MountPath: "/own/"}, {Name: "ca", MountPath: "/ca"}},
	}
	want := *spec.DeepCopy()
	want.ServiceAccountName, want.DeprecatedServiceAccount, want.ImagePullSecrets = "theirs", "theirs", extras.ImagePullSecrets
	want.Volumes = append(want.Volumes, volume("ca", "ca"))
	want.Containers[1].VolumeMounts = append(want.Containers[1].VolumeMounts, extras.VolumeMounts[1])

	got, err := merge.Pod(spec, "main", extras)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	again, err := merge.Pod(got, "main", extras)
	require.NoError(t, err)
	assert.Equal(t, want, again)

	got.Volumes[1].Secret.SecretName = "scribbled"
	assert.Equal(t, "ca", extras.Volumes[1].Secret.SecretName)
	assert.Equal(t, pod(), spec)
	assert.Zero(t, spec.Volumes[:2][1])
	assert.Zero(t, spec.Containers[1].VolumeMounts[:2][1])
}

func TestPodWithZeroExtrasIsEqual(t *testing.T) {
	t.Parallel()
	got, err := merge.Pod(pod(), "absent", merge.PodExtras{})
	require.NoError(t, err)
	assert.Equal(t, pod(), got)
}

func TestPodRefusesWhatIsTakenBySomethingDifferent(t *testing.T) {
	t.Parallel()
	for want, test := range map[string]struct {
		container string
		extras    merge.PodExtras
	}{
		`volume "own"`:      {"main", merge.PodExtras{Volumes: []corev1.Volume{volume("own", "other")}}},
		`volume "twice"`:    {"main", merge.PodExtras{Volumes: []corev1.Volume{volume("twice", "a"), volume("twice", "b")}}},
		`mount path "/own"`: {"main", merge.PodExtras{VolumeMounts: []corev1.VolumeMount{{Name: "other", MountPath: "/own/"}}}},
		`container "init"`:  {"init", merge.PodExtras{VolumeMounts: []corev1.VolumeMount{{Name: "own", MountPath: "/x"}}}},
	} {
		_, err := merge.Pod(pod(), test.container, test.extras)
		assert.ErrorContains(t, err, want)
	}
}
