package status_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/rbackit/rbackit/ensure/status"
)

const (
	current    = "Current: "
	rollingOut = "Progressing: its rollout is not complete"
	notReady   = "Progressing: it is not ready"
)

func verdictOf(obj client.Object) string {
	state, why := status.Of(obj)
	return fmt.Sprintf("%s: %s", state, why)
}

func TestOfJudgesTypedAndUnstructuredObjectsAlike(t *testing.T) {
	t.Parallel()
	const (
		onePod   = "observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1"
		oldPods  = "observedGeneration: 2, replicas: 3, updatedReplicas: 1, readyReplicas: 3"
		deadline = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]"
		daemons  = "desiredNumberScheduled: 2, numberAvailable: 2"
		ready    = "conditions: [{type: Ready, status: 'True'}]"
	)
	// Each object has generation 2.
	type row struct{ name, spec, status, want string }
	tables := map[client.Object][]row{
		&appsv1.Deployment{}: {
			{"new", "", "", rollingOut},
			{"complete", "", onePod, current},
			{"complete for the last spec", "", "observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1", rollingOut},
			{"only the old pod", "", "observedGeneration: 2, replicas: 1, availableReplicas: 1", rollingOut},
			{"the available pod is the old one", "", "observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1", rollingOut},
			{"ready but not available", "", "observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1", rollingOut},
			{"scaled to zero", "replicas: 0", "observedGeneration: 2", current},
			{"scaling to zero", "replicas: 0", onePod, rollingOut},
			{"paused when complete", "paused: true", onePod, current},
			{"paused halfway", "paused: true, replicas: 3", oldPods, "Progressing: its rollout is paused"},
			{"past its deadline", "", "observedGeneration: 2, " + deadline, "Failed: its rollout has exceeded its progress deadline"},
			{"past the deadline of the last spec", "", "observedGeneration: 1, " + deadline, rollingOut},
		},
		&appsv1.StatefulSet{}: {
			{"complete", "", onePod, current},
			{"complete for the last spec", "", "observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1", rollingOut},
			{"scaled to zero", "replicas: 0", "observedGeneration: 2", current},
			{"scaling to zero", "replicas: 0", onePod, rollingOut},
			{"old pods", "replicas: 3", oldPods, rollingOut},
			{"updated down to the partition", "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}", oldPods, current},
			{"not yet at the partition", "replicas: 3, updateStrategy: {rollingUpdate: {partition: 1}}", oldPods, rollingOut},
			{"OnDelete with old pods", "replicas: 3, updateStrategy: {type: OnDelete}", oldPods, current},
			{"OnDelete with an unready pod", "updateStrategy: {type: OnDelete}", "observedGeneration: 2, replicas: 1", rollingOut},
			{"not ready for long enough", "minReadySeconds: 5", "observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1", rollingOut},
		},
		&appsv1.DaemonSet{}: {
			{"complete", "", "observedGeneration: 2, updatedNumberScheduled: 2, " + daemons, current},
			{"complete for the last spec", "", "observedGeneration: 1, updatedNumberScheduled: 2, " + daemons, rollingOut},
			{"no node matches", "", "observedGeneration: 2", current},
			{"old pods", "", "observedGeneration: 2, " + daemons, rollingOut},
			{"OnDelete with old pods", "updateStrategy: {type: OnDelete}", "observedGeneration: 2, " + daemons, current},
			{"OnDelete with an unready pod", "updateStrategy: {type: OnDelete}", "observedGeneration: 2, desiredNumberScheduled: 1", rollingOut},
		},
		&appsv1.ReplicaSet{}: {
			{"complete", "", "observedGeneration: 2, replicas: 1, availableReplicas: 1", current},
			{"complete for the last spec", "", "observedGeneration: 1, replicas: 1, availableReplicas: 1", rollingOut},
			{"unready", "", "observedGeneration: 2, replicas: 1", rollingOut},
		},
		&batchv1.Job{}: {
			{"running", "", "active: 1", "Progressing: it has not completed"},
			{"suspended", "suspend: true", "", "Progressing: it is suspended"},
			{"complete", "suspend: true", "conditions: [{type: Complete, status: 'True'}]", current},
			{"retrying", "", "failed: 1, conditions: [{type: Failed, status: 'False'}]", "Progressing: it has not completed"},
			{"failed", "", "conditions: [{type: Failed, status: 'True', message: text}]", "Failed: it has failed"},
		},
		&corev1.Pod{}: {
			{"pending", "", "phase: Pending", notReady},
			{"running", "", "phase: Running", notReady},
			{"ready", "", "phase: Running, " + ready, current},
			{"ready for the last spec", "", "phase: Running, observedGeneration: 1, " + ready, notReady},
			{"crashing", "", "phase: Running, containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]", "Failed: a container keeps crashing"},
			{"succeeded", "", "phase: Succeeded", current},
			{"failed", "", "phase: Failed", "Failed: it has failed"},
		},
		&corev1.PersistentVolumeClaim{}: {
			{"pending", "", "phase: Pending", "Progressing: it is not bound, and may be waiting for its first pod"},
			{"bound", "", "phase: Bound", current},
			{"lost", "", "phase: Lost", "Failed: it has lost its volume"},
		},
		&corev1.Service{}: {
			{"ClusterIP", "", "", current},
			{"LoadBalancer", "type: LoadBalancer", "", "Progressing: its load balancer has no address"},
			{"LoadBalancer with an address", "type: LoadBalancer", "loadBalancer: {ingress: [{hostname: lb}]}", current},
		},
		&apiextensionsv1.CustomResourceDefinition{}: {
			{"new", "", "", "Progressing: it is not established"},
			{"established", "", "conditions: [{type: Established, status: 'True'}]", current},
			{"names in conflict", "", "conditions: [{type: Established, status: 'True'}, {type: NamesAccepted, status: 'False'}]", "Failed: its names are not accepted"},
		},
		&corev1.Namespace{}: {{"built in, and without conditions", "", "phase: Active", current}},
		&policyv1.PodDisruptionBudget{}: {
			{"observed", "", "observedGeneration: 2", current},
			{"not observed", "", "observedGeneration: 1", notReady},
		},
		&Backup{}: {
			{"ready", "", ready, current},
			{"unready", "", "conditions: [{type: Ready, status: 'False', message: text}]", notReady},
			{"unknown", "", "conditions: [{type: Ready, status: Unknown}]", notReady},
			{"an older status", "", "observedGeneration: 1, " + ready, notReady},
			{"a restored status", "", "observedGeneration: 7, " + ready, notReady},
			{"an older condition", "", "observedGeneration: 2, conditions: [{type: Ready, status: 'True', observedGeneration: 1}]", notReady},
			{"a condition of this generation", "", "conditions: [{type: Ready, status: 'True', observedGeneration: 2}]", current},
			{"reconciling", "", "conditions: [{type: Ready, status: 'True'}, {type: Reconciling, status: 'True'}]", notReady},
			{"stalled", "", "conditions: [{type: Ready, status: 'True'}, {type: Stalled, status: 'True'}]", "Failed: it is stalled"},
			{"stalled by the last spec", "", "conditions: [{type: Stalled, status: 'True', observedGeneration: 1}]", notReady},
			{"other conditions", "", "conditions: [{type: Degraded, status: 'False'}]", current},
		},
	}
	scheme := schemeWith("example.com", &Backup{})
	require.NoError(t, apiextensionsv1.AddToScheme(scheme))
	for blank, rows := range tables {
		gvk, err := apiutil.GVKForObject(blank, scheme)
		require.NoError(t, err)
		for _, row := range rows {
			t.Run(gvk.Kind+"/"+row.name, func(t *testing.T) {
				text := fmt.Appendf(nil, "{metadata: {generation: 2}, spec: {%s}, status: {%s}}", row.spec, row.status)
				typed, untyped := blank.DeepCopyObject().(client.Object), &unstructured.Unstructured{}
				require.NoError(t, yaml.UnmarshalStrict(text, typed))
				require.NoError(t, yaml.Unmarshal(text, &untyped.Object))
				untyped.SetGroupVersionKind(gvk)

				for _, obj := range []client.Object{typed, untyped} {
					before := obj.DeepCopyObject()
					assert.Equal(t, row.want, verdictOf(obj), "%T", obj)
					assert.Equal(t, before, obj)
					obj.SetDeletionTimestamp(&metav1.Time{Time: metav1.Unix(1, 0).Time})
					assert.Equal(t, "Progressing: it is being deleted", verdictOf(obj), "%T", obj)
				}
			})
		}
	}
}

