package accesstest_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/access/accesstest"
	"github.com/rbackit/rbackit/internal/apipath"
)

func rule(group, verbs, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Verbs: strings.Split(verbs, ","), Resources: strings.Split(resources, ","), ResourceNames: names}
}

// Package access has Record on a real server. These are the requests that its operator does not make.
func TestRecordReadsRequestsAsTheAuthorizerDoes(t *testing.T) {
	const rbac = "/apis/rbac.authorization.k8s.io/v1"
	const storedBinding = `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "b"}, "roleRef": {"kind": "ClusterRole", "name": "edit"}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/applied"):
			w.WriteHeader(http.StatusCreated)
		case strings.HasSuffix(r.URL.Path, "/rolebindings/b"):
			_, _ = io.WriteString(w, storedBinding)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	config, recorder := accesstest.Record(&rest.Config{Host: server.URL + "/proxy/one"})
	httpClient, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	send := func(method, path, body string) string {
		req, err := http.NewRequestWithContext(t.Context(), method, config.Host+path, strings.NewReader(body))
		require.NoError(t, err)
		resp, err := httpClient.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		reply, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return string(reply)
	}

	for _, public := range []string{"/api", "/apis/apps/v1", "/openapi/v3/apis/apps/v1", "/version", "/readyz"} {
		send("GET", public, "")
	}
	send("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "")
	require.True(t, recorder.Used().Empty())

	send("GET", "/metrics", "")
	send("GET", "/api/v1/namespaces/a", "")
	send("GET", "/api/v1/namespaces/a/pods?watch=true&sendInitialEvents=true", "")
	send("PUT", "/apis/apps/v1/namespaces/b/deployments/x/status", "")
	send("DELETE", "/api/v1/namespaces/a/secrets", "")
	send("PATCH", "/api/v1/namespaces/a/services/applied", "")
	assert.JSONEq(t, storedBinding, send("PATCH", rbac+"/namespaces/a/rolebindings/b", "[]"))
	send("POST", rbac+"/namespaces/a/roles", `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "refused"},
		"rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]}`)

	assert.Equal(t, access.In("",
		rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}, rule("apps", "update", "deployments/status"),
	).With(access.In("a",
		rule("", "get", "namespaces"), rule("", "list,watch", "pods"), rule("", "deletecollection", "secrets"), rule("", "create,patch", "services"), rule("", "get", "nodes"),
		rule(rbacv1.GroupName, "patch", "rolebindings"), rule(rbacv1.GroupName, "bind", "clusterroles", "edit"), rule(rbacv1.GroupName, "create", "roles"),
	)).String(), recorder.Used("a").String())
}

// usedBy returns what a Recorder makes of one request, with namespace a kept apart. The server creates whatever it is sent.
func usedBy(ctx context.Context, t *testing.T, method, path, body string) access.Permissions {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusCreated)
		}
	}))
	defer server.Close()
	config, recorder := accesstest.Record(&rest.Config{Host: server.URL})
	httpClient, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	req, err := http.NewRequestWithContext(ctx, method, server.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	resp, err := httpClient.Do(req)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	return recorder.Used("a")
}

func TestAStreamToAPodNeedsCreateWhateverItsProtocol(t *testing.T) {
	for _, c := range []struct {
		method, path string
		want         rbacv1.PolicyRule
	}{
		{"GET", "/api/v1/namespaces/a/pods/p/exec", rule("", "create,get", "pods/exec")},
		{"GET", "/api/v1/namespaces/a/pods/p/attach", rule("", "create,get", "pods/attach")},
		{"GET", "/api/v1/namespaces/a/pods/p/portforward", rule("", "create,get", "pods/portforward")},
		{"POST", "/api/v1/namespaces/a/pods/p/exec", rule("", "create", "pods/exec")},
		{"GET", "/api/v1/namespaces/a/pods/p/log", rule("", "get", "pods/log")},
		{"GET", "/api/v1/namespaces/a/pods/p/proxy", rule("", "get", "pods/proxy")},
		{"GET", "/apis/example.com/v1/namespaces/a/pods/p/exec", rule("example.com", "get", "pods/exec")},
	} {
		assert.Equal(t, access.In("a", c.want).String(), usedBy(t.Context(), t, c.method, c.path, "").String(), "%s %s", c.method, c.path)
	}
}

