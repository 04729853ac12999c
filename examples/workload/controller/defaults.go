package controller

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// withServerDefaults spells out what the API server would fill in, so that an unchanged pod equals the stored one. To
// skip unset fields when comparing would be shorter, but blind to what was added by hand or removed from the Workload.
//
// A default that is missing here costs a patch on each reconcile, which stores nothing and so rolls no pod.
func withServerDefaults(pod corev1.PodSpec) corev1.PodSpec {
	pod.DeprecatedServiceAccount = pod.ServiceAccountName // the server mirrors the name into it
	pod.RestartPolicy = corev1.RestartPolicyAlways
	pod.DNSPolicy = corev1.DNSClusterFirst
	pod.SchedulerName = corev1.DefaultSchedulerName
	pod.TerminationGracePeriodSeconds = ptr.To[int64](corev1.DefaultTerminationGracePeriodSeconds)
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			containers[i].TerminationMessagePath = corev1.TerminationMessagePathDefault
			containers[i].TerminationMessagePolicy = corev1.TerminationMessageReadFile
		}
	}
	// These are not the Workload's own volumes: merge.Pod has copied them.
	for _, volume := range pod.Volumes {
		defaultVolume(volume.VolumeSource)
	}
	return pod
}

// defaultVolume knows the kinds of volume that the CRD admits.
func defaultVolume(volume corev1.VolumeSource) {
	mode := ptr.To[int32](0o644)
	switch {
	case volume.ConfigMap != nil:
		volume.ConfigMap.DefaultMode = cmp.Or(volume.ConfigMap.DefaultMode, mode)
	case volume.Secret != nil:
		volume.Secret.DefaultMode = cmp.Or(volume.Secret.DefaultMode, mode)
	case volume.DownwardAPI != nil:
		volume.DownwardAPI.DefaultMode = cmp.Or(volume.DownwardAPI.DefaultMode, mode)
		defaultFiles(volume.DownwardAPI.Items)
	case volume.Projected != nil:
		volume.Projected.DefaultMode = cmp.Or(volume.Projected.DefaultMode, mode)
		for _, source := range volume.Projected.Sources {
			if token := source.ServiceAccountToken; token != nil {
				token.ExpirationSeconds = cmp.Or(token.ExpirationSeconds, ptr.To[int64](3600))
			}
			if source.DownwardAPI != nil {
				defaultFiles(source.DownwardAPI.Items)
			}
		}
	}
}

func defaultFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		if file.FieldRef != nil {
			file.FieldRef.APIVersion = cmp.Or(file.FieldRef.APIVersion, "v1")
		}
	}
}
