package ensure_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

func TestOtherKindsAreAppliedWithNoOption(t *testing.T) {
	forEachAppliedKind(t, isSample, func(w *applyWorld, desired client.Object) {
		w.rbac = w.ensurer(w.client, manager, ensure.Manages(desired), ensure.Disposable(), ensure.WithoutFinalizer())
		w.ensure(ensure.Created, desired)
		assert.Equal(w, []string{"patch"}, w.writes())
		assert.True(w, slices.ContainsFunc(w.live(desired).GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply
		}))
		w.assertAtRest(desired)

		w.sync(w.rbac.For(w.parent).Add(labelled(desired, nil)))
		assert.NotContains(w, w.live(desired).GetLabels(), "tier")
	})
}

// typedWidget is a custom resource in the style of Cluster API, where another controller fills in the endpoint.
type typedWidget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              typedWidgetSpec `json:"spec,omitempty"`
}

type typedWidgetSpec struct {
	Size     int             `json:"size"`
	Endpoint widgetEndpoint  `json:"endpoint,omitempty"`
	Required widgetEndpoint  `json:"required"`
	Optional *widgetEndpoint `json:"optional,omitempty"`
	Members  []widgetMember  `json:"members,omitempty"`
}

type widgetMember struct {
	Name     string         `json:"name"`
	Endpoint widgetEndpoint `json:"endpoint,omitempty"`
}

type widgetEndpoint struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

type typedWidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []typedWidget `json:"items"`
}

func (t *typedWidget) DeepCopyObject() runtime.Object     { return copyThroughJSON(t) }
func (l *typedWidgetList) DeepCopyObject() runtime.Object { return copyThroughJSON(l) }

func copyThroughJSON[T any](original *T) *T {
	copied := new(T)
	text, _ := json.Marshal(original) // these types have nothing that could fail
	_ = json.Unmarshal(text, copied)
	return copied
}

// useTypedWidgets defines the kind of typedWidget, and gives w a client and a cache that know it.
func (w *applyWorld) useTypedWidgets(stripped bool) *customKind {
	const endpoint = "{type: object, required: [host, port], properties: {host: {type: string}, port: {type: integer}}}"
	kind := w.defineKind(w.crdVersion("v1", `{type: object, required: [endpoint], properties: {
		size: {type: integer}, endpoint: `+endpoint+`, required: `+endpoint+`, optional: `+endpoint+`,
		members: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
			items: {type: object, required: [name], properties: {name: {type: string}, endpoint: `+endpoint+`}}}}}`))
	scheme, version := schemeWithGadgets(), kind.gvk("v1").GroupVersion()
	scheme.AddKnownTypeWithName(version.WithKind("Widget"), &typedWidget{})
	scheme.AddKnownTypeWithName(version.WithKind("WidgetList"), &typedWidgetList{})
	metav1.AddToGroupVersion(scheme, version)
	options := cache.Options{Scheme: scheme, Mapper: server.admin.RESTMapper(), DefaultNamespaces: map[string]cache.Config{w.ns: {}}}
	if stripped {
		options.DefaultTransform = cache.TransformStripManagedFields()
	}
	w.cache = w.startCache(options)
	var err error
	w.client, err = client.NewWithWatch(w.log.Wrap(server.Config()), client.Options{Scheme: scheme, Mapper: options.Mapper, Cache: &client.CacheOptions{Reader: w.cache}})
	require.NoError(w, err)
	w.restart()
	return kind
}

func TestAStructThatATypedResourceLeavesUnsetIsAnothersToFillIn(t *testing.T) {
	t.Parallel()
	for name, stripped := range map[string]bool{"whole": false, "stripped": true} {
		t.Run(name, func(t *testing.T) {
			w := newApplyWorld(t)
			kind := w.useTypedWidgets(stripped)
			const blank, filled = "{host: '', port: 0}", "{host: lb, port: 443}"
			assertSpec := func(want, why string) {
				t.Helper()
				u := kind.widget("v1", want)
				assert.Equal(t, u.Object["spec"], w.storedSpec(u), why)
			}
			desired := &typedWidget{ObjectMeta: named(w.ns, "x"), Spec: typedWidgetSpec{Optional: &widgetEndpoint{}, Members: []widgetMember{{Name: "a"}}}}
			w.ensure(ensure.Created, desired) // the schema requires the struct and its fields

			theirs := "endpoint: " + filled + ", members: [{name: a, endpoint: " + filled + "}]"
			w.kubectlPatch(desired, "{spec: {"+theirs+"}}")
			w.assertAtRestAcrossRestart(desired)
			desired.Labels = strs{"next": "1"}
			assert.Equal(t, []string{"patch"}, w.ensureAfterDryRun(ensure.Patched, desired).Writes().Verbs())
			want := "{size: 0, required: " + blank + ", optional: " + blank + ", " + theirs + "}"
			assertSpec(want, "after a change of something else")
			w.assertAtRestAcrossRestart(desired)

			w.kubectlPatch(desired, "{spec: {size: 7, required: "+filled+", optional: "+filled+"}}")
			w.ensureAfterDryRun(ensure.Patched, desired)
			assertSpec(want, "a zero that the type cannot omit, or that a pointer leads to, is put back")

			desired.Spec.Endpoint.Host = "ours"
			w.ensureAfterDryRun(ensure.Patched, desired)
			assert.Equal(t, map[string]any{"host": "ours", "port": int64(0)}, w.storedSpec(desired)["endpoint"], "once it is set")
		})
	}
}

