package ensure_test

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
	"github.com/rbackit/rbackit/ownership"
)

func mergeSpec() ensure.Option {
	return ensure.MergeWith(func(live, desired *appsv1.Deployment) error {
		live.Spec.Template = desired.Spec.Template
		return nil
	})
}

func TestMovingFromCreateToApplyChangesNoSpec(t *testing.T) {
	forEachAppliedKind(t, isSample, func(w *applyWorld, desired client.Object) {
		require.NoError(w, w.client.Create(w.ctx, labelled(desired, strs{"tier": "web", "dropped": "1"}), client.FieldOwner("manager")))
		before := w.live(desired)
		w.catchUp(desired)
		opts := []ensure.Option{ensure.ServerSideApply("manager"), ensure.WhenForeign(ensure.Adopt)}
		assert.NotContains(w, w.ensure(ensure.Patched, desired, opts...).String(), "~spec")
		assert.Equal(w, []string{"get", "patch", "patch"}, w.verbs())
		after := w.live(desired)
		assert.Equal(w, before.Object["spec"], after.Object["spec"])
		assert.NotContains(w, after.GetLabels(), "dropped")
		w.restart()
		w.assertAtRest(desired, opts...)
	})
}

// earlierRelease writes desired as an operator did before it applied.
type earlierRelease func(w *applyWorld, desired *appsv1.Deployment)

func earlierReleases() map[string]earlierRelease {
	return map[string]earlierRelease{
		"CreateOrUpdate": func(w *applyWorld, desired *appsv1.Deployment) {
			require.NoError(w, server.admin.Create(w.ctx, controlledBy(desired, w.parent), client.FieldOwner("manager")))
		},
		"an apply by hand": func(w *applyWorld, desired *appsv1.Deployment) {
			body := controlledBy(desired, w.parent)
			body.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
			text, err := client.Merge.Data(body)
			require.NoError(w, err)
			require.NoError(w, server.admin.Patch(w.ctx, body, client.RawPatch(types.ApplyPatchType, text), client.FieldOwner("manager")))
		},
		"MergeWith": func(w *applyWorld, desired *appsv1.Deployment) {
			w.sync(newUnbounded(w.uncached(), manager, ensure.Manages(desired), ensure.InNamespaces(w.ns), mergeSpec()).For(w.parent).Add(desired))
		},
		"another manager's apply": func(w *applyWorld, desired *appsv1.Deployment) {
			w.sync(newUnbounded(w.uncached(), formerManager, ensure.Manages(desired), ensure.InNamespaces(w.ns)).For(w.parent).Add(desired))
		},
	}
}

func TestMovingToApplyLosesNothingAndRollsNoPodWhereverItIsStopped(t *testing.T) {
	t.Parallel()
	for name, release := range earlierReleases() {
		for stopAfter := range 3 {
			inSample := name == "CreateOrUpdate" || stopAfter == 1
			if !inSample && !isExhaustive(t) {
				continue
			}
			t.Run(name+", stopped after "+strconv.Itoa(stopAfter), func(t *testing.T) {
				w := newApplyWorld(t)
				if stopAfter == 0 {
					w.stripManagedFields()
				}
				desired := with(w.deployment(), func(d *appsv1.Deployment) { d.Labels["dropped"], d.Finalizers = "1", []string{"example.com/hold"} })
				release(w, desired)
				desired = with(w.deployment(), func(d *appsv1.Deployment) { d.Spec.Replicas = nil })
				w.catchUp(desired)
				guest := w.owner(w.ns, "guest")
				w.expect(ensure.Patched)(w.rbac.EnsureMetadata(w.ctx, labelled(desired, strs{"guest": "1"}), ownedBy(guest), ensure.WithoutAnnotations("none")))
				before := stored(w.world, desired)

				upgrade := []ensure.Option{ensure.ServerSideApply("manager"), ensure.Manages(desired), succeedsManager(), ensure.WithoutFinalizer()}
				patches := 0
				crashing := intercept(w.client, interceptor.Funcs{
					Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
						if patches++; patches > stopAfter {
							return errors.New("the process has ended")
						}
						return c.Patch(ctx, obj, patch, opts...)
					},
				})
				_, _ = w.ensurer(crashing, manager, upgrade...).For(w.parent).Add(desired).Sync(w.ctx)
				w.catchUp(desired)
				w.restart(upgrade...)
				w.sync(w.rbac.For(w.parent).Add(desired))

				after := stored(w.world, desired)
				assert.Equal(t, before.Spec, after.Spec)
				assert.Equal(t, before.Finalizers, after.Finalizers)
				assert.Equal(t, before.OwnerReferences, after.OwnerReferences)
				assert.Equal(t, strs{"tier": "web", "guest": "1"}, usersKeys(after.Labels))
				assert.Equal(t, keysWith(before.Annotations, "record.rbackit"), keysWith(after.Annotations, "record.rbackit"))
				assert.Len(t, keysWith(after.Annotations, appliedPrefix), 1)
				for _, owner := range []*corev1.ConfigMap{w.parent, guest} {
					_, holds := ownership.HeldBy(after, manager, ownership.Ref{Kind: "ConfigMap", Namespace: w.ns, Name: owner.Name})
					assert.True(t, holds, owner.Name)
				}
				assert.Len(t, w.claims(desired), 2)
				w.assertAtRest(desired)

				less := with(desired, func(d *appsv1.Deployment) { d.Labels, d.Spec.Template.Spec.InitContainers = nil, nil })
				w.sync(w.rbac.For(w.parent).Add(less))
				after = stored(w.world, desired)
				assert.Empty(t, after.Spec.Template.Spec.InitContainers)
				assert.Equal(t, strs{"guest": "1"}, usersKeys(after.Labels))
			})
		}
	}
}

