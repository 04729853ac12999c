package ensure_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// versionedSchema returns the schema of a spec that has these properties, beside those of every version.
func versionedSchema(more string) string {
	return "{type: object, properties: {size: {type: integer}, legacy: {type: string}, color: {type: string}, shape: {type: string}, " + more + "}}"
}

// versionChange is a way in which entries of v1alpha1 in managedFields come to make the server refuse an apply of v1.
type versionChange struct {
	// added is the property that v1 has and v1alpha1 lacks.
	added          string
	dropsOld       bool
	desiredInV1    string
	stripsTheCache bool
}

var (
	versionIsDropped   = versionChange{dropsOld: true, desiredInV1: "{size: 2}"}
	versionHasADefault = versionChange{added: "mode: {type: string, default: plain}", desiredInV1: "{size: 2}"}
	versionHasAField   = versionChange{added: "mode: {type: string}", desiredInV1: "{size: 2, mode: fast}"}
)

func (c versionChange) behindAStrippedCache() versionChange {
	c.stripsTheCache = true
	return c
}

// defineKindInTwoVersions creates a CRD with v1, which is stored, and v1alpha1. They have the same schema.
func (w *applyWorld) defineKindInTwoVersions() *customKind {
	return w.defineKind(w.crdVersion("v1", versionedSchema("")), w.crdVersion("v1alpha1", versionedSchema("")))
}

// carryOut changes the CRD, and restarts the operator.
func (c versionChange) carryOut(kind *customKind) {
	w := kind.w
	if c.dropsOld {
		kind.dropVersion("v1alpha1")
	} else {
		kind.changeStoredVersion(versionedSchema(c.added))
		w.eventually("v1 has the new field", func() bool {
			return w.applyRaw("probe", kind.namedWidget("probe", "v1", "{mode: a}"), client.DryRunAll) == nil
		})
	}
	if c.stripsTheCache {
		w.stripManagedFields()
	}
	w.restart()
}

