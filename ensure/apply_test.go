package ensure_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/clientset"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

const appliedPrefix = "applied.rbackit/"

func TestEveryKindIsAppliedChangedAtRestAndPruned(t *testing.T) {
	everyKind := func(kind string, typed bool) bool { return typed || isSample(kind, typed) }
	forEachAppliedKind(t, everyKind, func(w *applyWorld, desired client.Object) {
		sync := func(operation ensure.Operation, members ...client.Object) ensure.Result {
			w.Helper()
			set := w.rbac.With(ensure.Manages(desired), ensure.WithoutFinalizer(), ensure.Disposable()).For(w.parent)
			for _, member := range members {
				set.Add(member)
			}
			results := w.sync(set)
			require.Equal(w, []ensure.Operation{operation}, operations(results))
			return results[0]
		}
		given := clone(desired)
		created := sync(ensure.Created, desired)
		assert.IsType(w, desired, created.Object())
		assert.Subset(w, changes(created), []string{"+label tier", "+claim"})
		assert.Equal(w, []string{"patch"}, w.verbs())
		assert.Equal(w, given, desired)

		for range 2 {
			w.catchUp(desired)
			sync(ensure.Unchanged, desired)
			assert.Empty(w, w.log.Take())
			w.restart()
		}

		changed := labelled(desired, strs{"other": "1"})
		assert.Equal(w, []string{"+label other", "-label tier"}, changes(sync(ensure.Patched, changed)))
		assert.Equal(w, []string{"patch"}, w.verbs())
		assert.Empty(w, keysWith(w.live(desired).GetAnnotations(), "record.rbackit"), "an applied object needs no record")

		w.catchUp(desired)
		sync(ensure.Deleted)
		assert.Equal(w, []string{"delete"}, w.writes())
	})
}

func TestAFieldThatLeavesDesiredIsRemoved(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	w.ensure(ensure.Created, desired)
	less := with(desired, func(d *appsv1.Deployment) {
		pod := &d.Spec.Template.Spec
		pod.ServiceAccountName, pod.NodeSelector, pod.InitContainers = "", nil, nil
		pod.Containers = pod.Containers[:1]
		pod.Containers[0].Env, pod.Containers[0].ReadinessProbe = pod.Containers[0].Env[:1], nil
		pod.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "x"}}
	})
	assert.Equal(t, []string{"~spec template"}, changes(w.ensure(ensure.Patched, less)))

	fresh := create(w.world, with(less, func(d *appsv1.Deployment) { d.Name = "fresh" }))
	assert.Equal(t, fresh.Spec, stored(w.world, desired).Spec)
	w.assertAtRest(less)

	job := sample[*batchv1.CronJob](w)
	w.ensure(ensure.Created, job)
	job.Spec.JobTemplate.Spec.Template.Spec.ServiceAccountName = ""
	w.ensure(ensure.Patched, job)
	assert.Empty(t, stored(w.world, job).Spec.JobTemplate.Spec.Template.Spec.ServiceAccountName)
}

