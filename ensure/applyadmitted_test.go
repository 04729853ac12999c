package ensure_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

// onCreate has admission change each new object of the type T.
func onCreate[T client.Object](w *applyWorld, change func(T), groups ...string) (remove func()) {
	return webhook.Install(w, server.admin, w.ns, func(r webhook.Request) error {
		if obj, ok := r.Object.(T); ok && r.Operation == admissionv1.Create {
			change(obj)
		}
		return nil
	}, groups...)
}

func TestAnImmutableFieldThatAdmissionHasChangedStopsNoOtherChange(t *testing.T) {
	w := newApplyWorld(t)
	remove := onCreate(w, func(s *appsv1.StatefulSet) { s.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = ptr.To("fast") })
	set := func(replicas, size string) *appsv1.StatefulSet {
		claim := "{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: " + size + "}}}}"
		pod := mainYAML("app:1", "") + ", initContainers: [{name: backup, image: 'a:1'}, {name: migrate, image: 'a:1'}]"
		return w.fromYAML(workloadYAML("StatefulSet", "replicas: "+replicas+", volumeClaimTemplates: ["+claim+"]", pod), true).(*appsv1.StatefulSet)
	}
	w.ensure(ensure.Created, set("1", "1Gi"))
	desired := set("2", "1Gi")
	w.ensureAfterDryRun(ensure.Patched, desired, ensure.Recreate())
	w.assertAsIfCreated(desired)
	w.rbac = newUnbounded(w.uncached(), manager) // which reads JSON, and gets its replies in protobuf
	assert.Equal(t, []string{"~spec replicas"}, changes(w.ensure(ensure.Patched, set("3", "1Gi"), ensure.Uncached(desired))))
	w.restart()
	w.catchUp(desired)
	w.ensure(ensure.Patched, desired)
	w.assertRefused(ensure.ErrImmutable, set("2", "2Gi"))

	want := w.storedSpec(desired)
	remove() // so only the body's hash tells that the difference is admission's
	for name, change := range map[string]func(*corev1.PodSpec){
		"an image": func(pod *corev1.PodSpec) { pod.Containers[0].Image = "theirs" },
		"an order": func(pod *corev1.PodSpec) { slices.Reverse(pod.InitContainers) },
	} {
		edit(w.world, desired, func(s *appsv1.StatefulSet) { change(&s.Spec.Template.Spec) })
		w.ensureAfterDryRun(ensure.Patched, desired, ensure.Recreate())
		assert.Equal(t, want, w.storedSpec(desired), name)
	}
}

func TestAJobOrAPodThatAdmissionHasChangedIsNotRunAgainForALabel(t *testing.T) {
	w := newApplyWorld(t)
	create(w.world, account(w.ns, "robot"))
	onCreate(w, func(j *batchv1.Job) { j.Spec.Template.Spec.Containers[0].Image = "mirror/app:1" }, batchv1.GroupName)
	onCreate(w, func(p *corev1.Pod) { slices.Reverse(p.Spec.Containers) })
	for _, manifest := range []string{jobYAML(""), podYAML("containers: [{name: a, image: 'a:1'}, {name: b, image: 'b:1'}]")} {
		desired := w.fromYAML(manifest, true)
		w.ensure(ensure.Created, desired)
		assert.Equal(t, []string{"+label a"}, changes(w.ensure(ensure.Patched, labelled(desired, strs{"a": "1"}), ensure.Recreate())))
	}
}

func TestACustomResourceThatAdmissionHasChangedIsNotRecreatedAfterARestart(t *testing.T) {
	w := newApplyWorld(t)
	k := w.defineKind(w.crdVersion("v1", `{type: object, properties: {size: {type: integer},
		zones: {type: array, maxItems: 9, items: {type: string, maxLength: 9}, x-kubernetes-validations: [{rule: self == oldSelf}]}}}`))
	onCreate(w, func(u *unstructured.Unstructured) { u.Object["spec"].(map[string]any)["zones"] = []any{"eu-a"} }, k.crd.Spec.Group)
	w.ensure(ensure.Created, k.widget("v1", "{size: 1, zones: [a]}"))
	w.restart()
	w.ensure(ensure.Unchanged, k.widget("v1", "{size: 1, zones: [a]}"), ensure.Recreate())
	assert.Equal(t, []string{"~spec size"}, changes(w.ensure(ensure.Patched, k.widget("v1", "{size: 2, zones: [a]}"), ensure.Recreate())))
}

func TestAPolicyAgainstFurtherObjectsKeepsNoDefaultFromBeingCleared(t *testing.T) {
	w := newApplyWorld(t)
	w.ensure(ensure.Created, w.fromYAML(deploymentYAML(mainYAML("app:1", "")), true))
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if r.Operation == admissionv1.Create {
			return errors.New("one is enough")
		}
		return nil
	})
	w.ensureAfterDryRun(ensure.Patched, w.fromYAML(workloadYAML("Deployment", "strategy: {type: Recreate}", mainYAML("app:1", "")), true))

	_, err := w.rbac.Ensure(w.ctx, w.fromYAML(deploymentYAML(mainYAML("", "")), true), ownedBy(w.parent), ensure.Recreate())
	require.ErrorIs(t, err, ensure.ErrInvalid)
	assert.Regexp(t, "image: Required.*could not be tried.*one is enough", err.Error())
}
