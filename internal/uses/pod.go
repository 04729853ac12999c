package uses

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
)

// podSpecOf returns the pod's spec in obj, of which only the references may be filled in.
func podSpecOf(k *kinds.Kind, obj client.Object) *corev1.PodSpec {
	switch typed := obj.(type) {
	case *corev1.Pod:
		return &typed.Spec
	case *corev1.PodTemplate:
		return &typed.Template.Spec
	case *corev1.ReplicationController:
		if typed.Spec.Template == nil {
			return &corev1.PodSpec{}
		}
		return &typed.Spec.Template.Spec
	case *appsv1.Deployment:
		return &typed.Spec.Template.Spec
	case *appsv1.ReplicaSet:
		return &typed.Spec.Template.Spec
	case *appsv1.StatefulSet:
		return &typed.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return &typed.Spec.Template.Spec
	case *batchv1.Job:
		return &typed.Spec.Template.Spec
	case *batchv1.CronJob:
		return &typed.Spec.JobTemplate.Spec.Template.Spec
	}
	return readPodSpec(contentOf(obj).at(kinds.PodSpecPath(k.GVK.GroupKind())))
}

// addPod notes the references of a pod. A field that is read here must also be read in readPodSpec.
func (r *references) addPod(pod *corev1.PodSpec) {
	// The server takes the deprecated field only if the new one is unset.
	r.add(kinds.ServiceAccount.ID, cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, "default"), false)
	for i := range pod.Volumes {
		r.addMounting(&pod.Volumes[i].VolumeSource)
	}
	r.addData(pod)
	for _, secret := range pod.ImagePullSecrets {
		r.add(kinds.Secret.ID, secret.Name, false)
	}
}

// addData notes the ConfigMaps and Secrets that the containers can read.
func (r *references) addData(pod *corev1.PodSpec) {
	for i := range pod.Volumes {
		r.addFiles(&pod.Volumes[i].VolumeSource)
	}
	for i := range pod.InitContainers {
		r.addEnvironment(pod.InitContainers[i].Env, pod.InitContainers[i].EnvFrom)
	}
	for i := range pod.Containers {
		r.addEnvironment(pod.Containers[i].Env, pod.Containers[i].EnvFrom)
	}
	for i := range pod.EphemeralContainers {
		r.addEnvironment(pod.EphemeralContainers[i].Env, pod.EphemeralContainers[i].EnvFrom)
	}
}

func (r *references) addFiles(volume *corev1.VolumeSource) {
	if source := volume.ConfigMap; source != nil {
		r.read(kinds.ConfigMap.ID, source.Name, source.Optional, source.Items...)
	}
	if source := volume.Secret; source != nil {
		r.read(kinds.Secret.ID, source.SecretName, source.Optional, source.Items...)
	}
	if volume.Projected != nil {
		for _, projection := range volume.Projected.Sources {
			if source := projection.ConfigMap; source != nil {
				r.read(kinds.ConfigMap.ID, source.Name, source.Optional, source.Items...)
			}
			if source := projection.Secret; source != nil {
				r.read(kinds.Secret.ID, source.Name, source.Optional, source.Items...)
			}
		}
	}
}

// addMounting notes a volume's claim, or the credentials with which a driver mounts it.
func (r *references) addMounting(volume *corev1.VolumeSource) {
	if source := volume.PersistentVolumeClaim; source != nil {
		r.add(kinds.VolumeClaim, source.ClaimName, false)
	}
	if source := volume.AzureFile; source != nil {
		r.add(kinds.Secret.ID, source.SecretName, false)
	}
	if source := volume.CSI; source != nil {
		r.addCredentials(source.NodePublishSecretRef)
	}
	if source := volume.CephFS; source != nil {
		r.addCredentials(source.SecretRef)
	}
	if source := volume.Cinder; source != nil {
		r.addCredentials(source.SecretRef)
	}
	if source := volume.FlexVolume; source != nil {
		r.addCredentials(source.SecretRef)
	}
	if source := volume.ISCSI; source != nil {
		r.addCredentials(source.SecretRef)
	}
	if source := volume.RBD; source != nil {
		r.addCredentials(source.SecretRef)
	}
	if source := volume.ScaleIO; source != nil {
		r.addCredentials(source.SecretRef)
	}
	if source := volume.StorageOS; source != nil {
		r.addCredentials(source.SecretRef)
	}
}

func (r *references) addEnvironment(env []corev1.EnvVar, envFrom []corev1.EnvFromSource) {
	for _, variable := range env {
		if variable.ValueFrom == nil {
			continue
		}
		if source := variable.ValueFrom.ConfigMapKeyRef; source != nil {
			r.read(kinds.ConfigMap.ID, source.Name, source.Optional, corev1.KeyToPath{Key: source.Key})
		}
		if source := variable.ValueFrom.SecretKeyRef; source != nil {
			r.read(kinds.Secret.ID, source.Name, source.Optional, corev1.KeyToPath{Key: source.Key})
		}
	}
	for _, from := range envFrom {
		if source := from.ConfigMapRef; source != nil {
			r.read(kinds.ConfigMap.ID, source.Name, source.Optional)
		}
		if source := from.SecretRef; source != nil {
			r.read(kinds.Secret.ID, source.Name, source.Optional)
		}
	}
}

func (r *references) addCredentials(secret *corev1.LocalObjectReference) {
	if secret != nil {
		r.add(kinds.Secret.ID, secret.Name, false)
	}
}
