package merge

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Identity is the ServiceAccount that a pod runs as, and the pull secrets that the pod must list itself.
type Identity struct {
	// ServiceAccountName replaces the spec's, unless it is empty.
	ServiceAccountName string
	// ImagePullSecrets are added to the spec's.
	ImagePullSecrets []corev1.LocalObjectReference
	// InheritedPullSecrets are the ServiceAccount's. A pod inherits them only if it lists none, so they are added to a
	// spec that lists any, of its own or through ImagePullSecrets.
	InheritedPullSecrets []corev1.LocalObjectReference
}

// PodExtras is what a user adds to a pod that an operator builds.
type PodExtras struct {
	Identity
	// Volumes are added to the pod.
	Volumes []corev1.Volume
	// VolumeMounts go to the named container only.
	VolumeMounts []corev1.VolumeMount
}

// Pod adds extras to a freshly built spec. It never removes, so it is not for a spec read from the cluster.
//
// Zero extras give an equal spec. A volume name or a mount path that is taken by something different is an error, and so
// are mounts for a container that spec.Containers lacks. The result shares memory with spec, but none with extras.
func Pod(spec corev1.PodSpec, container string, extras PodExtras) (corev1.PodSpec, error) {
	if extras.ServiceAccountName != "" {
		spec.ServiceAccountName = extras.ServiceAccountName
		if spec.DeprecatedServiceAccount != "" {
			spec.DeprecatedServiceAccount = extras.ServiceAccountName
		}
	}
	spec.ImagePullSecrets, _ = PullSecrets(spec.ImagePullSecrets, extras.ImagePullSecrets)
	if len(spec.ImagePullSecrets) > 0 {
		spec.ImagePullSecrets, _ = PullSecrets(spec.ImagePullSecrets, extras.InheritedPullSecrets)
	}

	var err error
	if spec.Volumes, err = withVolumes(spec.Volumes, extras.Volumes); err != nil {
		return corev1.PodSpec{}, err
	}
	if spec.Containers, err = withMounts(spec.Containers, container, extras.VolumeMounts); err != nil {
		return corev1.PodSpec{}, err
	}
	return spec, nil
}

func withVolumes(volumes, extra []corev1.Volume) ([]corev1.Volume, error) {
	for _, volume := range extra {
		i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == volume.Name })
		if i < 0 {
			volumes = append(slices.Clip(volumes), *volume.DeepCopy())
		} else if !equality.Semantic.DeepEqual(volumes[i], volume) {
			return nil, fmt.Errorf("volume %q: the pod has a different volume of that name: choose another name", volume.Name)
		}
	}
	return volumes, nil
}

func withMounts(containers []corev1.Container, name string, extra []corev1.VolumeMount) ([]corev1.Container, error) {
	if len(extra) == 0 {
		return containers, nil
	}
	target := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
	if target < 0 {
		return nil, fmt.Errorf("container %q: the pod has none of that name to mount into: name one of spec.containers", name)
	}
	mounts := containers[target].VolumeMounts
	for _, mount := range extra {
		i := slices.IndexFunc(mounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == path.Clean(mount.MountPath) })
		if i < 0 {
			mounts = append(slices.Clip(mounts), *mount.DeepCopy())
			continue
		}
		if mount.MountPath = mounts[i].MountPath; !equality.Semantic.DeepEqual(mounts[i], mount) {
			return nil, fmt.Errorf("container %q: mount path %q is taken by a different mount, of volume %q: choose another path",
				name, mount.MountPath, mounts[i].Name)
		}
	}
	if len(mounts) > len(containers[target].VolumeMounts) {
		containers = slices.Clone(containers)
		containers[target].VolumeMounts = mounts
	}
	return containers, nil
}
