package status_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
)

var (
	isReady   = metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Ready", Message: "All objects are ready"}
	isUnready = metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Forbidden", Message: "Role ns/a: forbidden"}
	isAudited = metav1.Condition{Type: "Audited", Status: metav1.ConditionTrue, Reason: "Passed", ObservedGeneration: 7, LastTransitionTime: metav1.Unix(1e9, 0)}

	onePatch = []string{"patch backups/status 200"}
)

func (w *world) patch(backup *Backup, conditions ...metav1.Condition) error {
	return status.Patch(w.ctx, w.client, backup, &backup.Status.Conditions, conditions...)
}

func TestPatchWritesOnlyWhenAConditionOrTheGenerationHasChanged(t *testing.T) {
	w := newWorld(t)
	backup := w.createBackup()

	require.NoError(t, w.patch(backup, isReady))
	assert.Equal(t, onePatch, w.requests())
	assert.Equal(t, w.storedBackup().Status, backup.Status)
	assert.EqualValues(t, 1, backup.Status.Conditions[0].ObservedGeneration)

	require.NoError(t, w.patch(backup, isReady))
	require.NoError(t, w.patch(w.storedBackup(), isReady))
	require.NoError(t, w.patch(backup, isUnready, isReady))
	require.NoError(t, w.patch(backup))
	assert.Empty(t, w.requests())

	backup.Spec.Schedule = "@daily"
	require.NoError(t, w.admin.Update(w.ctx, backup))
	require.NoError(t, w.patch(backup, isReady))
	assert.Equal(t, onePatch, w.requests())
	assert.EqualValues(t, 2, w.storedBackup().Status.Conditions[0].ObservedGeneration)
}

func TestPatchLeavesTheRestOfTheStatusAsStoredAndAsTheCallerHasIt(t *testing.T) {
	w := newWorld(t)
	backup := w.createBackup()
	backup.Status = BackupStatus{Conditions: []metav1.Condition{isAudited}, LastRun: "stored"}
	require.NoError(t, w.admin.Status().Update(w.ctx, backup))

	backup.Status.LastRun = "unsaved"
	require.NoError(t, w.patch(backup, isReady))

	assert.Equal(t, onePatch, w.requests())
	stored := w.storedBackup().Status
	assert.Equal(t, "stored", stored.LastRun)
	require.Len(t, stored.Conditions, 2)
	assert.Equal(t, isAudited, stored.Conditions[0])

	require.NoError(t, w.admin.Status().Update(w.ctx, backup))
	assert.Equal(t, BackupStatus{Conditions: stored.Conditions, LastRun: "unsaved"}, w.storedBackup().Status)
}

func TestPatchWithAStaleOwnerChangesNeitherItNorTheStoredOne(t *testing.T) {
	w := newWorld(t)
	stale := w.createBackup()
	require.NoError(t, w.patch(stale, isUnready))
	newer, before := stale.clone(), stale.clone()
	require.NoError(t, w.patch(newer, isAudited))
	w.requests()

	require.NoError(t, w.patch(stale, isReady))

	assert.Equal(t, []string{"patch backups/status 409"}, w.requests())
	assert.Equal(t, before, stale)
	assert.Equal(t, newer.Status, w.storedBackup().Status)
}

func TestPatchReturnsARefusalAndLeavesTheOwnerAsItWas(t *testing.T) {
	w := newWorld(t)
	backup := w.createBackup()
	before := backup.clone()
	nobody, err := client.New(server.ConfigAs("nobody"), client.Options{Scheme: w.admin.Scheme()})
	require.NoError(t, err)

	err = status.Patch(w.ctx, nobody, backup, &backup.Status.Conditions, isReady)

	assert.True(t, apierrors.IsForbidden(err), "got %v", err)
	assert.ErrorContains(t, err, "Backup "+w.ns+"/nightly: patch its status: ")
	assert.Equal(t, before, backup)
}

func TestPatchFollowsASyncThatAddsOrRemovesTheFinalizer(t *testing.T) {
	w := newWorld(t)
	backup := w.createBackup()
	rbac := ensure.New(w.client, "test-operator", ensure.Manages(&corev1.ConfigMap{}))
	sync := func(backup *Backup) metav1.Condition {
		results, err := rbac.For(backup).Add(&corev1.ConfigMap{ObjectMeta: named(w.ns, "shared")}, ensure.Shared()).Sync(w.ctx)
		require.NoError(t, err)
		w.requests()
		return status.Ready(results, err)
	}

	require.NoError(t, w.patch(backup, sync(backup)))
	require.NotEmpty(t, backup.Finalizers)
	assert.Equal(t, onePatch, w.requests())

	require.NoError(t, w.admin.Delete(w.ctx, backup))
	backup = w.storedBackup()
	require.NoError(t, w.patch(backup, sync(backup)))
	assert.Empty(t, w.requests(), "it went with its last finalizer")
}