func TestFieldsMoveOnlyBeforeTheFirstApplyAndNeverWithTheStatus(t *testing.T) {
	w := newApplyWorld(t)
	desired, former := w.deployment(), ensure.ServerSideApply("manager")
	earlierReleases()["CreateOrUpdate"](w, with(desired, func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "x"}}
	}))
	live := stored(w.world, desired)
	live.Status.Replicas = 3
	require.NoError(t, server.admin.Status().Update(w.ctx, live, client.FieldOwner("manager")))
	w.catchUp(desired)
	w.ensure(ensure.Patched, desired, former, ensure.DryRun())
	w.ensure(ensure.Patched, desired, former)
	w.patchAs("manager", desired, `{"spec":{"paused":true}}`)
	now := w.ensure(ensure.Patched, withImage(desired, "app:2"), former).Object().(*appsv1.Deployment)
	assert.Nil(t, now.Spec.Template.Spec.Volumes[0].Secret)
	assert.True(t, now.Spec.Paused)
	assert.EqualValues(t, 3, now.Status.Replicas)
}

func TestWhatMergeWithWroteBetweenTwoAppliesCanBeRemoved(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	w.ensure(ensure.Created, desired)
	w.ensure(ensure.Patched, with(desired, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Hostname = "h" }), mergeSpec())
	assert.Empty(t, w.ensure(ensure.Patched, desired).Object().(*appsv1.Deployment).Spec.Template.Spec.Hostname)
}

func TestReferencesOfAnAppliedObjectFollowItsClaimAlsoWhileItChanges(t *testing.T) {
	w := newApplyWorld(t)
	w.restart(ensure.Manages(&appsv1.Deployment{}), ensure.WithoutFinalizer())
	desired, images := w.deployment(), 0
	sync := func(set *ensure.Set, opts ...ensure.Option) {
		images++
		w.sync(set.Add(withImage(desired, "app:"+strconv.Itoa(images)), opts...))
		w.catchUp(desired)
	}
	sync(w.rbac.For(w.parent))
	w.patchAs("stranger", desired, `{"metadata":{"labels":{"legacy":"1"}}}`)

	successor := w.owner(w.ns, "successor")
	sync(w.rbac.For(successor, ensure.Succeeds(ownership.Claim{Owner: ownership.Ref{Name: w.parent.Name}})), ensure.WithoutLabels("legacy"))
	assert.Equal(t, []string{"successor"}, w.referencedBy(desired))
	assert.Len(t, w.claims(desired), 1)
	assert.NotContains(t, w.live(desired).GetLabels(), "legacy")

	sync(w.rbac.For(successor), ensure.Retain())
	assert.Empty(t, w.referencedBy(desired))
	before := stored(w.world, desired)
	w.finalize(w.rbac, successor)
	after := stored(w.world, desired)
	assert.Equal(t, before.Spec, after.Spec)
	assert.Equal(t, []string{retainedMark}, keysWith(after.Annotations, "rbackit"))

	far, anchor := w.owner(w.namespace(), "far"), create(w.world, clusterRole(uniqueName("anchor")))
	sync(w.rbac.For(far, ensure.Anchor(anchor), ensure.WhenForeign(ensure.Adopt)))
	assert.Equal(t, []string{anchor.Name}, w.referencedBy(desired))
	assert.NotContains(t, w.live(desired).GetAnnotations(), retainedMark)
	sync(w.rbac.For(far))
	assert.Empty(t, w.referencedBy(desired))
}