func (w *applyWorld) scale(d *appsv1.Deployment, replicas int32) {
	w.Helper()
	scale := &autoscalingv1.Scale{ObjectMeta: named(d.Namespace, d.Name), Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
	require.NoError(w, server.admin.SubResource("scale").Update(w.ctx, clone(d), client.WithSubResourceBody(scale)))
	w.catchUp(d)
}

func (w *applyWorld) updateStatus(d *appsv1.Deployment) {
	w.Helper()
	live := stored(w.world, d)
	live.Status.Replicas++
	require.NoError(w, server.admin.Status().Update(w.ctx, live))
}

// forEachCache runs test with a cache that has managedFields, and with one that strips them.
func forEachCache(t *testing.T, test func(w *applyWorld, stripped bool)) {
	t.Parallel()
	for name, stripped := range map[string]bool{"whole": false, "stripped": true} {
		t.Run(name, func(t *testing.T) {
			w := newApplyWorld(t)
			if stripped {
				w.stripManagedFields()
			}
			test(w, stripped)
		})
	}
}

func TestWhatOthersAddToAnAppliedObjectStays(t *testing.T) {
	forEachCache(t, func(w *applyWorld, stripped bool) {
		desired := with(w.deployment(), func(d *appsv1.Deployment) { d.Spec.Replicas = nil })
		w.ensure(ensure.Created, desired)
		w.scale(desired, 7)
		edit(w.world, desired, func(d *appsv1.Deployment) {
			d.Finalizers = []string{"example.com/hold"}
			d.Spec.Template.Annotations = strs{"kubectl.kubernetes.io/restartedAt": "now"}
			d.Spec.Template.Spec.Containers = slices.Insert(d.Spec.Template.Spec.Containers, 1, corev1.Container{Name: "sidecar", Image: "mesh"})
		})
		w.catchUp(desired)
		if stripped { // only the server can tell whose the changes were
			w.ensure(ensure.Unchanged, desired)
			assert.Equal(w, []string{"get"}, w.verbs())
		}
		for range 3 {
			w.assertAtRest(desired)
			w.updateStatus(desired)
		}

		before := stored(w.world, desired)
		w.ensure(ensure.Patched, withImage(desired, "app:2"))
		after := stored(w.world, desired)
		assert.Equal(w, withImage(before, "app:2").Spec, after.Spec)
		assert.Equal(w, before.Finalizers, after.Finalizers)
	})
}

func TestAChangeToAnAppliedFieldIsUndone(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		desired := w.deployment()
		want := w.ensure(ensure.Created, desired).Object().(*appsv1.Deployment)
		for name, change := range map[string]func(*appsv1.Deployment){
			"image": func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "other" },
			"order": func(d *appsv1.Deployment) { slices.Reverse(d.Spec.Template.Spec.InitContainers) },
			"TCP port": func(d *appsv1.Deployment) {
				c := &d.Spec.Template.Spec.Containers[0]
				c.Ports = slices.Delete(c.Ports, 1, 2)
			},
			"selector":  func(d *appsv1.Deployment) { d.Spec.Template.Spec.NodeSelector["more"] = "1" },
			"replicas":  func(d *appsv1.Deployment) { d.Spec.Replicas = ptr.To[int32](9) },
			"label":     func(d *appsv1.Deployment) { delete(d.Labels, "tier") },
			"claim":     func(d *appsv1.Deployment) { d.Labels = usersKeys(d.Labels) },
			"reference": func(d *appsv1.Deployment) { d.OwnerReferences = nil },
			"hash":      func(d *appsv1.Deployment) { delete(d.Annotations, keysWith(d.Annotations, appliedPrefix)[0]) },
		} {
			edit(w.world, desired, change)
			w.catchUp(desired)
			w.ensure(ensure.Patched, desired)
			now := stored(w.world, desired)
			assert.Equal(w, want.Spec, now.Spec, name)
			assert.Equal(w, []strs{want.Labels, want.Annotations}, []strs{now.Labels, now.Annotations}, name)
			assert.Equal(w, want.OwnerReferences, now.OwnerReferences, name)
			w.assertAtRest(desired)
		}
	})
}

func TestReplicasThatLeaveDesiredKeepTheirValue(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		desired := w.deployment()
		w.ensure(ensure.Created, desired)
		w.catchUp(desired)
		desired.Spec.Replicas = nil
		assert.Equal(w, []string{"~metadata"}, changes(w.ensure(ensure.Patched, desired, ensure.DryRun())))
		assert.Empty(w, w.writes())
		assert.Equal(w, []string{"~metadata"}, changes(w.ensure(ensure.Patched, desired)))
		w.ensure(ensure.Patched, withImage(desired, "app:2"))
		assert.EqualValues(w, 2, *stored(w.world, desired).Spec.Replicas)
	})
}

func TestDesiredsFinalizersAndReferencesAreSetOnCreationAndThenLeftAlone(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		other := w.owner(w.ns, "other")
		desired := with(w.deployment(), func(d *appsv1.Deployment) {
			d.Finalizers = []string{"example.com/a", "example.com/b"}
			d.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: other.Name, UID: other.UID}}
		})
		w.ensure(ensure.Created, desired)
		edit(w.world, desired, func(d *appsv1.Deployment) { d.Finalizers = d.Finalizers[:1] })
		w.catchUp(desired)
		for _, next := range []*appsv1.Deployment{withImage(desired, "app:2"), w.deployment()} {
			now := w.ensure(ensure.Patched, next).Object()
			assert.Equal(w, []string{"example.com/a"}, now.GetFinalizers())
			assert.Len(w, now.GetOwnerReferences(), 2)
			w.catchUp(desired)
		}
	})
}

