package merge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/merge"
)

func TestADependentInheritsNoKeyOfRbackitOrOfADeploymentTool(t *testing.T) {
	for _, key := range []string{
		claim.OwnedLabel, claim.RetainedAnnotation, claim.Prefix + "id", claim.AppliedPrefix + "id", record.Prefix + "id",
		"rbackit/digest", "rbackit/digest-key", "of.a.newer.rbackit/release",
		corev1.LastAppliedConfigAnnotation, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied",
		"argocd.argoproj.io/tracking-id", "app.kubernetes.io/instance", "kustomize.toolkit.fluxcd.io/name",
		"meta.helm.sh/release-name", "app.kubernetes.io/managed-by", "kapp.k14s.io/app", "applyset.kubernetes.io/part-of",
		"objectset.rio.cattle.io/hash", "config.k8s.io/owning-inventory", "rbac.authorization.k8s.io/aggregate-to-admin",
	} {
		assert.Equal(t, map[string]string{"team": "a"}, merge.Inheritable(map[string]string{key: "Helm", "team": "a"}), key)
	}
}

func TestADependentInheritsKeysThatOnlyLookLikeThose(t *testing.T) {
	owner := map[string]string{
		"rbackit": "a", "uses.rbackit": "b", "notrbackit/owned": "c", "rbackit.example/owned": "d", "example.com/rbackit": "e",
		"app.kubernetes.io/managed-by": "backup-operator", "app.kubernetes.io/name": "",
	}
	assert.Equal(t, owner, merge.Inheritable(owner))
}

func TestWhatIsInheritedCanBeAddedToWithoutChangingTheOwner(t *testing.T) {
	for _, owner := range []map[string]string{nil, {}, {"team": "a"}, {claim.OwnedLabel: "true"}} {
		size := len(owner)
		merge.Inheritable(owner)["added"] = "true"
		assert.Len(t, owner, size)
	}
}
