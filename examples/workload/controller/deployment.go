package controller

import (
	"context"
	"errors"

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
	// Pods must not run as a foreign account of the managed name. A dry run tells, and Sync reports it.
	_, err := r.ensurer.Ensure(ctx, account, ensure.OwnedBy(workload), ensure.DryRun())
	accountTaken := errors.Is(err, ensure.ErrNotOwned)

	for _, component := range workload.Spec.Components {
		deployment := deploymentOf(workload, component)
		if accountTaken && component.ServiceAccountName == "" {
			set.Keep(deployment)
			continue
		}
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
		pod, err := merge.Pod(podOf(component), mainContainer, extras)
		if err != nil {
			found.objects.add("InvalidComponent", "component "+component.Name+": "+err.Error())
			set.Keep(deployment)
			continue
		}
		deployment.Spec.Template.Spec = pod
		set.Add(deployment)
	}
	return unread
}

func deploymentOf(workload *v1alpha1.Workload, component v1alpha1.Component) *appsv1.Deployment {
	labels := map[string]string{v1alpha1.NameLabel: workload.Name, v1alpha1.ComponentLabel: component.Name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace, Name: workload.Name + "-" + component.Name, Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Replicas: component.Replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}},
		},
	}
}

// podOf returns a pod that meets the restricted Pod Security Standard.
func podOf(component v1alpha1.Component) corev1.PodSpec {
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
	return pod
}