func TestAStatusUpdateCostsNoRequestForAKindWithoutAGeneration(t *testing.T) {
	w := newApplyWorld(t)
	desired := sample[*corev1.Service](w)
	w.ensure(ensure.Created, desired)
	live := stored(w.world, desired)
	live.Status.Conditions = []metav1.Condition{{Type: "A", Status: "True", Reason: "B", LastTransitionTime: metav1.Now()}}
	require.NoError(t, server.admin.Status().Update(w.ctx, live))
	w.assertAtRest(desired)
}

func TestAGenerationThatNeverMovesHidesNoDrift(t *testing.T) {
	w := newApplyWorld(t)
	desired := sample[*corev1.Service](w)
	create(w.world, with(controlledBy(desired, w.parent), func(s *corev1.Service) { s.Generation = 1 }))
	w.catchUp(desired)
	w.ensure(ensure.Patched, desired)
	w.patchAs("stranger", desired, `{"spec":{"selector":{"app":"other"}}}`)
	require.EqualValues(t, 1, w.live(desired).GetGeneration())
	w.ensure(ensure.Patched, desired)
}

func TestAGenerationThatCoversNoSpecHidesNoDriftBehindAStrippedCache(t *testing.T) {
	w := newApplyWorld(t)
	w.stripManagedFields()
	desired := &schedulingv1.PriorityClass{ObjectMeta: named("", w.ns), Description: "ours"}
	w.ensure(ensure.Created, desired)
	w.patchAs("stranger", desired, `{"description":"theirs"}`)
	assert.Equal(t, []string{"~description"}, changes(w.ensure(ensure.Patched, desired)))
}

func TestWhatAWebhookMakesOfAnApplyIsAccepted(t *testing.T) {
	forEachCache(t, func(w *applyWorld, _ bool) {
		webhook.Install(w, server.admin, w.ns, func(r webhook.Request) error {
			if d, ok := r.Object.(*appsv1.Deployment); ok {
				pod := &d.Spec.Template.Spec
				d.Labels["tier"] = "policed"
				pod.Containers[0].Image = "mirror/" + strings.TrimPrefix(pod.Containers[0].Image, "mirror/")
				pod.InitContainers = []corev1.Container{{Name: "injected", Image: "mesh"}}
				pod.NodeSelector = strs{"pool": "tenants"}
			}
			return nil
		})
		desired := w.deployment()
		w.ensure(ensure.Created, desired)
		w.updateStatus(desired)
		w.assertAtRest(desired)

		w.restart() // the lists are not as they were sent, which only an apply can show to be admission's doing
		w.ensure(ensure.Unchanged, desired)
		assert.Equal(w, []string{"patch"}, w.writes())
		w.updateStatus(desired)
		w.assertAtRest(desired)

		w.scale(desired, 9)
		w.ensure(ensure.Patched, desired)
		assert.Equal(w, "mirror/app:2", w.ensure(ensure.Patched, withImage(desired, "app:2")).Object().(*appsv1.Deployment).Spec.Template.Spec.Containers[0].Image)
	})
}

func TestAnAppliedObjectWhoseClaimAdmissionStripsIsDeletedAgain(t *testing.T) {
	w := newApplyWorld(t)
	remove := webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if r.Object != nil {
			r.Object.SetLabels(usersKeys(r.Object.GetLabels()))
		}
		return nil
	})
	desired := w.deployment()
	w.expectError(ensure.ErrContested)(w.rbac.Ensure(w.ctx, desired, ensure.OwnedBy(w.parent)))
	assert.Equal(t, []string{"patch", "delete"}, w.writes())
	w.expectError(ensure.ErrContested)(w.rbac.Ensure(w.ctx, desired, ensure.OwnedBy(w.parent)))
	assert.Empty(t, w.writes())
	remove()
	w.ensure(ensure.Created, desired)
}

func TestAnApplyThatCannotPutItsClaimOnAnExistingObjectIsNotRepeated(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	w.catchUp(create(w.world, desired))
	remove := webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if r.Object != nil {
			r.Object.SetLabels(usersKeys(r.Object.GetLabels()))
		}
		return nil
	})
	adopt := func() (ensure.Result, error) {
		return w.rbac.Ensure(w.ctx, withImage(desired, "app:2"), ensure.OwnedBy(w.parent), ensure.WhenForeign(ensure.Adopt))
	}
	w.expectError(ensure.ErrContested)(adopt())
	w.catchUp(desired)
	w.expectError(ensure.ErrContested)(adopt())
	sent := w.log.Take()
	assert.Empty(t, sent.Writes())
	assert.Contains(t, sent.String(), "patch deployments "+w.ns+"/"+desired.Name+" (dry run)")
	remove()
	w.expect(ensure.Patched)(adopt())
}

