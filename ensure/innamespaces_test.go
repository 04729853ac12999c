package ensure_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/rbackit/rbackit/ensure"
)

// operatorIn returns the configuration of a new user who has a Role in each of namespaces, and no ClusterRole.
func (w *world) operatorIn(namespaces ...string) *rest.Config {
	const verbs = "get,list,watch,create,patch,delete"
	name := uniqueName("operator")
	for _, ns := range namespaces {
		r := create(w, role(ns, name, ruleIn(rbacv1.GroupName, verbs, "roles,rolebindings"), rule(verbs, "serviceaccounts"),
			rule("get,patch", "configmaps"), rule("get", "pods")))
		create(w, bindingOf(r, user(name)))
		w.awaitAccess(name, authorizationv1.ResourceAttributes{Namespace: ns, Verb: "get", Resource: "pods"}, true)
	}
	return server.ConfigAs(name)
}

func managesNamespaced() ensure.Option {
	return ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{})
}

func TestAnOperatorWithRolesInTwoNamespacesGoesThroughItsWholeLife(t *testing.T) {
	t.Parallel()
	for _, reads := range []string{"live", "cached", "indexed"} {
		t.Run(reads, func(t *testing.T) {
			w := newWorld(t)
			far := w.namespace()
			config := w.operatorIn(w.ns, far)
			var informers cache.Cache
			start := func() *ensure.Ensurer {
				live := w.connect(config, nil)
				opts := []ensure.Option{managesNamespaced(), ensure.InNamespaces(w.ns), ensure.InNamespaces(far, w.ns), ensure.Reader(live)}
				if reads == "live" {
					return newUnbounded(live, manager, opts...)
				}
				var err error
				informers, err = cache.New(config, cache.Options{DefaultNamespaces: map[string]cache.Config{w.ns: {}, far: {}}})
				require.NoError(t, err)
				rbac := newUnbounded(w.connect(config, informers), manager, opts...)
				if reads == "indexed" {
					require.NoError(t, rbac.Index(w.ctx, informers))
				}
				go func(informers cache.Cache) { _ = informers.Start(w.ctx) }(informers)
				require.True(t, informers.WaitForCacheSync(w.ctx))
				return rbac
			}
			owner, nearRole, farRole := w.owner(w.ns, "owner"), role(w.ns, "reader"), role(far, "reader")

			rbac := start()
			w.sync(granting(rbac.For(owner), w.ns, far).Add(account(far, "extra")))
			w.sync(granting(rbac.For(owner), w.ns, far))
			assert.False(t, w.exists(account(far, "extra")))

			rbac = start()
			w.log.Take()
			w.sync(granting(rbac.For(owner), w.ns, far))
			if requests := w.log.Take(); informers != nil {
				assert.Empty(t, requests)
			}
			w.sync(granting(start().For(owner), far))
			assert.False(t, w.exists(nearRole))

			w.deleteOwner(start(), owner)
			assert.False(t, w.exists(farRole))

			w.rbac = start()
			w.orphan(farRole)
			assert.Equal(t, []ensure.Operation{ensure.Deleted}, operations(w.sweepTwice(w.collector(start()))))
			for _, request := range w.log.Take() {
				assert.NotEqual(t, 403, request.Status, request.String())
			}
		})
	}
}

func TestAnOwnedObjectOutsideTheNamespacesFailsAloneAndIsNotTouched(t *testing.T) {
	w := newWorld(t)
	outside, owner := w.namespace(), w.owner(w.ns, "owner")
	w.sync(granting(newEnsurer(w.uncached()).For(owner), outside).Add(role(w.ns, "widened")).Add(account(outside, "unwanted")))
	rbac := newUnbounded(w.uncached(), manager, managesRBAC(), ensure.InNamespaces(w.ns))
	w.log.Take()

	results, err := granting(rbac.For(owner), outside).Add(role(w.ns, "widened", rule("get", "pods"))).Add(clusterRole(w.ns)).Sync(w.ctx)
	assert.ErrorIs(t, err, ensure.ErrInvalid)
	assert.ErrorContains(t, err, "ensure.InNamespaces")
	assert.Equal(t, []ensure.Operation{ensure.Failed, ensure.Failed, ensure.Patched, ensure.Created}, operations(results))
	w.expectError(ensure.ErrInvalid)(rbac.Ensure(w.ctx, role(outside, "owned"), ownedBy(owner)))
	w.finalize(rbac, owner)
	assert.False(t, w.exists(clusterRole(w.ns)))
	for _, request := range w.log.Take() {
		assert.NotEqual(t, outside, request.Namespace, request.String())
	}

	w.expect(ensure.Created)(rbac.Ensure(w.ctx, role(outside, "ownerless")))
	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, account(outside, "unwanted"), ownedBy(owner)))
}

func TestANamespaceThatCannotBeListedDoesNotKeepGrantsInTheOthers(t *testing.T) {
	w := newWorld(t)
	owner, b := w.owner(w.ns, "owner"), bindingOf(role(w.ns, "reader"))
	c := w.connect(w.operatorIn(w.ns), nil)
	for _, release := range []func(*ensure.Ensurer) error{
		func(rbac *ensure.Ensurer) error { return errorOf(rbac.For(owner).Sync(w.ctx)) },
		func(rbac *ensure.Ensurer) error { return errorOf(rbac.Finalize(w.ctx, owner)) },
	} {
		w.sync(granting(newEnsurer(w.uncached()).For(owner), w.ns))
		err := release(newUnbounded(c, manager, managesNamespaced(), ensure.InNamespaces("a-lost-one", w.ns)))
		assert.ErrorContains(t, err, "a-lost-one")
		assert.ErrorContains(t, err, "take it out of ensure.InNamespaces")
		assert.False(t, w.exists(b))
	}
}
