package ensure_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/webhook"
)

// backsOff repeats round until it is held back. Ten rounds are enough unless the machine is so busy that they take over ten seconds.
func (w *world) backsOff(round func() error) {
	w.Helper()
	for range 100 {
		if err := round(); err != nil && strings.Contains(err.Error(), "less and less often") {
			assert.ErrorIs(w, err, ensure.ErrContested)
			return
		}
	}
	w.Error("it never backs off")
}

func TestACreateThatAPolicyThenUndoesBacksOff(t *testing.T) {
	w := newWorld(t)
	webhook.Install(t, server.admin, w.ns, func(r webhook.Request) error {
		if widened, ok := r.Object.(*rbacv1.Role); ok {
			widened.Rules = []rbacv1.PolicyRule{rule("get", "pods"), rule("get", "secrets")}
		}
		return nil
	})
	set := granting(w.byDefault(atMostPods()).For(w.owner(w.ns, "owner")), w.ns)
	w.backsOff(func() error { return errorOf(set.Sync(w.ctx)) })
	assert.False(t, w.exists(binding(w.ns, "reader", "")))
}

func TestEveryRepeatedFightBacksOff(t *testing.T) {
	t.Parallel()
	generate := func(w *world) error {
		return errorOf(w.rbac.Ensure(w.ctx, secret(w.ns, "db", strs{"password": uniqueName("random")}), ensure.InitialData("password")))
	}
	for name, fight := range map[string]func(w *world) (round func() error){
		"over a generated key": func(w *world) func() error {
			db := create(w, secret(w.ns, "db", nil))
			return func() error {
				edit(w, db, func(s *corev1.Secret) { s.Data = nil })
				return generate(w)
			}
		},
		"over an object with a generated key": func(w *world) func() error {
			return func() error {
				require.NoError(w, client.IgnoreNotFound(server.admin.Delete(w.ctx, secret(w.ns, "db", nil))))
				return generate(w)
			}
		},
		"over two entries in turn": func(w *world) func() error {
			desired, next := create(w, configMap(w.ns, "x", strs{"a": "1", "b": "1"})), map[string]string{"a": "b", "b": "a"}
			key := "a"
			return func() error {
				key = next[key]
				edit(w, desired, func(m *corev1.ConfigMap) { delete(m.Data, key) })
				return errorOf(w.rbac.Ensure(w.ctx, desired))
			}
		},
		"with MergeWith": func(w *world) func() error {
			desired := create(w, service(w.ns, strs{"app": "ours"}))
			return func() error {
				edit(w, desired, func(s *corev1.Service) { s.Spec.Selector = strs{"app": "theirs"} })
				return errorOf(w.rbac.Ensure(w.ctx, service(w.ns, strs{"app": "ours"}), mergeSelector()))
			}
		},
		"over the finalizer": func(w *world) func() error {
			owner := w.owner(w.ns, "owner")
			return func() error {
				stripped := edit(w, owner, func(o *corev1.ConfigMap) { o.Finalizers = nil })
				return errorOf(w.rbac.For(stripped).Add(role(w.ns, "x"), ensure.Shared()).Sync(w.ctx))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.rbac = ensure.New(w.uncached(), manager, ensure.Manages(&rbacv1.Role{}), ensure.InNamespaces(w.ns))
			w.backsOff(fight(w))
		})
	}
}
