package access_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
)

func answerOf(err error) string {
	switch {
	case err == nil:
		return "yes"
	case errors.Is(err, access.ErrDenied):
		return "no"
	}
	return "cannot tell"
}

func TestThePoliciesOfReach(t *testing.T) {
	w := newWorld(t)
	consenting, other := w.namespace(), w.namespace()
	namespaces := access.Namespaces(server.admin, func(_ client.Object, ns *corev1.Namespace) bool { return ns.Name == consenting })
	tenant, global, namespace := &corev1.ConfigMap{ObjectMeta: named(w.ns, "o")}, role("", "o"), &corev1.Namespace{ObjectMeta: named("", other)}
	partial := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: namespace.ObjectMeta}
	for name, c := range map[string]struct {
		owner, object   client.Object
		own, consenting string
	}{
		"at home":                        {tenant, role(w.ns, "r"), "yes", "no"},
		"where it is welcome":            {tenant, role(consenting, "r"), "no", "yes"},
		"elsewhere":                      {tenant, role(other, "r"), "no", "no"},
		"nowhere":                        {tenant, role("absent", "r"), "no", "no"},
		"cluster-scoped":                 {tenant, role("", "r"), "no", "no"},
		"cluster-scoped, but with a one": {tenant, &rbacv1.ClusterRoleBinding{ObjectMeta: named(w.ns, "b")}, "no", "no"},
		"no owner":                       {nil, role(consenting, "r"), "no", "no"},
		"a nil owner":                    {(*corev1.Pod)(nil), role("", "r"), "no", "no"},
		"both cluster-scoped":            {global, role("", "r"), "yes", "yes"},
		"a cluster-scoped owner":         {global, role(other, "r"), "no", "no"},
		"a Namespace as the owner":       {namespace, role(other, "r"), "yes", "no"},
		"the metadata of one":            {partial, role(other, "r"), "yes", "no"},
		"no object":                      {tenant, nil, "cannot tell", "cannot tell"},
	} {
		request := access.Request{Owner: c.owner, Object: c.object}
		assert.Equal(t, c.own, answerOf(access.OwnNamespace()(w.ctx, request)), "OwnNamespace: %s", name)
		assert.Equal(t, c.consenting, answerOf(namespaces(w.ctx, request)), "Namespaces: %s", name)
	}
	assert.Equal(t, "cannot tell", answerOf(access.Namespaces(nil, nil)(w.ctx, access.Request{Owner: tenant, Object: tenant})))
}

func TestAtMostBoundsTheRulesOfARoleAndOfABindingsRole(t *testing.T) {
	policy := access.AtMost(rule("get,list", "pods"), rule("get", "secrets", "a"), urlRule("get", "/metrics"))
	bindingTo := func(obj client.Object, err error) access.Request {
		return access.Request{Object: binding("a", "b", "ClusterRole", "r"), Role: func(context.Context) (client.Object, error) { return obj, err }}
	}
	labelled := role("", "r")
	labelled.SetLabels(map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"})
	for name, c := range map[string]struct {
		request access.Request
		answer  string
	}{
		"within":                    {access.Request{Object: role("", "r", rule("get", "pods,secrets", "a"), urlRule("get", "/metrics"))}, "yes"},
		"another verb":              {access.Request{Object: role("a", "r", rule("*", "pods"))}, "no"},
		"every name":                {access.Request{Object: role("a", "r", rule("get", "secrets"))}, "no"},
		"Unstructured":              {access.Request{Object: loose(t, role("a", "r", rule("get", "nodes")), "Role")}, "no"},
		"aggregating":               {access.Request{Object: aggregated("r")}, "no"},
		"aggregated to another":     {access.Request{Object: labelled}, "no"},
		"metadata":                  {access.Request{Object: metadataOf("Role", "a", "r")}, "cannot tell"},
		"another kind":              {access.Request{Object: &corev1.Secret{}}, "yes"},
		"binding a narrow role":     {bindingTo(labelled, nil), "yes"},
		"binding an aggregated one": {bindingTo(aggregated("r"), nil), "yes"},
		"binding a wide one":        {bindingTo(role("", "r", rule("delete", "pods")), nil), "no"},
		"binding an unreadable one": {bindingTo(nil, errors.New("timeout")), "cannot tell"},
		"binding none":              {bindingTo(nil, nil), "cannot tell"},
		"no Role function":          {access.Request{Object: binding("a", "b", "Role", "r")}, "cannot tell"},
	} {
		assert.Equal(t, c.answer, answerOf(policy(t.Context(), c.request)), name)
	}
	assert.EqualError(t, policy(t.Context(), access.Request{Object: role("a", "r", rule("get,delete", "pods"), ruleIn("apps", "get", "jobs", "x"))}),
		"it has rules that the operator does not grant (delete on pods; get on jobs of apps named x): ask for less")
}
