package clientset_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/clientset"
)

// An operator like rbac-manager has a clientset and no controller-runtime client, and its tests pass a fake one.
func TestOneReconcilerRunsOnAClientsetAndOnItsFake(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*world) kubernetes.Interface{
		"real":        func(w *world) kubernetes.Interface { return w.cs },
		"fake":        func(*world) kubernetes.Interface { return fake.NewClientset() },
		"simple fake": func(*world) kubernetes.Interface { return fake.NewSimpleClientset() }, //nolint:staticcheck // most tests still use it
		"wrapped fake": func(*world) kubernetes.Interface {
			return struct{ kubernetes.Interface }{fake.NewClientset()}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			cs, team := connect(w), w.namespace()
			owner, err := cs.CoreV1().ConfigMaps(w.ns).Create(w.ctx, configMap(w.ns, "owner"), metav1.CreateOptions{})
			require.NoError(t, err)
			rbac := ensure.New(clientset.Client(cs), "rbac-manager", ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.RoleBinding{}),
				ensure.Recreate(), ensure.Allow(access.Anywhere()))
			reconcile := func(clusterRole string, users ...string) []ensure.Operation {
				binding := &rbacv1.RoleBinding{ObjectMeta: named(team, "x"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole}}
				for _, user := range users {
					binding.Subjects = append(binding.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: "User", Name: user})
				}
				return operations(t)(rbac.For(owner).Add(&corev1.ServiceAccount{ObjectMeta: named(team, "x")}).Add(binding).Sync(w.ctx))
			}

			assert.Equal(t, ops{ensure.Created, ensure.Created}, reconcile("view", "alice", "bob"))
			assert.Equal(t, ops{ensure.Unchanged, ensure.Unchanged}, reconcile("view", "alice", "bob"))
			assert.Equal(t, ops{ensure.Unchanged, ensure.Patched}, reconcile("view", "bob"))
			assert.Equal(t, ops{ensure.Unchanged, ensure.Recreated}, reconcile("edit", "bob"))
			binding, err := cs.RbacV1().RoleBindings(team).Get(w.ctx, "x", metav1.GetOptions{})
			require.NoError(t, err)
			assert.Equal(t, "edit", binding.RoleRef.Name)
			assert.Equal(t, []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: "User", Name: "bob"}}, binding.Subjects)

			finalizers := func() []string {
				live, err := cs.CoreV1().ConfigMaps(w.ns).Get(w.ctx, "owner", metav1.GetOptions{})
				require.NoError(t, err)
				return live.Finalizers
			}
			assert.Equal(t, []string{rbac.FinalizerName()}, finalizers())
			assert.Equal(t, ops{ensure.Deleted, ensure.Deleted}, operations(t)(rbac.Finalize(w.ctx, owner)))
			assert.Empty(t, finalizers())
		})
	}
}

func TestAReadReplacesTheObjectInAnyForm(t *testing.T) {
	w := newWorld(t)
	c, live := clientset.Client(w.cs), create(w, &corev1.ConfigMap{ObjectMeta: named(w.ns, "x"), Data: map[string]string{"k": "v"}})
	partial := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	typed, u := &corev1.ConfigMap{}, untyped("v1", "ConfigMap", "", "")
	for _, obj := range []client.Object{typed, u, partial} {
		obj.SetLabels(map[string]string{"left": "over"})
		require.NoError(t, c.Get(w.ctx, key(w.ns, "x"), obj))
		assert.Equal(t, live.UID, obj.GetUID())
		assert.Empty(t, obj.GetLabels())
	}
	assert.Equal(t, live.Data, typed.Data)
	assert.Equal(t, map[string]any{"k": "v"}, u.Object["data"])
	assert.Equal(t, "ConfigMap", u.GetKind())
	assert.Equal(t, "ConfigMap", partial.Kind)
}

func TestAListIsReadPageByPageInAnyForm(t *testing.T) {
	w := newWorld(t)
	c := clientset.Client(w.cs)
	create(w, role(w.ns, "a"))
	create(w, role(w.ns, "b"))
	for _, list := range []client.ObjectList{&rbacv1.RoleList{}, &unstructured.UnstructuredList{}, &metav1.PartialObjectMetadataList{}} {
		list.GetObjectKind().SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind("RoleList"))
		for _, want := range []string{"a", "b"} {
			require.NoError(t, c.List(w.ctx, list, client.InNamespace(w.ns), client.Limit(1), client.Continue(list.GetContinue())))
			items, err := meta.ExtractList(list)
			require.NoError(t, err)
			require.Len(t, items, 1)
			assert.Equal(t, want, items[0].(client.Object).GetName())
		}
		assert.Empty(t, list.GetContinue())
		assert.NotEmpty(t, list.GetResourceVersion())
	}
}

