package controller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/internal/manifest"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
)

// TestMain has had the server accept the rest.
func TestTheKustomizationInstallsTheCRDAndTheSampleIsValid(t *testing.T) {
	f := newFixture(t)
	objects, err := exampletest.Load("../config")
	require.NoError(t, err)
	assert.Equal(t, "namespacesyncs.namespacesync.rbackit.example", objects[0].GetName())

	samples, err := manifest.ReadFile("../config/samples/namespacesync.yaml")
	require.NoError(t, err)
	assert.NoError(t, f.admin.Create(f.ctx, samples[0], client.DryRunAll, client.FieldValidation("Strict")))
}

func TestAConfigurationWithoutASpecGetsTheDefaults(t *testing.T) {
	f, bare := newFixture(t), config()

	require.NoError(t, f.admin.Create(f.ctx, bare, client.DryRunAll))

	ignored := `^(openshift|kube)-|^open-cluster-management-agent(-addon)?$|^dedicated-admin$`
	assert.Equal(t, v1alpha1.Spec{IgnoreNamespaces: &ignored, SCC: v1alpha1.SCC{Default: "pipelines-scc"}}, bare.Spec)
}

func TestTheCRDRefusesAnInvalidConfigurationWithAClearMessage(t *testing.T) {
	f := newFixture(t)
	for _, tc := range []struct{ name, spec, want string }{
		{"second", `{}`, "its name must be config"},
		{"config", `{secretBindings: [{}]}`, "set exactly one of secretName and labelSelector"},
		{"config", `{secretBindings: [{secretName: a, labelSelector: {matchLabels: {a: b}}}]}`, "set exactly one of secretName and labelSelector"},
		{"config", `{secretBindings: [{secretName: ""}]}`, "secretName in body should be at least 1 chars long"},
		{"config", `{secretBindings: [{labelSelector: {}}]}`, "an empty selector would bind every Secret"},
		{"config", `{secretBindings: [{labelSelector: {matchLabels: {}, matchExpressions: []}}]}`, "an empty selector would bind every Secret"},
		{"config", `{ignoreNamespaces: "^(kube"}`, "must be a regular expression"},
		{"config", `{scc: {default: ""}}`, "default in body should be at least 1 chars long"},
		{"config", `{scc: {allowed: [""]}}`, "allowed[0] in body should be at least 1 chars long"},
		{"config", `{params: [{name: createRBAC, value: "false"}]}`, `supported values: "createRbacResource"`},
		{"config", `{params: [{name: legacyPipelineRbac, value: "off"}]}`, `supported values: "true", "false"`},
		{"config", `{params: [{name: legacyPipelineRbac, value: "true"}, {name: legacyPipelineRbac, value: "false"}]}`, "Duplicate value"},
	} {
		objects, err := manifest.Parse("config.yaml", []byte(
			"apiVersion: namespacesync.rbackit.example/v1alpha1\nkind: NamespaceSync\nmetadata: {name: "+tc.name+"}\nspec: "+tc.spec))
		require.NoError(t, err)

		assert.ErrorContains(t, f.admin.Create(f.ctx, objects[0], client.DryRunAll), tc.want, tc.spec)
	}
}

func TestTheShippedPermissionsStopAtTheManagedNamesAndRules(t *testing.T) {
	f := newFixture(t)
	ns := f.namespace("a")
	c, err := client.New(operator, client.Options{})
	require.NoError(t, err)
	c = client.NewDryRunClient(c)
	bindTo := func(role string) error {
		return c.Create(f.ctx, &rbacv1.RoleBinding{ObjectMeta: named(ns, editBinding), RoleRef: roleRef("ClusterRole", role)})
	}
	f.eventually(func(c *assert.CollectT) { assert.NoError(c, bindTo("edit")) })

	for what, err := range map[string]error{
		"bind another role":        bindTo("cluster-admin"),
		"write other rules":        c.Create(f.ctx, &rbacv1.Role{ObjectMeta: sccRole(ns).ObjectMeta, Rules: readSecrets()}),
		"write other global rules": c.Create(f.ctx, &rbacv1.ClusterRole{ObjectMeta: named("", sccClusterRole), Rules: readSecrets()}),
		"delete another role":      c.Delete(f.ctx, clusterRole("view")),
		"delete another binding":   c.Delete(f.ctx, binding(ns, "other")),
		"delete another account":   c.Delete(f.ctx, &corev1.ServiceAccount{ObjectMeta: named(ns, "default")}),
		"delete another ConfigMap": c.Delete(f.ctx, &corev1.ConfigMap{ObjectMeta: named(ns, "other")}),
		"write a Secret":           c.Create(f.ctx, secret(ns, "other", "no")),
	} {
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
	}
}
