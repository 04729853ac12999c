package status

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// Of returns the state of obj as it was read from the server and, unless that is Current, why. It makes no request, reads no
// clock and does not change obj, which may be typed, with or without its kind, or Unstructured.
//
// Nil, an object that is being deleted, and one whose status is of another generation are Progressing. Otherwise:
//
//   - A Deployment, StatefulSet, DaemonSet or ReplicaSet is Current when it has just the pods that it wants, all updated and
//     available. Pods that a partition or OnDelete holds back need no update. A Deployment past its progress deadline is Failed.
//   - A Job is Current once it has completed, and Failed once it has failed. A suspended one is Progressing.
//   - A Pod is Current if it is ready or has succeeded, and Failed if it has failed or a container is in CrashLoopBackOff.
//   - A PersistentVolumeClaim is Current when bound, and Failed when lost. One that waits for its first consumer is Progressing.
//   - A Service is Current, but one of type LoadBalancer only once it has an address.
//   - A CustomResourceDefinition is Current when established, and Failed if its names were refused.
//   - Any other object is Failed if its condition Stalled is True, and Progressing if Reconciling is True, or if Ready is there and
//     is not True for this generation. A typed custom resource is Progressing until it has a condition, if its type has
//     conditions, and otherwise until it has an observedGeneration, if its type has that.
//
// What is left is Current: a ConfigMap, a PartialObjectMetadata, or an Unstructured custom resource that has no status yet.
//
// why is a fixed phrase, such as "its rollout is not complete". It holds no count, and none of the object's own text.
func Of(obj client.Object) (state State, why string) {
	switch {
	case object.IsNil(obj):
		return Progressing, "it does not exist"
	case obj.GetDeletionTimestamp() != nil:
		return Progressing, "it is being deleted"
	}
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return ofDeployment(obj)
	case *appsv1.StatefulSet:
		return ofStatefulSet(obj)
	case *appsv1.DaemonSet:
		return ofDaemonSet(obj)
	case *appsv1.ReplicaSet:
		return ofReplicaSet(obj)
	case *batchv1.Job:
		return ofJob(obj)
	case *corev1.Pod:
		return ofPod(obj)
	case *corev1.PersistentVolumeClaim:
		return ofVolumeClaim(obj)
	case *corev1.Service:
		return ofService(obj)
	case *apiextensionsv1.CustomResourceDefinition:
		return ofCRD(obj)
	case runtime.Unstructured:
		return ofUnstructured(obj)
	}
	return ofOtherType(obj)
}

const unreadable = "its status cannot be read"

func ofUnstructured(obj runtime.Unstructured) (State, string) {
	typed := newTyped(obj.GetObjectKind().GroupVersionKind().GroupKind())
	if typed == nil {
		return reportIn(obj.UnstructuredContent()).state()
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.UnstructuredContent(), typed); err != nil {
		return Failed, unreadable
	}
	return Of(typed)
}

// newTyped returns an empty object of a kind that has rules of its own, and nil for any other.
func newTyped(kind schema.GroupKind) client.Object {
	switch kind.String() {
	case "Deployment.apps":
		return &appsv1.Deployment{}
	case "StatefulSet.apps":
		return &appsv1.StatefulSet{}
	case "DaemonSet.apps":
		return &appsv1.DaemonSet{}
	case "ReplicaSet.apps":
		return &appsv1.ReplicaSet{}
	case "Job.batch":
		return &batchv1.Job{}
	case "Pod":
		return &corev1.Pod{}
	case "PersistentVolumeClaim":
		return &corev1.PersistentVolumeClaim{}
	case "Service":
		return &corev1.Service{}
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return &apiextensionsv1.CustomResourceDefinition{}
	}
	return nil
}
