package ensure_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// The functions that end in YAML take the entries of a map in flow style, without its braces, and return a manifest.

func manifestYAML(apiVersion, kind, spec string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, spec: {%s}}", apiVersion, kind, spec)
}

func workloadYAML(kind, spec, pod string) string {
	return manifestYAML("apps/v1", kind, "selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}, spec: {"+pod+"}}, "+spec)
}

func deploymentYAML(pod string) string { return workloadYAML("Deployment", "", pod) }

func jobYAML(spec string) string {
	return manifestYAML("batch/v1", "Job", "template: {spec: {restartPolicy: Never, "+mainYAML("app:1", "")+"}}, "+spec)
}

func cronJobYAML(pod string) string {
	return manifestYAML("batch/v1", "CronJob", "schedule: '@daily', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, "+pod+"}}}}")
}

// podYAML needs the ServiceAccount robot.
func podYAML(pod string) string { return manifestYAML("v1", "Pod", "serviceAccountName: robot, "+pod) }

func serviceYAML(spec string) string {
	return manifestYAML("v1", "Service", "ports: [{port: 80}], "+spec)
}

func networkPolicyYAML(spec string) string {
	return manifestYAML("networking.k8s.io/v1", "NetworkPolicy", "podSelector: {}, "+spec)
}

// mainYAML returns the entry of a pod's spec for its one container.
func mainYAML(image, more string) string {
	return fmt.Sprintf("containers: [{name: main, image: '%s', %s}]", image, more)
}

// podPatchYAML returns a patch of a workload's pod template.
func podPatchYAML(pod string) string { return "{spec: {template: {spec: {" + pod + "}}}}" }

// fromYAML returns the object of a manifest for the test's namespace, with its Go type if typed is set.
func (w *applyWorld) fromYAML(manifest string, typed bool) client.Object {
	w.Helper()
	u := &unstructured.Unstructured{}
	require.NoError(w, yaml.UnmarshalStrict([]byte(manifest), u), manifest)
	obj := place(w, u, w.ns, typed)
	if u.GetKind() == "PriorityClass" {
		obj.SetNamespace("")
	}
	return obj
}

// applyRaw sends a forced apply of obj as a field manager, without rbackit.
func (w *applyWorld) applyRaw(fieldManager string, obj *unstructured.Unstructured, opts ...client.PatchOption) error {
	body, err := obj.MarshalJSON()
	require.NoError(w, err)
	opts = append(opts, client.FieldOwner(fieldManager), client.ForceOwnership)
	return server.admin.Patch(w.ctx, obj.DeepCopy(), client.RawPatch(types.ApplyPatchType, body), opts...)
}

// applyAsLastRelease stores the revisions of an object in turn, as a release did that sent no derived field, and restarts. They
// may have no label, annotation, null or serviceAccountName.
func (w *applyWorld) applyAsLastRelease(revisions ...client.Object) {
	w.Helper()
	hash := func(parts ...string) string {
		return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\x00")+"\x00")))
	}
	w.ensure(ensure.Created, revisions[0])
	claimed := w.live(revisions[0])
	for _, revision := range revisions {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(revision)
		require.NoError(w, err)
		u := &unstructured.Unstructured{Object: map[string]any{"spec": content["spec"]}}
		body, err := json.Marshal(u.Object)
		require.NoError(w, err)

		annotations := claimed.GetAnnotations()
		annotations[keysWith(annotations, appliedPrefix)[0]] = "1:" + hash(claimed.GetAPIVersion(), string(body))
		u.SetGroupVersionKind(claimed.GroupVersionKind())
		u.SetNamespace(w.ns)
		u.SetName(claimed.GetName())
		u.SetLabels(claimed.GetLabels())
		u.SetAnnotations(annotations)
		u.SetOwnerReferences(claimed.GetOwnerReferences())
		require.NoError(w, w.applyRaw(manager, u))
	}
	w.catchUp(revisions[0])
	w.restart()
}

// kubectlPatch sends a patch in YAML as the field manager "editor". For a built-in kind, it merges lists by their keys.
func (w *applyWorld) kubectlPatch(obj client.Object, patch string) {
	w.Helper()
	text, err := yaml.YAMLToJSONStrict([]byte(patch))
	require.NoError(w, err)
	live, patchType := w.live(obj), types.MergePatchType
	if clientgoscheme.Scheme.Recognizes(live.GroupVersionKind()) {
		patchType = types.StrategicMergePatchType
	}
	require.NoError(w, server.admin.Patch(w.ctx, live, client.RawPatch(patchType, text), client.FieldOwner("editor")))
	w.catchUp(obj)
}

