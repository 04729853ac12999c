package ensure_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/rbackit/rbackit/ensure"
)

func TestAnImmutableDifferenceIsRefusedUnlessRecreateIsGiven(t *testing.T) {
	t.Parallel()
	sealed := func(m *corev1.ConfigMap, immutable bool) *corev1.ConfigMap {
		m.Immutable = ptr.To(immutable)
		return m
	}
	for cause, build := range map[string]func(ns string) (live, desired client.Object){
		"roleRef is ClusterRole/view, want ClusterRole/edit": func(ns string) (_, _ client.Object) {
			return binding(ns, "x", "view"), binding(ns, "x", "edit", user("alice"))
		},
		"want ClusterRole/admin": func(ns string) (_, _ client.Object) { return clusterBinding(ns, "view"), clusterBinding(ns, "admin") },
		"type is Opaque, want example.com/t": func(ns string) (_, _ client.Object) {
			return secret(ns, "x", nil), with(secret(ns, "x", nil), func(s *corev1.Secret) { s.Type = "example.com/t" })
		},
		"data k differs": func(ns string) (_, _ client.Object) {
			return sealed(configMap(ns, "x", strs{"k": "1"}), true), configMap(ns, "x", strs{"k": "2"})
		},
		"immutable differs": func(ns string) (_, _ client.Object) {
			return sealed(configMap(ns, "x", nil), true), sealed(configMap(ns, "x", nil), false)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t)
			live, desired := build(w.ns)
			live, desired = create(w, labelled(live, strs{"theirs": "1"})), labelled(desired, strs{"ours": "1"})
			w.settle()
			err := w.errorFrom(ensure.ErrImmutable)(w.rbac.Ensure(w.ctx, desired))
			assert.ErrorContains(t, err, cause)
			assert.ErrorContains(t, err, "ensure.Recreate")
			assert.Empty(t, w.verbs())

			w.expect(ensure.Recreated)(w.rbac.Ensure(w.ctx, desired, ensure.Recreate()))
			assert.Equal(t, []string{"delete", "create"}, w.writes())
			w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, desired))
			assert.NotEqual(t, live.GetUID(), w.metadata(live).UID)
			assert.Equal(t, strs{"theirs": "1", "ours": "1"}, w.metadata(live).Labels)
		})
	}
}

func TestRecreateCarriesOverOthersDataButNotTheirSubjects(t *testing.T) {
	w := newWorld(t)
	rbac := w.rbac.With(ensure.Recreate(), ensure.PruneStale())
	b := create(w, binding(w.ns, "x", "view", users("theirs", "ours")...))
	result := w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, binding(w.ns, "x", "edit", user("ours"))))
	assert.Equal(t, []string{"~roleRef ClusterRole/edit", "-subject User theirs", "+record"}, changes(result))
	assert.Equal(t, []string{"ours"}, names(stored(w, b).Subjects))

	m := create(w, with(configMap(w.ns, "x", strs{"theirs": "1"}), func(m *corev1.ConfigMap) { m.Immutable = ptr.To(true) }))
	w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, configMap(w.ns, "x", strs{"ours": "1"})))
	assert.Equal(t, strs{"theirs": "1", "ours": "1"}, stored(w, m).Data)
	assert.True(t, *stored(w, m).Immutable)
}

func TestRecreateDeletesNothingThatItCannotReplace(t *testing.T) {
	w := newWorld(t)
	create(w, held(binding(w.ns, "finalized", "view")))
	create(w, binding(w.ns, "plain", "view"))
	w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, binding(w.ns, "claimed", "view"), ownedBy(w.owner(w.ns, "owner"))))
	w.settle()

	w.expectError(ensure.ErrImmutable)(w.rbac.Ensure(w.ctx, binding(w.ns, "finalized", "edit"), ensure.Recreate()))
	w.expectError(ensure.ErrNotOwned)(w.rbac.Ensure(w.ctx, binding(w.ns, "claimed", "edit"), ensure.Recreate()))
	cannotBind := newEnsurer(w.connect(w.operator(ruleIn(rbacv1.GroupName, "get,create,delete", "rolebindings")), nil))
	_, err := cannotBind.Ensure(w.ctx, binding(w.ns, "plain", "cluster-admin"), ensure.Recreate())
	assert.True(t, apierrors.IsForbidden(err), err)
	assert.Empty(t, w.writes())
}

func TestRecreateIsNotLeftHalfDone(t *testing.T) {
	t.Parallel()
	busy := apierrors.NewTooManyRequests("busy", 0)
	type fault struct {
		err    error
		stored bool
	}
	for name, test := range map[string]struct {
		deletes, creates []fault
		wantRole, want   string
	}{
		"the context is cancelled":    {wantRole: "edit"},
		"the create is throttled":     {creates: []fault{{err: busy}}, wantRole: "edit"},
		"the delete's reply is lost":  {deletes: []fault{{context.DeadlineExceeded, true}}, wantRole: "edit"},
		"the create's reply is lost":  {creates: []fault{{context.DeadlineExceeded, true}}, wantRole: "edit"},
		"the create is refused":       {creates: []fault{{err: forbidden()}}, wantRole: "view", want: "was put back"},
		"putting back is refused too": {creates: []fault{{err: forbidden()}, {err: forbidden()}}, want: "could not be put back"},
		"the delete is refused":       {deletes: []fault{{err: forbidden()}}, wantRole: "view", want: "by policy"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			b := create(w, binding(w.ns, "x", "view", user("theirs")))
			ctx, cancel := context.WithCancel(w.ctx)
			defer cancel()
			inject := func(faults *[]fault, send func() error) error {
				if len(*faults) == 0 {
					return send()
				}
				next := (*faults)[0]
				if *faults = (*faults)[1:]; next.stored {
					assert.NoError(t, send())
				}
				return next.err
			}
			_, err := w.intercepted(interceptor.Funcs{
				Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
					cancel()
					return inject(&test.deletes, func() error { return c.Delete(ctx, obj, opts...) })
				},
				Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
					if len((&client.CreateOptions{}).ApplyOptions(opts).DryRun) > 0 {
						return c.Create(ctx, obj, opts...)
					}
					return inject(&test.creates, func() error { return c.Create(ctx, obj, opts...) })
				},
			}).Ensure(ctx, binding(w.ns, "x", "edit"), ensure.Recreate())

			if test.want == "" {
				require.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, test.want)
				assert.True(t, apierrors.IsForbidden(err))
			}
			if test.wantRole != "" {
				assert.Equal(t, test.wantRole, stored(w, b).RoleRef.Name)
				assert.Equal(t, test.wantRole == "view", len(stored(w, b).Subjects) == 1)
			}
		})
	}
}
