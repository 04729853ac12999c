package ensure_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

// resourcesOf returns the resource of each request with that verb, in order. It leaves out dry runs and reviews.
func resourcesOf(requests requestlog.Requests, verb string) (resources []string) {
	for _, r := range requests {
		if r.Verb == verb && !r.DryRun && !strings.HasSuffix(r.Resource, "reviews") {
			resources = append(resources, r.Resource)
		}
	}
	return resources
}

func identityReviews(requests requestlog.Requests) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r requestlog.Request) bool { return r.Resource != "selfsubjectreviews" }))
}

func widgetCRD(group string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": map[string]any{"name": "widgets." + group},
		"spec": map[string]any{
			"group": group, "scope": "Namespaced", "names": map[string]any{"plural": "widgets", "kind": "Widget"},
			// It is not served, so that the controllers that other tests wait for see no change in discovery.
			"versions": []any{map[string]any{
				"name": "v1", "served": false, "storage": true, "schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object"}},
			}},
		},
	}}
}

func TestSyncWritesWhatOthersNeedFirstAndReleasesItLast(t *testing.T) {
	w := newGrantWorld(t)
	ns, crd := &corev1.Namespace{ObjectMeta: named("", w.ns+"-made")}, widgetCRD(w.ns+".example.com")
	rbac := w.rbac.With(managesData(), ensure.Manages(ns, crd, &corev1.Service{}), mergeSelector(), ensure.Disposable(),
		ensure.MergeWith(func(_, _ *corev1.Namespace) error { return nil }),
		ensure.MergeWith(func(_, _ *unstructured.Unstructured) error { return nil }))
	owner, r := w.owner(w.ns, "owner"), role(ns.Name, "x")

	results, err := rbac.For(owner).Add(service(ns.Name, nil)).Add(secret(ns.Name, "x", nil)).Add(bindingOf(r, robot("", "x"))).
		Add(configMap(ns.Name, "x", nil)).Add(r).Add(ns).Add(account(ns.Name, "x")).Add(crd).Sync(w.ctx)
	require.NoError(t, err)
	assert.Equal(t, "Service", results[0].Kind, "results are in the order of adding")
	assert.Equal(t, []string{"namespaces", "customresourcedefinitions", "roles", "serviceaccounts", "rolebindings", "secrets", "configmaps", "services"},
		resourcesOf(w.log.Take(), "create"))

	w.finalize(rbac, owner)
	deleted := resourcesOf(w.log.Take(), "delete")
	require.Len(t, deleted, 8)
	assert.Equal(t, "rolebindings", deleted[0])
	assert.ElementsMatch(t, []string{"namespaces", "customresourcedefinitions"}, deleted[6:])
}

func TestATokenSecretIsWrittenAfterItsServiceAccount(t *testing.T) {
	w := newGrantWorld(t)
	a := account(w.ns, "app")
	w.sync(w.rbac.With(managesData()).For(w.owner(w.ns, "owner")).Add(tokenSecretOf(a)).Add(a))
	assert.Equal(t, []string{"serviceaccounts", "secrets"}, resourcesOf(w.log.Take(), "create"))
}

// selfGrant is an owner's Set that holds a Secret, and the Role and binding that let the operator write it.
type selfGrant struct {
	owner  *corev1.ConfigMap
	config *rest.Config
	role   *rbacv1.Role
}

