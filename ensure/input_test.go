package ensure_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/cache/informertest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

func TestBadObjectsAreRefusedBeforeAnyRequest(t *testing.T) {
	w := newMemoryWorld(t)
	ns := w.ns
	loose := func(kind, field string, value any) *unstructured.Unstructured {
		obj := w.loose(map[string]client.Object{"Role": role(ns, "x"), "Secret": secret(ns, "x", nil)}[kind])
		obj.Object[field] = value
		return obj
	}
	for want, desired := range map[string]client.Object{
		"object: it is nil":                    nil,
		"Role: it is nil":                      (*rbacv1.Role)(nil),
		"object: it is nil: pass":              (*appsv1.Deployment)(nil),
		"set metadata.name":                    role(ns, ""),
		"Role x: it has no namespace":          role("", "x"),
		"generateName":                         with(role(ns, ""), func(r *rbacv1.Role) { r.GenerateName = "x-" }),
		"name is invalid (may not contain '/'": role(ns, "a/b"),
		"name is invalid (a lowercase":         account(ns, "Upper"),
		"namespace is invalid":                 role("a.b", "x"),
		`label "a b" is invalid`:               labelled(role(ns, "x"), strs{"a b": "1"}),
		`label "a" has an invalid value`:       labelled(role(ns, "x"), strs{"a": "line\nbreak"}),
		`annotation "a~b" is invalid`:          annotated(role(ns, "x"), strs{"a~b": "1"}),
		`annotation "a" has an invalid value`:  annotated(role(ns, "x"), strs{"a": "\xff"}),
		`data key "a/b" is invalid`:            secret(ns, "x", strs{"a/b": "1"}),
		"unknown kind: use ServiceAccount":     binding(ns, "x", "view", rbacv1.Subject{Kind: "Robot", Name: "r"}),
		`name "") has no name`:                 binding(ns, "x", "view", user("")),
		"not valid UTF-8":                      binding(ns, "x", "view", user("\xff")),
		"wrong apiGroup":                       binding(ns, "x", "view", rbacv1.Subject{Kind: "User", APIGroup: "v1", Name: "a"}),
		"a ClusterRoleBinding requires":        clusterBinding(ns, "view", robot("", "app")),
		"roleRef.name":                         binding(ns, "x", ""),
		`roleRef.kind is ""`:                   &rbacv1.RoleBinding{ObjectMeta: named(ns, "x")},
		"only a RoleBinding can name":          with(clusterBinding(ns, "view"), func(b *rbacv1.ClusterRoleBinding) { b.RoleRef.Kind = "Role" }),
		"rules[0] has no verbs":                role(ns, "x", rbacv1.PolicyRule{}),
		"lacks apiGroups":                      role(ns, "x", rbacv1.PolicyRule{Verbs: []string{"get"}, Resources: []string{"pods"}}),
		"move it to a ClusterRole":             role(ns, "x", rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/"}}),
		"set its apiVersion and kind":          &unstructured.Unstructured{},
		`unknown field "rules[0].resourceName"`: loose("Role", "rules", []map[string][]string{
			{"apiGroups": {""}, "resources": {"secrets"}, "verbs": {"get"}, "resourceName": {"one"}},
		}),
		"rules.verbs must be a list": loose("Role", "rules", []strs{{"verbs": "get"}}),
		"use stringData":             loose("Secret", "data", strs{"k": "not base64!"}),
	} {
		assert.ErrorContains(t, w.errorFrom(ensure.ErrInvalid)(w.rbac.Ensure(w.ctx, desired)), want)
	}
	assert.Empty(t, w.verbs())
}

func TestAnOversizedObjectIsRefusedWhole(t *testing.T) {
	w := newWorld(t)
	b := create(w, binding(w.ns, "x", "view"))
	half := create(w, configMap(w.ns, "half", strs{"a": strings.Repeat("x", 600<<10)}))
	subjects := func(n int) (list []rbacv1.Subject) {
		for i := range n {
			list = append(list, user(fmt.Sprintf("%0500d", i)))
		}
		return list
	}
	for _, desired := range []client.Object{
		annotated(role(w.ns, "x"), strs{"a": strings.Repeat("x", 256<<10)}),
		secret(w.ns, "x", strs{"a": strings.Repeat("x", 1<<20+1)}),
		configMap(w.ns, "half", strs{"b": strings.Repeat("x", 600<<10)}),
		binding(w.ns, "x", "view", subjects(3200)...), // beyond etcd
		binding(w.ns, "x", "view", subjects(4500)...), // beyond the server's client for etcd
		binding(w.ns, "x", "view", subjects(7000)...), // beyond the server's limit for a request
	} {
		w.expectError(ensure.ErrTooLarge)(w.rbac.Ensure(w.ctx, desired))
	}
	assert.Empty(t, stored(w, b).Subjects)
	assert.Len(t, stored(w, half).Data, 1)
}

func TestAnOptionThatCannotApplyIsRefusedOnACallAndIgnoredAsADefault(t *testing.T) {
	w := newMemoryWorld(t)
	mergeDeployments := ensure.MergeWith(func(_, _ *appsv1.Deployment) error { return nil })
	type call func(rbac *ensure.Ensurer, opts ...ensure.Option) (ensure.Result, error)
	ensuring := func(desired client.Object) call {
		return func(rbac *ensure.Ensurer, opts ...ensure.Option) (ensure.Result, error) {
			return rbac.Ensure(w.ctx, desired, opts...)
		}
	}
	metadata := func(rbac *ensure.Ensurer, opts ...ensure.Option) (ensure.Result, error) {
		return rbac.EnsureMetadata(w.ctx, binding(w.ns, "x", "view"), opts...)
	}
	absent := func(rbac *ensure.Ensurer, opts ...ensure.Option) (ensure.Result, error) {
		return rbac.EnsureAbsent(w.ctx, role(w.ns, "gone"), opts...)
	}
	for _, test := range []struct {
		name   string
		option ensure.Option
		call   call
	}{
		{"Exact", ensure.Exact(), ensuring(role(w.ns, "x"))},
		{"Exact", ensure.Exact(), metadata},
		{"Recreate", ensure.Recreate(), ensuring(account(w.ns, "x"))},
		{"AdditiveRules", ensure.AdditiveRules(), ensuring(binding(w.ns, "x", "view"))},
		{"MergeWith", mergeDeployments, ensuring(role(w.ns, "x"))},
		{"Shared", ensure.Shared(), ensuring(role(w.ns, "x"))},
		{"WhenForeign", ensure.WhenForeign(ensure.Adopt), ensuring(role(w.ns, "x"))},
		{"Anchor", ensure.Anchor(clusterRole("view")), ensuring(role(w.ns, "x"))},
		{"Disposable", ensure.Disposable(), ensuring(role(w.ns, "x"))},
		{"Manages", managesRBAC(), ensuring(role(w.ns, "x"))},
		{"PruneStale", ensure.PruneStale(), absent},
		{"UpdateOnly", ensure.UpdateOnly(), absent},
		{"WithoutLabels", ensure.WithoutLabels("a"), absent},
	} {
		assert.ErrorContains(t, w.errorFrom(ensure.ErrInvalid)(test.call(w.rbac, test.option)), "ensure."+test.name+" applies only")
		_, err := test.call(w.rbac.With(test.option))
		assert.NoError(t, err, test.name)
	}
	assert.Empty(t, stored(w, role(w.ns, "x")).Annotations)
}

func TestBadSettingsFailEveryCall(t *testing.T) {
	w := newMemoryWorld(t)
	owner := w.owner(w.ns, "owner")
	for want, rbac := range map[string]*ensure.Ensurer{
		"client is nil":           ensure.New(nil, manager, managesRBAC(), ensure.Uncached(&corev1.Secret{})),
		"name is empty":           ensure.New(w.client, "", managesRBAC()),
		"field manager":           ensure.New(w.client, strings.Repeat("x", 129)),
		"printable text":          ensure.New(w.client, "\xff"),
		"not made by":             {},
		"not made by ensure.New":  nil,
		"ensure.Reader":           w.rbac.With(ensure.Reader(nil)),
		"ensure.Observe":          w.rbac.With(ensure.Observe(nil)),
		"ensure.Events":           w.rbac.With(ensure.Events(nil)),
		"ensure.Trust":            w.rbac.With(ensure.Trust(nil)),
		"ensure.Uncached":         w.rbac.With(ensure.Uncached(nil)),
		"ensure.Manages":          w.rbac.With(ensure.Manages(nil)),
		"ensure.MergeWith":        w.rbac.With(ensure.MergeWith[*appsv1.Deployment](nil)),
		"owner is nil":            w.rbac.With(ensure.OwnedBy((*corev1.Pod)(nil))),
		"a cluster-scoped object": w.rbac.With(ensure.Anchor(owner)),
		"use Refuse, Skip":        w.rbac.With(ensure.WhenForeign(9)),
		"rbackit's own":           w.rbac.With(ensure.WithoutLabels("rbackit/owned")),
	} {
		b := binding(w.ns, "x", "view")
		for _, err := range []error{
			errorOf(rbac.Ensure(w.ctx, b)), errorOf(rbac.EnsureAbsent(w.ctx, b)), errorOf(rbac.RemoveSubjects(w.ctx, b, users("a"))),
			errorOf(rbac.For(owner).Add(b).Sync(w.ctx)), errorOf(rbac.Finalize(w.ctx, owner)), rbac.Index(w.ctx, &informertest.FakeInformers{}),
			errorOf(rbac.PodIdentity(w.ctx, account(w.ns, "x"), "")), errorOf(rbac.Collector(ensure.CollectorOptions{})),
		} {
			assert.ErrorIs(t, err, ensure.ErrInvalid, want)
			assert.ErrorContains(t, err, want)
		}
	}
	assert.Empty(t, w.verbs())
}

func errorOf[T any](_ T, err error) error { return err }

func TestARemovalThatCouldMatchNothingIsRefused(t *testing.T) {
	w := newMemoryWorld(t)
	b := create(w, clusterBinding(w.ns, "view", robot("a", "app")))
	w.expectError(ensure.ErrInvalid)(w.rbac.RemoveSubjects(w.ctx, b, []rbacv1.Subject{robot("", "app")}))
	w.expectError(ensure.ErrInvalid)(w.rbac.RemoveSubjects(w.ctx, b, []rbacv1.Subject{{Kind: "serviceaccount", Namespace: "a", Name: "app"}}))
	w.expectError(ensure.ErrInvalid)(w.rbac.RemoveSubjects(w.ctx, role(w.ns, "x"), users("a")))
	w.expectError(ensure.ErrInvalid)(w.rbac.RemoveSubjectsFunc(w.ctx, b, nil))
}

func TestUsersTextStaysText(t *testing.T) {
	w := newWorld(t)
	odd := []string{"a/b", "~0~1", `"quoted"`, "line\nbreak", "%s %d", "<&>", "sa:ns/name", "ünï\u2028", `back\slash`}
	desired := annotated(binding(w.ns, "odd:\"na~me\n", "view", users(odd...)...), strs{"example.com/A.b": strings.Join(odd, "")})
	rbac := w.rbac.With(ensure.OwnedBy(w.owner(w.ns, "owner")), ensure.PruneStale())
	plain := annotated(binding(w.ns, desired.Name, "view", user("plain")), strs{"plain": "1"})
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, plain))

	result := w.expect(ensure.Patched)(rbac.Ensure(w.ctx, desired))
	assert.NotContains(t, result.String(), "\n")
	assert.Contains(t, result.String(), `+subject "User line\nbreak"`)
	assert.Equal(t, odd, names(stored(w, desired).Subjects))
	assert.Equal(t, desired.Annotations, usersKeys(stored(w, desired).Annotations))
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, desired))

	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, plain))
	assert.Equal(t, []string{"plain"}, names(stored(w, desired).Subjects))
	assert.Equal(t, plain.Annotations, usersKeys(stored(w, desired).Annotations))
}

