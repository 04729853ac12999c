package main

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
	"github.com/rbackit/rbackit/ownership"
)

func releaseArgs(args ...string) []string {
	return append([]string{"release", "--manager", manager}, args...)
}

// plan returns what release would do, having checked that it does not.
func (w *world) plan(args ...string) releasePlan {
	w.Helper()
	r := w.run(append(releaseArgs(args...), "-ojson")...)
	assert.Empty(w, r.requests.Writes())
	return decode[releasePlan](w, r)
}

func (w *world) carryOut(p releasePlan, args ...string) result {
	return w.run(append(releaseArgs(args...), "--confirm", p.Digest)...)
}

func (w *world) confirm(args ...string) result {
	w.Helper()
	return w.carryOut(w.plan(args...), args...)
}

func (w *world) actions(p releasePlan) (lines []string) {
	for _, s := range p.Items {
		lines = append(lines, w.plain(string(s.Action)+" "+s.Object.String()))
	}
	return lines
}

func TestReleaseFreesAStuckOwnerAndHonoursSharedContributedAndRetainedObjects(t *testing.T) {
	w := newWorld(t)
	nightly := w.backup("nightly")
	key := &corev1.Secret{ObjectMeta: named(w.ns, "key"), Data: map[string][]byte{"key": []byte("only copy")}}
	w.create(binding(w.far, "platform", "root"))
	w.sync(operator(manager).For(w.backup("weekly")).Add(binding(w.far, "shared", "bob"), ensure.Shared()))
	w.sync(operator(manager).For(nightly).
		Add(role(w.far, "reader")).
		Add(binding(w.far, "last-sharer", "alice"), ensure.Shared()).
		Add(binding(w.far, "shared", "alice", "bob"), ensure.Shared()).
		Add(binding(w.far, "platform", "alice"), ensure.WhenForeign(ensure.Contribute)))
	w.sync(operator(manager).For(nightly).Scope("keys").Add(key, ensure.Retain()))
	w.delete(nightly)

	p := w.plan("bk/nightly")
	assert.Equal(t, `Backup.example.com NS/nightly (Deleting), manager backup-operator

ACTION | OBJECT | DETAIL
Retain | Secret NS/key | +annotation rbackit/retained, -claim, -record
Delete | Role NS-far/reader | -
Delete | RoleBinding NS-far/last-sharer | -
Detach | RoleBinding NS-far/platform | -subject User alice, -claim, -record
Detach | RoleBinding NS-far/shared | -subject User alice, -claim, -record

The owner's finalizer will be removed.
Nothing has been changed. To carry this out, repeat the command with --confirm `+p.Digest+"\n", w.plain(w.mustRun(releaseArgs("bk/nightly")...).stdout))

	r := w.carryOut(p, "bk/nightly")

	require.Zero(t, r.code, r.stderr)
	assert.Contains(t, r.stdout, "Objects released: 5.\nThe owner's finalizer was removed.\n")
	assert.Equal(t, "delete rolebindings NS-far/last-sharer, patch rolebindings NS-far/platform, patch rolebindings NS-far/shared, "+
		"delete roles NS-far/reader, patch secrets NS/key, patch backups NS/nightly", w.plain(r.requests.Writes().String()))
	assert.False(t, w.exists(nightly))
	assert.Equal(t, []string{"bob"}, w.usersOf(w.far, "shared"))
	assert.Equal(t, []string{"root"}, w.usersOf(w.far, "platform"))
	kept := &corev1.Secret{ObjectMeta: named(w.ns, "key")}
	require.True(t, w.exists(kept))
	assert.Equal(t, key.Data, kept.Data)
	assert.Len(t, kept.Annotations, 1)
	w.expectRetainedFor("nightly", kept)
}

func TestReleaseAsJSON(t *testing.T) {
	w := newWorld(t)
	settings := configMap(w.far, "settings")
	w.stuck("nightly", settings)
	require.True(t, w.exists(settings))
	p := w.plan("bk/nightly")

	assert.JSONEq(t, `{
		"owner": {"group": "example.com", "kind": "Backup", "namespace": "NS", "name": "nightly", "state": "Deleting"},
		"manager": "backup-operator",
		"items": [{"action": "Delete", "object": {"kind": "ConfigMap", "namespace": "NS-far", "name": "settings"}, "uid": "`+string(settings.UID)+`"}],
		"finalizer": "Remove", "digest": "`+p.Digest+`", "outcome": {"released": 1, "finalizerRemoved": true}
	}`, w.plain(w.carryOut(p, "bk/nightly", "-ojson").stdout))
}