// storedSpec returns the spec of the stored object.
func (w *applyWorld) storedSpec(obj client.Object) map[string]any {
	w.Helper()
	spec, _ := w.live(obj).Object["spec"].(map[string]any)
	return spec
}

// assertAsIfCreated checks that the stored object has the spec that a create of desired would give it, but for its addresses.
func (w *applyWorld) assertAsIfCreated(desired client.Object) {
	w.Helper()
	text, err := yaml.Marshal(desired)
	require.NoError(w, err)
	live, fresh := w.live(desired), &unstructured.Unstructured{}
	require.NoError(w, yaml.Unmarshal(text, &fresh.Object))
	fresh.SetGroupVersionKind(live.GroupVersionKind())
	fresh.SetName("fresh")
	require.NoError(w, server.admin.Create(w.ctx, fresh, client.DryRunAll))
	for _, u := range []*unstructured.Unstructured{live, fresh} {
		if address, _, _ := unstructured.NestedString(u.Object, "spec", "clusterIP"); address != "" && address != "None" {
			unstructured.RemoveNestedField(u.Object, "spec", "clusterIP")
			unstructured.RemoveNestedField(u.Object, "spec", "clusterIPs")
		}
	}
	assert.Equal(w, fresh.Object["spec"], live.Object["spec"])
}

// ensureAfterDryRun makes an owned call that must end in operation, and returns its requests. A dry run comes first, which must
// end the same way and store nothing.
func (w *applyWorld) ensureAfterDryRun(operation ensure.Operation, desired client.Object, opts ...ensure.Option) requestlog.Requests {
	w.Helper()
	w.catchUp(desired)
	before := w.live(desired)
	w.ensure(operation, desired, append(opts, ensure.DryRun())...)
	assert.Empty(w, w.writes(), "in a dry run")
	require.Equal(w, before, w.live(desired), "after a dry run")
	w.ensure(operation, desired, opts...)
	return w.log.Take()
}

// assertRefused checks that an owned call and its dry run fail with target, and leave the object as it was.
func (w *applyWorld) assertRefused(target error, desired client.Object, opts ...ensure.Option) {
	w.Helper()
	w.catchUp(desired)
	before := w.live(desired)
	for _, call := range []*ensure.Ensurer{w.rbac, w.rbac.With(ensure.DryRun())} {
		w.expectError(target)(call.Ensure(w.ctx, desired, append(opts, ownedBy(w.parent))...))
		require.Equal(w, before, w.live(desired))
	}
}

// assertAtRestAcrossRestart checks that an owned call writes nothing, also after a restart, and that the next makes no request.
func (w *applyWorld) assertAtRestAcrossRestart(desired client.Object) {
	w.Helper()
	for range 2 {
		w.catchUp(desired)
		w.ensure(ensure.Unchanged, desired)
		for _, verb := range w.verbs() {
			assert.Equal(w, "get", verb, "a cache that strips managedFields may cost a read, and no more")
		}
		w.assertAtRest(desired)
		w.restart()
	}
}

// everyRowTest is the name under which forEachRow runs all rows in both ways.
const everyRowTest = "TestSlowEveryRowOfApplyBehindBothCaches/"

func TestSlowEveryRowOfApplyBehindBothCaches(t *testing.T) {
	controlplane.SkipUnlessSlow(t)
	runAgain(t, []func(*testing.T){
		TestADerivedDefaultIsWorkedOutAgainWhenItsSourceChanges,
		TestADerivedFieldThatAnotherManagerHasSetStays,
		TestAnImmutableFieldThatAnotherManagerHasAppliedTooCanLeaveDesired,
		TestStalePolicyTypesAreRepairedThoughDesiredHasNotChanged,
		TestWhatTheLastReleaseAppliedIsAtRest,
		TestADefaultThatIsInTheWayIsRemoved,
		TestAnEditThatBringsFieldsOfItsOwnIsUndone,
		TestAFieldThatCannotChangeIsImmutableInWhateverWords,
	})
}

// forEachRow runs each row with typed objects and a whole cache. It runs those named in alsoStripped or, under everyRowTest, all
// of them again with Unstructured objects and a cache that strips managedFields.
func forEachRow[Row any](t *testing.T, rows map[string]Row, test func(w *applyWorld, row Row, typed bool), alsoStripped ...string) {
	t.Parallel()
	require.Subset(t, slices.Collect(maps.Keys(rows)), alsoStripped)
	for name, row := range rows {
		t.Run(name, func(t *testing.T) { test(newApplyWorld(t), row, true) })
		if slices.Contains(alsoStripped, name) || strings.HasPrefix(t.Name(), everyRowTest) {
			t.Run(name+", stripped", func(t *testing.T) {
				w := newApplyWorld(t)
				w.stripManagedFields()
				test(w, row, false)
			})
		}
	}
}
