package applied

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file has the little that must be known of particular kinds.

// isCustom reports whether a group is that of custom resources. Taking one of the server's own for it costs a request
// after a restart at most. No scheme can tell, since operators add their types to client-go's.
func isCustom(group string) bool {
	name, _ := strings.CutSuffix(group, ".k8s.io")
	return !slices.Contains([]string{
		"", "apps", "autoscaling", "batch", "policy", "admissionregistration", "apiextensions", "apiregistration", "certificates",
		"coordination", "discovery", "events", "flowcontrol.apiserver", "networking", "node", "resource", "scheduling", "storage",
	}, name)
}

// DeletesVolumes reports whether live is a StatefulSet that takes its PersistentVolumeClaims along when it is deleted.
func (b *Body) DeletesVolumes(live client.Object) bool {
	policy, _, _ := unstructured.NestedString(contentOf(live), "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return b.gvk.GroupKind().String() == "StatefulSet.apps" && policy == "Delete"
}

// mirrorServiceAccount sets both names of a pod's ServiceAccount. The server fills in each from the other, so one that
// was not applied would outlive its removal from desired, and the pods would keep their access.
func mirrorServiceAccount(kind schema.GroupKind, content map[string]any) {
	path := podSpecPath(kind)
	if path == nil {
		return
	}
	found, _, _ := unstructured.NestedFieldNoCopy(content, path...) // the server will say what is wrong with the path
	pod, _ := found.(map[string]any)
	current, _ := pod["serviceAccountName"].(string)
	deprecated, _ := pod["serviceAccount"].(string)
	if account := cmp.Or(current, deprecated); account != "" {
		pod["serviceAccountName"], pod["serviceAccount"] = account, account
	}
}

func podSpecPath(kind schema.GroupKind) []string {
	switch kind.String() {
	case "Pod":
		return []string{"spec"}
	case "PodTemplate":
		return []string{"template", "spec"}
	case "ReplicationController", "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps", "Job.batch":
		return []string{"spec", "template", "spec"}
	case "CronJob.batch":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	return nil
}
