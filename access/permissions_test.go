package access_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/manifest"
)

type rules = []rbacv1.PolicyRule

func TestPermissionsSayNothingTwice(t *testing.T) {
	p := access.In("b", rule("list,get", "pods"), rule("get", "secrets", "y", "x"), urlRule("get", "/metrics")).
		With(access.In("a", rule("get", "pods")), access.In("", rule("get", "pods")))

	assert.Equal(t, []string{"", "b"}, p.Namespaces())
	assert.Equal(t, rules{rule("get", "pods"), urlRule("get", "/metrics")}, p.Rules(""))
	assert.Equal(t, rules{rule("list", "pods"), rule("get", "secrets", "x", "y")}, p.Rules("b"))
	assert.Empty(t, p.Rules("a"))
}

func TestBeyondCountsANamespacesOwnRulesAndClusterWideOnes(t *testing.T) {
	wanted := access.In("a", rule("get,list,watch", "pods")).With(access.In("", rule("get", "nodes")))
	held := access.In("a", rule("get", "pods,nodes")).With(access.In("", rule("list", "*")), access.In("b", rule("*", "*")))

	assert.Equal(t, access.In("a", rule("watch", "pods")).With(access.In("", rule("get", "nodes"))), wanted.Beyond(held))
	assert.Equal(t, access.Permissions{}, wanted.Beyond(wanted))
	assert.True(t, access.In("a", rbacv1.PolicyRule{}).Empty())
	assert.False(t, wanted.Empty())
}

func TestPermissionsShareNoMemoryWithTheirUser(t *testing.T) {
	given := rule("get", "pods", "a")
	p := access.In("", given)
	given.Verbs[0], given.ResourceNames[0], p.Rules("")[0].Resources[0] = "*", "b", "*"

	assert.Equal(t, rules{rule("get", "pods", "a")}, p.Rules(""))
}

// awkward has the values that YAML or a marker could misread.
func awkward() access.Permissions {
	return access.In("",
		rule("get,list", "pods,pods/log"), ruleIn("apps", "get,list", "pods,pods/log"), ruleIn("*", "get", "*/scale"), ruleIn("batch", "*", "jobs"),
		rule("get", "secrets", "123", "no", "null", "1e3", "a,b;c=d", "system:x", `quo"te`, "# x", "ü", "two\nlines", "{x}"),
		urlRule("get", "/metrics", "/debug/*"),
	).With(access.In("007", rule("create", "configmaps")), access.In("team-a", ruleIn("example.com", "use", "things", "one")))
}

func TestTheTextIsTheRulesInYAML(t *testing.T) {
	p := awkward()
	var pasted rbacv1.ClusterRole
	require.NoError(t, yaml.UnmarshalStrict([]byte("rules:\n"+p.String()), &pasted))

	assert.Equal(t, append(append(p.Rules(""), p.Rules("007")...), p.Rules("team-a")...), pasted.Rules)
	assert.Contains(t, p.String(), "# in namespace 007\n- apiGroups: [\"\"]\n  resources: [configmaps]\n  verbs: [create]\n")
	assert.Empty(t, access.Permissions{}.String())
}

func TestControllerGenTurnsTheMarkersIntoEqualRoles(t *testing.T) {
	if _, err := exec.LookPath("controller-gen"); err != nil {
		t.Skip("controller-gen is not on PATH; .ci/run generated runs this test")
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/operator\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rbac.go"), []byte("package operator\n\n"+awkward().Markers()), 0o600))
	generate := exec.CommandContext(t.Context(), "controller-gen", "rbac:roleName=operator", "paths=.", "output:rbac:dir=.")
	generate.Dir = dir
	// A -modfile meant for this module, as in the run against the newest dependencies, does not fit the one in dir.
	generate.Env = append(os.Environ(), "GOFLAGS=")
	output, err := generate.CombinedOutput()
	require.NoError(t, err, "%s", output)

	roles, err := manifest.ReadFile(filepath.Join(dir, "role.yaml"))
	require.NoError(t, err)
	var objects []client.Object
	for _, r := range roles {
		objects = append(objects, r)
	}
	generated, err := access.Granted(objects...)
	require.NoError(t, err)
	assert.Equal(t, awkward(), generated)
}

func loose(t *testing.T, obj client.Object, kind string) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	require.NoError(t, err)
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind))
	return u
}

