package apply

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rbackit/rbackit/internal/kinds"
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

// withoutAllocated returns a copy of the content, without the address and the node ports that a Service has itself. The server
// would refuse a second one for those, before it looks at the rest.
func (b *body) withoutAllocated(live *stored) map[string]any {
	content := copyOf(b.content)
	sent, stored := asMap(content["spec"]), asMap(live.content["spec"])
	if b.kind.GVK.GroupKind().String() != "Service" {
		return content
	}
	for _, name := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
		if !isHeadless(sent) && contains(stored[name], sent[name]) {
			delete(sent, name)
		}
	}
	for _, port := range asList(sent["ports"]) {
		if slices.ContainsFunc(asList(stored["ports"]), func(own any) bool { return contains(asMap(own)["nodePort"], asMap(port)["nodePort"]) }) {
			delete(asMap(port), "nodePort")
		}
	}
	return content
}

// sendEmptyDirs spells out the source of each volume that has none. As a default it would stay beside a later source, which
// Kubernetes 1.29 accepts in a StatefulSet, and then makes no pod.
func sendEmptyDirs(kind schema.GroupKind, content map[string]any) {
	for _, volume := range asList(podSpecIn(kind, content)["volumes"]) {
		if fields := asMap(volume); len(fields) == 1 && fields["name"] != nil {
			fields["emptyDir"] = map[string]any{}
		}
	}
}

// mirrorServiceAccount sets both names of a pod's ServiceAccount. The server fills in each from the other, so one that
// was not applied would outlive its removal from desired, and the pods would keep their access.
func mirrorServiceAccount(kind schema.GroupKind, content map[string]any) {
	pod := podSpecIn(kind, content)
	if account := cmp.Or(asText(pod["serviceAccountName"]), asText(pod["serviceAccount"])); account != "" {
		pod["serviceAccountName"], pod["serviceAccount"] = account, account
	}
}

// podSpecIn returns nil if content has no pod's spec.
func podSpecIn(kind schema.GroupKind, content map[string]any) map[string]any {
	path := kinds.PodSpecPath(kind)
	if path == "" {
		return nil
	}
	return asMap(valueAt(content, strings.Split(path, ".")...))
}