func TestAnOptionalRequestIsSentButNotRecorded(t *testing.T) {
	const role = `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "r"},
		"rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]}`
	optional, cancel := context.WithCancel(apipath.Optional(t.Context())) // clients derive contexts of their own
	defer cancel()
	for _, c := range []struct{ method, path, body string }{
		{"GET", "/metrics", ""},
		{"GET", "/api/v1/namespaces/a/pods/p", ""},
		{"GET", "/api/v1/pods?watch=true&sendInitialEvents=true", ""},
		{"PUT", "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/r", role},
	} {
		assert.NotEmpty(t, usedBy(t.Context(), t, c.method, c.path, c.body).Namespaces(), c.path)
		assert.Empty(t, usedBy(optional, t, c.method, c.path, c.body).Namespaces(), c.path)
	}
}

// spy is a test that only notes its failures.
type spy struct {
	testing.TB
	said string
}

func (s *spy) Fatal(args ...any)                 { s.said += fmt.Sprint(args...) }
func (s *spy) Errorf(format string, args ...any) { s.said += fmt.Sprintf(format, args...) }

var operator = client.ObjectKey{Namespace: "system", Name: "operator"}

func TestShippedFollowsTheBindings(t *testing.T) {
	assert.Equal(t, access.In("", rule("", "get", "pods"), rule("", "list", "nodes")).With(
		access.In("system", rule("coordination.k8s.io", "get", "leases", "lock")), access.In("team-a", rule("", "get", "secrets")),
	).String(), accesstest.Shipped(t, operator, "testdata/rbac.yaml", "testdata/rbac.yaml").String())
}

func TestShippedTakesAnEmptyListOfNamesForEveryObject(t *testing.T) {
	sound, err := os.ReadFile("testdata/rbac.yaml")
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "rbac.yaml")
	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(string(sound), "[lock]", "[]", 1)), 0o600))
	assert.Equal(t, []rbacv1.PolicyRule{rule("coordination.k8s.io", "get", "leases")}, accesstest.Shipped(t, operator, file).Rules("system"))
}

func TestShippedEndsTheTestIfTheFilesDoNotSayWhatIsGranted(t *testing.T) {
	sound, err := os.ReadFile("testdata/rbac.yaml")
	require.NoError(t, err)
	for words, change := range map[string][2]string{
		"ClusterRole view is not in the files":  {"ClusterRole, name: secrets}", "ClusterRole, name: view}"},
		`unknown field "rules[0].resourceName"`: {"resourceNames:", "resourceName:"},
		"it is there twice":                     {"metadata: {name: unbound}", "metadata: {name: secrets}"},
		"is of an unknown kind":                 {"kind: Group", "kind: group"},
		"not valid YAML":                        {"[lock]", "[lock"},
	} {
		file, s := filepath.Join(t.TempDir(), "rbac.yaml"), &spy{TB: t}
		require.NoError(t, os.WriteFile(file, []byte(strings.Replace(string(sound), change[0], change[1], 1)), 0o600))
		accesstest.Shipped(s, operator, file)
		assert.Contains(t, s.said, words)
	}
	for words, account := range map[string]client.ObjectKey{"nothing in": {Namespace: "other", Name: "nobody"}, "lacks a namespace": {Name: "operator"}} {
		s := &spy{TB: t}
		accesstest.Shipped(s, account, "testdata/rbac.yaml")
		assert.Contains(t, s.said, words)
	}
}

func TestLeastPrivilegeFailsOnMissingAndOnSurplusRules(t *testing.T) {
	needed := access.In("a", rule("", "get,list", "pods"))
	for words, shipped := range map[string]access.Permissions{
		"lack these rules: add them.\n# in namespace a\n- apiGroups: [\"\"]\n  resources: [pods]\n  verbs: [list]": access.In("a", rule("", "get", "pods")),
		"not needed: remove them, or test the code that uses them.\n# cluster-wide":                                access.In("", rule("", "get,list", "pods")),
		`verbs: ["*"]`: access.In("a", rule("", "*", "pods")),
	} {
		s := &spy{TB: t}
		assert.False(t, accesstest.AssertLeastPrivilege(s, shipped, needed))
		assert.Contains(t, s.said, words)
	}
	assert.True(t, accesstest.AssertLeastPrivilege(t, access.In("a", rule("", "list", "pods"), rule("", "get", "pods")), needed))
}
