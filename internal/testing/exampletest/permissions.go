package exampletest

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// Rule returns a rule for one resource.
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// LeaderElection returns what a manager needs to hold a lease. A recording would not do: it drops the lease's name, and
// an event is patched only when it repeats.
func LeaderElection(namespace, lease string) access.Permissions {
	renew := Rule("coordination.k8s.io", "leases", "get", "update")
	renew.ResourceNames = []string{lease}
	return access.In(namespace, Rule("coordination.k8s.io", "leases", "create"), renew, Rule("", "events", "create", "patch"))
}

// UserWith returns the name of a new user who has p, and nothing else.
func UserWith(t *testing.T, plane *controlplane.ControlPlane, p access.Permissions) string {
	t.Helper()
	admin, err := client.New(plane.Config(), client.Options{})
	require.NoError(t, err)
	user := "user-" + rand.String(8)
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	for _, namespace := range p.Namespaces() {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: user + "-"}, Rules: p.Rules(namespace)}
		require.NoError(t, admin.Create(t.Context(), role))
		meta, ref := metav1.ObjectMeta{Namespace: namespace, Name: user}, rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}
		var binding client.Object = &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}
		if namespace == "" {
			binding = &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}
		}
		require.NoError(t, admin.Create(t.Context(), binding))
	}
	require.NoError(t, AwaitPermissions(t.Context(), plane.ConfigAs(user), p))
	return user
}

// AwaitPermissions waits until the user of config has p. The authorizer reads from a cache, so an operator that starts
// just after its binding was made could fail its check.
func AwaitPermissions(ctx context.Context, config *rest.Config, p access.Permissions) error {
	c, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	var last error
	err = wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		last = access.Check(ctx, c, p)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", err, last)
	}
	return nil
}

// KubeconfigAs writes a kubeconfig for user, and returns its path.
func KubeconfigAs(t *testing.T, plane *controlplane.ControlPlane, user string) string {
	t.Helper()
	kubeconfig, err := clientcmd.Load(plane.Kubeconfig())
	require.NoError(t, err)
	for _, info := range kubeconfig.AuthInfos {
		info.Impersonate = user
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, path))
	return path
}

// RequireLacks checks that err is that of [access.Check], and lists missing and nothing else.
func RequireLacks(t *testing.T, err error, missing access.Permissions) {
	t.Helper()
	require.ErrorIs(t, err, access.ErrDenied)
	_, listed, _ := strings.Cut(err.Error(), "\n")
	require.Equal(t, strings.TrimSpace(missing.String()), listed)
}
