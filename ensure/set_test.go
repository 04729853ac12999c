package ensure_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/ownership"
)

// granting adds a role and its binding in each namespace, the binding first.
func granting(set *ensure.Set, namespaces ...string) *ensure.Set {
	for _, ns := range namespaces {
		r := role(ns, "reader", rule("get", "pods"))
		set.Add(bindingOf(r, user("alice"))).Add(r)
	}
	return set
}

// refusing fails the creates, patches and deletes for which refuse returns an error.
func refusing(refuse func(obj client.Object) error) interceptor.Funcs {
	or := func(obj client.Object, send func() error) error {
		if err := refuse(obj); err != nil {
			return err
		}
		return send()
	}
	return interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return or(obj, func() error { return c.Create(ctx, obj, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, p client.Patch, opts ...client.PatchOption) error {
			return or(obj, func() error { return c.Patch(ctx, obj, p, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return or(obj, func() error { return c.Delete(ctx, obj, opts...) })
		},
	}
}

func TestSyncCreatesInOrderRestsAndPrunesInReverse(t *testing.T) {
	w := newWorld(t)
	owner, a, b := w.owner(w.ns, "owner"), w.namespace(), w.namespace()
	results := w.sync(granting(w.rbac.For(owner), a, b))
	assert.Equal(t, "RoleBinding", results[0].Kind, "results are in the order of adding")
	assert.Equal(t, fmt.Sprintf("patch configmaps %s/owner, create roles %s/reader, create roles %s/reader, "+
		"create rolebindings %[2]s/reader, create rolebindings %[3]s/reader", w.ns, a, b), w.log.Take().String())

	w.settle()
	w.sync(granting(w.rbac.For(owner), a, b))
	assert.Empty(t, w.verbs())

	w.sync(granting(w.rbac.For(owner), a))
	assert.Equal(t, fmt.Sprintf("delete rolebindings %s/reader, delete roles %[1]s/reader", b), w.log.Take().String())
	w.settle()
	assert.Len(t, w.sync(granting(w.rbac.For(owner), a)), 2)
	assert.Empty(t, w.verbs())
}

func TestDependentsAnywhereStayWithTheirOwnerAndGoWithIt(t *testing.T) {
	w := newWorld(t)
	owner, far, wide := w.owner(w.ns, "owner"), binding(w.namespace(), "x", "view"), clusterBinding(w.ns, "view")
	w.sync(w.rbac.For(owner).Scope("one").Add(far))
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, wide, ensure.OwnedBy(owner)))
	w.awaitGarbageCollector()
	assert.True(t, w.exists(far))

	w.deleteOwner(w.rbac, owner)
	assert.False(t, w.exists(far))
	assert.False(t, w.exists(wide))
	assert.False(t, w.exists(role(w.ns, "never-made")))
}

func TestDependentsDoNotBlockTheirNamespaceOnceTheOperatorIsGone(t *testing.T) {
	w := newWorld(t)
	server.RequireControllers(t)
	ns := &corev1.Namespace{ObjectMeta: named("", w.namespace())}
	w.sync(granting(w.rbac.For(w.owner(w.ns, "owner")), ns.Name))
	w.delete(ns)
	w.eventually("the namespace is deleted", func() bool { return !w.exists(ns) })
}

func TestATerminatingNamespaceDoesNotHoldUpTheOthers(t *testing.T) {
	w := newWorld(t)
	owner, dying, added, dropped := w.owner(w.ns, "owner"), w.namespace(), w.namespace(), w.namespace()
	w.sync(granting(w.rbac.For(owner), dropped))
	w.terminate(dying)
	results := w.sync(granting(w.rbac.For(owner), dying, added))
	assert.Equal(t, []ensure.Operation{ensure.Skipped, ensure.Skipped, ensure.Created, ensure.Created, ensure.Deleted, ensure.Deleted}, operations(results))
	assert.ErrorIs(t, results[0].Err, ensure.ErrTerminating)
}

func TestASetThatCannotBeUnderstoodWritesNothing(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	w.sync(w.rbac.For(owner).Add(role(w.ns, "precious")))
	w.settle()
	start := func(opts ...ensure.Option) *ensure.Set { return w.rbac.For(owner, opts...).Add(role(w.ns, "new")) }
	for want, set := range map[string]*ensure.Set{
		"once for each scope":       start().Scope("a").Scope("b"),
		"not valid UTF-8":           start().Scope("\xff"),
		"empty selector":            start(ensure.AdoptMatching(labels.Everything())),
		"an empty selector":         start(ensure.AdoptMatching(nil)),
		"ensure.OwnedBy applies":    start(ensure.OwnedBy(owner)),
		"ensure.Manages applies":    start(managesRBAC()),
		"give ensure.Manages":       newUnbounded(w.client, manager).For(owner),
		"owner is nil":              w.rbac.For(nil).Add(role(w.ns, "new")),
		"ConfigMap has no name":     w.rbac.For(&corev1.ConfigMap{}),
		"not made by Ensurer.For: ": new(ensure.Set).Add(role(w.ns, "new")),
	} {
		results, err := set.Sync(w.ctx)
		assert.ErrorIs(t, err, ensure.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, results)
	}
	assert.Empty(t, w.verbs())
}

func TestAFailedOrKeptMemberIsNotPrunedAndFailsAlone(t *testing.T) {
	w := newWorld(t)
	owner, reused := w.owner(w.ns, "owner"), role(w.ns, "")
	set := w.rbac.For(owner)
	for _, reused.Name = range []string{"invalid", "misused", "kept", "dropped"} {
		set.Add(reused)
	}
	w.sync(set)

	results, err := w.rbac.For(owner).Add(labelled(role(w.ns, "invalid"), strs{"": ""})).Add(role(w.ns, "misused"), ensure.DryRun()).
		Keep(role(w.ns, "kept", rule("*", "*"))).Add(role(w.ns, "new")).Sync(w.ctx)
	assert.ErrorContains(t, err, "/invalid")
	assert.ErrorContains(t, err, "/misused")
	assert.Equal(t, []ensure.Operation{ensure.Failed, ensure.Failed, ensure.Created, ensure.Deleted}, operations(results))
	assert.Equal(t, "dropped", results[3].Key.Name)
	assert.Empty(t, stored(w, role(w.ns, "kept")).Rules)
}

func TestABindingNeverGrantsAStrangersRulesOrToAStranger(t *testing.T) {
	w := newWorld(t)
	owner, r, a := w.owner(w.ns, "owner"), role(w.ns, "r"), account(w.ns, "a")
	existing := bindingOf(r, users("kept", "stale")...)
	w.sync(w.rbac.For(owner).Add(existing))
	create(w, r)
	create(w, a)
	w.settle()

	for policy, want := range map[ensure.ForeignPolicy]ensure.Operation{ensure.Refuse: ensure.Failed, ensure.Skip: ensure.Skipped} {
		results, _ := w.rbac.For(owner, ensure.WhenForeign(policy)).Add(r).Add(a).
			Add(bindingOf(r, users("kept", "new")...)).Add(binding(w.ns, "to-stranger", "view", robot("", "a"))).Sync(w.ctx)
		assert.Equal(t, []ensure.Operation{want, want, want, want}, operations(results))
		assert.ErrorContains(t, results[3].Err, "until ServiceAccount "+w.ns+"/a")
		assert.Equal(t, []string{"kept"}, names(stored(w, existing).Subjects))
		assert.False(t, w.exists(binding(w.ns, "to-stranger", "")))
	}
}

func TestOnlyATransientErrorPostponesPruningAndOnlyInItsNamespace(t *testing.T) {
	t.Parallel()
	for failure, postpones := range map[error]bool{
		apierrors.NewTooManyRequests("busy", 0): true, apierrors.NewInternalError(errors.New("etcd")): true,
		context.DeadlineExceeded: true, forbidden(): false, apierrors.NewRequestEntityTooLargeError("big"): false,
	} {
		t.Run(failure.Error(), func(t *testing.T) {
			w := newWorld(t)
			owner, other, elsewhere := w.owner(w.ns, "owner"), w.namespace(), w.namespace()
			w.sync(granting(w.rbac.For(owner), w.ns, other).Add(account(w.ns, "old")).Add(account(elsewhere, "old")))
			rbac := w.intercepted(refusing(func(obj client.Object) error {
				if obj.GetName() == "new" {
					return failure
				}
				return nil
			}))
			_, err := rbac.For(owner).Add(account(w.ns, "new")).Add(binding(other, "held-back", "view", robot(w.ns, "new"))).Sync(w.ctx)
			assert.ErrorIs(t, err, failure)
			assert.Equal(t, postpones, w.exists(account(w.ns, "old")))
			assert.Equal(t, postpones, w.exists(binding(other, "reader", "")), "the binding that is held back may be its new name")
			assert.False(t, w.exists(binding(w.ns, "reader", "")) || w.exists(account(elsewhere, "old")))
		})
	}
}

func TestSyncPrunesWhatTheCacheHasNotSeenYet(t *testing.T) {
	w := newWorld(t)
	owner, rbac := w.owner(w.ns, "owner"), newEnsurer(ensuretest.Lag(w.uncached()))
	w.sync(granting(rbac.For(owner), w.ns))
	assert.Equal(t, []ensure.Operation{ensure.Deleted, ensure.Deleted}, operations(w.sync(rbac.For(owner))))
}

func TestManagersAndScopesOfOneOwnerLeaveEachOtherAlone(t *testing.T) {
	w := newWorld(t)
	owner, live := w.owner(w.ns, "owner"), w.uncached()
	rbac, other := newEnsurer(live), newUnbounded(live, "other", managesRBAC())
	sets := map[string]func() *ensure.Set{
		"default": func() *ensure.Set { return rbac.For(owner) },
		"named":   func() *ensure.Set { return rbac.For(owner).Scope("default") },
		"other":   func() *ensure.Set { return other.For(owner) },
	}
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, role(w.ns, "direct"), ensure.OwnedBy(owner)))
	for range 2 {
		for name, set := range sets {
			assert.Len(t, w.sync(set().Add(role(w.ns, name))), 1)
		}
	}
	for _, name := range []string{"named", "other"} {
		assert.ErrorIs(t, errorOf(sets[name]().Keep(role(w.ns, name)).Add(role(w.ns, "default"), ensure.WhenForeign(ensure.Adopt)).Sync(w.ctx)), ensure.ErrNotOwned)
	}
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, role(w.ns, "named"), ensure.OwnedBy(owner)))

	w.sync(sets["other"]().Add(role(w.ns, "default"), ensure.WhenForeign(ensure.Contribute)))
	w.finalize(other, owner)
	assert.Len(t, stored(w, role(w.ns, "default")).OwnerReferences, 1)

	w.sync(sets["named"]().Add(role(w.ns, "direct")))
	assert.Equal(t, "default", w.claims(role(w.ns, "direct"))[0].Scope, "a Set takes over a claim from outside")
	assert.Equal(t, ownership.DefaultScope, w.claims(role(w.ns, "default"))[0].Scope)
	assert.NotEqual(t, rbac.FinalizerName(), other.FinalizerName())
}