func TestGrantedIsTheRulesOfRolesAndBindForOtherRoles(t *testing.T) {
	read := rule("get", "pods")
	bind := func(resource, name string) rbacv1.PolicyRule { return ruleIn(rbacv1.GroupName, "bind", resource, name) }
	for name, c := range map[string]struct {
		objects []client.Object
		want    access.Permissions
	}{
		"a role and its binding": {[]client.Object{binding("a", "b", "Role", "r"), role("a", "r", read)}, access.In("a", read)},
		"Unstructured":           {[]client.Object{loose(t, role("a", "r", read), "Role")}, access.In("a", read)},
		"a role given twice":     {[]client.Object{role("a", "r", read), role("a", "r", rule("list", "pods"))}, access.In("a", rule("get,list", "pods"))},
		"a ClusterRole with a stray namespace": {
			[]client.Object{&rbacv1.ClusterRole{ObjectMeta: named("a", "r"), Rules: rules{read}}, binding("b", "b", "ClusterRole", "r")}, access.In("", read),
		},
		"a Role of another namespace": {[]client.Object{role("a", "r"), binding("b", "b", "Role", "r")}, access.In("b", bind("roles", "r"))},
		"view in a namespace":         {[]client.Object{binding("a", "b", "ClusterRole", "view")}, access.In("a", bind("clusterroles", "view"))},
		"view everywhere":             {[]client.Object{binding("", "b", "ClusterRole", "view")}, access.In("", bind("clusterroles", "view"))},
		"aggregation": {
			[]client.Object{aggregated("r"), binding("", "b", "ClusterRole", "r")},
			access.In("", ruleIn(rbacv1.GroupName, "escalate", "clusterroles"), bind("clusterroles", "r")),
		},
		"metadata of a role": {
			[]client.Object{metadataOf("Role", "a", "r"), binding("a", "b", "Role", "r")}, access.In("a", ruleIn(rbacv1.GroupName, "bind,escalate", "roles", "r")),
		},
		"other kinds": {[]client.Object{&corev1.Secret{}, &corev1.Pod{}}, access.Permissions{}},
	} {
		granted, err := access.Granted(c.objects...)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, granted, name)
	}
}

func TestAnObjectThatCannotBeUnderstoodIsAnErrorAndNoDenial(t *testing.T) {
	w := newWorld(t)
	misspelt := loose(t, role("a", "r"), "Role")
	misspelt.Object["rules"] = []any{map[string]any{"resourceName": []any{"x"}}}
	for words, obj := range map[string]client.Object{
		"object 2: an object is nil":   (*rbacv1.Role)(nil),
		"Role r: it has no namespace":  &rbacv1.Role{ObjectMeta: named("", "r")},
		`cannot refer to the "Role"`:   binding("", "b", "Role", "r"),
		`cannot refer to the "role"`:   binding("a", "b", "role", "r"),
		`named ""`:                     binding("a", "b", "Role", ""),
		`unknown field "rules[0].reso`: misspelt,
	} {
		_, err := access.Granted(role("a", "fine"), obj)
		assert.ErrorIs(t, err, ensure.ErrInvalid)
		assert.ErrorContains(t, err, words)

		err = access.CheckGrant(w.ctx, server.admin, master(), role("a", "fine"), obj)
		assert.ErrorContains(t, err, words)
		assert.NotErrorIs(t, err, access.ErrDenied)
	}
	_, err := access.Granted(metadataOf("RoleBinding", "a", "b"))
	assert.ErrorContains(t, err, "pass the whole object")
}
