package status_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/status"
)

// resultFor returns an Unchanged result that holds stored. Only package ensure can put an object into one.
func resultFor(t *testing.T, stored client.Object) ensure.Result {
	t.Helper()
	rbac := ensure.New(fake.NewClientBuilder().WithObjects(stored).Build(), "test-operator")
	result, err := rbac.EnsureMetadata(t.Context(), stored)
	require.NoError(t, err)
	require.NotNil(t, result.Object())
	result.Operation, result.Changes = ensure.Unchanged, nil
	return result
}

func podIn(name string, phase corev1.PodPhase) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: named("ns", name), Status: corev1.PodStatus{Phase: phase, Message: "free text"}}
}

func summary(c metav1.Condition) string {
	return fmt.Sprintf("%s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message)
}

const allReady = "Ready=True Ready: All objects are ready"

func TestReadyJudgesTheAddedMembers(t *testing.T) {
	t.Parallel()
	type results = []ensure.Result
	done, pending := resultFor(t, podIn("done", corev1.PodSucceeded)), resultFor(t, podIn("a", corev1.PodPending))
	failed := resultFor(t, podIn("z", corev1.PodFailed))
	released, kept, dryRun, dryChange := failed, failed, done, done
	released.Released, kept.Kept, dryRun.DryRun = true, true, true
	dryChange.DryRun, dryChange.Operation = true, ensure.Patched
	says := func(state status.State, why string, known bool) status.Check {
		return func(client.Object) (status.State, string, bool) { return state, why, known }
	}

	for name, c := range map[string]struct {
		results results
		checks  []status.Check
		want    string
	}{
		"no members":           {want: allReady},
		"all current":          {results: results{done}, want: allReady},
		"one progressing":      {results: results{done, pending}, want: "Ready=False Progressing: Pod ns/a: it is not ready"},
		"added twice":          {results: results{pending, pending}, want: "Ready=False Progressing: Pod ns/a: it is not ready"},
		"failures come first":  {results: results{pending, failed}, want: "Ready=False Failed: Pod ns/z: it has failed; Pod ns/a: it is not ready"},
		"released":             {results: results{released}, want: allReady},
		"kept":                 {results: results{kept}, want: allReady},
		"no object":            {results: results{{Operation: ensure.Unchanged}}, want: allReady},
		"a dry run at rest":    {results: results{dryRun}, want: allReady},
		"a dry run's change":   {results: results{dryChange}, want: "Ready=False Progressing: Pod ns/done: a dry run has not stored it"},
		"a check beats Of":     {results{failed}, []status.Check{says(status.Current, "", true)}, allReady},
		"no check knows":       {results{done}, []status.Check{nil, says(status.Failed, "no", false)}, allReady},
		"a check gives no why": {results{done}, []status.Check{says(status.Progressing, "", true)}, "Ready=False Progressing: Pod ns/done: it is not ready"},
		"the first check wins": {
			results{done}, []status.Check{says(status.Failed, "first", true), says(status.Current, "", true)}, "Ready=False Failed: Pod ns/done: first",
		},
	} {
		assert.Equal(t, c.want, summary(status.Ready(c.results, nil, c.checks...)), name)
	}
}

func TestReadyIsTheConditionOfEnsureIfACallWentWrong(t *testing.T) {
	t.Parallel()
	pending := resultFor(t, podIn("a", corev1.PodPending))
	for name, c := range map[string]struct {
		other ensure.Result
		err   error
	}{
		"an error":         {err: errors.New("at 12:00:01")},
		"a skipped member": {other: ensure.Result{Operation: ensure.Skipped, Err: ensure.ErrNotOwned}},
		"a failed release": {other: ensure.Result{Operation: ensure.Failed, Err: ensure.ErrInvalid, Released: true}},
	} {
		results := []ensure.Result{pending, c.other}
		assert.Equal(t, ensure.Condition("Ready", results, c.err), status.Ready(results, c.err), name)
	}
}

func TestTheMessageOfReadyIsBoundedAndTheSameInAnyOrder(t *testing.T) {
	t.Parallel()
	results := slices.Repeat([]ensure.Result{resultFor(t, podIn("a", corev1.PodPending))}, 25)
	for i := range results {
		results[i].Key.Name = fmt.Sprint(i, strings.Repeat("x", 5000))
	}
	wordy := func(client.Object) (status.State, string, bool) {
		return status.Progressing, strings.Repeat("é", 5000), true
	}

	ready := status.Ready(results, nil, wordy)

	assert.Less(t, len(ready.Message), 6200)
	assert.True(t, utf8.ValidString(ready.Message))
	assert.True(t, strings.HasSuffix(ready.Message, "; and 15 more"))
	slices.Reverse(results)
	assert.Equal(t, ready, status.Ready(results, nil, wordy))
}

func TestReadyGoesByWhatASyncReturns(t *testing.T) {
	w := newWorld(t)
	backup := w.createBackup()
	rbac := ensure.New(w.client, "test-operator", ensure.Manages(&appsv1.Deployment{}))
	ready := func(set *ensure.Set) string { return summary(status.Ready(set.Sync(w.ctx))) }
	web := deployment(w.ns, "web", "web:1", 1)
	rolling := "Ready=False Progressing: Deployment " + w.ns + "/web: its rollout is not complete"

	assert.Contains(t, ready(rbac.For(backup, ensure.DryRun()).Add(web)), "a dry run has not stored it")
	assert.Equal(t, rolling, ready(rbac.For(backup).Add(web)))

	// No pod ever starts, so Ready is True only where the Deployment is not judged.
	results, err := rbac.For(backup, ensure.Retain()).Keep(web).Sync(w.ctx)
	require.Len(t, results, 1)
	assert.Equal(t, allReady, summary(status.Ready(results, err)), "kept")

	results, err = rbac.For(backup).Sync(w.ctx)
	require.Len(t, results, 1)
	require.NotNil(t, results[0].Object())
	assert.Equal(t, allReady, summary(status.Ready(results, err)), "released, and retained")

	labelled := metav1.ObjectMeta{Namespace: w.ns, Name: "web", Labels: map[string]string{"backup": "nightly"}}
	partial := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: labelled}
	for _, when := range []string{"written", "at rest"} {
		assert.Equal(t, allReady, ready(rbac.For(backup).Add(partial, ensure.MetadataOnly())), when)
	}
	assert.Equal(t, rolling, ready(rbac.For(backup).Add(&appsv1.Deployment{ObjectMeta: labelled}, ensure.MetadataOnly())))
}