func TestAnApplyThatKeepsBeingUndoneBacksOffAndNamesTheField(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	w.ensure(ensure.Created, desired)
	var err error
	w.eventually("it backs off", func() bool {
		w.patchAs("autoscaler", desired, `{"spec":{"replicas":9}}`)
		_, err = w.rbac.Ensure(w.ctx, desired, ensure.OwnedBy(w.parent))
		return err != nil
	})
	assert.ErrorIs(t, err, ensure.ErrContested)
	assert.ErrorContains(t, err, "field spec.replicas, probably the field manager autoscaler")
	w.ensure(ensure.Patched, withImage(desired, "app:2"))
}

func TestADryRunOfAnApplyStoresAndRemembersNothing(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	for _, next := range []*appsv1.Deployment{desired, labelled(withImage(desired, "app:2"), nil)} {
		dry, err := w.rbac.Ensure(w.ctx, next, ensure.OwnedBy(w.parent), ensure.DryRun())
		require.NoError(t, err)
		assert.True(t, dry.Changed())
		assert.Empty(t, w.writes())
		assert.Equal(t, changes(dry), changes(w.ensure(dry.Operation, next)))
		w.assertAtRest(next, ensure.DryRun())
	}
}

func TestAnApplyNeverTakesAStrangersObjectNorRevivesADeletedOne(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	var cached *appsv1.Deployment
	stale := intercept(w.uncached(), interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			if cached == nil {
				return c.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: "absent"}, obj)
			}
			cached.DeepCopyInto(obj.(*appsv1.Deployment))
			return nil
		},
	})
	image := "app:2"
	call := func(opts ...ensure.Option) (ensure.Result, error) {
		return w.ensurer(stale, manager, ensure.OwnedBy(w.parent)).Ensure(w.ctx, withImage(desired, image), opts...)
	}

	strangers := create(w.world, desired)
	w.expectError(ensure.ErrNotOwned)(call())
	assert.Equal(t, strangers, stored(w.world, desired))
	w.delete(desired)

	cached = w.expect(ensure.Created)(call()).Object().(*appsv1.Deployment)
	image = "app:3" // so that there is something to apply
	w.delete(desired)
	w.expect(ensure.Skipped)(call(ensure.UpdateOnly()))
	assert.False(t, w.exists(desired))

	strangers = create(w.world, desired)
	w.expectError(ensure.ErrNotOwned)(call())
	assert.Equal(t, strangers, stored(w.world, desired))
}

func TestACallWithoutAnOwnerAppliesOnlyWhatNoOwnerHolds(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, desired))
	w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, desired))
	w.expectError(ensure.ErrNotOwned)(w.rbac.Ensure(w.ctx, desired, ensure.OwnedBy(w.parent)))
	adopted := w.ensure(ensure.Patched, desired, ensure.WhenForeign(ensure.Adopt)).Object()
	assert.Len(t, keysWith(adopted.GetAnnotations(), appliedPrefix), 1)
	w.log.Take()
	w.expectError(ensure.ErrNotOwned)(w.rbac.Ensure(w.ctx, withImage(desired, "app:2")))
	assert.Empty(t, w.writes())

	w.ensure(ensure.Created, service(w.ns, nil), mergeSelector(), ensure.Shared())
	w.expectError(ensure.ErrNotOwned)(w.rbac.Ensure(w.ctx, service(w.ns, nil)))
}

