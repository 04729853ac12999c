package main

import (
	"math/rand/v2"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file makes random objects for the comparison with kstatus. Each status is one that a controller could have written: no
// more pods are available than ready, and conditions fit the counts.

const generation = 2

var generators = map[schema.GroupVersionKind]func(dice) client.Object{
	appsv1.SchemeGroupVersion.WithKind("Deployment"):                        seededDeployment,
	appsv1.SchemeGroupVersion.WithKind("StatefulSet"):                       seededStatefulSet,
	appsv1.SchemeGroupVersion.WithKind("DaemonSet"):                         seededDaemonSet,
	appsv1.SchemeGroupVersion.WithKind("ReplicaSet"):                        seededReplicaSet,
	batchv1.SchemeGroupVersion.WithKind("Job"):                              seededJob,
	corev1.SchemeGroupVersion.WithKind("Pod"):                               seededPod,
	corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"):             seededVolumeClaim,
	corev1.SchemeGroupVersion.WithKind("Service"):                           seededService,
	policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"):             seededBudget,
	apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"): seededCRD,
	{Group: "example.com", Version: "v1", Kind: "Widget"}:                   seededWidget,

	batchv1.SchemeGroupVersion.WithKind("CronJob"):  func(dice) client.Object { return &batchv1.CronJob{} },
	corev1.SchemeGroupVersion.WithKind("ConfigMap"): func(dice) client.Object { return &corev1.ConfigMap{} },
	corev1.SchemeGroupVersion.WithKind("Namespace"): func(dice) client.Object { return &corev1.Namespace{} },
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// upTo mostly returns most, or few objects would be Current.
func (d dice) upTo(most int32) int32 {
	if d.oneIn(4) {
		return d.Int32N(most + 1)
	}
	return most
}

// replicas returns how many pods are wanted, and how many there are.
func (d dice) replicas() (want, have int32) {
	want = d.Int32N(4)
	return want, d.upTo(want + pick[int32](d, 0, 0, 0, 1))
}

func (d dice) observed() int64 {
	return pick[int64](d, generation, generation, generation, generation-1)
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func seededDeployment(d dice) client.Object {
	want, have := d.replicas()
	ready := d.upTo(have)
	deployment := &appsv1.Deployment{
		Spec: appsv1.DeploymentSpec{Replicas: &want, Paused: d.oneIn(5), ProgressDeadlineSeconds: new(int32(600))},
		Status: appsv1.DeploymentStatus{
			ObservedGeneration: d.observed(), Replicas: have, UpdatedReplicas: d.upTo(have), ReadyReplicas: ready, AvailableReplicas: d.upTo(ready),
		},
	}
	progressing := appsv1.DeploymentCondition{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "ReplicaSetUpdated"}
	switch {
	case !isRolledOut(deployment) && d.oneIn(4):
		progressing.Status, progressing.Reason = corev1.ConditionFalse, "ProgressDeadlineExceeded"
	case deployment.Spec.Paused:
		progressing.Status, progressing.Reason = corev1.ConditionUnknown, "DeploymentPaused"
	case isRolledOut(deployment) || d.oneIn(4): // it stays when a pod is lost later
		progressing.Reason = "NewReplicaSetAvailable"
	}
	available := appsv1.DeploymentCondition{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionFalse}
	if deployment.Status.AvailableReplicas >= want {
		available.Status = corev1.ConditionTrue
	}
	deployment.Status.Conditions = []appsv1.DeploymentCondition{available, progressing}
	return deployment
}

func isRolledOut(d *appsv1.Deployment) bool {
	counts := []int32{*d.Spec.Replicas, d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.AvailableReplicas}
	return slices.Min(counts) == slices.Max(counts)
}

func seededStatefulSet(d dice) client.Object {
	want, have := d.replicas()
	ready, updated := d.upTo(have), d.upTo(have)
	set := &appsv1.StatefulSet{
		Spec: appsv1.StatefulSetSpec{Replicas: &want, MinReadySeconds: pick[int32](d, 0, 0, 10), UpdateStrategy: pick(d,
			appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
			appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType},
			appsv1.StatefulSetUpdateStrategy{
				Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(d.Int32N(5))},
			},
		)},
		Status: appsv1.StatefulSetStatus{
			ObservedGeneration: d.observed(), Replicas: have, ReadyReplicas: ready, AvailableReplicas: ready,
			UpdatedReplicas: updated, UpdateRevision: "new", CurrentReplicas: have - updated, CurrentRevision: "old",
		},
	}
	if set.Spec.MinReadySeconds > 0 {
		set.Status.AvailableReplicas = d.upTo(ready)
	}
	if updated == have && ready == have {
		set.Status.CurrentReplicas, set.Status.CurrentRevision = have, "new"
	}
	return set
}

func seededDaemonSet(d dice) client.Object {
	want := d.Int32N(4)
	have := d.upTo(want)
	ready := d.upTo(have)
	set := &appsv1.DaemonSet{}
	set.Spec.UpdateStrategy.Type = pick(d, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if !d.oneIn(10) {
		set.Status = appsv1.DaemonSetStatus{
			ObservedGeneration: d.observed(), DesiredNumberScheduled: want, CurrentNumberScheduled: have,
			UpdatedNumberScheduled: d.upTo(have), NumberReady: ready, NumberAvailable: d.upTo(ready),
		}
	}
	return set
}

func seededReplicaSet(d dice) client.Object {
	want, have := d.replicas()
	ready := d.upTo(have)
	set := &appsv1.ReplicaSet{
		Spec: appsv1.ReplicaSetSpec{Replicas: &want},
		Status: appsv1.ReplicaSetStatus{
			ObservedGeneration: d.observed(), Replicas: have, FullyLabeledReplicas: have, ReadyReplicas: ready, AvailableReplicas: d.upTo(ready),
		},
	}
	if d.oneIn(8) {
		set.Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue}}
	}
	return set
}