func TestPatchSaysThatAnOwnerIsBeingDeleted(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.admin.Delete(w.ctx, w.createBackup("example.com/hold")))
	backup := w.storedBackup()

	require.NoError(t, w.patch(backup, isReady))
	require.NoError(t, w.patch(backup, isReady))
	assert.Equal(t, onePatch, w.requests())
	assert.Equal(t, "Ready=False Deleting: The object is being deleted", summary(w.storedBackup().Status.Conditions[0]))

	require.NoError(t, w.patch(backup, isUnready))
	assert.Equal(t, "Ready=False Deleting: Role ns/a: forbidden", summary(w.storedBackup().Status.Conditions[0]))
}

func TestPatchDoesNothingForAnOwnerThatHasGoneOrWasMadeAgain(t *testing.T) {
	w := newWorld(t)
	old := w.createBackup()
	require.NoError(t, w.admin.Delete(w.ctx, old))

	require.NoError(t, w.patch(old, isReady))
	assert.Equal(t, []string{"patch backups/status 404", "get backups 404"}, w.requests())

	w.createBackup()
	require.NoError(t, w.patch(old, isReady))
	assert.Equal(t, []string{"patch backups/status 409"}, w.requests())
	assert.Empty(t, w.storedBackup().Status)
}

func TestPatchDoesNotBelieveACacheThatStillShowsTheOwner(t *testing.T) {
	w := newWorld(t)
	backup := w.createBackup()
	require.NoError(t, w.admin.Delete(w.ctx, backup))
	cached, err := client.New(server.Config(), client.Options{Scheme: w.admin.Scheme(), Cache: &client.CacheOptions{Reader: cacheWith(w, backup)}})
	require.NoError(t, err)

	assert.NoError(t, status.Patch(w.ctx, cached, backup, &backup.Status.Conditions, isReady))
}

func cacheWith(w *world, obj client.Object) client.Reader {
	return fake.NewClientBuilder().WithScheme(w.admin.Scheme()).WithObjects(obj.DeepCopyObject().(client.Object)).Build()
}

func TestPatchSaysThatTheCRDLacksTheStatusSubresource(t *testing.T) {
	w := newWorldWith(t, schemeWith("no-subresource.example.com", &Backup{}))
	backup := w.createBackup()

	assert.ErrorContains(t, client.IgnoreNotFound(w.patch(backup, isReady)), "it has no status subresource")
	assert.Equal(t, []string{"patch backups/status 404", "get backups 200"}, w.requests())

	require.NoError(t, w.admin.Delete(w.ctx, backup))
	w.createBackup()
	assert.NoError(t, w.patch(backup, isReady), "what has its name is another owner")
}

func TestPatchSaysThatTheSchemaDropsTheConditions(t *testing.T) {
	w := newWorldWith(t, schemeWith("no-conditions.example.com", &Backup{}))

	assert.ErrorContains(t, w.patch(w.createBackup(), isReady), "the server has dropped status.conditions")
}

func TestPatchFindsAListAnywhereInTheStatus(t *testing.T) {
	w := newWorldWith(t, schemeWith("example.com", &nestedBackup{}))
	backup := create(w, &nestedBackup{ObjectMeta: named(w.ns, "nightly")})
	backup.Status = &nestedStatus{}

	require.NoError(t, status.Patch(w.ctx, w.client, backup, &backup.Status.Conditions, isReady))
	require.NoError(t, status.Patch(w.ctx, w.client, backup, &backup.Status.Storage.Conditions, isAudited))

	stored := &nestedBackup{}
	require.NoError(t, w.admin.Get(w.ctx, client.ObjectKeyFromObject(backup), stored))
	assert.Equal(t, backup.Status, stored.Status)
	assert.Len(t, stored.Status.Conditions, 1)
	assert.Len(t, stored.Status.Storage.Conditions, 1)
}

func TestPatchRefusesWhatItCannotStoreSafely(t *testing.T) {
	w := newWorld(t)
	backup := w.createBackup()
	unread, untyped := &Backup{ObjectMeta: named(w.ns, "nightly")}, &unstructured.Unstructured{}
	untyped.SetResourceVersion("1")

	for name, c := range map[string]struct {
		owner client.Object
		list  *[]metav1.Condition
	}{
		"a nil owner":                {(*Backup)(nil), &backup.Status.Conditions},
		"a nil list":                 {backup, nil},
		"the list of a copy":         {backup, &backup.clone().Status.Conditions},
		"a list in the spec":         {backup, &backup.Spec.Gates},
		"an Unstructured owner":      {untyped, new([]metav1.Condition)},
		"an owner that was not read": {unread, &unread.Status.Conditions},
	} {
		assert.ErrorIs(t, status.Patch(w.ctx, w.client, c.owner, c.list, isReady), ensure.ErrInvalid, name)
	}
	assert.Empty(t, w.requests())
}
