package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

func TestTreeShowsAllThatAnOwnerHoldsByManagerScopeAndNamespace(t *testing.T) {
	w := newWorld(t)
	nightly := w.backup("nightly")
	w.sync(operator(manager).For(nightly).
		Add(&corev1.ServiceAccount{ObjectMeta: named(w.ns, "backup")}).
		Add(&rbacv1.ClusterRole{ObjectMeta: named("", w.ns)}).
		Add(role(w.far, "reader")).
		Add(binding(w.far, "readers", "alice"), ensure.Shared()))
	w.sync(operator(manager).For(nightly).Scope("keys").Add(&corev1.Secret{ObjectMeta: named(w.ns, "key")}, ensure.Retain()))
	_, err := operator("audit").Ensure(w.ctx, custom("example.com/v1", "Backup", w.far, "copy"),
		ensure.OwnedBy(nightly), ensure.WithoutFinalizer())
	assert.NoError(t, err)
	copied := w.claimedBy(w.backupRef("nightly"), configMap(w.far, "original"))
	copied.SetName("copied")
	w.create(copied, w.claimedBy(w.backupRef("weekly"), configMap(w.far, "anothers")))

	r := w.mustRun("tree", "backup/nightly")

	assert.Equal(t, `Backup.example.com NS/nightly (Alive)
  manager audit
    outside a Set
      namespace NS-far
        Backup.example.com copy (Exclusive)
  manager backup-operator
    scope (default)
      cluster-scoped
        ClusterRole NS (Exclusive)
      namespace NS
        ServiceAccount backup (Exclusive)
      namespace NS-far
        Role reader (Exclusive)
        RoleBinding readers (Shared)
    scope keys
      namespace NS
        Secret key (Exclusive, retained)
`, w.plain(r.stdout))
	assert.Empty(t, r.requests.Writes())
}

func TestAnOwnerIsNamedAsForKubectl(t *testing.T) {
	w := newWorld(t)
	w.stuck("nightly", role(w.far, "reader"))
	w.create(w.claimedBy(ownership.Ref{Kind: "Namespace", Name: w.far}, role(w.ns, "tenant")))

	for _, args := range [][]string{
		{"bk/nightly"}, {"backups.example.com/nightly"}, {"Backup.example.com/nightly", "--context", "far", "-n", w.ns},
	} {
		assert.JSONEq(t, `{
			"owner": {"group": "example.com", "kind": "Backup", "namespace": "NS", "name": "nightly", "state": "Deleting"},
			"items": [{
				"object": {"group": "rbac.authorization.k8s.io", "kind": "Role", "namespace": "NS-far", "name": "reader"},
				"manager": "backup-operator", "scope": "(default)", "mode": "Exclusive"
			}]}`, w.plain(w.mustRun(append([]string{"tree", "-ojson"}, args...)...).stdout), args)
	}
	assert.Contains(t, w.mustRun("tree", "ns/"+w.far).stdout, "Role tenant", "a cluster-scoped owner")

	w.expectRefusal("Backup.example.com "+w.far+"/nightly does not exist, and no claim names it", "tree", "bk/nightly", "--context=far")
	w.expectRefusal(`the server has no kind "bakup"`, "tree", "bakup/nightly")
	w.expectRefusal("no claim names Backup.example.co ", "tree", "Backup.example.co/nightly")
	w.expectRefusal(`cannot load the kubeconfig`, "tree", "bk/nightly", "--context=none")
}

func TestAKindIsTakenAsThePluginAndKubectlPrintIt(t *testing.T) {
	w := newSoleWorld(t)
	w.serve(newCRD("KeyRing", "ring", "Namespaced"), "KeyRing")
	w.create(custom("example.org/v1", "KeyRing", w.ns, "main"))

	for _, kind := range []string{"KeyRing.example.org", "rings.v1.example.org", "ring"} {
		assert.Contains(t, w.mustRun("owners", kind+"/main").stdout, "KeyRing.example.org "+w.ns+"/main\n", kind)
	}
}