func TestReleaseLeavesAnotherManagersClaimsAndFinalizer(t *testing.T) {
	w := newWorld(t)
	nightly := w.backup("nightly")
	w.sync(operator(manager).For(nightly).Add(role(w.far, "ours")))
	w.sync(operator("audit").For(nightly).Add(role(w.far, "theirs")))
	w.delete(nightly)

	r := w.confirm("bk/nightly")

	assert.Equal(t, "delete roles NS-far/ours, patch backups NS/nightly", w.plain(r.requests.Writes().String()))
	require.True(t, w.exists(nightly))
	assert.Equal(t, []string{operator("audit").FinalizerName()}, nightly.GetFinalizers())
	w.expectRefusal(`has no claim and no finalizer of the manager "backup-operator"`, releaseArgs("bk/nightly")...)
}

func TestReleaseRefusesALivingOwnerAndAnUnknownKind(t *testing.T) {
	w := newWorld(t)
	nightly := w.backup("nightly")
	w.sync(operator(manager).For(nightly).Add(role(w.far, "reader")))

	w.expectRefusal("Backup.example.com "+w.ns+"/nightly exists, and is not being deleted: delete it first", releaseArgs("bk/nightly")...)
	w.delete(nightly)
	w.expectRefusal(`the server has no kind "rolls"`, releaseArgs("bk/nightly", "--kinds", "roles,rolls")...)
}

func TestReleaseCleansUpForAnOwnerWhoseCRDHasGone(t *testing.T) {
	for _, scope := range []string{"Namespaced", "Cluster"} {
		t.Run(scope, func(t *testing.T) {
			w := newSoleWorld(t)
			kind, namespace := scope+"Vault", ""
			if scope == "Namespaced" {
				namespace = w.ns
			}
			crd := w.installCRD(kind, scope)
			w.create(w.claimedBy(ownership.Ref{Group: "example.org", Kind: kind, Namespace: namespace, Name: "main"}, binding(w.far, "readers", "alice")))
			w.uninstallCRD(crd, kind)
			name := kind + ".example.org/main"

			w.expectRefusal("write Kind.group", releaseArgs(kind+"/main")...)
			assert.Contains(t, w.mustRun("tree", name).stdout, "main (Gone)\n")
			r := w.confirm(name)

			assert.Zero(t, r.code, r.stderr)
			assert.Equal(t, "delete rolebindings NS-far/readers", w.plain(r.requests.Writes().String()))
		})
	}
}

func TestAnOwnerWhoseCRDIsBeingDeletedIsFoundAndFreed(t *testing.T) {
	w := newSoleWorld(t)
	crd := w.installCRD("Archive", "Cluster")
	archive := custom("example.org/v1", "Archive", "", "main")
	w.create(archive)
	w.sync(operator(manager).For(archive).Add(binding(w.far, "readers", "alice"), ensure.Shared()))
	w.delete(crd)
	w.eventually(func() bool { return w.exists(archive) && archive.GetDeletionTimestamp() != nil })
	w.eventually(func() bool { return !slices.Contains(w.verbsOf("archives"), "patch") })

	assert.Contains(t, w.plain(w.run("orphans", "-A").stdout), "Waiting | Archive.example.org main | backup-operator |")
	r := w.confirm("archive/main")

	assert.Zero(t, r.code, r.stderr)
	assert.False(t, w.exists(archive))
}

func TestClaimsOnOtherKindsKeepTheFinalizerUntilTheyAreReleasedToo(t *testing.T) {
	w := newWorld(t)
	nightly := w.backup("nightly")
	tenant := &corev1.Namespace{ObjectMeta: named("", w.far)}
	tenant.Labels = map[string]string{"backup": "on"}
	itself := custom("example.com/v1", "Backup", w.ns, "nightly")
	itself.SetLabels(tenant.Labels)
	w.sync(operator(manager).With(ensure.Manages(itself)).For(nightly).
		Add(role(w.far, "reader")).Add(tenant, ensure.MetadataOnly()).Add(itself, ensure.MetadataOnly()))
	w.create(w.claimedBy(w.backupRef("nightly"), &corev1.LimitRange{ObjectMeta: named(w.far, "limits")}))
	w.delete(nightly)

	p := w.plan("bk/nightly")
	assert.Equal(t, []string{"Keep Namespace NS-far", "Keep LimitRange NS-far/limits", "Delete Role NS-far/reader"}, w.actions(p))
	assert.Equal(t, keep, p.Finalizer)
	r := w.carryOut(p, "bk/nightly")
	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stderr, "still holds the objects marked Keep")
	assert.Equal(t, "delete roles NS-far/reader", w.plain(r.requests.Writes().String()))

	r = w.confirm("bk/nightly", "--kinds", "ns,limits")
	assert.Zero(t, r.code, r.stderr)
	assert.Equal(t, "delete limitranges NS-far/limits, patch namespaces NS-far, patch backups NS/nightly", w.plain(r.requests.Writes().String()))
}