func seededJob(d dice) client.Object {
	job := &batchv1.Job{}
	switch conditionType := pick(d, "", batchv1.JobSuspended, batchv1.JobComplete, batchv1.JobFailed); conditionType {
	case "":
		job.Status.StartTime = pick(d, nil, &longAgo)
	case batchv1.JobSuspended:
		job.Spec.Suspend = new(true)
		job.Status.Conditions = []batchv1.JobCondition{{Type: conditionType, Status: corev1.ConditionTrue}}
	default:
		job.Status.StartTime = &longAgo
		job.Status.Conditions = []batchv1.JobCondition{{Type: conditionType, Status: corev1.ConditionTrue}}
	}
	return job
}

func seededPod(d dice) client.Object {
	pod := &corev1.Pod{}
	s := &pod.Status
	switch s.Phase = pick(d, "", corev1.PodPending, corev1.PodRunning, corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed); {
	case s.Phase == corev1.PodPending && d.oneIn(2):
		s.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	case s.Phase == corev1.PodRunning && d.oneIn(2):
		s.ObservedGeneration = pick(d, 0, d.observed())
		s.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	case s.Phase == corev1.PodRunning:
		waiting := &corev1.ContainerStateWaiting{Reason: pick(d, "CrashLoopBackOff", "ImagePullBackOff")}
		s.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
		s.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Waiting: pick(d, nil, waiting)}}}
	}
	return pod
}

func seededVolumeClaim(d dice) client.Object {
	phase := pick(d, "", corev1.ClaimPending, corev1.ClaimBound, corev1.ClaimLost)
	return &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Phase: phase}}
}

func seededService(d dice) client.Object {
	serviceType := pick(d, corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer)
	service := &corev1.Service{Spec: corev1.ServiceSpec{Type: serviceType, ClusterIP: "10.0.0.1"}}
	if serviceType == corev1.ServiceTypeLoadBalancer && d.oneIn(2) {
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}}
	}
	return service
}

func seededBudget(d dice) client.Object {
	return &policyv1.PodDisruptionBudget{Status: policyv1.PodDisruptionBudgetStatus{ObservedGeneration: d.observed()}}
}

func seededCRD(d dice) client.Object {
	type conditions = []apiextensionsv1.CustomResourceDefinitionCondition
	const names, established = apiextensionsv1.NamesAccepted, apiextensionsv1.Established
	return &apiextensionsv1.CustomResourceDefinition{Status: apiextensionsv1.CustomResourceDefinitionStatus{Conditions: pick(d,
		nil,
		conditions{{Type: names, Status: "True"}, {Type: established, Status: "False", Reason: "Installing"}},
		conditions{{Type: names, Status: "True"}, {Type: established, Status: "True"}},
		conditions{{Type: names, Status: "False"}, {Type: established, Status: "False", Reason: "NotAccepted"}},
		conditions{{Type: names, Status: "False"}, {Type: established, Status: "True"}},
	)}}
}

// widget is a custom resource.
type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		Conditions         []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

func (w *widget) DeepCopyObject() runtime.Object {
	copied := *w
	copied.ObjectMeta, copied.Status.Conditions = *w.DeepCopy(), slices.Clone(w.Status.Conditions)
	return &copied
}

func seededWidget(d dice) client.Object {
	w := &widget{}
	w.Status.ObservedGeneration = pick(d, 0, d.observed())
	if d.oneIn(8) {
		return w
	}
	observed := pick(d, 0, d.observed())
	for _, conditionType := range []string{"Ready", pick(d, "Available", "Reconciling", "Stalled")} {
		value := pick(d, metav1.ConditionTrue, metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown)
		w.Status.Conditions = append(w.Status.Conditions, metav1.Condition{Type: conditionType, Status: value, ObservedGeneration: observed})
	}
	if observed == 0 && d.oneIn(4) {
		w.Status.Conditions = w.Status.Conditions[1:]
	}
	return w
}
