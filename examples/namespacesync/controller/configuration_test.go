package controller_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/ownership"
)

func TestDeletingTheConfigurationRemovesAllThatWasMade(t *testing.T) {
	for name, remove := range map[string]func(f *fixture){
		"with its finalizer": func(f *fixture) {
			f.delete(config())
		},
		// The garbage collector is kept out of it, so that the controller has to do all the work.
		"by force while the controller is down": func(f *fixture) {
			plane.RequireControllers(f.t)
			f.stop()
			f.patch(config(), `{"metadata": {"finalizers": null}}`)
			require.NoError(f.t, f.admin.Delete(f.ctx, config(), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
			f.awaitGone(config())
			f.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			ns, users := f.namespace("a"), f.namespace("b")
			f.create(accountWith(users, "theirs"), secret(users, "registry", "no"))
			f.configure(bindingSecrets())
			f.start()
			f.awaitSynced(2)
			f.awaitBound(users, "theirs", "registry")

			remove(f)

			f.awaitGone(append(provisions(ns), config(), sharedBinding(), clusterRole(interceptors), clusterRole(sccClusterRole))...)
			f.awaitBound(users, "theirs")
		})
	}
}

func TestOrphanDeletionLeavesTheBundlesAndNoGrant(t *testing.T) {
	plane.RequireControllers(t)
	f, ns := running(t, v1alpha1.Spec{})

	require.NoError(t, f.admin.Delete(f.ctx, config(), client.PropagationPolicy(metav1.DeletePropagationOrphan)))

	f.awaitGone(config(), account(ns), binding(ns, editBinding), binding(ns, sccBinding),
		sharedBinding(), clusterRole(interceptors), clusterRole(sccClusterRole))
	assert.Contains(t, get(t, f, trustedBundle(ns)).Annotations, "rbackit/retained")
	assert.Contains(t, get(t, f, serviceBundle(ns)).Annotations, "rbackit/retained")
}

func TestAConfigurationMadeAnewWhileTheControllerIsDownTakesOver(t *testing.T) {
	plane.RequireControllers(t)
	f, ns := running(t, v1alpha1.Spec{})
	before := get(t, f, account(ns))
	f.stop()
	f.patch(config(), `{"metadata": {"finalizers": null}}`)
	require.NoError(t, f.admin.Delete(f.ctx, config(), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	f.awaitGone(config())

	f.configure(v1alpha1.Spec{CreateEditRoleBinding: new(bool)})
	f.start()

	f.awaitSynced(1)
	f.awaitGone(binding(ns, editBinding))
	after := get(t, f, account(ns))
	assert.Equal(t, before.UID, after.UID)
	claims, err := ownership.Claims(after)
	require.NoError(t, err)
	require.Len(t, claims, 1)
	assert.Equal(t, get(t, f, config()).UID, claims[0].Owner.UID)
	assert.True(t, metav1.IsControlledBy(get(t, f, trustedBundle(ns)), get(t, f, config())))
}

func TestAnInvalidSelectorChangesNothingButDeletedNamespacesStillLeave(t *testing.T) {
	const invalid = `{"matchExpressions": [{"key": "team", "operator": "Is"}]}`
	for field, patch := range map[string]string{
		"spec.namespaceSelector":               `{"spec": {"namespaceSelector": ` + invalid + `}}`,
		"spec.secretBindings[0].labelSelector": `{"spec": {"secretBindings": [{"labelSelector": ` + invalid + `}]}}`,
	} {
		t.Run(field, func(t *testing.T) {
			f, ns := running(t, v1alpha1.Spec{})
			goes := f.namespace("b")
			f.awaitSynced(2)

			f.patch(config(), patch)

			status := f.awaitStatus("InvalidSpec", 2, 0)
			assert.Contains(t, status.Conditions[0].Message, field)
			f.delete(namespaceNamed(goes))
			f.awaitShared(ns)

			f.patch(config(), `{"spec": {"namespaceSelector": {"matchExpressions": null}, "secretBindings": null}}`)
			f.awaitSynced(1)
			f.assertUntouched(append(provisions(ns), clusterRole(sccClusterRole))...)
		})
	}
}

func TestParamsAreMigratedToTheTypedFields(t *testing.T) {
	for name, tc := range map[string]struct{ given, want string }{
		"createRbacResource turns off the first three": {
			`{"params": [{"name": "createRbacResource", "value": "false"}, {"name": "legacyPipelineRbac", "value": "true"}]}`,
			`{"createPipelineSA": false, "createSCCRoleBinding": false, "createEditRoleBinding": false}`,
		},
		"legacyPipelineRbac is the edit binding": {
			`{"params": [{"name": "createRbacResource", "value": "true"}, {"name": "legacyPipelineRbac", "value": "false"}]}`,
			`{"createPipelineSA": true, "createSCCRoleBinding": true, "createEditRoleBinding": false}`,
		},
		"a typed field wins": {
			`{"createPipelineSA": true, "params": [{"name": "createRbacResource", "value": "false"}, {"name": "createCABundleConfigMaps", "value": "false"}]}`,
			`{"createPipelineSA": true, "createSCCRoleBinding": false, "createEditRoleBinding": false, "createCABundles": false}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var given, want v1alpha1.Spec
			require.NoError(t, json.Unmarshal([]byte(tc.given), &given))
			require.NoError(t, json.Unmarshal([]byte(tc.want), &want))

			f, _ := running(t, given)

			f.eventually(func(c *assert.CollectT) {
				got := get(c, f, config()).Spec
				got.NamespaceSelector, got.IgnoreNamespaces, got.SCC = nil, nil, v1alpha1.SCC{}
				assert.Equal(c, want, got)
			})
			assert.NotContains(t, f.take().Writes().String(), editBinding, "params count before they are migrated, too")
		})
	}
}