// Shared is a part of a status that several types embed.
type Shared struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// nestedBackup has its conditions behind a pointer and an inlined struct.
type nestedBackup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            *nestedStatus `json:"status,omitempty"`
}

type nestedStatus struct {
	Shared  `json:",inline"`
	Storage Shared `json:"storage,omitzero"`
}

func (b *nestedBackup) DeepCopyObject() runtime.Object {
	copied := *b
	copied.ObjectMeta = *b.DeepCopy()
	if b.Status != nil {
		copied.Status = &nestedStatus{
			Shared:  Shared{append([]metav1.Condition(nil), b.Status.Conditions...)},
			Storage: Shared{append([]metav1.Condition(nil), b.Status.Storage.Conditions...)},
		}
	}
	return &copied
}

// resource is a custom resource of generation 2 with any type of status.
type resource[S any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            S `json:"status"`
}

func (*resource[S]) DeepCopyObject() runtime.Object { panic("Of needs no copy") }

func withStatus[S any](s S) client.Object {
	return &resource[S]{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: s}
}

func TestOfGoesByWhatTheTypeOfAStatusDeclares(t *testing.T) {
	t.Parallel()
	type observing[G any] struct {
		ObservedGeneration G `json:"observedGeneration,omitempty"`
	}
	type both struct {
		Shared             `json:",inline"`
		ObservedGeneration int64 `json:"observedGeneration"`
	}
	assert.Equal(t, current, verdictOf(withStatus(struct{ Phase string }{})))
	assert.Equal(t, notReady, verdictOf(withStatus(observing[int64]{})))
	assert.Equal(t, current, verdictOf(withStatus(observing[int64]{2})))
	assert.Equal(t, current, verdictOf(withStatus(observing[string]{"5d8f"})))
	assert.Equal(t, current, verdictOf(withStatus(both{Shared: Shared{[]metav1.Condition{isReady}}})), "its controller sets only conditions")
}

