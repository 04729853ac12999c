package ensure_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
)

func atMostPods() ensure.Option { return ensure.Allow(access.AtMost(rule("get,list", "pods"))) }

// answering returns a policy that gives answer about the objects that picks chooses, and allows the rest.
func answering(answer error, picks func(client.Object) bool) ensure.Option {
	return ensure.Allow(func(_ context.Context, r access.Request) error {
		if picks(r.Object) {
			return answer
		}
		return nil
	})
}

func denying(picks func(client.Object) bool) ensure.Option { return answering(access.ErrDenied, picks) }

func in(ns string) func(client.Object) bool {
	return func(obj client.Object) bool { return obj.GetNamespace() == ns }
}

func isA[T client.Object](obj client.Object) bool {
	_, ok := obj.(T)
	return ok
}

func partial(kind string, obj client.Object, labels strs) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "rbac.authorization.k8s.io/v1", Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), Labels: labels},
	}
}

func TestADeniedCallWritesNothingAndARemovalIsNotAskedAbout(t *testing.T) {
	forEachKind(t, func(w *world, desired client.Object) {
		rbac := w.rbac.With(denying(func(client.Object) bool { return true }))
		result, err := rbac.Ensure(w.ctx, desired)
		w.expectError(access.ErrDenied)(result, err)
		assert.Equal(w, "Denied", result.Reason())

		create(w, desired)
		w.settle()
		w.expectError(access.ErrDenied)(rbac.Ensure(w.ctx, desired))
		w.expectError(access.ErrDenied)(rbac.Ensure(w.ctx, labelled(desired, strs{"a": "b"}), ensure.DryRun()))
		w.expectError(access.ErrDenied)(rbac.EnsureMetadata(w.ctx, labelled(desired, strs{"a": "b"})))
		assert.Empty(w, w.log.Take())
		w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, desired))
	})
}

func TestAPolicyIsAskedOnceAboutACopyOfTheObjectAsItWouldBeStored(t *testing.T) {
	w := newWorld(t)
	owner, b := w.owner(w.ns, "owner"), create(w, binding(w.ns, "x", "view", user("theirs")))
	var asked []access.Request
	rbac := w.rbac.With(ownedBy(owner), ensure.WhenForeign(ensure.Contribute), ensure.Allow(func(ctx context.Context, r access.Request) error {
		role, err := r.Role(ctx)
		assert.Equal(t, "view", role.GetName())
		r.Object = clone(r.Object)
		asked = append(asked, r)
		return err
	}, func(_ context.Context, r access.Request) error {
		r.Object.(*rbacv1.RoleBinding).Subjects[0].Name = "scribbled"
		return nil
	}))
	for i, operation := range []ensure.Operation{ensure.Patched, ensure.Unchanged} {
		w.settle()
		w.expect(operation)(rbac.Ensure(w.ctx, w.loose(binding(w.ns, "x", "view", user("ours")))))
		require.Len(t, asked, i+1)
		assert.Same(t, owner, asked[i].Owner)
		assert.Equal(t, []string{"theirs", "ours"}, names(asked[i].Object.(*rbacv1.RoleBinding).Subjects))
	}
	assert.Equal(t, []string{"theirs", "ours"}, w.boundBy(b))
	assert.Empty(t, w.log.Take())
}

func TestAnAppliedObjectIsJudgedByWhatIsApplied(t *testing.T) {
	w := newApplyWorld(t)
	w.restart(denying(func(obj client.Object) bool { return obj.GetLabels()["forbidden"] != "" }))
	desired := w.deployment()
	w.ensure(ensure.Created, desired)
	w.assertAtRest(desired)
	w.expectError(access.ErrDenied)(w.rbac.Ensure(w.ctx, labelled(desired, strs{"forbidden": "yes"}), ownedBy(w.parent)))
	assert.Empty(t, w.log.Take())
}

func TestAStrayNamespaceDoesNotPassAClusterScopedObjectOffAsLocal(t *testing.T) {
	w := newApplyWorld(t)
	w.restart(ownedBy(w.parent), ensure.Allow(access.OwnNamespace()))
	for _, obj := range []client.Object{
		&corev1.Namespace{ObjectMeta: named(w.ns, w.ns+"-x")}, with(clusterRole(w.ns), func(r *rbacv1.ClusterRole) { r.Namespace = w.ns }),
	} {
		w.expectError(access.ErrDenied)(w.rbac.Ensure(w.ctx, obj))
	}
	assert.Empty(t, w.writes())
}

func TestAPolicyIsAskedAgainAfterALostRace(t *testing.T) {
	w := newWorld(t)
	r := create(w, role(w.ns, "x"))
	rbac := w.intercepted(beforeFirstPatch(func() {
		edit(w, r, func(r *rbacv1.Role) { r.Rules = append(r.Rules, rule("get", "secrets")) })
	}), atMostPods())

	w.expectError(access.ErrDenied)(rbac.Ensure(w.ctx, role(w.ns, "x", rule("get", "pods")), ensure.AdditiveRules()))
	assert.Equal(t, []rbacv1.PolicyRule{rule("get", "secrets")}, stored(w, r).Rules)
}

