package status

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// rollingOut is the one phrase for every step of a rollout, so that the owner's status is not written again for each pod.
const rollingOut = "its rollout is not complete"

// Each rule checks the generation first: straight after a change of the spec, the status still shows the last rollout as complete.

func ofDeployment(d *appsv1.Deployment) (State, string) {
	s, want := &d.Status, ptr.Deref(d.Spec.Replicas, 1)
	isObserved := s.ObservedGeneration == d.Generation
	isPastDeadline := slices.ContainsFunc(s.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded"
	})
	// The available pods may be the old ones, until those have gone.
	hasOnlyNewPods := s.Replicas == want && s.UpdatedReplicas == want
	switch {
	case isObserved && isPastDeadline:
		return Failed, "its rollout has exceeded its progress deadline"
	case isObserved && hasOnlyNewPods && s.AvailableReplicas >= want:
		return Current, ""
	case d.Spec.Paused:
		return Progressing, "its rollout is paused"
	}
	return Progressing, rollingOut
}

func ofStatefulSet(set *appsv1.StatefulSet) (State, string) {
	s, want := &set.Status, ptr.Deref(set.Spec.Replicas, 1)
	available := s.ReadyReplicas
	if set.Spec.MinReadySeconds > 0 {
		available = s.AvailableReplicas
	}
	var isUpdated bool
	switch strategy := set.Spec.UpdateStrategy; {
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		isUpdated = true // its controller replaces no pod, so there is nothing to wait for
	case strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil:
		isUpdated = s.UpdatedReplicas >= want-*strategy.RollingUpdate.Partition
	default:
		isUpdated = s.UpdatedReplicas >= want
	}
	hasItsPods := s.Replicas == want && available >= want
	return rollout(s.ObservedGeneration == set.Generation && hasItsPods && isUpdated)
}

func ofDaemonSet(set *appsv1.DaemonSet) (State, string) {
	s, want := &set.Status, set.Status.DesiredNumberScheduled
	// An empty status would pass for that of a DaemonSet that matches no node.
	isEmpty := s.ObservedGeneration == 0 && want == 0
	isObserved := s.ObservedGeneration == set.Generation && !isEmpty
	isUpdated := s.UpdatedNumberScheduled >= want || set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	return rollout(isObserved && isUpdated && s.NumberAvailable >= want)
}

func ofReplicaSet(set *appsv1.ReplicaSet) (State, string) {
	s, want := &set.Status, ptr.Deref(set.Spec.Replicas, 1)
	isRefusedPods := slices.ContainsFunc(s.Conditions, func(c appsv1.ReplicaSetCondition) bool {
		return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue
	})
	hasItsPods := s.Replicas == want && s.AvailableReplicas >= want
	return rollout(s.ObservedGeneration == set.Generation && hasItsPods && !isRefusedPods)
}

func rollout(isComplete bool) (State, string) {
	if isComplete {
		return Current, ""
	}
	return Progressing, rollingOut
}
