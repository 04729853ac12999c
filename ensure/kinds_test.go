package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/merge"
)

func TestRulesInAnotherOrderAndGroupingCauseNoWrite(t *testing.T) {
	w := newWorld(t)
	w.expect(ensure.Created)(w.rbac.EnsureRole(w.ctx, role(w.ns, "x", rule("get,list", "pods,services"))))
	w.settle()
	for _, rules := range [][]rbacv1.PolicyRule{
		{rule("list,get", "services,pods")},
		{rule("get,list", "services"), rule("list", "pods"), rule("get", "pods")},
		{rule("list", "pods,services"), rule("get", "pods,services"), rule("get", "pods")},
	} {
		w.expect(ensure.Unchanged)(w.rbac.EnsureRole(w.ctx, role(w.ns, "x", rules...)))
	}
	assert.Empty(t, w.verbs())
}

func TestRulesAreReplacedUnlessTheyAreAdditive(t *testing.T) {
	w := newWorld(t)
	r := create(w, role(w.ns, "x", rule("*", "secrets")))
	w.expect(ensure.Patched)(w.rbac.EnsureRole(w.ctx, role(w.ns, "x", rule("get", "secrets"), rule("get", "pods")), ensure.AdditiveRules()))
	w.expect(ensure.Unchanged)(w.rbac.EnsureRole(w.ctx, role(w.ns, "x"), ensure.AdditiveRules(), ensure.PruneStale()))
	assert.Equal(t, []rbacv1.PolicyRule{rule("*", "secrets"), rule("get", "pods")}, stored(w, r).Rules)

	result := w.expect(ensure.Patched)(w.rbac.EnsureRole(w.ctx, role(w.ns, "x", rule("get", "pods"))))
	assert.Equal(t, []string{"-rule * secrets"}, changes(result))
	assert.Equal(t, []rbacv1.PolicyRule{rule("get", "pods")}, stored(w, r).Rules)

	w.expect(ensure.Patched)(w.rbac.EnsureRole(w.ctx, role(w.ns, "x")))
	assert.Empty(t, stored(w, r).Rules)
	w.expect(ensure.Patched)(w.rbac.EnsureRole(w.ctx, role(w.ns, "x", rule("get", "pods"))))
}

func TestAnAggregatedRoleIsLeftToTheCluster(t *testing.T) {
	w := newWorld(t)
	server.RequireControllers(t)
	create(w, labelled(clusterRole(uniqueName("part"), rule("get", "pods")), strs{"part-of": w.ns}))
	desired := clusterRole(w.ns)
	desired.Rules = []rbacv1.PolicyRule{}
	desired.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: strs{"part-of": w.ns}}}}
	w.expect(ensure.Created)(w.rbac.EnsureClusterRole(w.ctx, desired))
	w.eventually("the rules are filled in", func() bool { return len(stored(w, desired).Rules) > 0 })
	w.settle()
	w.expect(ensure.Unchanged)(w.rbac.EnsureClusterRole(w.ctx, desired))
	assert.Empty(t, w.verbs())

	w.expect(ensure.Patched)(w.rbac.EnsureClusterRole(w.ctx, clusterRole(w.ns, rule("get", "services"))))
	assert.Nil(t, stored(w, desired).AggregationRule)
	assert.Equal(t, []rbacv1.PolicyRule{rule("get", "services")}, stored(w, desired).Rules)
}

func TestAnEmptyListOfNamesNeverGrantsEveryObject(t *testing.T) {
	w := newWorld(t)
	get := func(name string) authorizationv1.ResourceAttributes {
		return authorizationv1.ResourceAttributes{Namespace: w.ns, Verb: "get", Resource: "secrets", Name: name}
	}
	r := role(w.ns, "x", merge.NamedRule(rule("get", "secrets"), "mine")...)
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, r))
	alice := uniqueName("alice")
	create(w, bindingOf(r, user(alice)))
	w.awaitAccess(alice, get("mine"), true)

	w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, role(w.ns, "x", merge.NamedRule(rule("get", "secrets"))...)))
	w.awaitAccess(alice, get("mine"), false)
	w.awaitAccess(alice, get("other"), false)

	// It is refused even where the stored role compares equal.
	create(w, role(w.ns, "wide", rule("get", "secrets")))
	w.settle()
	empty := rule("get", "secrets")
	empty.ResourceNames = []string{}
	for _, name := range []string{"x", "wide", "new"} {
		assert.ErrorContains(t, w.errorFrom(ensure.ErrInvalid)(w.rbac.Ensure(w.ctx, role(w.ns, name, empty))), "merge.NamedRule")
	}
	assert.Empty(t, w.verbs())
}