func TestAnUpgradeAdoptsWhatIsWantedAndPrunesOnlyWhatMatches(t *testing.T) {
	w := newWorld(t)
	owner, stranger, app := w.owner(w.ns, "owner"), w.owner(w.ns, "stranger"), strs{"app": w.ns}
	wanted, dropped := create(w, controlledBy(role(w.ns, "wanted"), owner)), create(w, labelled(controlledBy(role(w.ns, "dropped"), owner), app))
	plain, leaked := create(w, labelled(role(w.ns, "plain"), app)), create(w, labelled(clusterRole(w.ns), app))
	spared := []client.Object{
		create(w, controlledBy(role(w.ns, "unlabelled"), owner)),
		create(w, labelled(controlledBy(role(w.ns, "strangers"), stranger), app)),
		w.sync(w.rbac.For(stranger).Add(labelled(role(w.namespace(), "claimed"), app)))[0].Object(),
	}
	w.settle()
	adopting := ensure.AdoptMatching(labels.SelectorFromSet(app))

	assert.Equal(t, []ensure.Operation{ensure.Patched}, operations(w.sync(w.rbac.For(owner).Add(wanted))))
	assert.Len(t, w.sync(w.rbac.For(owner, adopting).Add(wanted).Add(plain)), 4)
	assert.Len(t, w.claims(plain), 1)
	assert.False(t, w.exists(dropped))
	assert.False(t, w.exists(leaked))
	for _, obj := range spared {
		assert.True(t, w.exists(obj), obj.GetName())
	}
}

