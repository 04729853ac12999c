package main

import (
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/ownership"
)

const manager = "backup-operator"

func operator(name string) *ensure.Ensurer {
	managed := []client.Object{&corev1.Namespace{}, &corev1.PersistentVolumeClaim{}}
	for _, k := range kinds.AllBuiltIn() {
		managed = append(managed, k.New())
	}
	return ensure.New(server.admin, name, ensure.Manages(managed...), ensure.Allow(access.Anywhere()))
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func configMap(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(namespace, name)}
}

func role(namespace, name string) *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: named(namespace, name)}
}

func binding(namespace, name string, users ...string) *rbacv1.RoleBinding {
	b := &rbacv1.RoleBinding{ObjectMeta: named(namespace, name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "reader"}}
	for _, user := range users {
		b.Subjects = append(b.Subjects, rbacv1.Subject{Kind: "User", Name: user})
	}
	return b
}

func custom(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

// backup creates an owner.
func (w *world) backup(name string) client.Object {
	obj := custom("example.com/v1", "Backup", w.ns, name)
	w.create(obj)
	return obj
}

func (w *world) backupRef(name string) ownership.Ref {
	return ownership.Ref{Group: "example.com", Kind: "Backup", Namespace: w.ns, Name: name}
}

// stuck returns an owner that holds members, and that waits for its finalizer.
func (w *world) stuck(name string, members ...client.Object) client.Object {
	obj := w.backup(name)
	set := operator(manager).For(obj)
	for _, member := range members {
		set.Add(member)
	}
	w.sync(set)
	w.delete(obj)
	return obj
}

// claimedBy puts an exclusive claim on obj, in memory. The owner need not exist.
func (w *world) claimedBy(owner ownership.Ref, obj client.Object) client.Object {
	assert.NoError(w, ownership.Set(obj, ownership.Claim{Manager: manager, Owner: owner}))
	return obj
}

func claimKey(owner ownership.Ref) string {
	return claim.Prefix + claim.ID(manager, claim.Owner(owner))
}

// The helpers that hooks call use assert, since those run on the proxy's goroutines.

func (w *world) sync(set *ensure.Set) {
	w.Helper()
	_, err := set.Sync(w.ctx)
	assert.NoError(w, err)
}

func (w *world) create(objects ...client.Object) {
	w.Helper()
	for _, obj := range objects {
		assert.NoError(w, server.admin.Create(w.ctx, obj))
	}
}

func (w *world) delete(obj client.Object) {
	w.Helper()
	assert.NoError(w, server.admin.Delete(w.ctx, obj))
}

func (w *world) patch(obj client.Object, body string) {
	w.Helper()
	assert.NoError(w, server.admin.Patch(w.ctx, obj, client.RawPatch(types.MergePatchType, []byte(body))))
}

// exists reads obj anew.
func (w *world) exists(obj client.Object) bool {
	w.Helper()
	err := server.admin.Get(w.ctx, client.ObjectKeyFromObject(obj), obj)
	assert.True(w, err == nil || apierrors.IsNotFound(err), err)
	return err == nil
}

func (w *world) usersOf(namespace, name string) (users []string) {
	b := binding(namespace, name)
	require.True(w, w.exists(b))
	for _, s := range b.Subjects {
		users = append(users, s.Name)
	}
	return users
}

func (w *world) eventually(condition func() bool) {
	w.Helper()
	require.Eventually(w, condition, time.Minute, 20*time.Millisecond)
}

// user returns one who may do all in the core group and to Backups, and has these rules too.
func (w *world) user(rules ...rbacv1.PolicyRule) string {
	name := w.ns + "-user"
	rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{"", "example.com"}, Resources: []string{"*"}, Verbs: []string{"*"}})
	w.create(&rbacv1.ClusterRole{ObjectMeta: named("", name), Rules: rules}, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("", name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}},
	})
	w.eventually(func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: name, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"},
		}}
		w.create(review)
		return review.Status.Allowed
	})
	return name
}

// newCRD returns the CRD of a kind in the group example.org.
func newCRD(kind, singular, scope string) client.Object {
	crd := &unstructured.Unstructured{}
	utilruntime.Must(crd.UnmarshalJSON([]byte(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": {"name": "` + singular + `s.example.org"},
		"spec": {"group": "example.org", "scope": "` + scope + `",
			"names": {"kind": "` + kind + `", "singular": "` + singular + `", "plural": "` + singular + `s"},
			"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`)))
	return crd
}

// installCRD serves a kind until the test ends.
func (w *world) installCRD(kind, scope string) (crd client.Object) {
	return w.serve(newCRD(kind, strings.ToLower(kind), scope), kind)
}

func (w *world) serve(crd client.Object, kind string) client.Object {
	w.create(crd)
	w.Cleanup(func() { w.uninstallCRD(crd, kind) })
	w.awaitDiscovery(kind, true)
	return crd
}

// uninstallCRD returns once the kind has gone, which must not happen in the middle of a later test. It takes off the CRD's
// finalizer, since the server looks at that only every five seconds.
func (w *world) uninstallCRD(crd client.Object, kind string) {
	finish := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))
	w.eventually(func() bool {
		_ = server.admin.Delete(w.ctx, crd) // a conflict is tried again, and exists has the last word
		_ = server.admin.Patch(w.ctx, crd, finish)
		return !w.exists(crd)
	})
	w.awaitDiscovery(kind, false)
}

func (w *world) awaitDiscovery(kind string, served bool) {
	w.eventually(func() bool {
		c, err := connect(w.ctx, &options{connection: connection{kubeconfig: w.kubeconfig}}, nil)
		return err == nil && served == (c.servedKind(schema.GroupKind{Group: "example.org", Kind: kind}) != nil)
	})
}

// verbsOf returns what discovery says about a resource of example.org.
func (w *world) verbsOf(plural string) []string {
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(server.Config()).ServerGroupsAndResources()
	assert.NoError(w, err)
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if list.GroupVersion == "example.org/v1" && resource.Name == plural {
				return resource.Verbs
			}
		}
	}
	return nil
}
