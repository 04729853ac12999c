package ensure_test

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/ownership"
)

// withOptionalFields is the content of testdata/optionalfields.yaml.
type withOptionalFields struct {
	Owner        *corev1.ConfigMap   `json:"owner"`
	Grouped      *rbacv1.Role        `json:"grouped"`
	Disposable   *corev1.Namespace   `json:"disposable"`
	Created      *corev1.Secret      `json:"created"`
	Inherited    *corev1.ConfigMap   `json:"inherited"`
	Unreferenced *rbacv1.RoleBinding `json:"unreferenced"`
	Released     *corev1.Secret      `json:"released"`
}

func (o withOptionalFields) objects() []client.Object {
	return []client.Object{o.Owner, o.Grouped, o.Disposable, o.Created, o.Inherited, o.Unreferenced, o.Released}
}

func wantedWithOptionalFields() withOptionalFields {
	return withOptionalFields{
		Owner:        &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "nightly", UID: "6f1c"}},
		Grouped:      role("team-b", "reader"),
		Disposable:   &corev1.Namespace{ObjectMeta: named("", "scratch")},
		Created:      secret("team-a", "registry", strs{"token": "1"}),
		Inherited:    configMap("team-a", "schedules", strs{"nightly": "1"}),
		Unreferenced: binding("team-a", "by-hand", "view"),
		Released:     secret("team-a", "old-key", strs{"key": "0"}),
	}
}

func optionalFieldsEnsurer(c client.Client) *ensure.Ensurer {
	return newUnbounded(c, "backup-operator", managesRBAC(), managesData(), ensure.Manages(&corev1.Namespace{}),
		ensure.MergeWith(func(_, _ *corev1.Namespace) error { return nil }))
}

func setWithOptionalFields(rbac *ensure.Ensurer, owner client.Object) *ensure.Set {
	want := wantedWithOptionalFields()
	return rbac.For(owner).Add(want.Grouped).Add(want.Disposable, ensure.Disposable()).Add(want.Created, contributing()).Add(want.Inherited, contributing())
}

func readOptionalFields(t *testing.T) (golden withOptionalFields) {
	text, err := os.ReadFile("testdata/optionalfields.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(text, &golden))
	return golden
}

func TestTheOptionalFieldsAreWhatIsWritten(t *testing.T) {
	w, got, creator := &world{T: t, ctx: t.Context()}, wantedWithOptionalFields(), configMap("team-a", "creator", nil)
	owner := ownership.Ref{Kind: "ConfigMap", Namespace: "team-a", Name: "nightly", UID: "6f1c"}
	require.NoError(t, ownership.Set(got.Unreferenced, ownership.Claim{Manager: "backup-operator", Owner: owner}))
	c := fake.NewClientBuilder().WithObjects(got.Owner, creator, got.Unreferenced).Build()
	rbac := optionalFieldsEnsurer(c)
	w.sync(rbac.For(creator).Add(configMap("team-a", "schedules", nil), contributing()))
	w.sync(setWithOptionalFields(rbac, got.Owner).Add(got.Released, ensure.InitialData("key")))
	w.finalize(rbac, creator)
	w.sync(setWithOptionalFields(rbac, got.Owner))
	for _, obj := range got.objects() {
		require.NoError(t, c.Get(w.ctx, client.ObjectKeyFromObject(obj), obj))
		obj.SetResourceVersion("")
	}
	assert.Equal(t, readOptionalFields(t), got)
}

func TestTheOptionalFieldsAreReadWhole(t *testing.T) {
	w, golden := &world{T: t, ctx: t.Context()}, readOptionalFields(t)
	c := ensuretest.Record(fake.NewClientBuilder().WithObjects(golden.objects()...).Build())
	rbac := optionalFieldsEnsurer(c)
	w.sync(setWithOptionalFields(rbac, golden.Owner))
	assert.Empty(t, c.Writes())

	w.expectError(ensure.ErrNotOwned)(rbac.Ensure(w.ctx, secret("team-a", "old-key", nil), ensure.OwnedBy(configMap("team-a", "other", nil))))
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, secret("team-a", "old-key", nil), ensure.OwnedBy(golden.Owner)))
	golden.Owner.DeletionTimestamp = ptr.To(metav1.Now())
	results, err := rbac.Finalize(w.ctx, golden.Owner)
	require.NoError(t, err)
	assert.Equal(t, slices.Repeat([]ensure.Operation{ensure.Deleted}, 6), operations(results))
}

// applyingAsBefore is a client whose applies lack the fields of a claim that older releases did not write.
func applyingAsBefore(c client.WithWatch) client.Client {
	quoted := regexp.MustCompile(strings.ReplaceAll(strings.ReplaceAll(newerFields.String(), `[^"]`, `[\w.]`), `"`, `\\"`))
	return intercept(c, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			body, err := patch.Data(obj)
			if err != nil {
				return err
			}
			return c.Patch(ctx, obj, client.RawPatch(patch.Type(), quoted.ReplaceAll(body, []byte("$1"))), opts...)
		},
	})
}

func TestAnUpgradeWritesAnAppliedObjectOnceAndChangesOnlyItsMetadata(t *testing.T) {
	forEachAppliedKind(t, isSample, func(w *applyWorld, desired client.Object) {
		before := w.ensurer(applyingAsBefore(w.client), manager, ensure.Disposable())
		w.expectError(ensure.ErrContested)(before.Ensure(w.ctx, desired, ownedBy(w.parent))) // it is stored, but not as it was meant
		old := w.live(desired)
		require.NotContains(w, old.GetAnnotations()[keysWith(old.GetAnnotations(), "owner.")[0]], `"kind":"`+old.GetKind())
		w.catchUp(desired)

		w.ensure(ensure.Patched, desired)
		assert.Equal(w, []string{"patch"}, w.writes())
		w.assertAtRest(desired)
		assert.Equal(w, old.GetUID(), w.live(desired).GetUID())
		assert.Equal(w, old.Object["spec"], w.live(desired).Object["spec"])
	})
}
