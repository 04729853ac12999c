package main

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/ownership"
)

// claimedAs is claimedBy with a stored claim that change has edited.
func (w *world) claimedAs(owner ownership.Ref, obj client.Object, change func(*claim.Claim)) client.Object {
	key, annotations := claimKey(owner), w.claimedBy(owner, obj).GetAnnotations()
	stored, err := claim.DecodeCopy(key, annotations[key])
	require.NoError(w, err)
	change(&stored)
	annotations[key] = stored.Encode()
	obj.SetAnnotations(annotations)
	return obj
}

func withoutKind(c *claim.Claim) { c.Group, c.Kind, c.Unreferenced = "", "", false }

func controlledBy(backup, obj client.Object) client.Object {
	obj.SetOwnerReferences([]metav1.OwnerReference{
		{APIVersion: "example.com/v1", Kind: "Backup", Name: backup.GetName(), UID: backup.GetUID(), Controller: ptr.To(true)},
	})
	return obj
}

// expectRetainedFor reads obj anew.
func (w *world) expectRetainedFor(backup string, obj client.Object) {
	w.Helper()
	obj.SetAnnotations(nil) // a read adds to the map
	require.True(w, w.exists(obj))
	assert.Nil(w, obj.GetDeletionTimestamp())
	assert.Empty(w, obj.GetOwnerReferences())
	assert.Empty(w, ownership.Inspect(obj))
	former, err := claim.DecodeCopy(claimKey(w.backupRef(backup)), obj.GetAnnotations()[claim.RetainedAnnotation])
	require.NoError(w, err)
	assert.Equal(w, obj.GetName(), former.Name)
}

func volumeClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: named(namespace, name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
	}}
}

// holdersOfOthers stores a Namespace, a CRD, a volume and a volume claim, each with the claim of the Backup nightly.
func (w *world) holdersOfOthers(kind string, change func(*claim.Claim)) []client.Object {
	held, data := w.backupRef("nightly"), volumeClaim(w.far, "data")
	crd := w.installCRD(kind, "Cluster")
	w.eventually(func() bool { // the server is still writing its status
		return w.exists(crd) && server.admin.Update(w.ctx, w.claimedAs(held, crd, change)) == nil
	})
	objects := []client.Object{
		&corev1.Namespace{ObjectMeta: named("", w.ns+"-own")},
		&corev1.PersistentVolume{ObjectMeta: named("", w.ns), Spec: corev1.PersistentVolumeSpec{
			AccessModes: data.Spec.AccessModes, Capacity: data.Spec.Resources.Requests,
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
		}},
		data,
	}
	for _, obj := range objects {
		w.create(w.claimedAs(held, obj, change))
	}
	return append(objects, crd)
}

func TestReleaseRetainsWhatHoldsOthers(t *testing.T) {
	for name, change := range map[string]func(*claim.Claim){
		"a claim that says so": func(c *claim.Claim) { c.Retain = true },
		"a claim that is mute": func(*claim.Claim) {},
		"an older claim":       withoutKind,
	} {
		t.Run(name, func(t *testing.T) {
			w := newSoleWorld(t)
			nightly := w.stuck("nightly", role(w.far, "reader"))
			objects := w.holdersOfOthers("Snapshot", change)
			args := []string{"bk/nightly", "--kinds", "roles,ns,crd,pv,pvc"}
			assert.Contains(t, w.plain(w.mustRun("tree", "bk/nightly").stdout), "Namespace NS-own (Exclusive, retained)")

			p := w.plan(args...)
			r := w.carryOut(p, args...)

			assert.Equal(t, []string{
				"Retain CustomResourceDefinition.apiextensions.k8s.io snapshots.example.org", "Retain Namespace NS-own",
				"Retain PersistentVolume NS", "Retain PersistentVolumeClaim NS-far/data", "Delete Role NS-far/reader",
			}, w.actions(p))
			require.Zero(t, r.code, r.stderr)
			assert.False(t, w.exists(nightly))
			for _, obj := range objects {
				w.expectRetainedFor("nightly", obj)
			}
		})
	}
}

func TestReleaseNeverDeletesWhatHoldsOthersEvenIfItIsDisposable(t *testing.T) {
	w := newSoleWorld(t)
	nightly := w.stuck("nightly", role(w.far, "reader"))
	w.holdersOfOthers("Scratch", func(c *claim.Claim) { c.Disposable = true })

	r := w.confirm("bk/nightly", "--kinds", "roles,ns,crd,pv,pvc")

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, w.plain(r.stdout), "Keep | Namespace NS-own | release never deletes this kind")
	assert.Equal(t, "delete roles NS-far/reader", w.plain(r.requests.Writes().String()))
	assert.True(t, w.exists(nightly))
}