func TestAContributorLeavesWhatTheHolderHasApplied(t *testing.T) {
	w := newApplyWorld(t)
	desired, guest := w.deployment(), ownedBy(w.owner(w.ns, "guest"))
	w.ensure(ensure.Created, desired)
	contribution := labelled(desired, strs{"both": "guest"})
	w.expect(ensure.Patched)(w.rbac.EnsureMetadata(w.ctx, contribution, guest))
	desired.Labels["both"] = "holder"
	w.ensure(ensure.Patched, desired)
	w.expectError(ensure.ErrNotOwned)(w.rbac.EnsureMetadata(w.ctx, contribution, guest))
	w.expect(ensure.Patched)(w.rbac.EnsureAbsent(w.ctx, contribution, guest))
	w.assertAtRest(desired)
}

func TestRecreateReplacesAnAppliedObjectOnlyWhenAskedAndSafe(t *testing.T) {
	w := newApplyWorld(t)
	job := sample[*batchv1.Job](w)
	next := with(job, func(j *batchv1.Job) { j.Spec.Template.Spec.Containers[0].Image = "app:2" })
	uid := w.ensure(ensure.Created, job).Object().GetUID()
	call := func(rbac *ensure.Ensurer, desired client.Object, opts ...ensure.Option) (ensure.Result, error) {
		w.catchUp(job)
		return rbac.Ensure(w.ctx, desired, append(opts, ensure.OwnedBy(w.parent))...)
	}
	w.expectError(ensure.ErrImmutable)(call(w.rbac.With(ensure.Recreate()), next))
	invalid := with(next, func(j *batchv1.Job) { j.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyAlways })
	w.expectError(ensure.ErrInvalid)(call(w.rbac, invalid, ensure.Recreate()))
	w.patchAs("stranger", job, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	assert.Regexp(t, "spec.template.*finalizers", w.errorFrom(ensure.ErrImmutable)(call(w.rbac, next, ensure.Recreate())).Error())
	w.patchAs("stranger", job, `{"metadata":{"finalizers":null}}`)
	w.expect(ensure.Recreated)(call(w.rbac, next, ensure.Recreate(), ensure.DryRun()))
	w.expect(ensure.Patched)(call(w.rbac, labelled(job, nil), ensure.Recreate()))
	require.Equal(t, uid, w.live(job).GetUID())

	assert.Contains(t, changes(w.expect(ensure.Recreated)(call(w.rbac, next, ensure.Recreate()))), "~spec template")
	assert.Equal(t, []string{"patch", "delete", "patch"}, w.writes())
	assert.NotEqual(t, uid, w.live(job).GetUID())
	w.restart()
	w.assertAtRest(next)
}

func TestAnAppliedObjectIsPutBackIfItsReplacementFails(t *testing.T) {
	w := newApplyWorld(t)
	desired := w.deployment()
	before := w.ensure(ensure.Created, desired).Object().(*appsv1.Deployment)
	refusing := intercept(w.uncached(), interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			var body unstructured.Unstructured
			if text, _ := patch.Data(obj); body.UnmarshalJSON(text) == nil && body.GetUID() == "" {
				return errors.New("no")
			}
			return c.Patch(ctx, obj, patch, opts...)
		},
	})
	next := withOtherSelector(desired)
	_, err := newUnbounded(refusing, manager).Ensure(w.ctx, next, ensure.OwnedBy(w.parent), ensure.Recreate())
	assert.ErrorContains(t, err, "was put back")
	assert.Equal(t, before.Spec, stored(w.world, desired).Spec)
	w.catchUp(desired)
	desired.Spec.Template.Spec.InitContainers = nil
	assert.Empty(t, w.ensure(ensure.Patched, desired).Object().(*appsv1.Deployment).Spec.Template.Spec.InitContainers)
}

