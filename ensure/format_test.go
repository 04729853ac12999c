package ensure_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
)

// cluster is the content of testdata/format1.yaml.
type cluster struct {
	Owner       *corev1.Secret         `json:"owner"`
	Exclusive   *rbacv1.RoleBinding    `json:"exclusive"`
	Shared      *rbacv1.ClusterRole    `json:"shared"`
	Contributor *corev1.ServiceAccount `json:"contributor"`
	Direct      *rbacv1.Role           `json:"direct"`
	Ownerless   *corev1.ConfigMap      `json:"ownerless"`
}

func (c cluster) objects() []client.Object {
	return []client.Object{c.Owner, c.Exclusive, c.Shared, c.Contributor, c.Direct, c.Ownerless}
}

func wantedInFormat1() cluster {
	contributor := account("team-b", "theirs", "registry")
	contributor.Secrets = []corev1.ObjectReference{{Name: "git"}}
	subjects := []rbacv1.Subject{robot("", "backup"), user("alice"), {Kind: "Group", Name: "ops/oncall"}}
	return cluster{
		Owner:       &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "nightly", UID: "6f1c"}},
		Exclusive:   annotated(labelled(binding("team-b", "backup", "view", subjects...), strs{"app": "backup"}), strs{"example.com/note": "x"}),
		Shared:      clusterRole("backup"),
		Contributor: contributor,
		Direct:      role("team-a", "backup"),
		Ownerless:   configMap("team-a", "backup", strs{"schedule": "daily"}),
	}
}

// reconcileFormat1 makes the calls that wrote the golden file.
func reconcileFormat1(w *world, rbac *ensure.Ensurer, owner client.Object) {
	want := wantedInFormat1()
	w.sync(rbac.For(owner).Add(want.Exclusive).Add(want.Shared, ensure.Shared()))
	w.sync(rbac.For(owner).Scope("team-b").Add(want.Contributor, ensure.WhenForeign(ensure.Contribute)))
	require.NoError(w, errorOf(rbac.Ensure(w.ctx, want.Direct, ownedBy(owner))))
	require.NoError(w, errorOf(rbac.Ensure(w.ctx, want.Ownerless, ensure.PruneStale())))
}

func readFormat1(t *testing.T) (golden cluster) {
	text, err := os.ReadFile("testdata/format1.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(text, &golden))
	return golden
}

// withoutNewerFields takes the optional fields out of the claims on obj that older releases did not write.
func withoutNewerFields(obj client.Object) {
	for key, text := range obj.GetAnnotations() {
		obj.GetAnnotations()[key] = newerFields.ReplaceAllString(text, "$1")
	}
}

// assertEachWrittenAtMostOnce checks that the upgrade has only patched, and returns the names that it has.
func assertEachWrittenAtMostOnce(t *testing.T, c *ensuretest.Recorder) (written []string) {
	for _, write := range c.Writes() {
		assert.Equal(t, "patch", write.Verb)
		assert.NotContains(t, written, write.Kind+" "+write.Key.Name)
		written = append(written, write.Kind+" "+write.Key.Name)
	}
	return written
}

func TestFormat1IsWhatIsWrittenButForOptionalFields(t *testing.T) {
	w, got := &world{T: t, ctx: t.Context()}, wantedInFormat1()
	c := fake.NewClientBuilder().WithObjects(got.Owner, account("team-b", "theirs", "own")).Build()
	reconcileFormat1(w, newUnbounded(c, "backup-operator", managesRBAC()), got.Owner)
	for _, obj := range got.objects() {
		require.NoError(t, c.Get(w.ctx, client.ObjectKeyFromObject(obj), obj))
		obj.SetResourceVersion("")
		withoutNewerFields(obj)
	}
	assert.Equal(t, readFormat1(t), got)
}

func TestFormat1IsReadWhole(t *testing.T) {
	w, golden := &world{T: t, ctx: t.Context()}, readFormat1(t)
	c := ensuretest.Record(fake.NewClientBuilder().WithObjects(golden.objects()...).Build())
	rbac := newUnbounded(c, "backup-operator", managesRBAC())
	reconcileFormat1(w, rbac, golden.Owner)
	reconcileFormat1(w, rbac, golden.Owner)
	assert.Len(t, assertEachWrittenAtMostOnce(t, c), 4, "each claim gains its object's kind")

	left := w.sync(rbac.For(golden.Owner).Add(binding("team-b", "backup", "view")).Keep(golden.Shared))[0].Object().(*rbacv1.RoleBinding)
	assert.Empty(t, left.Subjects)
	assert.Empty(t, usersKeys(left.Labels))
	assert.Empty(t, usersKeys(left.Annotations))
	assert.Equal(t, []string{"-data schedule", "-record"}, changes(w.expect(ensure.Patched)(rbac.Ensure(w.ctx, configMap("team-a", "backup", nil), ensure.PruneStale()))))

	results, err := rbac.Finalize(w.ctx, golden.Owner)
	require.NoError(t, err)
	require.Equal(t, []ensure.Operation{ensure.Deleted, ensure.Deleted, ensure.Deleted, ensure.Patched}, operations(results))
	assert.Equal(t, []string{"-secret git", "-imagePullSecret registry", "-claim", "-record"}, changes(results[3]))
	assert.Empty(t, golden.Owner.Finalizers)
}