func TestTheOwnerStaysUntilAVolumeClaimWithAnOlderClaimHasLostItsReference(t *testing.T) {
	w := newWorld(t)
	nightly := w.stuck("nightly", role(w.far, "reader"))
	data := w.claimedAs(w.backupRef("nightly"), controlledBy(nightly, volumeClaim(w.ns, "data")), withoutKind)
	w.create(data)

	r := w.confirm("bk/nightly")
	assert.Contains(t, w.plain(r.stdout), "Keep | PersistentVolumeClaim NS/data | its kind is not in --kinds")
	assert.True(t, w.exists(nightly))

	r = w.confirm("bk/nightly", "--kinds=pvc")
	require.Zero(t, r.code, r.stderr)
	assert.Equal(t, "patch persistentvolumeclaims NS/data, patch backups NS/nightly", w.plain(r.requests.Writes().String()))
	w.expectRetainedFor("nightly", volumeClaim(w.ns, "data"))
}

func TestACopiedClaimIsVoidInEveryCommand(t *testing.T) {
	w := newWorld(t)
	lost, db := w.backupRef("lost"), w.backup("db")
	original := w.claimedBy(lost, configMap(w.ns, "twin"))
	twin := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: w.ns, Name: "twin", Labels: maps.Clone(original.GetLabels()), Annotations: maps.Clone(original.GetAnnotations())}
	}
	w.create(original, &corev1.Secret{ObjectMeta: twin()}, &corev1.LimitRange{ObjectMeta: twin()},
		w.claimedAs(lost, controlledBy(db, &corev1.Secret{ObjectMeta: named(w.ns, "db")}), withoutKind),
		// An older claim counts on a role, and under a controller of another name.
		w.claimedAs(lost, controlledBy(db, role(w.ns, "db")), withoutKind),
		w.claimedAs(lost, controlledBy(db, configMap(w.ns, "older")), withoutKind))

	for name, want := range map[string]ownership.State{
		"secret/twin": ownership.Void, "limits/twin": ownership.Void, "secret/db": ownership.Void,
		"cm/twin": ownership.Valid, "role/db": ownership.Valid, "cm/older": ownership.Valid,
	} {
		holders := decode[ownersReport](w, w.mustRun("owners", name, "-ojson")).Holders
		require.Len(t, holders, 1, name)
		assert.Equal(t, want, holders[0].Claim, name)
	}
	var held, found []string
	for _, item := range decode[treeReport](w, w.mustRun("tree", "bk/lost", "-ojson")).Items {
		held = append(held, w.plain(item.Object.String()))
	}
	assert.Equal(t, []string{"ConfigMap NS/older", "ConfigMap NS/twin", "Role NS/db"}, held)
	for _, item := range decode[orphansReport](w, w.mustRun("orphans", "-ojson")).Items {
		found = append(found, w.plain(string(item.Problem)+" "+item.Object.String()))
	}
	assert.Equal(t, []string{
		"OwnerGone ConfigMap NS/older", "OwnerGone ConfigMap NS/twin", "Void LimitRange NS/twin", "OwnerGone Role NS/db", "Void Secret NS/twin",
	}, found, "a void claim on an object with a controller is not shown")

	p := w.plan("bk/lost")
	r := w.carryOut(p, "bk/lost")

	assert.Equal(t, []string{"Delete ConfigMap NS/older", "Delete ConfigMap NS/twin", "Delete Role NS/db"}, w.actions(p))
	require.Zero(t, r.code, r.stderr)
	assert.Equal(t, "delete configmaps NS/older, delete configmaps NS/twin, delete roles NS/db", w.plain(r.requests.Writes().String()))
}

