package controller

import (
	"context"
	"errors"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/merge"
)

const mainContainer = "main"

// addDeployments adds each component's Deployment. One that cannot be computed is kept as it is, so that a slip in the
// spec takes down no running pod. The error is for what is worth another try.
func (r *Reconciler) addDeployments(ctx context.Context, set *ensure.Set, workload *v1alpha1.Workload, account *corev1.ServiceAccount, found *findings) (unread error) {
	for _, component := range workload.Spec.Components {
		deployment := deploymentOf(workload, component)
		identity, err := r.ensurer.PodIdentity(ctx, account, component.ServiceAccountName)
		if errors.Is(err, ensure.ErrMissing) {
			problem := "component " + component.Name + " waits for ServiceAccount " + component.ServiceAccountName
			found.accounts.add("ServiceAccountMissing", problem)
			found.objects.add("ServiceAccountMissing", problem)
			set.Keep(deployment)
			continue
		} else if err != nil {
			found.objects.add("Failed", "component "+component.Name+": its account could not be read")
			set.Keep(deployment)
			unread = errors.Join(unread, err)
			continue
		}

		extras := merge.PodExtras{Identity: identity, Volumes: component.ExtraVolumes, VolumeMounts: component.ExtraVolumeMounts}
		pod, err := merge.Pod(podOf(workload, component), mainContainer, extras)
		if err != nil {
			found.objects.add("InvalidComponent", "component "+component.Name+": "+err.Error())
			set.Keep(deployment)
			continue
		}
		deployment.Spec.Template.Spec = pod
		if component.CredentialsPath == "" {
			set.Add(deployment) // RestartOnChange would roll these pods once, for nothing
		} else {
			set.Add(deployment, ensure.RestartOnChange())
		}
	}
	return unread
}

func deploymentOf(workload *v1alpha1.Workload, component v1alpha1.Component) *appsv1.Deployment {
	labels := map[string]string{v1alpha1.NameLabel: workload.Name, v1alpha1.ComponentLabel: component.Name}
	// The pods inherit nothing, or each new label on the Workload would roll them.
	inherited := merge.Inheritable(workload.Labels)
	maps.Copy(inherited, labels)
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace, Name: workload.Name + "-" + component.Name, Labels: inherited},
		Spec: appsv1.DeploymentSpec{
			Replicas: component.Replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}},
		},
	}
}

// podOf returns a pod that meets the restricted Pod Security Standard.
func podOf(workload *v1alpha1.Workload, component v1alpha1.Component) corev1.PodSpec {
	container := func(name string, command []string) []corev1.Container {
		return []corev1.Container{{
			Name:            name,
			Image:           component.Image,
			ImagePullPolicy: corev1.PullIfNotPresent,
			Command:         command,
			VolumeMounts:    []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: ptr.To(false),
				ReadOnlyRootFilesystem:   ptr.To(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}}
	}
	pod := corev1.PodSpec{
		Containers: container(mainContainer, component.Command),
		Volumes:    []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   ptr.To(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	if len(component.InitCommand) > 0 {
		pod.InitContainers = container("init", component.InitCommand)
	}
	if component.CredentialsPath != "" {
		secret := &corev1.SecretVolumeSource{SecretName: mountedName(workload.Namespace, workload.Name)}
		mount := corev1.VolumeMount{Name: "credentials", MountPath: component.CredentialsPath, ReadOnly: true}
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{Secret: secret}})
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, mount)
	}
	return pod
}