func TestAZeroInAnUnstructuredObjectIsPutBack(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.fromYAML(manifestYAML("applied.example.com/v1", "Gadget", "free: {endpoint: {host: ''}}"), false)
	w.ensure(ensure.Created, desired)
	w.kubectlPatch(desired, "{spec: {free: {endpoint: {host: lb}}}}")
	w.ensure(ensure.Patched, desired)
	w.assertAsIfCreated(desired)
}

func TestAVolumeClaimThatAnotherManagerHasGrownIsAtRest(t *testing.T) {
	forEachCache(t, func(w *applyWorld, stripped bool) {
		class := create(w.world, &storagev1.StorageClass{ObjectMeta: named("", w.ns), Provisioner: "example.com/disk", AllowVolumeExpansion: ptr.To(true)})
		sized := func(size string) client.Object {
			spec := "storageClassName: " + class.Name + ", accessModes: [ReadWriteOnce], resources: {requests: {storage: " + size + "}}"
			return w.fromYAML(manifestYAML("v1", "PersistentVolumeClaim", spec), !stripped)
		}
		desired := sized("10Gi")
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: named(w.ns, desired.GetName())}
		storedSize := func() string { return stored(w.world, claim).Spec.Resources.Requests.Storage().String() }
		w.ensure(ensure.Created, desired)
		bound := stored(w.world, claim)
		bound.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: corev1.ResourceList{"storage": resource.MustParse("10Gi")}}
		require.NoError(w, server.admin.Status().Update(w.ctx, bound))
		bound.Spec.Resources.Requests["storage"] = resource.MustParse("11Gi")
		w.eventually("admission knows the class", func() bool { return server.admin.Update(w.ctx, clone(bound), client.FieldOwner("resizer")) == nil })
		w.assertAtRestAcrossRestart(desired)

		// A newer server would take 10500Mi, as a way back from an expansion that has failed.
		for _, next := range []client.Object{labelled(desired, strs{"next": "1"}), sized("10500Mi")} {
			assert.Equal(w, []string{"patch"}, w.ensureAfterDryRun(ensure.Patched, next).Writes().Verbs())
			assert.Equal(w, "11Gi", storedSize())
			w.assertAtRestAcrossRestart(next)
		}

		w.ensureAfterDryRun(ensure.Patched, sized("12Gi"))
		assert.Equal(w, "12Gi", storedSize())
		w.catchUp(desired)
		assert.Error(w, errorOf(w.rbac.Ensure(w.ctx, sized("9Gi"), ownedBy(w.parent))), "desired itself shrinks")
		assert.Equal(w, "12Gi", storedSize())
	})
}

func TestAnObjectThatIsOnlyMetadataIsNotApplied(t *testing.T) {
	w := newApplyWorld(t)
	policy := sample[*networkingv1.NetworkPolicy](w)
	w.restart(ensure.Manages(policy), ensure.WithoutFinalizer())
	w.sync(w.rbac.For(w.parent).Add(policy))
	w.catchUp(policy)
	before := w.live(policy)
	partial := &metav1.PartialObjectMetadata{ObjectMeta: named(w.ns, policy.Name)}
	partial.SetGroupVersionKind(before.GroupVersionKind())

	absent := with(partial, func(p *metav1.PartialObjectMetadata) { p.Name = "absent" })
	for name, err := range map[string]error{
		"in a Set":      errorOf(w.rbac.For(w.parent).Add(partial).Sync(w.ctx)),
		"in a call":     errorOf(w.rbac.Ensure(w.ctx, partial, ownedBy(w.parent))),
		"to be created": errorOf(w.rbac.Ensure(w.ctx, absent)),
	} {
		assert.ErrorIs(t, err, ensure.ErrInvalid, name)
		assert.ErrorContains(t, err, "MetadataOnly", name)
	}
	assert.Empty(t, w.writes())
	w.sync(w.rbac.For(w.parent).Keep(partial))
	require.Equal(t, before, w.live(policy))

	guest := w.owner(w.ns, "guest")
	w.sync(w.rbac.For(guest).Add(labelled(partial, strs{"guest": "1"}), ensure.MetadataOnly()))
	w.expect(ensure.Patched)(w.rbac.EnsureMetadata(w.ctx, labelled(partial, strs{"call": "1"})))
	assert.Equal(t, strs{"tier": "web", "guest": "1", "call": "1"}, usersKeys(w.live(policy).GetLabels()))
	assert.Equal(t, before.Object["spec"], w.storedSpec(policy))
}