func TestReleaseInfersNoOrphanDeletion(t *testing.T) {
	w := newWorld(t)
	nightly := w.backup("nightly")
	w.sync(operator(manager).For(nightly).Add(configMap(w.ns, "referring")).Add(configMap(w.ns, "stripped")).Add(role(w.far, "reader")))
	w.patch(configMap(w.ns, "stripped"), `{"metadata": {"ownerReferences": null}}`)
	require.NoError(t, server.admin.Delete(w.ctx, nightly, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	require.True(t, w.exists(nightly))
	require.Contains(t, nightly.GetFinalizers(), metav1.FinalizerOrphanDependents, "no garbage collector runs")

	p := w.plan("bk/nightly")
	r := w.carryOut(p, "bk/nightly")

	assert.Equal(t, []string{"Delete ConfigMap NS/referring", "Delete ConfigMap NS/stripped", "Delete Role NS-far/reader"}, w.actions(p))
	require.Zero(t, r.code, r.stderr)
	assert.Equal(t, "delete configmaps NS/referring, delete configmaps NS/stripped, delete roles NS-far/reader, patch backups NS/nightly",
		w.plain(r.requests.Writes().String()))
}

func TestWhatAContributorCreatedGoesOnlyIfNothingOfOthersIsLeft(t *testing.T) {
	w := newWorld(t)
	nightly, weekly := w.backup("nightly"), w.backup("weekly")
	with := func(name, key string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: named(w.far, name), Data: map[string]string{key: "on"}}
	}
	contributor := operator(manager).With(ensure.WhenForeign(ensure.Contribute))
	w.sync(contributor.For(nightly).Add(with("alone", "nightly")).Add(with("edited", "nightly")).Add(with("joined", "nightly")).
		Add(role(w.far, "joined")).Add(&corev1.ServiceAccount{ObjectMeta: named(w.far, "default")}))
	w.sync(contributor.For(weekly).Add(with("joined", "weekly")).Add(role(w.far, "joined")))
	w.patch(configMap(w.far, "edited"), `{"data": {"admin": "on"}}`)
	w.delete(nightly)
	assert.Contains(t, w.mustRun("tree", "bk/nightly").stdout, "ConfigMap joined (Contributor, creator)\n")
	assert.Contains(t, w.mustRun("tree", "bk/weekly").stdout, "ConfigMap joined (Contributor)\n")

	r := w.confirm("bk/nightly")

	require.Zero(t, r.code, r.stderr)
	// The claim that changes is that of the remaining contributor. Claims are in the order of their hashes.
	assert.Contains(t, strings.Replace(w.plain(r.stdout), "~claim, -claim", "-claim, ~claim", 1), `
Delete | ConfigMap NS-far/alone | -
Detach | ConfigMap NS-far/edited | -data nightly, -claim, -record
Detach | ConfigMap NS-far/joined | -data nightly, -claim, ~claim, -record
Delete | Role NS-far/joined | with the contributions of Backup.example.com NS/weekly (backup-operator)
Detach | ServiceAccount NS-far/default | -claim
`)
	assert.Equal(t, "delete configmaps NS-far/alone, patch configmaps NS-far/edited, patch configmaps NS-far/joined, "+
		"delete roles NS-far/joined, patch serviceaccounts NS-far/default, patch backups NS/nightly", w.plain(r.requests.Writes().String()))
	edited := configMap(w.far, "edited")
	require.True(t, w.exists(edited))
	assert.Equal(t, map[string]string{"admin": "on"}, edited.Data)

	w.delete(weekly)
	r = w.confirm("bk/weekly")

	require.Zero(t, r.code, r.stderr)
	assert.Contains(t, w.plain(r.stdout), "Delete | ConfigMap NS-far/joined | -\n")
	assert.False(t, w.exists(configMap(w.far, "joined")))
}

func TestAKeyThatIsAddedDuringTheReleaseSavesWhatAContributorCreated(t *testing.T) {
	w := newWorld(t)
	nightly, settings := w.backup("nightly"), configMap(w.far, "settings")
	w.sync(operator(manager).For(nightly).Add(settings, ensure.WhenForeign(ensure.Contribute)))
	w.delete(nightly)
	p := w.plan("bk/nightly")
	w.before("DELETE", "/configmaps/settings", func() { w.patch(configMap(w.far, "settings"), `{"data": {"admin": "on"}}`) })

	r := w.carryOut(p, "bk/nightly")

	assert.Equal(t, exitFailed, r.code)
	assert.Contains(t, r.stdout, "it has changed since the plan was made")
	assert.True(t, w.exists(settings))
}

// Finalize takes the other subjects off such a binding first, and releases it last.
func TestReleaseKeepsToItsPlanForABindingOfTheAdministrator(t *testing.T) {
	w := newWorld(t)
	nightly := w.backup("nightly")
	withAdmin := func(b *rbacv1.RoleBinding) *rbacv1.RoleBinding {
		b.Subjects = append(b.Subjects, rbacv1.Subject{Kind: "Group", Name: "system:authenticated"})
		return b
	}
	w.create(binding(w.far, "platform", "root"))
	w.sync(operator(manager).For(w.backup("weekly")).Add(binding(w.far, "shared", "bob"), ensure.Shared()))
	w.sync(operator(manager).For(nightly).Add(configMap(w.far, "settings")).Add(withAdmin(binding(w.far, "own", "alice"))).
		Add(withAdmin(binding(w.far, "platform", "alice")), ensure.WhenForeign(ensure.Contribute)).
		Add(withAdmin(binding(w.far, "shared", "alice", "bob")), ensure.Shared()))
	w.delete(nightly)

	r := w.confirm("bk/nightly")

	require.Zero(t, r.code, r.stdout)
	assert.Contains(t, r.stdout, "Objects released: 4.")
	assert.False(t, w.exists(binding(w.far, "own")))
	assert.Equal(t, []string{"root"}, w.usersOf(w.far, "platform"))
	assert.Equal(t, []string{"bob"}, w.usersOf(w.far, "shared"))
}
