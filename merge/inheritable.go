package merge

import (
	"strings"

	"github.com/rbackit/rbackit/internal/tracking"
)

// Inheritable copies the labels or annotations of an owner, for a dependent. It leaves out:
//
//   - rbackit's own keys, whose prefix is "rbackit/" or ends in ".rbackit/". They describe the owner, not the dependent.
//   - kubectl's last-applied annotation, and its kin of kapp, Rancher and Banzai Cloud. Each holds the whole owner.
//   - the keys by which Argo CD, Flux, Helm, kapp, kpt, Rancher and ApplySets track objects. Such a tool would take the
//     dependent for its own, miss it in its source, and prune it. Among them are app.kubernetes.io/instance, and app.kubernetes.io/managed-by
//     if that is "Helm".
//   - the labels that aggregate a ClusterRole's rules into the built-in roles.
//
// Whoever writes the owner chooses the rest. That may be a label that somebody's Service or NetworkPolicy selects, or an annotation
// that gives a ServiceAccount a cloud identity. If its author is not trusted with those, copy only keys that you know.
//
// The result is always a new map, also for a nil m, so the caller may add to it. Do not build a selector from it: the owner's
// labels can change, and a workload's selector cannot.
func Inheritable(m map[string]string) map[string]string {
	inherited := make(map[string]string, len(m))
	for key, value := range m {
		isBookkeeping := tracking.IsReserved(key) || tracking.IsSnapshot(key) || tracking.IsMark(key, value)
		if isBookkeeping || strings.HasPrefix(key, "rbac.authorization.k8s.io/aggregate-to-") {
			continue
		}
		inherited[key] = value
	}
	return inherited
}