func TestWhatTheServerRefusesIsExplained(t *testing.T) {
	w := newWorld(t)
	limited := newEnsurer(w.connect(w.operator(ruleIn(rbacv1.GroupName, "get,create,patch", "roles,rolebindings,clusterroles"), rule("get", "pods")), nil))
	create(w, role(w.ns, "secrets", rule("get", "secrets")))
	create(w, bindingOf(role(w.ns, "deleted")))
	aggregated := stored(w, clusterRole("view"))
	aggregated.Name, aggregated.Labels = w.ns, nil

	for _, test := range []struct {
		rbac    *ensure.Ensurer
		desired client.Object
		class   error
		api     func(error) bool
		want    []string
	}{
		{limited, role(w.ns, "x", rule("get", "pods,secrets")), nil, apierrors.IsForbidden, []string{`Resources:["secrets"], Verbs:["get"]`, `"escalate"`}},
		{limited, bindingOf(role(w.ns, "secrets")), nil, apierrors.IsForbidden, []string{`Resources:["secrets"]`, `"bind"`}},
		{limited, aggregated, nil, apierrors.IsForbidden, []string{`"escalate"`}},
		{limited, account(w.ns, "x"), nil, apierrors.IsForbidden, []string{"docs/permissions.md"}},
		{limited, bindingOf(role(w.ns, "missing")), ensure.ErrMissing, apierrors.IsNotFound, []string{"create the role first"}},
		{limited, bindingOf(role(w.ns, "deleted"), user("a")), ensure.ErrMissing, apierrors.IsNotFound, []string{"create the role first"}},
		{w.rbac, binding("no-such-namespace", "x", "view"), ensure.ErrMissing, apierrors.IsNotFound, []string{"its namespace does not exist"}},
		{w.rbac, with(secret(w.ns, "x", nil), func(s *corev1.Secret) { s.Type = corev1.SecretTypeTLS }), ensure.ErrInvalid, apierrors.IsInvalid, []string{"tls.crt"}},
	} {
		result, err := test.rbac.Ensure(w.ctx, test.desired)
		require.Error(t, err)
		assert.True(t, test.api(err), err)
		assert.True(t, strings.HasPrefix(err.Error(), result.Kind+" "+strings.TrimPrefix(result.Key.String(), "/")+": "), err)
		assert.NotContains(t, err.Error(), "\n")
		if test.class != nil {
			assert.ErrorIs(t, err, test.class)
		}
		for _, want := range test.want {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestARefusedCreateDoesNotShowThatTheObjectIsAbsent(t *testing.T) {
	w := newWorld(t)
	empty := w.startCache(cacheOfNothing())
	m := create(w, configMap(w.ns, "x", nil))
	cannotCreate := newEnsurer(w.connect(w.operator(rule("get,patch", "configmaps")), empty))
	w.expect(ensure.Patched)(cannotCreate.Ensure(w.ctx, labelled(m, strs{"app": "x"})))
	assert.Equal(t, []string{"create", "get", "patch"}, w.verbs())
}