func TestAServiceAccountKeepsThePullSecretThatThePlatformAdded(t *testing.T) {
	w := newWorld(t)
	desired := account(w.ns, "x", "ours")
	w.expect(ensure.Created)(w.rbac.EnsureServiceAccount(w.ctx, desired))
	edit(w, desired, func(a *corev1.ServiceAccount) {
		a.ImagePullSecrets = account("", "", "platform", "ours").ImagePullSecrets
		a.Secrets, a.AutomountServiceAccountToken = []corev1.ObjectReference{{Name: "token"}}, ptr.To(false)
	})
	w.settle()
	w.expect(ensure.Unchanged)(w.rbac.EnsureServiceAccount(w.ctx, desired))
	assert.Empty(t, w.verbs())

	desired = account(w.ns, "x", "more")
	desired.Secrets, desired.AutomountServiceAccountToken = []corev1.ObjectReference{{Name: "git"}}, ptr.To(true)
	w.expect(ensure.Patched)(w.rbac.EnsureServiceAccount(w.ctx, desired))
	live := stored(w, desired)
	assert.Equal(t, account("", "", "platform", "ours", "more").ImagePullSecrets, live.ImagePullSecrets)
	assert.Equal(t, []corev1.ObjectReference{{Name: "token"}, {Name: "git"}}, live.Secrets)
	assert.True(t, *live.AutomountServiceAccountToken)
}

func TestConfigMapDataIsMergedByKey(t *testing.T) {
	w := newWorld(t)
	m := create(w, configMap(w.ns, "x", strs{"injected": "ca", "moved": "text", "ours": "1"}))
	desired := configMap(w.ns, "x", strs{"ours": "2"})
	desired.BinaryData = map[string][]byte{"moved": {0xff}, "nil": nil}
	w.expect(ensure.Patched)(w.rbac.EnsureConfigMap(w.ctx, desired))
	w.expect(ensure.Unchanged)(w.rbac.EnsureConfigMap(w.ctx, desired))
	assert.Equal(t, strs{"injected": "ca", "ours": "2"}, stored(w, m).Data)
	assert.Equal(t, map[string][]byte{"moved": {0xff}, "nil": {}}, stored(w, m).BinaryData)

	w.expect(ensure.Patched)(w.rbac.EnsureConfigMap(w.ctx, configMap(w.ns, "x", strs{"moved": "back"}), ensure.Exact()))
	assert.Equal(t, strs{"moved": "back"}, stored(w, m).Data)
	assert.Empty(t, stored(w, m).BinaryData)
}

func TestSecretStringDataWinsAndAnUnsetTypeIsNoOpinion(t *testing.T) {
	w := newWorld(t)
	s := secret(w.ns, "x", strs{"theirs": "t"})
	s.Type = "example.com/custom"
	w.expect(ensure.Created)(w.rbac.EnsureSecret(w.ctx, s))
	desired := secret(w.ns, "x", strs{"k": "string"})
	desired.Data = map[string][]byte{"k": []byte("bytes")}
	w.expect(ensure.Patched)(w.rbac.EnsureSecret(w.ctx, desired))
	w.expect(ensure.Unchanged)(w.rbac.EnsureSecret(w.ctx, desired))
	assert.Equal(t, map[string][]byte{"theirs": []byte("t"), "k": []byte("string")}, stored(w, s).Data)
	assert.Equal(t, s.Type, stored(w, s).Type)
	assert.Equal(t, "bytes", string(desired.Data["k"]))
}