func TestADryRunOfASetWritesNothing(t *testing.T) {
	w := newWorld(t)
	owner := w.owner(w.ns, "owner")
	w.sync(w.rbac.For(owner).Add(role(w.ns, "old")))
	w.log.Take()
	assert.Equal(t, []ensure.Operation{ensure.Created, ensure.Deleted}, operations(w.sync(w.rbac.For(owner, ensure.DryRun()).Add(clusterRole(w.ns)))))
	assert.Empty(t, w.writes())
}

func TestIndexLetsSyncListItsOwnObjectsAlone(t *testing.T) {
	w := newWorld(t)
	informers := w.startCache(cache.Options{})
	var lists []string
	rbac := newEnsurer(intercept(w.connect(server.Config(), informers), interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			options := (&client.ListOptions{}).ApplyOptions(opts)
			if options.FieldSelector == nil && !strings.Contains(fmt.Sprint(options.LabelSelector), "rbackit/owned") {
				lists = append(lists, list.GetObjectKind().GroupVersionKind().Kind)
			}
			return c.List(ctx, list, opts...)
		},
	}), ensure.Uncached(&rbacv1.ClusterRole{}))
	for range 2 {
		require.NoError(t, rbac.Index(w.ctx, informers))
	}
	require.NoError(t, newUnbounded(w.client, "other", managesRBAC()).Index(w.ctx, informers))

	owner := w.owner(w.ns, "owner")
	w.sync(w.rbac.For(owner).Scope("b").Add(role(w.ns, "b")))
	w.awaitCache(informers, w.sync(w.rbac.For(owner).Scope("a").Add(clusterRole(w.ns)).Add(role(w.ns, "a")))[1].Object())
	assert.Equal(t, []ensure.Operation{ensure.Deleted, ensure.Deleted}, operations(w.sync(rbac.For(owner).Scope("a"))))
	assert.Equal(t, []string{"ClusterRoleList"}, lists, "only the uncached kind is listed by label")
}
