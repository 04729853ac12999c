package kinds

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// PodSpecPath returns the dotted path at which objects of this kind have their pod's spec, or "" if they have none.
func PodSpecPath(kind schema.GroupKind) string {
	switch kind {
	case schema.GroupKind{Kind: "Pod"}:
		return "spec"
	case schema.GroupKind{Kind: "PodTemplate"}:
		return "template.spec"
	case schema.GroupKind{Kind: "ReplicationController"},
		schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"},
		schema.GroupKind{Group: appsv1.GroupName, Kind: "ReplicaSet"},
		schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"},
		schema.GroupKind{Group: appsv1.GroupName, Kind: "DaemonSet"},
		schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}:
		return "spec.template.spec"
	case schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}:
		return "spec.jobTemplate.spec.template.spec"
	}
	return ""
}