func TestOfJudgesObjectsThatShowLittle(t *testing.T) {
	t.Parallel()
	untyped := func(apiVersion, kind string, status any) client.Object {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"generation": 2}, "status": status,
		}}
	}
	for name, c := range map[string]struct {
		obj  client.Object
		want string
	}{
		"nil":                            {nil, "Progressing: it does not exist"},
		"a nil pointer":                  {(*appsv1.Deployment)(nil), "Progressing: it does not exist"},
		"no status in the type":          {&corev1.ConfigMap{}, current},
		"a DaemonSet that is not stored": {&appsv1.DaemonSet{}, rollingOut},
		"metadata":                       {&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}}, current},
		"a new typed custom resource":    {&Backup{}, notReady},
		"one with inlined conditions":    {&nestedBackup{}, notReady},
		"a new Unstructured one":         {untyped("example.com/v1", "Backup", nil), current},
		"an empty Unstructured":          {&unstructured.Unstructured{}, current},
		"a Job of another group":         {untyped("example.com/v1", "Job", nil), current},
		"a generation as a Go int":       {untyped("example.com/v1", "Backup", map[string]any{"observedGeneration": 1}), notReady},
		"fields of other types":          {untyped("example.com/v1", "Backup", map[string]any{"observedGeneration": "5d8f", "conditions": []any{"Ready"}}), current},
		"a malformed Deployment":         {untyped("apps/v1", "Deployment", "fine"), "Failed: its status cannot be read"},
	} {
		assert.Equal(t, c.want, verdictOf(c.obj), name)
	}
}
