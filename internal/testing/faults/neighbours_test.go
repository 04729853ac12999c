package faults_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// What others do to a deployer's Deployments. They never take an addition back, but for the finalizer of an object that is
// being deleted, and never edit a stranger's object. So two versions are enough to tell that rbackit has done harm.

const strangersLabel = "stranger"

// edit is a strategic merge patch by another field manager.
type edit struct{ manager, patch string }

func additions() []edit {
	return []edit{
		{"injector", `{"spec":{"template":{"spec":{"containers":[{"name":"sidecar","image":"sidecar"}]}}}}`},
		{"kubectl-rollout", `{"spec":{"template":{"metadata":{"annotations":{"restartedAt":"noon"}}}}}`},
		{"auditor", `{"metadata":{"finalizers":["` + foreignFinalizer + `"]}}`},
	}
}

func additionsTo(obj *appsv1.Deployment) sets.Set[string] {
	return keysThatHold(map[string]bool{
		"sidecar":   containerOf(obj, "sidecar").Image != "",
		"restart":   obj.Spec.Template.Annotations["restartedAt"] != "",
		"finalizer": len(obj.Finalizers) > 0,
	})
}

// drifts give no optional field a value. It would become the editor's, and rightly stay when the deployer drops it.
func drifts() []edit {
	return []edit{
		{"kubectl-edit", `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"drifted"}]}}}}`},
		{"kubectl-edit", `{"spec":{"template":{"spec":{"containers":[{"name":"app","env":null,"args":null,"ports":null}]}}}}`},
		{"kubectl-edit", `{"spec":{"template":{"spec":{"containers":[{"name":"helper","$patch":"delete"}]}}}}`},
		{"kubectl-edit", `{"metadata":{"labels":{"optional":null}},"spec":{"minReadySeconds":null}}`},
	}
}

func (d *deployer) anyOf(edits []edit) edit { return edits[d.random.IntN(len(edits))] }

// send may run on any goroutine. An edit that fails needs no record: the judge goes by what is stored.
func (r *run) send(at place, e edit) {
	_ = r.admin.Patch(r.ctx, r.blank(at), client.RawPatch(types.StrategicMergePatchType, []byte(e.patch)), client.FieldOwner(e.manager))
}

// scale goes through the subresource, as an autoscaler does, and may run on any goroutine.
func (r *run) scale(at place, replicas int32) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
	_ = r.admin.SubResource("scale").Patch(r.ctx, r.blank(at), patch, client.WithSubResourceBody(&autoscalingv1.Scale{}), client.FieldOwner("autoscaler"))
}

// leastAutoscaled is more than a deployer ever wants.
const leastAutoscaled = 10

func (d *deployer) autoscaled() int32 { return leastAutoscaled + d.random.Int32N(90) }

// meddle makes one change at the place of w, between two calls.
func (d *deployer) meddle(w workload) {
	var what string
	stored, mayMislead := d.stored[w.at], true
	switch choice := d.random.IntN(8); {
	case stored == nil && choice < 3:
		what = "a stranger's"
		d.createStrangers(w)
	case stored == nil && d.owner.GetNamespace() == d.tenantsNamespace && !d.finalizing():
		what = "a legacy object"
		obj := d.deployment(workload{at: w.at, image: "legacy", track: w.track, replicas: 4, optional: optionalFields()})
		obj.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: d.owner.GetName(), UID: d.owner.GetUID(), Controller: ptr.To(true)}}
		_ = d.admin.Create(d.ctx, obj, client.FieldOwner(legacyManager))
	case stored == nil:
		return
	case stored.DeletionTimestamp != nil:
		what = "the end of a finalizer"
		d.patchMetadata(w.at, `{"finalizers":null}`)
	case isStrangersDeployment(stored) || choice == 0:
		what = "a deletion"
		d.remove(w.at)
	case choice < 3:
		what = "the autoscaler"
		d.scale(w.at, d.autoscaled())
	case choice < 5:
		drift := d.anyOf(drifts())
		what = "the drift " + drift.patch
		d.send(w.at, drift)
	default:
		addition := d.anyOf(additions())
		what, mayMislead = "the "+addition.manager, false
		d.send(w.at, addition)
	}
	if mayMislead {
		d.unseen.Insert(w.at)
	}
	d.stored[w.at] = d.readDeployment(w.at)
	d.remember("%s at %s: %s", what, w.at.name, describeDeployment(d.stored[w.at]))
}

// createStrangers gives it the selector of w, or the server would refuse an apply that the lock has let through.
func (r *run) createStrangers(w workload) {
	obj := r.deployment(workload{at: w.at, image: "theirs", track: w.track})
	obj.Labels = map[string]string{strangersLabel: "true"}
	_ = r.admin.Create(r.ctx, obj, client.FieldOwner("stranger"))
}

// ambush has a stranger, an addition or the autoscaler come between a call's read and one of its writes.
func (d *deployer) ambush(c *rollout, w workload) {
	stored := d.stored[w.at]
	if isStrangersDeployment(stored) {
		return
	}
	if stored == nil || d.chance(3) {
		c.usurped = w.at
		d.process.arm(1, func() {
			d.remove(w.at)
			d.createStrangers(w)
		})
		return
	}
	addition, replicas := d.anyOf(additions()), d.autoscaled()
	trap := func() { d.send(w.at, addition) }
	if w.replicas == 0 && d.chance(2) {
		trap = func() { d.scale(w.at, replicas) }
	}
	d.process.arm(1+d.random.IntN(3), trap)
}

func isStrangersDeployment(obj *appsv1.Deployment) bool {
	return obj != nil && obj.Labels[strangersLabel] != ""
}
