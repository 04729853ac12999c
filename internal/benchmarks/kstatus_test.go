package main

import (
	"math/rand/v2"
	"testing"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure/status"
)

// kstatus is the oracle for status.Of. The test is in this module so that the library does not depend on it.

// difference is a case in which Of answers otherwise on purpose.
type difference struct {
	name    string
	applies func(client.Object) bool
	ours    status.State
	// typedOnly says that Of agrees with kstatus on the Unstructured form.
	typedOnly bool
}

func when[T client.Object](applies func(T) bool) func(client.Object) bool {
	return func(obj client.Object) bool {
		typed, ok := obj.(T)
		return ok && applies(typed)
	}
}

var differences = []difference{
	{name: "there is no state Terminating", ours: status.Progressing, applies: func(obj client.Object) bool {
		return obj.GetDeletionTimestamp() != nil
	}},
	{name: "a paused Deployment may be complete", ours: status.Current, applies: when(func(d *appsv1.Deployment) bool {
		return d.Spec.Paused && d.Status.ObservedGeneration == d.Generation && isRolledOut(d)
	})},
	{name: "a StatefulSet needs its pods available, also with OnDelete or minReadySeconds", ours: status.Progressing, applies: when(func(s *appsv1.StatefulSet) bool {
		isUnchecked := s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || s.Spec.MinReadySeconds > 0
		return isUnchecked && (s.Status.Replicas != *s.Spec.Replicas || s.Status.AvailableReplicas < *s.Spec.Replicas)
	})},
	{name: "a DaemonSet with OnDelete may keep old pods", ours: status.Current, applies: when(func(s *appsv1.DaemonSet) bool {
		isAvailable := s.Status.ObservedGeneration == s.Generation && s.Status.NumberAvailable == s.Status.DesiredNumberScheduled
		return s.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType && isAvailable
	})},
	{name: "a Job that has started is not done", ours: status.Progressing, applies: when(func(j *batchv1.Job) bool {
		return j.Status.StartTime != nil && len(j.Status.Conditions) == 0
	})},
	{name: "a failed Pod has failed", ours: status.Failed, applies: when(func(p *corev1.Pod) bool {
		return p.Status.Phase == corev1.PodFailed
	})},
	{name: "an unschedulable Pod may yet get a node", ours: status.Progressing, applies: when(func(p *corev1.Pod) bool {
		return len(p.Status.Conditions) > 0 && p.Status.Conditions[0].Reason == corev1.PodReasonUnschedulable
	})},
	{name: "a lost volume claim has failed", ours: status.Failed, applies: when(func(c *corev1.PersistentVolumeClaim) bool {
		return c.Status.Phase == corev1.ClaimLost
	})},
	{name: "a load balancer needs an address", ours: status.Progressing, applies: when(func(s *corev1.Service) bool {
		return s.Spec.Type == corev1.ServiceTypeLoadBalancer && len(s.Status.LoadBalancer.Ingress) == 0
	})},
	{name: "a condition of another generation proves nothing", ours: status.Progressing, applies: when(func(w *widget) bool {
		ready := meta.FindStatusCondition(w.Status.Conditions, "Ready")
		return ready != nil && ready.ObservedGeneration != 0 && ready.ObservedGeneration != w.Generation
	})},
	{name: "a Go type shows that conditions are to come", ours: status.Progressing, typedOnly: true, applies: when(func(w *widget) bool {
		return len(w.Status.Conditions) == 0
	})},
}

func TestOfAgreesWithKstatusButForTheListedDifferences(t *testing.T) {
	needed := map[string]bool{}
	for gvk, generate := range generators {
		t.Run(gvk.Kind, func(t *testing.T) {
			seen := map[status.State]bool{}
			for seed := range uint64(2000) {
				d := dice{rand.New(rand.NewPCG(seed, 0))}
				typed := generate(d)
				typed.SetGeneration(generation)
				if d.oneIn(20) {
					typed.SetDeletionTimestamp(&longAgo)
				}
				untyped := unstructuredOf(t, typed, gvk)
				theirs, err := kstatus.Compute(untyped)
				if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				for _, obj := range []client.Object{typed, untyped} {
					want, agrees := states[theirs.Status]
					if diff := differenceFor(typed, obj == typed); diff != nil {
						needed[diff.name] = needed[diff.name] || !agrees || diff.ours != want
						want = diff.ours
					}
					got, why := status.Of(obj)
					if got != want {
						text, _ := yaml.Marshal(untyped)
						t.Fatalf("seed %d, %T: got %s (%s), want %s; kstatus says %s (%s)\n%s", seed, obj, got, why, want, theirs.Status, theirs.Message, text)
					}
					seen[got] = true
				}
			}
			if !seen[status.Current] || !seen[status.Progressing] {
				t.Errorf("the seeds reach only %v", seen)
			}
		})
	}
	for _, diff := range differences {
		if !needed[diff.name] {
			t.Errorf("no object shows the difference %q", diff.name)
		}
	}
}

var states = map[kstatus.Status]status.State{
	kstatus.CurrentStatus: status.Current, kstatus.InProgressStatus: status.Progressing, kstatus.FailedStatus: status.Failed,
}

func differenceFor(obj client.Object, asTyped bool) *difference {
	for i, diff := range differences {
		if diff.applies(obj) && (asTyped || !diff.typedOnly) {
			return &differences[i]
		}
	}
	return nil
}

var longAgo = metav1.Unix(1e9, 0)

func unstructuredOf(t *testing.T, typed client.Object, gvk schema.GroupVersionKind) *unstructured.Unstructured {
	t.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		t.Fatal(err)
	}
	untyped := &unstructured.Unstructured{Object: content}
	untyped.SetGroupVersionKind(gvk)
	return untyped
}