func TestAFieldThatARestoreOrARollbackHasWrittenTooCanBeDropped(t *testing.T) {
	t.Parallel()
	for name, interlude := range map[string]func(w *applyWorld, live *appsv1.Deployment){
		"restore": func(w *applyWorld, live *appsv1.Deployment) {
			w.delete(live)
			live.ResourceVersion, live.ManagedFields = "", nil
			require.NoError(w, server.admin.Create(w.ctx, live, client.FieldOwner("restorer")))
		},
		"rollback": func(w *applyWorld, live *appsv1.Deployment) {
			less := withPod(live, func(pod *corev1.PodSpec, _ *corev1.Container) { pod.InitContainers = nil })
			require.NoError(w, server.admin.Update(w.ctx, less, client.FieldOwner(manager)))
			less.Spec = live.Spec
			require.NoError(w, server.admin.Update(w.ctx, less, client.FieldOwner(manager)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newApplyWorld(t)
			desired := w.deployment()
			w.ensure(ensure.Created, desired)
			require.NoError(t, server.admin.Update(w.ctx, withPod(stored(w.world, desired), addOthers)))
			before := stored(w.world, desired)
			interlude(w, clone(before))
			w.catchUp(desired)
			w.restart()
			w.ensure(ensure.Unchanged, desired)
			w.assertAtRest(desired)

			drop := func(pod *corev1.PodSpec, main *corev1.Container) {
				pod.ServiceAccountName, pod.DeprecatedServiceAccount, pod.InitContainers, main.ReadinessProbe = "", "", nil, nil
			}
			w.ensure(ensure.Patched, withPod(desired, drop))
			assert.Equal(t, withPod(before, drop).Spec, stored(w.world, desired).Spec)
		})
	}
}

func TestFieldsDoNotMoveASecondTimeForASuccessorOrAfterARelease(t *testing.T) {
	w := newApplyWorld(t)
	opts := []ensure.Option{ensure.ServerSideApply("manager"), ensure.Manages(&appsv1.Deployment{}), ensure.WithoutFinalizer()}
	w.restart(opts...)
	desired, successor := w.deployment(), w.owner(w.ns, "successor")
	w.sync(w.rbac.For(w.parent).Add(desired))
	w.patchAs("manager", desired, `{"spec":{"paused":true}}`)
	renamed := w.ensurer(w.client, "renamed", opts...).With(ensure.Succeeds(ownership.Claim{Manager: manager}))
	for i, set := range []*ensure.Set{
		w.rbac.For(successor, ensure.Succeeds(ownership.Claim{Owner: ownership.Ref{Name: w.parent.Name}})).Add(desired),
		renamed.For(successor).Add(desired, ensure.Retain()),
		renamed.For(successor),
		renamed.For(successor).Add(desired),
	} {
		assert.Equal(t, []ensure.Operation{ensure.Patched}, operations(w.sync(set)), i)
		assert.True(t, stored(w.world, desired).Spec.Paused, i)
		w.catchUp(desired)
	}
}

func TestAnOperatorThatGetsAnEarlierNameBackCanDropWhatItAppliedMeanwhile(t *testing.T) {
	w := newApplyWorld(t)
	more := w.deployment()
	less := withPod(more, func(pod *corev1.PodSpec, _ *corev1.Container) { pod.InitContainers = nil })
	syncAs := func(name, former string, desired *appsv1.Deployment) {
		rbac := w.ensurer(w.client, name, ensure.Manages(desired), ensure.Succeeds(ownership.Claim{Manager: former}))
		w.sync(rbac.For(w.parent).Add(desired))
		w.catchUp(desired)
	}
	syncAs("a", "b", less)
	syncAs("b", "a", more)
	syncAs("a", "b", less)
	assert.Empty(t, stored(w.world, less).Spec.Template.Spec.InitContainers)
}

func TestKeepFinishesASuccessionThatWasStoppedAfterItsApply(t *testing.T) {
	w := newApplyWorld(t)
	desired, successor := w.deployment(), w.owner(w.ns, "successor")
	opts := []ensure.Option{ensure.Manages(desired), ensure.WithoutFinalizer()}
	succeeds := ensure.Succeeds(ownership.Claim{Owner: ownership.Ref{Name: w.parent.Name}})
	w.restart(opts...)
	w.sync(w.rbac.For(w.parent).Add(desired))
	w.catchUp(desired)
	stopping := intercept(w.client, refusing(func(client.Object) error {
		if w.claims(desired)[0].Owner.Name == successor.Name {
			return errors.New("stopped")
		}
		return nil
	}))
	require.Error(t, errorOf(w.ensurer(stopping, manager, opts...).For(successor, succeeds).Add(desired).Sync(w.ctx)))
	require.Equal(t, []string{w.parent.Name}, w.referencedBy(desired))
	w.catchUp(desired)

	w.sync(w.rbac.For(successor, succeeds).Keep(desired))
	assert.Equal(t, []string{successor.Name}, w.referencedBy(desired))
}

func TestWhatAdmissionAddedOnCreationSurvivesTheMoveToApply(t *testing.T) {
	w := newApplyWorld(t)
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if d, ok := r.Object.(*appsv1.Deployment); ok && r.Old == nil {
			d.Spec.Template.Spec.SecurityContext.RunAsNonRoot = ptr.To(true)
		}
		return nil
	})
	desired := w.deployment()
	earlierReleases()["CreateOrUpdate"](w, desired)
	w.catchUp(desired)
	assert.NotContains(t, w.ensure(ensure.Patched, desired, ensure.ServerSideApply("manager")).String(), "~spec")
}
