package apply

import (
	"cmp"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// This file has the little that must be known of particular kinds, beside their derived defaults.

// deletesVolumes reports whether live is a StatefulSet that takes its PersistentVolumeClaims along when it is deleted.
func (b *body) deletesVolumes(live *stored) bool {
	policy := valueAt(live.content, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return b.kind.GVK.GroupKind().String() == "StatefulSet.apps" && policy == "Delete"
}

// checkHeadless refuses to take the address from a Service. So would the server, but for a dual-stack one it panics instead.
func (b *body) checkHeadless(live *stored) (immutable error) {
	spec := asMap(live.content["spec"])
	hasAddress := asText(spec["clusterIP"]) != "" && !isHeadless(spec)
	if b.kind.GVK.GroupKind().String() == "Service" && hasAddress && isHeadless(asMap(b.content["spec"])) {
		return errors.New("spec.clusterIP is set, and cannot become None")
	}
	return nil
}

// mirrorServiceAccount sets both names of a pod's ServiceAccount. The server fills in each from the other, so one that
// was not applied would outlive its removal from desired, and the pods would keep their access.
func mirrorServiceAccount(kind schema.GroupKind, content map[string]any) {
	path := podSpecPath(kind)
	if path == nil {
		return
	}
	pod := asMap(valueAt(content, path...))
	if account := cmp.Or(asText(pod["serviceAccountName"]), asText(pod["serviceAccount"])); account != "" {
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
