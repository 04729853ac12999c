package ensure_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rbackit/rbackit/ensure"
)

func service(ns string, selector strs) *corev1.Service {
	return &corev1.Service{ObjectMeta: named(ns, "x"), Spec: corev1.ServiceSpec{ClusterIP: "None", Selector: selector}}
}

func mergeSelector() ensure.Option {
	return ensure.MergeWith(func(live, desired *corev1.Service) error {
		live.Spec.Selector = desired.Spec.Selector
		return nil
	})
}

func TestMergeWithPutsAnyKindOnTheWritePath(t *testing.T) {
	w := newWorld(t)
	desired := service(w.ns, strs{"app": "a"})
	rbac := w.intercepted(beforeFirstPatch(func() { w.labelAsTeam(desired) }), mergeSelector())
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired))
	w.expect(ensure.Unchanged)(rbac.Ensure(w.ctx, desired))

	result := w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(service(w.ns, strs{"tier": "b"}), strs{"app": "x"})))
	assert.Equal(t, []string{"+label app", "~spec"}, changes(result))
	assert.Equal(t, 1, result.Stats.Conflicts)
	assert.Equal(t, strs{"tier": "b"}, stored(w, desired).Spec.Selector)
	assert.Equal(t, strs{"app": "x", "team": "a"}, stored(w, desired).Labels)
	w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, desired))
}

func TestMergeWithTakesAHandWrittenUnstructured(t *testing.T) {
	w := newWorld(t)
	rbac := w.rbac.With(ensure.Manages(&corev1.Service{}), ensure.MergeWith(func(live, desired *unstructured.Unstructured) error {
		selector, _, _ := unstructured.NestedStringMap(desired.Object, "spec", "selector")
		return unstructured.SetNestedStringMap(live.Object, selector, "spec", "selector")
	}))
	owner := w.owner(w.ns, "owner")
	for _, app := range []string{"a", "b"} {
		desired := w.loose(service(w.ns, nil))
		desired.Object["spec"] = map[string]any{"clusterIP": "None", "selector": strs{"app": app}, "ports": []map[string]int{{"port": 80}}}
		w.sync(rbac.For(owner).Add(desired))
		assert.Equal(t, strs{"app": app}, stored(w, service(w.ns, nil)).Spec.Selector)
	}
	w.sync(rbac.For(owner))
	assert.False(t, w.exists(service(w.ns, nil)))
}

func TestAMergeFunctionMayPutAnyJSONValueIntoAnUnstructured(t *testing.T) {
	w := newWorld(t)
	desired := w.loose(service(w.ns, nil))
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, service(w.ns, strs{"app": "old"}), mergeSelector()))
	setting := func(field string, value any) ensure.Option {
		return ensure.MergeWith(func(live, _ *unstructured.Unstructured) error {
			live.Object["spec"].(map[string]any)[field] = value
			return nil
		})
	}
	for field, value := range map[string]any{
		"selector": strs{"app": "a"},
		"ports":    []map[string]any{{"port": 81, "targetPort": 81.0, "protocol": corev1.ProtocolTCP}},
	} {
		w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, desired, setting(field, value)))
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, desired, setting(field, value)))
	}
	_, err := w.rbac.Ensure(w.ctx, desired, setting("selector", make(chan int)))
	require.ErrorIs(t, err, ensure.ErrInvalid)
	assert.ErrorContains(t, err, "ensure.MergeWith")
}

func TestAMergeFunctionCannotBreakTheObject(t *testing.T) {
	w := newWorld(t)
	desired, broken := service(w.ns, nil), errors.New("broken")
	rbac := w.rbac.With(ownedBy(w.owner(w.ns, "owner")))
	w.expect(ensure.Created)(rbac.Ensure(w.ctx, desired, mergeSelector()))
	call := func(merge func(live, desired *corev1.Service) error) (ensure.Result, error) {
		return rbac.Ensure(w.ctx, desired, ensure.MergeWith(merge))
	}
	w.log.Take()

	w.expectError(broken)(call(func(_, _ *corev1.Service) error { return broken }))
	w.expectError(ensure.ErrInvalid)(call(func(live, desired *corev1.Service) error { *live = *desired; return nil }))
	_, err := call(func(_, _ *corev1.Service) error { panic("oops") })
	require.ErrorContains(t, err, "oops")
	w.expect(ensure.Unchanged)(call(func(live, desired *corev1.Service) error {
		live.Labels, live.Annotations, desired.Spec.ClusterIP = nil, nil, "scribbled"
		return nil
	}))
	assert.Empty(t, w.writes())
	assert.Equal(t, "None", desired.Spec.ClusterIP)

	w.expect(ensure.Unchanged)(call(func(live, _ *corev1.Service) error { live.Spec.SessionAffinity = ""; return nil }))
	assert.Equal(t, []string{"patch"}, w.writes(), "the server put its default back")
}