// newSelfGrant stores one, for an operator whom the binding names by a subject of that kind.
func (w *world) newSelfGrant(kind string, further ...client.Object) selfGrant {
	name, group := "system:serviceaccount:"+w.ns+":operator", w.ns+"-operators"
	subject := map[string]rbacv1.Subject{"User": user(name), "Group": {Kind: "Group", Name: group}, "ServiceAccount": robot("", "operator")}[kind]
	create(w, clusterRole(w.ns+"-operator", rule("get,list", "*"), rule("*", "configmaps"), ruleIn(rbacv1.GroupName, "*", "*")))
	create(w, clusterBinding(w.ns+"-operator", w.ns+"-operator", user(name)))
	g := selfGrant{owner: w.owner(w.namespace(), "owner"), config: server.ConfigAs(name, group), role: role(w.ns, "own", rule("*", "secrets"))}
	set := w.rbac.With(managesData()).For(g.owner).Add(g.role).Add(bindingOf(g.role, subject)).Add(secret(w.ns, "x", nil))
	for _, member := range further {
		set.Add(member)
	}
	w.sync(set)

	w.awaitAccess(name, authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"}, true)
	operator := w.connect(g.config, nil)
	w.eventually("the operator may write Secrets", func() bool {
		return operator.Create(w.ctx, secret(w.ns, "probe", nil), client.DryRunAll) == nil
	})
	w.log.Take()
	return g
}

func TestTheOperatorsOwnBindingIsReleasedAfterTheRest(t *testing.T) {
	t.Parallel()
	for kind, call := range (strs{"User": "Sync", "Group": "Finalize", "ServiceAccount": "Sync"}) {
		t.Run(call+" as a "+kind, func(t *testing.T) {
			w := newGrantWorld(t)
			g := w.newSelfGrant(kind, binding(w.ns, "users", "view", user("alice")))
			rbac := newEnsurer(w.connect(g.config, nil), managesData())
			if call == "Sync" {
				w.sync(rbac.For(g.owner))
			} else {
				w.deleteOwner(rbac, g.owner)
			}
			requests := w.log.Take()
			assert.Equal(t, []string{"rolebindings", "secrets", "rolebindings", "roles"}, resourcesOf(requests, "delete"))
			assert.Equal(t, "users", requests[slices.IndexFunc(requests, func(r requestlog.Request) bool { return r.Verb == "delete" })].Name)
			assert.Equal(t, 1, identityReviews(requests))
		})
	}
}

func TestTheOperatorsOwnGrantStaysWhileAReleaseWithinItsReachFails(t *testing.T) {
	w := newGrantWorld(t)
	g := w.newSelfGrant("User", configMap(w.ns, "stuck", nil))
	rbac := newEnsurer(w.connect(g.config, nil), managesData())
	allow := webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if r.Object == nil && (r.Old.GetName() == "stuck" || r.Old.GetName() == "x") {
			return forbidden()
		}
		return nil
	})

	assert.ErrorContains(t, errorOf(rbac.Finalize(w.ctx, g.owner)), "/stuck")
	require.True(t, w.exists(bindingOf(g.role)))
	assert.True(t, w.exists(g.role))
	assert.True(t, w.exists(secret(w.ns, "x", nil)))

	allow()
	w.deleteOwner(rbac, g.owner)
	assert.False(t, w.exists(g.role))
}

func TestWithoutAnAnswerNoBindingCountsAsTheOperatorsOwn(t *testing.T) {
	w := newGrantWorld(t)
	owner := w.owner(w.ns, "owner")
	rbac := w.intercepted(interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
		if _, review := obj.(*authenticationv1.SelfSubjectReview); review || obj.GetObjectKind().GroupVersionKind().Kind == "SelfSubjectReview" {
			return forbidden()
		}
		return c.Create(ctx, obj, opts...)
	}}, managesData())
	w.sync(rbac.For(owner).Add(secret(w.ns, "x", nil)).Add(binding(w.ns, "x", "view", rbacv1.Subject{Kind: "Group", Name: "system:masters"})))
	w.sync(rbac.For(owner))
	assert.Equal(t, []string{"rolebindings", "secrets"}, resourcesOf(w.log.Take(), "delete"))
}

func TestTheOperatorAsksWhoItIsOnlyWhenBindingsAndOtherKindsGoTogether(t *testing.T) {
	w := newGrantWorld(t)
	rbac, owner := w.rbac.With(managesData()), w.owner(w.ns, "owner")
	w.sync(granting(rbac.For(owner), w.ns))
	w.sync(rbac.For(owner).Add(secret(w.ns, "x", nil)))
	w.sync(rbac.For(owner))
	assert.Zero(t, identityReviews(w.log.Take()))
}