func TestAnObjectThatTheServerRefusesIsLeftAsItWas(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	w.ensure(ensure.Created, desired)
	before := w.live(desired)
	loose := func(value string, path ...string) client.Object {
		u := place(t, appliedKinds(t)[0], w.ns, false).(*unstructured.Unstructured)
		require.NoError(t, unstructured.SetNestedField(u.Object, value, path...))
		return u
	}
	for _, refused := range []struct {
		desired client.Object
		class   error
		words   string
	}{
		{withOtherSelector(desired), ensure.ErrImmutable, "spec.selector.*ensure.Recreate"},
		{with(desired, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Env[1].Name = "A" }), ensure.ErrInvalid, "duplicate entries.*correct"},
		{withImage(desired, ""), ensure.ErrInvalid, "image.*correct"},
		{labelled(desired, strs{"bad key": ""}), ensure.ErrInvalid, "bad key"},
		{loose("1", "spec", "replicaz"), ensure.ErrInvalid, "replicaz.*correct"},
		{loose("many", "spec", "replicas"), ensure.ErrInvalid, "replicas.*correct"},
		{loose("x", "spec", "template"), ensure.ErrInvalid, "template.*correct"},
		{loose("lots", "spec", "template", "spec", "overhead", "cpu"), ensure.ErrInvalid, "quantities.*correct"},
	} {
		w.log.Take()
		err := w.errorFrom(refused.class)(w.rbac.Ensure(w.ctx, refused.desired, ensure.OwnedBy(w.parent)))
		assert.Regexp(t, fmt.Sprintf("^Deployment %s/%s: .*%s", w.ns, desired.Name, refused.words), err.Error())
		assert.LessOrEqual(t, len(w.writes()), 1, "it is not tried again")
		assert.Equal(t, before, w.live(desired))
	}
	w.assertAtRest(desired)

	absent := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "absent.example.com/v1", "kind": "Thing", "metadata": map[string]any{"name": "x"}}}
	w.expectError(ensure.ErrMissing)(w.rbac.Ensure(w.ctx, absent))
	w.expectError(ensure.ErrMissing)(w.rbac.Ensure(w.ctx, with(desired, func(d *appsv1.Deployment) { d.Namespace = "absent" })))
}

func TestServerSideApplyAppliesOnlyWhereItCan(t *testing.T) {
	w := newApplyWorld(t)
	desired, apply, owned := w.deployment(), ensure.ServerSideApply("manager"), ensure.OwnedBy(w.parent)
	for reason, err := range map[string]error{
		"lists that an apply would replace": errorOf(w.rbac.Ensure(w.ctx, binding(w.ns, "x", "view"), apply)),
		"applies only to ensuring a whole":  errorOf(w.rbac.EnsureMetadata(w.ctx, desired, apply)),
		"ServerSideApply applies only":      errorOf(w.rbac.EnsureAbsent(w.ctx, desired, apply)),
		"excludes ensure.Shared":            errorOf(w.rbac.Ensure(w.ctx, desired, owned, ensure.Shared())),
		"and Contribute":                    errorOf(w.rbac.With(ensure.WhenForeign(ensure.Contribute)).Ensure(w.ctx, desired, owned)),
		"empty name":                        errorOf(w.rbac.Ensure(w.ctx, desired, ensure.ServerSideApply(""))),
		"all that a Namespace holds":        errorOf(w.rbac.Ensure(w.ctx, sample[*corev1.Namespace](w), ensure.Recreate())),
		"a PersistentVolumeClaim holds":     errorOf(w.rbac.Ensure(w.ctx, sample[*corev1.PersistentVolumeClaim](w), ensure.Recreate())),
		"without InitialData or Retain":     errorOf(w.rbac.Ensure(w.ctx, desired, owned, ensure.Retain(), ensure.Recreate())),
		"is rbackit's own":                  errorOf(w.rbac.Ensure(w.ctx, desired, ensure.WithoutAnnotations(appliedPrefix+"x"))),
		"twice":                             errorOf(w.rbac.With(ensure.Manages(desired), ensure.Recreate()).For(w.parent).Add(desired).Add(desired, ensure.Recreate()).Sync(w.ctx)),
	} {
		assert.ErrorIs(t, err, ensure.ErrInvalid, reason)
		assert.ErrorContains(t, err, reason)
	}
	assert.Empty(t, w.writes())

	w.ensure(ensure.Created, binding(w.ns, "x", "view"))
	w.ensure(ensure.Created, service(w.ns, nil), mergeSelector(), apply, ensure.Shared())
	assert.Equal(t, []string{"create", "create"}, w.writes())
}

