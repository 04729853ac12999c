package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

func TestAMemberThatCannotBeIdentifiedHoldsUpNoWriteAndNoRevocation(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*ensure.Set){
		"it is nil":        func(set *ensure.Set) { set.Add(nil) },
		"has no namespace": func(set *ensure.Set) { set.Add(secret("", "data", nil)) },
		"has no name":      func(set *ensure.Set) { set.Keep(secret("ns", "", nil)) },
		"has no kind":      func(set *ensure.Set) { set.Add(&unstructured.Unstructured{}) },
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorldOn(t, want == "it is nil")
			rbac, owner, data := w.byDefault(), w.owner(w.ns, "owner"), secret(w.ns, "data", nil)
			w.sync(granting(rbac.For(owner), w.ns).Add(binding(w.ns, "x", "view", users("kept", "dropped")...)).Add(data))

			set := rbac.For(owner).Add(binding(w.ns, "x", "view", user("kept")))
			spoil(set)
			results, err := set.Sync(w.ctx)
			assert.ErrorIs(t, err, ensure.ErrInvalid)
			assert.ErrorContains(t, err, "member 2 of the Set")
			assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Failed, ensure.Deleted, ensure.Deleted, ensure.Skipped}, operations(results))
			assert.Equal(t, []string{"kept"}, w.boundBy(binding(w.ns, "x", "")))
			assert.True(t, w.exists(data))
		})
	}
}

func TestATransientFailurePostponesOnlyThePruningOfWhatItMayBeTheNewNameOf(t *testing.T) {
	t.Parallel()
	newRole := func(ns string) *rbacv1.Role { return role(ns, "new") }
	for name, test := range map[string]struct {
		add  func(set *ensure.Set, ns string)
		left []string
	}{
		"a Secret":  {func(set *ensure.Set, ns string) { set.Add(secret(ns, "new", nil)) }, []string{"Secret"}},
		"a role":    {func(set *ensure.Set, ns string) { set.Add(newRole(ns)) }, []string{"Role", "Secret"}},
		"a binding": {func(set *ensure.Set, ns string) { set.Add(binding(ns, "new", "view")) }, []string{"RoleBinding", "Role", "Secret"}},
		"a role that withholds a binding": {
			func(set *ensure.Set, ns string) {
				set.Add(newRole(ns)).Add(with(bindingOf(newRole(ns), user("a")), func(b *rbacv1.RoleBinding) { b.Name = "withheld" }))
			},
			[]string{"RoleBinding", "Role", "Secret"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldOn(t, name == "a role")
			owner := w.owner(w.ns, "owner")
			w.sync(granting(w.byDefault().For(owner), w.ns).Add(secret(w.ns, "old", nil)))
			set := newEnsurer(intercept(w.withoutCache(), refusing(func(obj client.Object) error {
				return map[string]error{"new": apierrors.NewTooManyRequests("busy", 0)}[obj.GetName()]
			})), managesData()).For(owner)
			test.add(set, w.ns)

			results, _ := set.Sync(w.ctx)
			var left []string
			for _, result := range results {
				if result.Operation == ensure.Skipped {
					left = append(left, result.Kind)
				}
			}
			assert.Equal(t, test.left, left)
		})
	}
}

func TestABindingOfTheOperatorLosesItsOtherSubjectsWhileItWaits(t *testing.T) {
	w := newWorld(t)
	name := uniqueName("operator")
	create(w, clusterBinding(name, "cluster-admin", user(name)))
	w.awaitAccess(name, authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"}, true)
	rbac := ensure.New(w.connect(server.ConfigAs(name, w.ns+"-all"), nil), manager, managesRBAC(), managesData())
	owner, b := w.owner(w.ns, "owner"), binding(w.ns, "x", "view", user("alice"), rbacv1.Subject{Kind: "Group", Name: w.ns + "-all"})
	w.sync(rbac.For(owner).Add(b).Add(secret(w.ns, "unrelated", nil)))
	w.denyWrites(func(r webhook.Request) bool {
		return r.Operation == admissionv1.Delete && r.Old.GetName() == "unrelated"
	})

	assert.Error(t, errorOf(rbac.Finalize(w.ctx, owner)))
	assert.Equal(t, []string{w.ns + "-all"}, w.boundBy(b))
}