func TestNoKindOfCallGetsRoundAtMost(t *testing.T) {
	w := newWorld(t)
	owner, aggregate := w.owner(w.ns, "owner"), strs{"rbac.authorization.k8s.io/aggregate-to-" + w.ns: "true"}
	wide, narrow := create(w, role(w.ns, "wide", rule("get", "secrets"))), create(w, clusterRole(w.ns, rule("get", "pods")))
	theirs := create(w, bindingOf(wide, user("theirs")))
	w.settle()
	rbac := w.rbac.With(atMostPods(), ownedBy(owner), ensure.WhenForeign(ensure.Contribute))

	w.expectError(access.ErrDenied)(rbac.Ensure(w.ctx, role(w.ns, "wide", rule("get", "pods")), ensure.AdditiveRules(), ensure.WhenForeign(ensure.Adopt)))
	w.expectError(access.ErrDenied)(rbac.Ensure(w.ctx, bindingOf(wide, user("ours"))))
	w.expectError(access.ErrDenied)(rbac.Ensure(w.ctx, w.loose(binding(w.ns, "new", "cluster-admin", user("ours")))))
	w.expectError(access.ErrDenied)(rbac.EnsureMetadata(w.ctx, labelled(role(w.ns, "wide"), strs{"a": "b"})))
	w.expectError(access.ErrDenied)(rbac.EnsureMetadata(w.ctx, partial("Role", wide, strs{"a": "b"})))
	w.expectError(access.ErrDenied)(rbac.EnsureMetadata(w.ctx, partial("RoleBinding", theirs, strs{"a": "b"})))
	w.expectError(access.ErrDenied)(rbac.EnsureMetadata(w.ctx, labelled(clusterRole(narrow.Name), aggregate)))
	w.expectError(access.ErrDenied)(rbac.EnsureMetadata(w.ctx, partial("ClusterRole", narrow, aggregate)))
	w.expectError(access.ErrDenied)(rbac.Ensure(w.ctx, with(clusterRole(w.ns+"-new"), func(r *rbacv1.ClusterRole) {
		r.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{}}}
	})))
	w.expectError(ensure.ErrMissing)(rbac.Ensure(w.ctx, binding(w.ns, "early", "not-there-yet", user("ours"))))
	assert.Empty(t, w.writes())
}

func TestAnAggregationLabelThatSomebodyElseAddsIsNotTheCallers(t *testing.T) {
	w := newWorld(t)
	owner, r, label := w.owner(w.ns, "owner"), clusterRole(w.ns, rule("get", "pods")), "example.com/aggregate-to-nothing"
	w.sync(w.rbac.For(owner).Add(r))
	edit(w, r, func(r *rbacv1.ClusterRole) { r.Labels[label] = "true" })
	w.settle()
	w.sync(w.rbac.For(owner, atMostPods()).Add(r))
	w.sync(w.rbac.For(owner, atMostPods()).Keep(r))

	w.sync(w.rbac.For(owner).Add(labelled(r, strs{label + "-else": "true"})))
	_, err := w.rbac.For(owner, atMostPods()).Keep(r).Sync(w.ctx)
	assert.ErrorIs(t, err, access.ErrDenied)
	assert.False(t, w.exists(r))
}

func TestOneDenialOutweighsPoliciesThatCannotTell(t *testing.T) {
	w := newWorld(t)
	always := func(client.Object) bool { return true }
	panicking := ensure.Allow(func(context.Context, access.Request) error { panic("oops") })

	result, err := w.rbac.Ensure(w.ctx, role(w.ns, "x"), panicking)
	assert.ErrorContains(t, err, "panicked: oops")
	assert.Equal(t, "Failed", result.Reason())
	w.expectError(access.ErrDenied)(w.rbac.With(panicking).Ensure(w.ctx, role(w.ns, "x"), answering(errors.New("unsure"), always), denying(always)))
	for _, bad := range []ensure.Option{ensure.Allow(), ensure.Allow(nil)} {
		w.expectError(ensure.ErrInvalid)(w.rbac.Ensure(w.ctx, role(w.ns, "x"), bad))
	}
	assert.Empty(t, w.writes())
}

func TestObjectsAreCopiesOfWhatWasAdded(t *testing.T) {
	r, b := role("a", "x", rule("get", "pods")), binding("a", "x", "view")
	uncopyable := &unstructured.Unstructured{Object: map[string]any{"kind": "Role", "apiVersion": "v1", "x": func() {}}}
	set := ensure.New(nil, manager).For(configMap("a", "owner", nil)).Add(r).Keep(account("a", "kept")).Add(nil).Add(b).Add(uncopyable)
	set.Objects()[0].SetName("changed")
	assert.Equal(t, []client.Object{r, b}, set.Objects()[:2])
	assert.Len(t, set.Objects(), 3)

	w := newWorld(t)
	objects := w.rbac.For(configMap("a", "owner", nil)).Add(labelled(r, strs{"a": "b"}), ensure.MetadataOnly()).Objects()
	assert.Equal(t, []client.Object{partial("Role", r, strs{"a": "b"})}, objects)
}
