package ensure_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// mortal is the transport of a process that stops after a number of writes. To stop at a read would leave the server as a
// stop at the next write does.
type mortal struct {
	http.RoundTripper
	left *atomic.Int64
}

func (m mortal) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet {
		m.left.Add(-1)
	}
	if m.left.Load() < 0 {
		return nil, errors.New("the process has stopped")
	}
	return m.RoundTripper.RoundTrip(r)
}

func TestANewEnsurerConvergesWhereverTheLastOneStopped(t *testing.T) {
	w := newWorld(t)
	// The operator lacks bind, so the order of roles and bindings matters.
	operator := w.operator(ruleIn(rbacv1.GroupName, "get,list,create,patch,delete", "roles,rolebindings"), rule("*", "serviceaccounts,configmaps"), rule("get,list", "pods"))
	start := func(writes int64) (*ensure.Ensurer, *atomic.Int64) {
		config, left := *operator, &atomic.Int64{}
		left.Store(writes)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return mortal{next, left} })
		return newUnbounded(w.connect(&config, nil), manager, ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{})), left
	}

	for stopAfter, stopped := int64(0), true; stopped; stopAfter++ {
		ns := w.namespace()
		owner, theirs := w.owner(w.ns, ns), create(w, account(ns, "theirs", "theirs"))
		common, old := create(w, role(ns, "common")), role(ns, "old", rule("get", "pods"))
		w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, bindingOf(common, user("sharer")), ownedBy(w.owner(ns, "sharer")), ensure.Shared()))
		grant := func(set *ensure.Set, r *rbacv1.Role, name string) *ensure.Set {
			b := bindingOf(r, user(name))
			b.Name = "grant"
			return set.Add(r).Add(b, ensure.Recreate()).Add(bindingOf(common, user(name)), ensure.Shared()).
				Add(account(ns, "theirs", name), ensure.WhenForeign(ensure.Contribute))
		}
		stopped = false
		for _, phase := range []struct {
			build func(*ensure.Set) *ensure.Set
			want  string
		}{
			{
				func(s *ensure.Set) *ensure.Set { return grant(s, old, "a") },
				"[common old] [common:[sharer a] grant:[a]] [{theirs} {a}]",
			}, {
				func(s *ensure.Set) *ensure.Set { return grant(s, role(ns, "new", rule("list", "pods")), "b") },
				"[common new] [common:[sharer b] grant:[b]] [{theirs} {b}]",
			}, {
				func(s *ensure.Set) *ensure.Set {
					return s.Add(old).Add(bindingOf(old, user("c"))).Add(bindingOf(common, user("c")), ensure.Shared())
				},
				"[common old] [common:[sharer c] old:[c]] [{theirs}]",
			}, {
				nil,
				"[common] [common:[sharer]] [{theirs}]",
			},
		} {
			reconcile := func(rbac *ensure.Ensurer) error {
				if !w.exists(owner) {
					return nil
				}
				set := rbac.For(stored(w, owner))
				if phase.build != nil {
					phase.build(set)
				}
				return errorOf(set.Sync(w.ctx))
			}
			if phase.build == nil {
				w.delete(owner)
			}
			doomed, left := start(stopAfter)
			_ = reconcile(doomed)
			stopped = stopped || left.Load() < 0
			if left.Load() < 0 && len(stored(w, owner).Finalizers) == 0 {
				require.Equal(t, "[common] [common:[sharer]] [{theirs}]", w.grants(theirs), "nothing is held without the finalizer")
			}
			successor, _ := start(1000)
			require.NoError(t, reconcile(successor), "stopped after %d", stopAfter)
			require.Equal(t, phase.want, w.grants(theirs), "stopped after %d", stopAfter)
		}
		require.False(t, w.exists(owner))
		require.Empty(t, stored(w, theirs).Annotations)
	}
}

// grants describes the roles and bindings in the namespace of a, and its pull secrets.
func (w *world) grants(a *corev1.ServiceAccount) string {
	var roles rbacv1.RoleList
	var bindings rbacv1.RoleBindingList
	require.NoError(w, server.admin.List(w.ctx, &roles, client.InNamespace(a.Namespace)))
	require.NoError(w, server.admin.List(w.ctx, &bindings, client.InNamespace(a.Namespace)))
	var roleNames, bound []string
	for _, r := range roles.Items {
		roleNames = append(roleNames, r.Name)
	}
	for _, b := range bindings.Items {
		bound = append(bound, fmt.Sprintf("%s:%v", b.Name, names(b.Subjects)))
	}
	return fmt.Sprint(roleNames, bound, stored(w, a).ImagePullSecrets)
}