func TestUpdateAndApplyReachTheServer(t *testing.T) {
	w := newWorld(t)
	c := clientset.Client(w.cs)
	config := corev1apply.ConfigMap("x", w.ns).WithData(map[string]string{"k": "applied"})
	require.NoError(t, c.Apply(w.ctx, config, client.FieldOwner("test")))
	assert.NotNil(t, config.UID, "the reply is put into the configuration")

	u := untyped("v1", "ConfigMap", w.ns, "x")
	u.Object["data"] = map[string]any{"k": "updated"}
	require.NoError(t, c.Update(w.ctx, u))
	assert.Equal(t, *config.UID, u.GetUID())
	assert.Equal(t, "patch configmaps "+w.ns+"/x, update configmaps "+w.ns+"/x", w.requests())
	live := configMap(w.ns, "x")
	require.True(t, w.exists(live))
	assert.Equal(t, "updated", live.Data["k"])
}

func TestReviewsAreAnswered(t *testing.T) {
	w := newWorld(t)
	c := clientset.Client(w.cs)
	action := &authorizationv1.ResourceAttributes{Namespace: w.ns, Verb: "get", Resource: "pods"}
	master := authorizationv1.SubjectAccessReviewSpec{Groups: []string{"system:masters"}, ResourceAttributes: action}
	self := untyped("authentication.k8s.io/v1", "SelfSubjectReview", "", "")
	token := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: "made-up"}}
	access := &authorizationv1.SubjectAccessReview{Spec: master}
	local := &authorizationv1.LocalSubjectAccessReview{ObjectMeta: named(w.ns, ""), Spec: master}
	own := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: action}}
	rules := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: w.ns}}
	for _, review := range []client.Object{self, token, access, local, own, rules} {
		require.NoError(t, c.Create(w.ctx, review))
	}
	username, _, _ := unstructured.NestedString(self.Object, "status", "userInfo", "username")
	assert.NotEmpty(t, username)
	assert.False(t, token.Status.Authenticated)
	assert.True(t, access.Status.Allowed)
	assert.True(t, local.Status.Allowed)
	assert.True(t, own.Status.Allowed)
	assert.NotEmpty(t, rules.Status.ResourceRules)
}

func TestTheScopeOfAServedKindIsKnownWithoutDiscovery(t *testing.T) {
	t.Parallel()
	c := clientset.Client(fake.NewClientset(&corev1.Namespace{ObjectMeta: named("", "x")}))
	namespaced, err := c.IsObjectNamespaced(&rbacv1.Role{})
	require.NoError(t, err)
	assert.True(t, namespaced)
	result, err := newEnsurer(c).EnsureMetadata(t.Context(), &corev1.Namespace{ObjectMeta: named("stray", "x")})
	require.NoError(t, err)
	assert.Equal(t, key("", "x"), result.Key)
}

// everyRequest makes each request that the client serves.
func everyRequest(t *testing.T, c client.Client, obj client.Object, list client.ObjectList) []error {
	ctx := t.Context()
	return []error{
		c.Get(ctx, key("ns", "x"), obj), c.List(ctx, list), c.Update(ctx, obj), c.Delete(ctx, obj),
		c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte("{}"))), c.Create(ctx, obj),
	}
}