func TestAnOperatorAppliesThroughAClientsetWithTheVerbsOfEnsure(t *testing.T) {
	w := newApplyWorld(t)
	config := w.log.Wrap(w.operator(ruleIn("apps", "get,create,patch", "deployments")))
	c := clientset.Client(kubernetes.NewForConfigOrDie(config), clientset.Dynamic(dynamic.NewForConfigOrDie(config), server.admin.RESTMapper()))
	rbac, desired := newUnbounded(c, manager), w.deployment()
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired))
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, desired))
	desired.Spec.Replicas = nil
	w.expect(ensure.Patched)(rbac.Ensure(w.ctx, withImage(desired, "app:2")))
	assert.Len(t, w.writes(), 3)
	assert.EqualValues(t, 2, *stored(w.world, desired).Spec.Replicas)
}

// With another hash, an upgrade of rbackit or of the API's Go types would write to every applied object.
func TestTheHashOfABodyIsStable(t *testing.T) {
	w, owner := &world{T: t, ctx: t.Context()}, configMap("team-a", "nightly", nil)
	desired := &appsv1.Deployment{ObjectMeta: named("team-a", "backup"), Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{
		Spec: corev1.PodSpec{ServiceAccountName: "backup", Containers: []corev1.Container{{Name: "main"}}},
	}}}
	rbac := newUnbounded(fake.NewClientBuilder().Build(), "backup-operator", ensure.OwnedBy(owner))
	annotations := w.expect(ensure.Created)(rbac.Ensure(w.ctx, labelled(desired, strs{"app": "backup"}))).Object().GetAnnotations()

	hash := func(parts ...string) string {
		return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\x00")+"\x00")))
	}
	body := `{"metadata":{"labels":{"app":"backup"}},"spec":{"strategy":{},"template":{"metadata":{},` +
		`"spec":{"containers":[{"name":"main","resources":{}}],"serviceAccount":"backup","serviceAccountName":"backup"}}}}`
	assert.Equal(t, "1:"+hash("apps/v1", body), annotations[appliedPrefix+hash("backup-operator", "", "ConfigMap", "team-a", "nightly")])
}

func TestServerSideApplyWorksOnTheFakeClient(t *testing.T) {
	t.Parallel()
	for _, u := range appliedKinds(t) {
		for _, builder := range []*fake.ClientBuilder{fake.NewClientBuilder(), fake.NewClientBuilder().WithReturnManagedFields()} {
			t.Run(u.GetKind(), func(t *testing.T) {
				owner, desired := configMap("ns", "owner", nil), place(t, u, "ns", true)
				if u.GetKind() == "NetworkPolicy" { // the fake gives it a status, which its own schema refuses
					builder.WithTypeConverters(managedfields.NewDeducedTypeConverter())
				}
				c := ensuretest.Record(builder.WithScheme(schemeWithGadgets()).WithObjects(owner).Build())
				w := &world{T: t, ctx: t.Context()}
				rbac := newUnbounded(c, manager, ensure.Manages(desired), ownedBy(owner), ensure.Disposable())
				w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired, ensure.DryRun()))
				held := with(desired, func(obj client.Object) { obj.SetName("held") })
				w.expect(ensure.Created)(rbac.Ensure(w.ctx, with(held, func(obj client.Object) { obj.SetFinalizers([]string{"a/b"}) })))
				assert.NotEmpty(t, w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(held, nil))).Object().GetFinalizers())
				for range 2 { // versions start again after a delete
					ensuretest.AssertIdempotent(t, c, func() error { return errorOf(rbac.For(owner).Add(desired).Sync(w.ctx)) })
					changed := labelled(desired, strs{"other": "1"})
					w.expect(ensure.Patched)(rbac.Ensure(w.ctx, changed, ensure.DryRun()))
					now := w.expect(ensure.Patched)(rbac.Ensure(w.ctx, changed)).Object()
					assert.Equal(t, strs{"other": "1"}, usersKeys(now.GetLabels()))

					now.GetLabels()["other"] = "2"
					require.NoError(t, c.Update(w.ctx, now))
					assert.Equal(t, "1", w.expect(ensure.Patched)(rbac.Ensure(w.ctx, changed)).Object().GetLabels()["other"])
					restarted := newUnbounded(c, manager, ownedBy(owner), ensure.Disposable())
					w.expect(ensure.Unchanged)(restarted.Ensure(w.ctx, changed))
					assert.Equal(t, []ensure.Operation{ensure.Deleted}, operations(w.sync(rbac.For(owner))))
				}
			})
		}
	}
}
