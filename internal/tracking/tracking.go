// Package tracking knows the labels and annotations that deployment tools, and rbackit itself, keep on the objects that they manage.
package tracking

// IsSnapshot reports whether an annotation holds a whole object as a tool last wrote it. Copied to another Secret, it would
// take along every value of the first.
func IsSnapshot(key string) bool {
	switch key {
	case "kubectl.kubernetes.io/last-applied-configuration", // also Argo CD's
		"kapp.k14s.io/original",
		"objectset.rio.cattle.io/applied",
		"banzaicloud.com/last-applied":
		return true
	}
	return false
}

// IsMark reports whether a label or annotation makes a tool take its object for its own, and prune it.
func IsMark(key, value string) bool {
	switch key {
	case "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/installation-id", "argocd.argoproj.io/instance",
		"app.kubernetes.io/instance", // what Argo CD goes by before version 3
		"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace",
		"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
		"meta.helm.sh/release-name", "meta.helm.sh/release-namespace",
		"kapp.k14s.io/app", "kapp.k14s.io/association", "kapp.k14s.io/identity", "kapp.k14s.io/original-diff-md5",
		"applyset.kubernetes.io/part-of", "applyset.kubernetes.io/id", "applyset.kubernetes.io/tooling",
		"applyset.kubernetes.io/contains-group-kinds", "applyset.kubernetes.io/additional-namespaces",
		"config.k8s.io/owning-inventory", // of kpt and Config Sync
		"objectset.rio.cattle.io/hash", "objectset.rio.cattle.io/id", "objectset.rio.cattle.io/owner-gvk",
		"objectset.rio.cattle.io/owner-name", "objectset.rio.cattle.io/owner-namespace":
		return true
	case "app.kubernetes.io/managed-by":
		return value == "Helm"
	}
	return false
}
