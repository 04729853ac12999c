package merge

import "github.com/rbackit/rbackit/internal/tracking"

// Inheritable returns the labels or annotations of an owner that are safe to pass on to a dependent. It leaves out:
//
//   - rbackit's own keys, whose prefix is "rbackit/" or ends in ".rbackit/". They describe the owner, not the dependent.
//   - kubectl's last-applied annotation, and its kin of kapp, Rancher and Banzai Cloud. Each holds the whole owner.
//   - the keys by which Argo CD, Flux, Helm, kapp and ApplySets track objects. Such a tool would take the dependent for its
//     own, miss it in its source, and prune it. Among them are app.kubernetes.io/instance, and app.kubernetes.io/managed-by
//     if that is "Helm".
//
// The result is always a new map, also for a nil m, so the caller may add to it. Do not build a selector from it: the owner's
// labels can change, and a workload's selector cannot.
func Inheritable(m map[string]string) map[string]string {
	inherited := make(map[string]string, len(m))
	for key, value := range m {
		if tracking.IsReserved(key) || tracking.IsSnapshot(key) || tracking.IsMark(key, value) {
			continue
		}
		inherited[key] = value
	}
	return inherited
}
