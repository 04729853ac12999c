package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/manifest"
)

const converged = `Second pass: \d+ objects?, 0 with changes, 0 failed, 0 requests\.`

func TestAManifestIsEnsuredInOrderAndIsFreeTheSecondTime(t *testing.T) {
	t.Parallel()

	got := demoOnUsersCluster(t, "", "-f", sample, "-f", sample, "-n", newNamespace(t))

	assert.Zero(t, got.code)
	assertLines(t, got.stdout,
		`ServiceAccount test-\w+/reporter created.*\[1 request: create\]`,
		`Role test-\w+/reporter created`,
		`RoleBinding test-\w+/reporter created`,
		`Service test-\w+/reporter created.*\[1 request: patch\]`,
		`First pass: 4 objects, 4 with changes, 0 failed, 4 requests\.`,
		converged)
}

func TestEverySavedFormOfAManifestMeansTheSameToTheServer(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	data, err := os.ReadFile(sample)
	require.NoError(t, err)
	objects, err := manifest.Parse(sample, data)
	require.NoError(t, err)
	var items []string
	for _, obj := range objects {
		item, err := obj.MarshalJSON()
		require.NoError(t, err)
		items = append(items, string(item))
	}
	windows := "\uFEFF---\r\n---\r\n" + strings.ReplaceAll(string(data), "\n", "\r\n")
	require.Zero(t, demoOnUsersCluster(t, "", "-f", sample, "-n", namespace).code)

	for name, text := range map[string]string{
		"BOM, CRLF and empty documents": windows,
		"UTF-16":                        "\xFF\xFE" + strings.Join(strings.Split(string(data), ""), "\x00") + "\x00",
		"JSON stream":                   strings.Join(items, ""),
		"List":                          `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(items, ",") + `]}`,
		"typed list":                    "{apiVersion: v1, kind: ServiceAccountList, items: [{metadata: {name: reporter}}]}\n---\n" + items[0] + "---\n" + items[1] + "---\n" + items[3],
	} {
		t.Run(name, func(t *testing.T) {
			got := demoOnUsersCluster(t, text, "-f", "-", "-n", namespace)
			assert.Zero(t, got.code)
			assert.Contains(t, got.stdout, "First pass: 4 objects, 0 with changes, 0 failed, 0 requests.")
		})
	}
}

func TestDryRunPrintsTheWholeDiffStoresNothingAndHidesSecrets(t *testing.T) {
	t.Parallel()
	const keys = 30
	stored := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: newNamespace(t), Name: "login"}}
	require.NoError(t, admin(t).Create(t.Context(), stored))
	var text strings.Builder
	text.WriteString("apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n")
	for i := range keys {
		fmt.Fprintf(&text, "  key-%02d: hunter2\n", i)
	}

	got := demoOnUsersCluster(t, text.String(), "-f", "-", "-f", sample, "-n", stored.Namespace, "--dry-run")

	assert.Zero(t, got.code)
	for i := range keys {
		assert.Contains(t, got.stdout, fmt.Sprintf("key-%02d", i))
	}
	assert.NotRegexp(t, "hunter2|aHVudGVyMg|Second pass", got.stdout)
	var after corev1.Secret
	require.NoError(t, admin(t).Get(t.Context(), client.ObjectKeyFromObject(stored), &after))
	assert.Equal(t, stored.ResourceVersion, after.ResourceVersion)
	err := admin(t).Get(t.Context(), client.ObjectKey{Namespace: stored.Namespace, Name: "reporter"}, &rbacv1.Role{})
	assert.True(t, apierrors.IsNotFound(err), "got %v", err)
}

func TestAFailedObjectNamesItsCauseAndDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	const role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: bad}\n"
	for name, tc := range map[string]struct{ text, want string }{
		"missing namespace": {"{apiVersion: v1, kind: ConfigMap, metadata: {name: bad, namespace: nowhere}}", `ConfigMap nowhere/bad.*namespace`},
		"misspelt field":    {role + "rules: [{apiGroups: [''], resources: [secrets], verbs: [get], resourceName: [one]}]", `Role .*/bad.*resourceName`},
		"text for a list":   {role + "rules: [{apiGroups: [''], resources: [pods], verbs: get}]", `Role .*/bad.*verbs`},
		"rule without verb": {role + "rules: [{apiGroups: [''], resources: [pods]}]", `Role .*/bad.*verb`},
		"no name":           {"{apiVersion: v1, kind: ConfigMap, metadata: {generateName: bad-}}", `ConfigMap.*[nN]ame`},
		"data not base64":   {"{apiVersion: v1, kind: Secret, metadata: {name: bad}, data: {password: hunter2!}}", `Secret .*/bad.*base64`},
	} {
		t.Run(name, func(t *testing.T) {
			got := demoOnUsersCluster(t, tc.text, "-f", "-", "-f", sample, "-n", newNamespace(t))
			assert.Equal(t, exitFailed, got.code)
			assertLines(t, got.stdout, tc.want, `Service .*/reporter created`, converged)
			assert.Contains(t, got.stderr, "1 of 5 objects failed")
			assert.NotContains(t, got.stdout+got.stderr, "hunter2")
		})
	}
}

func TestAnObjectGivenTwiceWithDifferentContentsIsRefused(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)

	got := demoOnUsersCluster(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: reporter, namespace: "+namespace+"}}",
		"-f", sample, "-f", "-", "-n", namespace)

	assert.Equal(t, exitFailed, got.code)
	assert.Contains(t, got.stderr, "ServiceAccount "+namespace+"/reporter is given twice")
	assert.Empty(t, got.stdout)
}

func TestAUserWithPermissionsInOneNamespaceIsServedWithoutACache(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	require.NoError(t, admin(t).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "jane"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "jane"}},
	}))
	jane, err := client.New(usersCluster.ConfigAs("jane"), client.Options{})
	require.NoError(t, err)
	require.NoError(t, eventually(t.Context(), func(ctx context.Context) (bool, error) {
		return jane.List(ctx, &rbacv1.RoleList{}, client.InNamespace(namespace)) == nil, nil
	}))

	got := demo(t, "", "-f", sample, "--kubeconfig", kubeconfig(t, func(config *api.Config) {
		current := config.Contexts[config.CurrentContext]
		current.Namespace = namespace
		config.AuthInfos[current.AuthInfo].Impersonate = "jane"
	}))

	assert.Zero(t, got.code)
	assertLines(t, got.stdout, `may not list and watch roles`, `Role `+namespace+`/reporter unchanged  \[1 request: get\]`,
		`Service `+namespace+`/reporter unchanged  \[1 request: get\]`)
}

// The manifests of public projects are other people's files, so they lie outside the repository.
func TestManifestsOfPublicProjectsConverge(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("../../../shared/manifests/*.yaml")
	require.NoError(t, err)
	if len(paths) == 0 {
		t.Skip("there are no manifests in ../shared/manifests, beside the repository")
	}
	// This one is input to kustomize, which would have filled in its subjects' namespaces.
	refused := map[string][]string{"metallb.yaml": {
		`ClusterRoleBinding metallb-system:controller.*namespace`,
		`ClusterRoleBinding metallb-system:speaker.*namespace`,
	}}
	// One has a webhook configuration, and the other a custom resource without its CRD.
	skipped := map[string]int{"ingress-nginx.yaml": 1, "rook.yaml": 1}

	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			objects, err := manifest.ReadFile(path)
			require.NoError(t, err)
			for _, obj := range objects {
				if obj.GetNamespace() != "" {
					createNamespaces(t, obj.GetNamespace())
				}
			}
			causes, left := refused[filepath.Base(path)], skipped[filepath.Base(path)]

			got := demoOnUsersCluster(t, "", "-f", path)

			assert.Equal(t, min(len(causes), exitFailed), got.code)
			assert.Equal(t, left, strings.Count(got.stdout, " skipped: "))
			assertLines(t, got.stdout, append(causes,
				fmt.Sprintf(`Second pass: %s, 0 with changes, 0 failed, 0 requests\.`, count(len(objects)-left-len(causes), "object")))...)
		})
	}
}
