package access_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// server is the control plane that all tests of the package share.
var server struct {
	*controlplane.ControlPlane
	admin  client.WithWatch
	serial atomic.Int64
}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	controlplane.RunTests(m, runWithServer)
}

func runWithServer(m *testing.M) (err error) {
	// With streamed lists, which older servers lack, an informer does without the verb "list".
	if err := os.Setenv("KUBE_FEATURE_WatchListClient", "false"); err != nil {
		return err
	}
	if server.ControlPlane, err = controlplane.Start(context.Background(), controlplane.Options{}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if server.admin, err = client.NewWithWatch(server.Config(), client.Options{}); err == nil {
		m.Run()
	}
	return err
}

// world is one test's share of the server.
type world struct {
	*testing.T
	ctx context.Context
	ns  string
}

func newWorld(t *testing.T) *world {
	controlplane.SkipIfShort(t)
	t.Parallel()
	w := &world{T: t, ctx: t.Context()}
	w.ns = w.namespace()
	return w
}

func uniqueName(prefix string) string { return fmt.Sprint(prefix, "-", server.serial.Add(1)) }

func (w *world) namespace() string {
	ns := &corev1.Namespace{ObjectMeta: named("", uniqueName("ns"))}
	w.create(ns)
	return ns.Name
}

func (w *world) create(objects ...client.Object) {
	w.Helper()
	for _, obj := range objects {
		require.NoError(w, server.admin.Create(w.ctx, obj))
	}
}

func (w *world) connect(config *rest.Config) client.WithWatch {
	c, err := client.NewWithWatch(config, client.Options{Mapper: server.admin.RESTMapper()})
	require.NoError(w, err)
	return c
}

// userWith returns a new user who has just p.
func (w *world) userWith(p access.Permissions) authenticationv1.UserInfo {
	name := uniqueName("user")
	for _, ns := range p.Namespaces() {
		w.grant(rbacv1.Subject{Kind: "User", Name: name}, ns, p.Rules(ns)...)
	}
	return authenticationv1.UserInfo{Username: name, Groups: []string{"system:authenticated"}}
}

// grant returns once the authorizer, which has a cache of its own, knows of it.
func (w *world) grant(to rbacv1.Subject, ns string, rules ...rbacv1.PolicyRule) {
	w.Helper()
	name := uniqueName("grant")
	w.create(role("", name, append(rules, rule("get", name))...), binding(ns, name, "ClusterRole", name, to))
	require.Eventually(w, func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: to.Name, Groups: []string{to.Name}, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: ns, Verb: "get", Resource: name},
		}}
		return server.admin.Create(w.ctx, review) == nil && review.Status.Allowed
	}, time.Minute, 2*time.Millisecond)
}

func named(ns, name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: ns, Name: name} }

// rule takes comma-separated verbs and core resources.
func rule(verbs, resources string, names ...string) rbacv1.PolicyRule {
	return ruleIn("", verbs, resources, names...)
}

func ruleIn(group, verbs, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Verbs: strings.Split(verbs, ","), Resources: strings.Split(resources, ","), ResourceNames: names}
}

func urlRule(verb string, urls ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: []string{verb}, NonResourceURLs: urls}
}

// role is a ClusterRole if ns is empty.
func role(ns, name string, rules ...rbacv1.PolicyRule) client.Object {
	if ns == "" {
		return &rbacv1.ClusterRole{ObjectMeta: named("", name), Rules: rules}
	}
	return &rbacv1.Role{ObjectMeta: named(ns, name), Rules: rules}
}

func aggregated(name string) *rbacv1.ClusterRole {
	selectors := []metav1.LabelSelector{{MatchLabels: map[string]string{"part-of": name}}}
	return &rbacv1.ClusterRole{ObjectMeta: named("", name), AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: selectors}}
}

// binding is a ClusterRoleBinding if ns is empty.
func binding(ns, name, roleKind, roleName string, subjects ...rbacv1.Subject) client.Object {
	ref := rbacv1.RoleRef{Kind: roleKind, Name: roleName}
	if ns == "" {
		return &rbacv1.ClusterRoleBinding{ObjectMeta: named("", name), RoleRef: ref, Subjects: subjects}
	}
	return &rbacv1.RoleBinding{ObjectMeta: named(ns, name), RoleRef: ref, Subjects: subjects}
}

func metadataOf(kind, ns, name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "rbac.authorization.k8s.io/v1", Kind: kind}, ObjectMeta: named(ns, name)}
}