func TestAKindThatMayNotBeListedIsReportedAndKeepsTheFinalizer(t *testing.T) {
	w := newWorld(t)
	nightly := w.stuck("nightly", configMap(w.far, "settings"), role(w.far, "reader"), binding(w.far, "readers", "alice"))
	as := "--as=" + w.user(rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"roles"}, Verbs: []string{"*"}})

	for _, args := range [][]string{{"tree", "bk/nightly"}, {"orphans", "-A"}, releaseArgs("bk/nightly")} {
		r := w.run(append(args, as, "-ojson")...)
		assert.Equal(t, exitFailed, r.code)
		assert.Regexp(t, "could not be listed: .*, RoleBinding, .*: forbidden", r.stderr)
		assert.Contains(t, r.stdout, "nightly")
		assert.True(t, slices.ContainsFunc(decode[treeReport](w, r).Unlisted, func(gap unlisted) bool { return gap.Kind == "RoleBinding" }))
	}
	r := w.confirm("bk/nightly", as)

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, w.plain(r.stdout), "Keep | Role NS-far/reader | its bindings could not be listed")
	assert.Equal(t, "delete configmaps NS-far/settings", w.plain(r.requests.Writes().String()))
	assert.True(t, w.exists(nightly))
}

func TestARefusedReleaseKeepsTheRoleAndTheFinalizer(t *testing.T) {
	w := newWorld(t)
	nightly := w.stuck("nightly", configMap(w.far, "settings"), role(w.far, "reader"), binding(w.far, "readers", "alice"))
	webhook.Install(t, server.admin, w.far, func(r webhook.Request) error {
		if r.Old.GetName() == "readers" {
			return errors.New("frozen")
		}
		return nil
	})

	r := w.confirm("bk/nightly")

	assert.Equal(t, exitFailed, r.code)
	assert.Regexp(t, "Failed: RoleBinding NS-far/readers: .*frozen.*\nFailed: Role NS-far/reader: .*postponed.*\nObjects released: 1.\nThe owner's finalizer stays.", w.plain(r.stdout))
	assert.Contains(t, r.stderr, "whose release failed")
	assert.True(t, w.exists(nightly))
}

func TestWhatFinalizeWouldLeaveDoesNotKeepTheOwner(t *testing.T) {
	w := newWorld(t)
	lingering := binding(w.far, "lingering", "alice")
	lingering.Finalizers = []string{"example.com/slow"}
	nightly, held := w.stuck("nightly", lingering), w.backupRef("nightly")
	var copied, damaged client.Object = &corev1.LimitRange{ObjectMeta: named(w.far, "original")}, role(w.far, "damaged")
	w.claimedBy(held, copied).SetName("copied")
	w.claimedBy(held, damaged).GetAnnotations()[claimKey(held)] = "{"
	w.create(copied, damaged)

	p := w.plan("bk/nightly")
	r := w.carryOut(p, "bk/nightly")

	assert.Equal(t, []string{"Skip Role NS-far/damaged", "Delete RoleBinding NS-far/lingering"}, w.actions(p))
	assert.Zero(t, r.code, r.stderr)
	assert.Empty(t, w.usersOf(w.far, "lingering"))
	assert.False(t, w.exists(nightly))
}

func TestARoleStaysWhileItsBindingIsKept(t *testing.T) {
	w := newWorld(t)
	w.stuck("nightly", role(w.far, "reader"), role(w.far, "unbound"), binding(w.far, "readers", "alice"))

	r := w.confirm("bk/nightly", "--kinds=roles")

	assert.Contains(t, w.plain(r.stdout), "Keep | Role NS-far/reader | a binding to it is kept")
	assert.Equal(t, "delete roles NS-far/unbound", w.plain(r.requests.Writes().String()))
}

func TestReleaseWhereRetainedAndContributedMeet(t *testing.T) {
	w := newWorld(t)
	nightly, weekly := w.backup("nightly"), w.backup("weekly")
	with := func(name, key string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: named(w.far, name), Data: map[string]string{key: "on"}}
	}
	contribute := ensure.WhenForeign(ensure.Contribute)
	w.sync(operator(manager).For(weekly).Add(with("theirs", "weekly"), ensure.Retain()))
	w.sync(operator(manager).For(nightly).
		Add(with("ours", "nightly")).Add(with("retained", "nightly"), ensure.Retain()).Add(with("theirs", "nightly"), contribute))
	w.sync(operator(manager).For(weekly).Scope("more").Add(with("ours", "weekly"), contribute).Add(with("retained", "weekly"), contribute))
	w.delete(nightly)

	r := w.confirm("bk/nightly")

	require.Zero(t, r.code, r.stderr)
	assert.Contains(t, w.plain(r.stdout), `
Delete | ConfigMap NS-far/ours | with the contributions of Backup.example.com NS/weekly (backup-operator)
Retain | ConfigMap NS-far/retained | +annotation rbackit/retained, -claim, -record
Detach | ConfigMap NS-far/theirs | -data nightly, -claim, -record
`)
	retained, theirs := configMap(w.far, "retained"), configMap(w.far, "theirs")
	require.True(t, w.exists(retained) && w.exists(theirs))
	assert.Equal(t, map[string]string{"nightly": "on", "weekly": "on"}, retained.Data)
	assert.Equal(t, map[string]string{"weekly": "on"}, theirs.Data)
}