// specOwners returns a line such as "editor Update v1 color shape" for each entry of managedFields that has fields of the spec.
func (w *applyWorld) specOwners(obj client.Object) (lines []string) {
	w.Helper()
	for _, entry := range w.live(obj).GetManagedFields() {
		_, version, _ := strings.Cut(entry.APIVersion, "/")
		var owned []string
		for _, name := range []string{"color", "legacy", "shape", "size"} {
			if strings.Contains(string(entry.FieldsV1.Raw), `"f:`+name+`"`) {
				owned = append(owned, name)
			}
		}
		if len(owned) > 0 {
			lines = append(lines, fmt.Sprint(entry.Manager, " ", entry.Operation, " ", version, " ", strings.Join(owned, " ")))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestAnObjectWithEntriesOfAnOldVersionIsApplied(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]versionChange{
		"the old version is dropped":                 versionIsDropped,
		"it is dropped, behind a stripped cache":     versionIsDropped.behindAStrippedCache(),
		"the new version has a field with a default": versionHasADefault,
		"desired sets a field of the new version":    versionHasAField,
	} {
		t.Run(name, func(t *testing.T) {
			w := newApplyWorld(t)
			kind := w.defineKindInTwoVersions()
			old := func(name, spec string) *unstructured.Unstructured { return kind.namedWidget(name, "v1alpha1", spec) }
			w.ensure(ensure.Created, old("ours", "{size: 1, legacy: a}"))
			for _, name := range []string{"theirs", "colliding"} {
				w.ensure(ensure.Created, kind.namedWidget(name, "v1", "{size: 1, legacy: a}"))
			}
			require.NoError(t, w.applyRaw("other", old("theirs", "{color: red}")))
			w.kubectlPatch(old("colliding", "{}"), "{spec: {color: red}}")
			w.kubectlPatch(kind.namedWidget("colliding", "v1", "{}"), "{spec: {shape: round}}")
			change.carryOut(kind)

			for name, others := range map[string][]string{
				"ours":      nil,
				"theirs":    {"other Apply v1 color"},
				"colliding": {"editor Update v1 color shape"},
			} {
				desired := kind.namedWidget(name, "v1", change.desiredInV1)
				w.ensureAfterDryRun(ensure.Patched, desired)
				assert.Subset(t, w.storedSpec(desired), desired.Object["spec"], name)
				assert.NotContains(t, w.storedSpec(desired), "legacy", name)
				assert.Equal(t, append(others, manager+" Apply v1 size"), w.specOwners(desired), name)
				w.assertAtRestAcrossRestart(desired)
			}
		})
	}
}

func TestADroppedVersionKeepsNoGrantFromBeingPruned(t *testing.T) {
	w := newApplyWorld(t)
	kind := w.defineKindInTwoVersions()
	old, desired, grant := kind.widget("v1alpha1", "{size: 1}"), kind.widget("v1", "{size: 1}"), binding(w.ns, "x", "view", user("alice"))
	set := func(widget client.Object) *ensure.Set {
		return w.rbac.With(ensure.Manages(widget, &rbacv1.RoleBinding{}), ensure.WithoutFinalizer()).For(w.parent).Add(widget)
	}
	w.sync(set(old).Add(grant))
	versionIsDropped.carryOut(kind)
	w.sync(set(desired))
	assert.False(t, w.exists(grant))
}

// patchesOfAWidget are the calls that write to an object which the world's parent holds and retains, with no apply.
func patchesOfAWidget() map[string]func(w *applyWorld, desired *unstructured.Unstructured, opts ...ensure.Option) (ensure.Result, error) {
	return map[string]func(*applyWorld, *unstructured.Unstructured, ...ensure.Option) (ensure.Result, error){
		"release": func(w *applyWorld, desired *unstructured.Unstructured, opts ...ensure.Option) (ensure.Result, error) {
			return w.rbac.EnsureAbsent(w.ctx, desired, append(opts, ownedBy(w.parent))...)
		},
		"metadata": func(w *applyWorld, desired *unstructured.Unstructured, opts ...ensure.Option) (ensure.Result, error) {
			return w.rbac.EnsureMetadata(w.ctx, labelled(desired, strs{"guest": "1"}), opts...)
		},
		"merge": func(w *applyWorld, desired *unstructured.Unstructured, opts ...ensure.Option) (ensure.Result, error) {
			merge := ensure.MergeWith(func(live, _ *unstructured.Unstructured) error {
				return unstructured.SetNestedField(live.Object, "round", "spec", "shape")
			})
			return w.rbac.Ensure(w.ctx, desired, append(opts, ownedBy(w.parent), ensure.Retain(), merge)...)
		},
	}
}

// storeInTwoVersions stores an object that rbackit has applied as v1, and another manager as v1alpha1.
func (k *customKind) storeInTwoVersions(name string) *unstructured.Unstructured {
	k.w.Helper()
	desired := k.namedWidget(name, "v1", "{size: 1}")
	k.w.ensure(ensure.Created, desired, ensure.Retain())
	require.NoError(k.w, k.w.applyRaw("other", k.namedWidget(name, "v1alpha1", "{color: red}")))
	return desired
}

func TestAPatchOfAnObjectWithEntriesOfAnOldVersionKeepsItsManagedFields(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]versionChange{
		"the old version is dropped":                 versionIsDropped,
		"it is dropped, behind a stripped cache":     versionIsDropped.behindAStrippedCache(),
		"the new version has a field with a default": versionHasADefault,
	} {
		t.Run(name, func(t *testing.T) {
			w := newApplyWorld(t)
			kind := w.defineKindInTwoVersions()
			for name := range patchesOfAWidget() {
				kind.storeInTwoVersions(name)
			}
			change.carryOut(kind)
			for name, patch := range patchesOfAWidget() {
				desired := kind.namedWidget(name, "v1", "{size: 1}")
				w.catchUp(desired)
				before := w.live(desired)
				w.expect(ensure.Patched)(patch(w, desired, ensure.DryRun()))
				assert.Equal(t, before, w.live(desired), name)
				w.expect(ensure.Patched)(patch(w, desired))
				assert.Subset(t, w.specOwners(desired), []string{"other Apply v1 color", manager + " Apply v1 size"}, name)
			}
		})
	}
}

func TestEntriesOfTwoVersionsThatBothWorkAreNotRelabelled(t *testing.T) {
	w := newApplyWorld(t)
	kind := w.defineKindInTwoVersions()
	const theirs = "other Apply v1alpha1 color"
	for name, patch := range patchesOfAWidget() {
		desired := kind.storeInTwoVersions(name)
		w.expect(ensure.Patched)(patch(w, desired))
		assert.Contains(t, w.specOwners(desired), theirs, name)
	}

	kind.storeInTwoVersions("x")
	desired := kind.widget("v1", "{size: 2}")
	assert.Equal(t, []string{"patch"}, w.ensureAfterDryRun(ensure.Patched, desired).Writes().Verbs())
	w.assertAtRestAcrossRestart(desired)
	// The server has the same words for a field that no version has.
	w.assertRefused(ensure.ErrInvalid, kind.widget("v1", "{size: 2, misspelt: a}"))
	assert.Contains(t, w.specOwners(desired), theirs)
}

func (w *applyWorld) defineKindWithConverter() (*customKind, *converter) {
	webhook := w.startConverter()
	return w.defineConvertedKind(webhook.conversion, w.crdVersion("v1", versionedSchema("")), w.crdVersion("v1alpha1", versionedSchema(""))), webhook
}

func TestAConversionWebhookThatGoesDownDuringAnApplyIsTransient(t *testing.T) {
	w := newApplyWorld(t)
	kind, webhook := w.defineKindWithConverter()
	w.ensure(ensure.Created, kind.widget("v1alpha1", "{size: 1, legacy: a}"))
	require.NoError(t, w.applyRaw("other", kind.widget("v1alpha1", "{color: red}")))
	desired := kind.widget("v1", "{size: 2}")
	before := w.live(desired)

	// The server converts several times in one apply, and has other words for a failure at each.
	for calls := 0; ; calls++ {
		require.Less(t, calls, 40, "the apply never passes")
		webhook.goDownAfter(calls)
		w.restart()
		result, err := w.rbac.Ensure(w.ctx, desired, ownedBy(w.parent), ensure.Recreate())
		if err == nil {
			require.Positive(t, calls)
			break
		}
		assert.Equal(t, "Transient", result.Reason(), err.Error())
		require.Equal(t, before, w.live(desired))
	}
	assert.Equal(t, []string{"other Apply v1alpha1 color", manager + " Apply v1 size"}, w.specOwners(desired))
}

func TestAPatchWhileTheConversionWebhookIsDownIsTransientAndKeepsManagedFields(t *testing.T) {
	w := newApplyWorld(t)
	kind, webhook := w.defineKindWithConverter()
	for name, patch := range patchesOfAWidget() {
		desired := kind.storeInTwoVersions(name)
		before := w.live(desired)
		webhook.goDownAfter(0)
		result, _ := patch(w, desired)
		assert.Equal(t, "Transient", result.Reason(), name)
		require.Equal(t, before, w.live(desired), name)

		webhook.comeUp()
		w.expect(ensure.Patched)(patch(w, desired))
		assert.Contains(t, w.specOwners(desired), "other Apply v1alpha1 color", name)
	}
}
