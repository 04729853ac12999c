package controller

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

// withoutParams returns the spec that means the same in typed fields alone.
func withoutParams(spec v1alpha1.Spec) v1alpha1.Spec {
	params := map[string]*bool{}
	for _, param := range spec.Params {
		params[param.Name] = ptr.To(param.Value == "true")
	}
	rbac, edit := params["createRbacResource"], params["legacyPipelineRbac"]
	if edit == nil || !ptr.Deref(rbac, true) {
		edit = rbac
	}
	spec.CreatePipelineSA = cmp.Or(spec.CreatePipelineSA, rbac)
	spec.CreateSCCRoleBinding = cmp.Or(spec.CreateSCCRoleBinding, rbac)
	spec.CreateEditRoleBinding = cmp.Or(spec.CreateEditRoleBinding, edit)
	spec.CreateCABundles = cmp.Or(spec.CreateCABundles, params["createCABundleConfigMaps"])
	spec.Params = nil
	return spec
}

// migrateParams stores the typed fields. Nothing waits for it, since a policy reads params too.
func (s *syncer) migrateParams(ctx context.Context, config *v1alpha1.NamespaceSync) error {
	if len(config.Spec.Params) == 0 {
		return nil
	}
	migrated := config.DeepCopy()
	migrated.Spec = withoutParams(migrated.Spec)
	// Without the lock, a field that a user has just set would be overwritten.
	if err := s.client.Patch(ctx, migrated, client.MergeFromWithOptions(config, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("migrating spec.params: %w", err)
	}
	return nil
}
