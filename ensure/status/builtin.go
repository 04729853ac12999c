package status

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"
)

// This file has the built-in kinds that do not roll out.

func ofJob(job *batchv1.Job) (State, string) {
	is := func(conditionType batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == conditionType && c.Status == corev1.ConditionTrue
		})
	}
	switch {
	case is(batchv1.JobComplete):
		return Current, ""
	case is(batchv1.JobFailed):
		return Failed, "it has failed"
	case ptr.Deref(job.Spec.Suspend, false):
		return Progressing, "it is suspended"
	}
	return Progressing, "it has not completed"
}

func ofPod(pod *corev1.Pod) (State, string) {
	s := &pod.Status
	isReady := slices.ContainsFunc(s.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	isCrashing := slices.ContainsFunc(s.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff"
	})
	switch {
	case s.Phase == corev1.PodSucceeded:
		return Current, ""
	case s.Phase == corev1.PodFailed:
		return Failed, "it has failed"
	case isOutdated(s.ObservedGeneration, pod.Generation):
		return Progressing, notReady
	case s.Phase == corev1.PodRunning && isReady:
		return Current, ""
	case isCrashing:
		return Failed, "a container keeps crashing"
	}
	return Progressing, notReady
}

func ofVolumeClaim(claim *corev1.PersistentVolumeClaim) (State, string) {
	switch claim.Status.Phase {
	case corev1.ClaimBound:
		return Current, ""
	case corev1.ClaimLost:
		return Failed, "it has lost its volume"
	}
	// Only its StorageClass could tell a claim that waits for a pod from one that nothing will ever bind.
	return Progressing, "it is not bound, and may be waiting for its first pod"
}

func ofService(service *corev1.Service) (State, string) {
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Status.LoadBalancer.Ingress) == 0 {
		return Progressing, "its load balancer has no address"
	}
	return Current, ""
}

func ofCRD(crd *apiextensionsv1.CustomResourceDefinition) (State, string) {
	has := func(conditionType apiextensionsv1.CustomResourceDefinitionConditionType, status apiextensionsv1.ConditionStatus) bool {
		return slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
			return c.Type == conditionType && c.Status == status
		})
	}
	switch {
	case has(apiextensionsv1.NamesAccepted, apiextensionsv1.ConditionFalse):
		return Failed, "its names are not accepted"
	case has(apiextensionsv1.Established, apiextensionsv1.ConditionTrue):
		return Current, ""
	}
	return Progressing, "it is not established"
}