func TestWhatIsNotSupportedSaysSoAndSendsNothing(t *testing.T) {
	w := newWorld(t)
	c, r := clientset.Client(w.cs), role(w.ns, "x")
	config, scale := corev1apply.Service("x", w.ns), c.SubResource("scale")
	partial := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: named(w.ns, "x")}
	review, reviews := &authorizationv1.SubjectAccessReview{}, &unstructured.UnstructuredList{}
	reviews.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReviewList"))
	service := &corev1.Service{ObjectMeta: named(w.ns, "x")}

	for want, failures := range map[string][]error{
		"does not serve Service (v1) by itself: give it clientset.Dynamic": append(everyRequest(t, c, service, &corev1.ServiceList{}),
			c.Apply(w.ctx, config), errorOf(c.IsObjectNamespaced(service)), errorOf(newEnsurer(c).EnsureMetadata(w.ctx, service)),
			errorOf(newEnsurer(c).EnsureAbsent(w.ctx, service))),
		"call DeleteCollection": {c.DeleteAllOf(w.ctx, r)},
		`subresource "status"`:  {c.Status().Update(w.ctx, r)},
		`subresource "scale"`: {
			scale.Get(w.ctx, r, r), scale.Create(w.ctx, r, r), scale.Update(w.ctx, r), scale.Patch(w.ctx, r, client.Merge), scale.Apply(w.ctx, config),
		},
		"Secret " + w.ns + "/x: a PartialObjectMetadata would be stored without a body": {c.Create(w.ctx, partial), c.Update(w.ctx, partial)},
		"a review is not stored": {
			c.Get(w.ctx, key("", "x"), review), c.List(w.ctx, reviews), c.Update(w.ctx, review), c.Patch(w.ctx, review, client.Merge), c.Delete(w.ctx, review),
		},
	} {
		for _, err := range failures {
			assert.ErrorIs(t, err, errors.ErrUnsupported, want)
			assert.ErrorContains(t, err, want)
		}
	}
	assert.Empty(t, w.requests())
}

func TestABadArgumentOfClientFailsEveryRequest(t *testing.T) {
	t.Parallel()
	cs, mapper := fake.NewClientset(), meta.NewDefaultRESTMapper(nil)
	f, d := informers.NewSharedInformerFactory(cs, 0), dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	for want, clients := range map[string][]client.Client{
		"the clientset is nil or empty": {clientset.Client(nil), clientset.Client((*kubernetes.Clientset)(nil)), clientset.Client(&kubernetes.Clientset{})},
		"lacks its factory or its kinds": {
			clientset.Client(cs, clientset.Informers(nil, &rbacv1.Role{})), clientset.Client(cs, clientset.Informers(f), clientset.Scheme(backupScheme())),
		},
		"clientset.Informers: the object is nil": {clientset.Client(cs, clientset.Informers(f, nil))},
		"no informer for Backup.example.com":     {clientset.Client(cs, clientset.Informers(f, &Backup{}), clientset.Scheme(backupScheme()))},
		"lacks its client or its RESTMapper":     {clientset.Client(cs, clientset.Dynamic(nil, mapper)), clientset.Client(cs, clientset.Dynamic(d, nil))},
		"clientset.Scheme is nil":                {clientset.Client(cs, clientset.Scheme(nil))},
	} {
		for _, c := range clients {
			rbac, r := newEnsurer(c), role("ns", "x")
			failures := append(everyRequest(t, c, r, &rbacv1.RoleList{}), errorOf(rbac.Ensure(t.Context(), r)),
				errorOf(rbac.For(configMap("ns", "owner")).Sync(t.Context())))
			for _, err := range failures {
				assert.ErrorIs(t, err, ensure.ErrInvalid, want)
				assert.ErrorContains(t, err, want)
			}
		}
	}
	assert.Empty(t, cs.Actions())
}

func TestABadArgumentOfARequestIsAnError(t *testing.T) {
	t.Parallel()
	cs := fake.NewClientset()
	c := clientset.Client(cs, nil)
	for want, failures := range map[string][]error{
		"the object is nil": append(everyRequest(t, c, nil, nil),
			everyRequest(t, c, (*metav1.PartialObjectMetadata)(nil), (*rbacv1.RoleList)(nil))...),
		"give its scheme to clientset.Scheme": everyRequest(t, c, &Backup{}, &unstructured.UnstructuredList{}),
		"the patch is nil":                    {c.Patch(t.Context(), role("ns", "x"), nil)},
		"the apply configuration is nil":      {c.Apply(t.Context(), nil)},
		"the apply configuration has no kind": {c.Apply(t.Context(), &corev1apply.SecretApplyConfiguration{})},
	} {
		for _, err := range failures {
			assert.ErrorIs(t, err, ensure.ErrInvalid, want)
			assert.ErrorContains(t, err, want)
		}
	}
	assert.Empty(t, cs.Actions())
}
