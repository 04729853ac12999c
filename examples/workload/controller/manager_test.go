package controller_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/rbackit/rbackit/examples/workload/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/workload/controller"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

func TestARestartAndResyncsWithNothingChangedMakeNoWrite(t *testing.T) {
	f := newFixture(t)
	f.useEverything()
	// False conditions must come to rest too.
	f.workload.Spec.Credentials.Namespaces = append(f.workload.Spec.Credentials.Namespaces, "absent-b", "absent-a")
	f.workload.Spec.Components = append(f.workload.Spec.Components, v1alpha1.Component{Name: "late", Image: "late:1", ServiceAccountName: "absent"})
	first := f.run()
	f.awaitCondition(v1alpha1.Synced, "ServiceAccountMissing")
	first.stop()
	require.NotEmpty(t, first.requests.Take().Writes())

	second := f.start(func(o *ctrl.Options) { o.Cache.SyncPeriod = ptr.To(time.Second) })
	exampletest.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, second.syncs.Load(), int64(5)) })
	second.stop()
	assert.Empty(t, second.requests.Take().Writes())
}

func TestARefusedDeploymentIsExplainedInAnEventAndNotInTheStatus(t *testing.T) {
	f := newFixture(t)
	mountSettings(&f.workload.Spec.Components[0], "/etc/settings")
	f.workload.Spec.Components[0].ExtraVolumeMounts[0].SubPath = "../up"
	op := f.run()
	assert.Equal(t, "Deployment "+f.home+"/app-web: the desired object or an option is invalid", f.awaitCondition(v1alpha1.Synced, "Failed").Message)
	f.awaitEvent(corev1.EventTypeWarning, "must not contain '..'")

	op.requests.Take()
	syncs := op.syncs.Load()
	exampletest.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, op.syncs.Load(), syncs+1, "it is tried again") })
	for _, r := range op.requests.Take() {
		assert.False(t, r.Resource == "workloads/status" && r.Status == http.StatusOK, "the status was written again")
	}
}

func TestTheOperatorAvoidsTheQueueThatCanDeadlockAtShutdown(t *testing.T) {
	options := exampletest.ManagerOptions()
	options.Controller.UsePriorityQueue = nil
	mgr, err := controller.NewManager(t.Context(), asOperator, options)
	require.NoError(t, err)
	assert.Equal(t, ptr.To(false), mgr.GetControllerOptions().UsePriorityQueue)
}

func TestWritesShowAsEventsAndMetrics(t *testing.T) {
	f := newFixture(t)
	f.run()
	f.awaitEvent(corev1.EventTypeNormal, "Deployment "+f.home+"/app-web created")

	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	var names []string
	for _, family := range families {
		names = append(names, family.GetName())
	}
	assert.Contains(t, names, "rbackit_operations_total")
}

func TestTheShippedPermissionsAreEnoughToLeadAndToHandOver(t *testing.T) {
	f := newFixture(t)
	elect := func(o *ctrl.Options) {
		o.LeaderElection, o.LeaderElectionReleaseOnCancel, o.LeaderElectionNamespace = true, true, "workload-system"
		o.LeaseDuration = ptr.To(time.Hour) // only a release lets the second in
	}
	first := f.start(elect)
	f.create(f.workload)
	f.awaitCondition(v1alpha1.Synced, asExpected)
	first.stop()

	f.start(elect)
	f.respec(func(s *v1alpha1.WorkloadSpec) { s.Components[0].Image = "web:2" })
}

// The release itself comes after the grace period, which is too long to wait for here.
func TestTheCollectorAsksAfterAWorkloadThatLeftACopyBehind(t *testing.T) {
	f := newFixture(t)
	target := f.accepting()
	f.offer(target)
	f.run().stop()
	edit(f, f.workload, func(w *v1alpha1.Workload) { w.Finalizers = nil })
	f.delete(f.workload)

	op := f.start()
	var sent requestlog.Requests
	exampletest.Eventually(t, func(c *assert.CollectT) {
		sent = append(sent, op.requests.Take()...)
		assert.Contains(c, sent.String(), "get workloads "+f.home+"/app")
	})
	assert.True(t, f.exists(t, f.copyIn(target)), "a restore may yet bring the Workload back")
}

func (f *fixture) awaitEvent(eventType, note string) {
	f.t.Helper()
	exampletest.Eventually(f.t, func(c *assert.CollectT) {
		var events eventsv1.EventList
		require.NoError(c, admin.List(f.t.Context(), &events, client.InNamespace(f.home)))
		assert.True(c, slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool {
			return e.Regarding.UID == f.workload.UID && e.Type == eventType && strings.Contains(e.Note, note)
		}), "no %s event says %q", eventType, note)
	})
}
