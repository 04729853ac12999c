package ensure_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/ensure"
)

// transcript collects events and log lines.
type transcript struct{ lines []string }

func (s *transcript) Eventf(regarding, related runtime.Object, eventType, reason, _, note string, args ...any) {
	objects, _ := json.Marshal([]runtime.Object{regarding, related})
	s.lines = append(s.lines, fmt.Sprintf("%s %s on %s: %s %s", eventType, reason, regarding.(client.Object).GetName(), fmt.Sprintf(note, args...), objects))
}

func (s *transcript) logTo(ctx context.Context, verbosity int) context.Context {
	return log.IntoContext(ctx, funcr.New(func(_, line string) { s.lines = append(s.lines, line) }, funcr.Options{Verbosity: verbosity}))
}

func TestObserversAddUpAndSeeEveryResult(t *testing.T) {
	w := newWorld(t)
	var first, second []ensure.Result
	rbac := w.rbac.With(ensure.Observe(func(_ context.Context, r ensure.Result) { first = append(first, r) }))
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, role(w.ns, "x")))
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, role(w.ns, "x"), ensure.Observe(func(_ context.Context, r ensure.Result) { second = append(second, r) })))
	w.expectError(ensure.ErrInvalid)(rbac.Ensure(w.ctx, nil))
	assert.Equal(t, []ensure.Operation{ensure.Created, ensure.Unchanged, ensure.Failed}, operations(first))
	assert.Equal(t, first[1:2], second)
	assert.Equal(t, 1, first[0].Stats.BatchSize)
	assert.NotZero(t, first[0].Stats.Duration)
	assert.Zero(t, first[1].Stats.BatchSize)
}

func TestEventsAndLogsTellOfWritesAndFailuresOnly(t *testing.T) {
	w := newWorld(t)
	var recorded, logged, quiet transcript
	rbac, ctx := w.rbac.With(ensure.Events(&recorded)), logged.logTo(w.ctx, 1)
	w.expect(ensure.Created)(rbac.Ensure(ctx, binding(w.ns, "x", "view", user("100%d"))))
	w.expect(ensure.Unchanged)(rbac.Ensure(ctx, binding(w.ns, "x", "view")))
	w.expect(ensure.Skipped)(rbac.Ensure(ctx, role(w.ns, "x"), ensure.UpdateOnly()))
	w.expect(ensure.Created)(rbac.Ensure(quiet.logTo(w.ctx, 0), role(w.ns, "x"), ensure.DryRun()))
	w.expectError(ensure.ErrNotOwned)(rbac.Ensure(ctx, binding(w.ns, "x", "view"), ownedBy(w.owner(w.ns, "owner"))))

	require.Len(t, recorded.lines, 2)
	assert.Contains(t, recorded.lines[0], "Normal Created on x: RoleBinding "+w.ns+"/x created: +roleRef ClusterRole/view, +subject User 100%d")
	assert.Contains(t, recorded.lines[1], "Warning Failed on owner: RoleBinding "+w.ns+"/x failed: it exists")
	assert.Len(t, logged.lines, 1)
	assert.Empty(t, quiet.lines)
}

func TestTheServerAcceptsTheEventOfALongResult(t *testing.T) {
	w := newWorld(t)
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: kubernetes.NewForConfigOrDie(server.Config()).EventsV1()})
	require.NoError(t, broadcaster.StartRecordingToSinkWithContext(w.ctx))
	defer broadcaster.Shutdown()
	desired := binding(w.ns, "x", "view", user(strings.Repeat("é", 2000)))
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, desired, ensure.Events(broadcaster.NewRecorder(server.admin.Scheme(), manager))))

	var list eventsv1.EventList
	w.eventually("the event is stored", func() bool {
		return server.admin.List(w.ctx, &list, client.InNamespace(w.ns)) == nil && len(list.Items) > 0
	})
	assert.Equal(t, stored(w, desired).UID, list.Items[0].Regarding.UID)
}

func TestNoSecretValueIsEverReported(t *testing.T) {
	w := newWorld(t)
	const old, next = "old-hunter2", "new-\"hunter2\"\n"
	var said transcript
	echo := false
	// An admission policy may quote what it refuses.
	rbac := w.intercepted(interceptor.Funcs{Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, p client.Patch, opts ...client.PatchOption) error {
		if !echo {
			return c.Patch(ctx, obj, p, opts...)
		}
		text, _ := p.Data(obj)
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "x", field.ErrorList{field.Invalid(field.NewPath("data"), next, old+string(text))})
	}}, ensure.Events(&said), ensure.PruneStale(), ensure.Observe(func(_ context.Context, r ensure.Result) {
		status := &apierrors.StatusError{}
		errors.As(r.Err, &status)
		said.lines = append(said.lines, fmt.Sprintf("%v %+v %#v %v %+v", r, r.Changes, r, r.Err, status.ErrStatus))
	}))
	ctx := said.logTo(w.ctx, 7) // from 8 on, client-go itself logs every body

	w.expect(ensure.Created)(rbac.Ensure(ctx, secret(w.ns, "x", strs{"k": next})))
	assert.Equal(t, []string{"~data k"}, changes(w.expect(ensure.Patched)(rbac.Ensure(ctx, secret(w.ns, "x", strs{"k": old})))))
	w.expectError(ensure.ErrInvalid)(rbac.Ensure(ctx, secret(w.ns, "x", strs{"bad key": next})))
	w.expectError(ensure.ErrImmutable)(rbac.Ensure(ctx, with(secret(w.ns, "x", strs{"k": next}), func(s *corev1.Secret) { s.Type = "a/b" })))
	echo = true
	assert.True(t, apierrors.IsInvalid(w.errorFrom(ensure.ErrInvalid)(rbac.Ensure(ctx, secret(w.ns, "x", strs{"k": next})))))

	all := strings.Join(said.lines, "\n") + fmt.Sprint(w.metadata(secret(w.ns, "x", nil)).Annotations)
	for _, value := range []string{"hunter2", base64.StdEncoding.EncodeToString([]byte(old)), base64.StdEncoding.EncodeToString([]byte(next))} {
		assert.NotContains(t, all, value)
	}
}