func TestASetRefusesAJobThatItWouldRunAgainAfterItsTimeToLive(t *testing.T) {
	w := newApplyWorld(t)
	w.restart(ensure.Manages(&batchv1.Job{}, &batchv1.CronJob{}), ensure.WithoutFinalizer())
	job := w.fromYAML(jobYAML("ttlSecondsAfterFinished: 60"), true)
	merge := ensure.MergeWith(func(_, _ *batchv1.Job) error { return nil })
	for name, set := range map[string]*ensure.Set{
		"typed":        w.rbac.For(w.parent).Add(job),
		"Unstructured": w.rbac.For(w.parent).Add(w.fromYAML(jobYAML("ttlSecondsAfterFinished: 60"), false)),
		"of zero":      w.rbac.For(w.parent).Add(w.fromYAML(jobYAML("ttlSecondsAfterFinished: 0"), true)),
		"merged":       w.rbac.For(w.parent).Add(job, merge),
	} {
		err := errorOf(set.Sync(w.ctx))
		require.ErrorIs(t, err, ensure.ErrInvalid, name)
		assert.ErrorContains(t, err, "ttlSecondsAfterFinished", name)
	}
	assert.Empty(t, w.writes())

	w.ensure(ensure.Created, job)
	w.catchUp(job)
	assert.ErrorIs(t, errorOf(w.rbac.For(w.parent).Add(job).Sync(w.ctx)), ensure.ErrInvalid)
	require.True(t, w.exists(job), "a Job that is refused is not pruned")
	w.sync(w.rbac.For(w.parent).Add(labelled(job, strs{"next": "1"}), ensure.UpdateOnly()))
	assert.Contains(t, w.live(job).GetLabels(), "next")

	cronJob := with(sample[*batchv1.CronJob](w), func(c *batchv1.CronJob) { c.Spec.JobTemplate.Spec.TTLSecondsAfterFinished = ptr.To[int32](60) })
	w.sync(w.rbac.For(w.owner(w.ns, "other")).Add(cronJob))
}

func TestTextThatYAMLWouldAlterOrRefuseIsStoredAsItIs(t *testing.T) {
	forEachRow(t, map[string]string{
		"a next line, also after a backslash": "a\u0085b \u0085 \\\u0085 \\u0085",
		"DEL and the other C1 controls":       "\u007f\u0080\u0084\u0086\u009f",
		"a byte order mark, non-characters":   "\ufeff\ufffe\uffff",
		"their neighbours":                    "~\u00a0\u2028\u2029\ufffd\U0001F600\x01\t",
	}, func(w *applyWorld, text string, _ bool) {
		desired := w.fromYAML(deploymentYAML(mainYAML("app:1", "")), true).(*appsv1.Deployment)
		for _, operation := range []ensure.Operation{ensure.Created, ensure.Patched} {
			text += "."
			desired.Annotations = strs{"note": text}
			desired.Spec.Template.Spec.Containers[0].Args = []string{text}
			w.ensure(operation, desired, ensure.DryRun())
			w.ensure(operation, desired)
			live := stored(w.world, desired)
			assert.Equal(w, text, live.Annotations["note"])
			assert.Equal(w, []string{text}, live.Spec.Template.Spec.Containers[0].Args)
			w.assertAtRestAcrossRestart(desired)
		}
	})
}

func TestChangesTellARollFromAScale(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		assertChanges := func(desired client.Object, want ...string) {
			w.Helper()
			w.catchUp(desired)
			assert.Equal(w, want, changes(w.ensure(ensure.Patched, desired, ensure.DryRun())), "in a dry run")
			assert.Equal(w, want, changes(w.ensure(ensure.Patched, desired)))
		}
		original := w.deployment()
		w.ensure(ensure.Created, original)
		desired := withImage(original, "app:2")
		assertChanges(desired, "~spec template")
		desired.Spec.Replicas = ptr.To[int32](5)
		assertChanges(desired, "~spec replicas")
		assertChanges(original, "~spec replicas", "~spec template")

		class := &schedulingv1.PriorityClass{ObjectMeta: named("", w.ns), Value: 1, Description: "old"}
		w.ensure(ensure.Created, class)
		class.Description = "new"
		assertChanges(class, "~description")
	})
}
