package ensure_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
)

// retaining is the content of testdata/format2.yaml.
type retaining struct {
	Owner    *corev1.ConfigMap `json:"owner"`
	Retained *corev1.Secret    `json:"retained"`
	Released *corev1.Secret    `json:"released"`
}

func (r retaining) objects() []client.Object { return []client.Object{r.Owner, r.Retained, r.Released} }

func wantedInFormat2() retaining {
	return retaining{
		Owner:    &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "nightly", UID: "6f1c"}},
		Retained: labelled(secret("team-a", "key", strs{"key": "1"}), strs{"app": "backup"}),
		Released: secret("team-a", "old-key", strs{"key": "0"}),
	}
}

// readFormat2 returns the golden objects with format as their format's number.
func readFormat2(t *testing.T, format string) (golden retaining) {
	text, err := os.ReadFile("testdata/format2.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(bytes.ReplaceAll(text, []byte(`"format":2`), []byte(`"format":`+format)), &golden))
	return golden
}

func TestFormat2IsWhatIsWrittenButForOptionalFields(t *testing.T) {
	w, got := &world{T: t, ctx: t.Context()}, wantedInFormat2()
	c := fake.NewClientBuilder().WithObjects(got.Owner).Build()
	rbac := newUnbounded(c, "backup-operator", managesData())
	w.sync(rbac.For(got.Owner).Add(got.Retained, ensure.Retain()).Add(got.Released, ensure.Retain()))
	w.sync(rbac.For(got.Owner).Add(got.Retained, ensure.Retain()))
	for _, obj := range got.objects() {
		require.NoError(t, c.Get(w.ctx, client.ObjectKeyFromObject(obj), obj))
		obj.SetResourceVersion("")
		withoutNewerFields(obj)
	}
	require.Contains(t, got.Released.Annotations, retainedMark)
	got.Released.Annotations[retainedMark] = "true" // older releases look only at its key
	assert.Equal(t, readFormat2(t, "2"), got)
}

func TestFormat2IsReadWhole(t *testing.T) {
	w, golden, want := &world{T: t, ctx: t.Context()}, readFormat2(t, "2"), wantedInFormat2()
	c := ensuretest.Record(fake.NewClientBuilder().WithObjects(golden.objects()...).Build())
	rbac := newUnbounded(c, "backup-operator", managesData())
	w.sync(rbac.For(golden.Owner).Add(want.Retained, ensure.Retain()))
	w.sync(rbac.For(golden.Owner).Add(want.Retained, ensure.Retain()))
	assert.Equal(t, []string{"Secret key"}, assertEachWrittenAtMostOnce(t, c))

	results := w.sync(rbac.For(golden.Owner).Add(labelled(want.Retained, nil), ensure.Retain()).Add(want.Released))
	assert.Equal(t, []string{"-label app", "~record"}, changes(results[0]))
	assert.Equal(t, ensure.Patched, results[1].Operation)
	assert.Equal(t, []ensure.Operation{ensure.Patched, ensure.Deleted}, operations(w.sync(rbac.For(golden.Owner))))
}

// A release knows a newer format by its number alone. So a reader of format 1 sees the golden objects as this one sees
// them with the next number.
func TestAfterARollbackARetainedObjectIsLeftWhole(t *testing.T) {
	w, golden, want := &world{T: t, ctx: t.Context()}, readFormat2(t, "3"), wantedInFormat2()
	for key, text := range golden.Retained.Annotations {
		require.Contains(t, text, `"format":3`, "a reader of format 1 would act on %s", key)
	}
	require.Empty(t, golden.Retained.OwnerReferences)
	c := fake.NewClientBuilder().WithObjects(golden.objects()...).Build()
	rbac := newUnbounded(c, "backup-operator", managesData())

	assert.ErrorIs(t, errorOf(rbac.For(golden.Owner).Add(want.Retained, ensure.Exact()).Sync(w.ctx)), ensure.ErrNotOwned)
	w.expectError(ensure.ErrNotOwned)(rbac.EnsureAbsent(w.ctx, want.Retained))
	w.sync(rbac.For(golden.Owner))
	w.finalize(rbac, golden.Owner)
	assert.Empty(t, golden.Owner.Finalizers)
	live := &corev1.Secret{}
	require.NoError(t, c.Get(w.ctx, client.ObjectKeyFromObject(want.Retained), live))
	assert.Equal(t, golden.Retained, live)
}
