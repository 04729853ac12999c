package ensure_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// atOnce runs n calls concurrently, and returns their errors.
func atOnce(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = call(i) })
	}
	wg.Wait()
	return errs
}

func TestFiftyOwnersJoinAndLeaveOneBindingFromTwoEnsurers(t *testing.T) {
	w := newWorld(t)
	replicas, b := []*ensure.Ensurer{w.rbac, newEnsurer(w.client)}, clusterBinding(w.ns, "view")
	var owners []*corev1.ConfigMap
	for i := range 50 {
		owners = append(owners, w.owner(w.ns, fmt.Sprint("owner-", i)))
	}
	join := func(i int) error {
		return errorOf(replicas[i%2].For(owners[i]).Add(clusterBinding(w.ns, "view", user(owners[i].Name)), ensure.Shared()).Sync(w.ctx))
	}
	require.NoError(t, errors.Join(atOnce(25, join)...))
	edit(w, b, func(b *rbacv1.ClusterRoleBinding) { b.Subjects = append(b.Subjects, user("foreign")) })

	leaves := func(i int) bool { return i%3 == 0 }
	require.NoError(t, errors.Join(atOnce(50, func(i int) error {
		if err := join(i); err != nil || !leaves(i) {
			return err
		}
		return errorOf(replicas[i%2].For(owners[i]).Sync(w.ctx))
	})...))
	want := []string{"foreign"}
	for i, owner := range owners {
		if !leaves(i) {
			want = append(want, owner.Name)
		}
	}
	assert.ElementsMatch(t, want, names(stored(w, b).Subjects))
	assert.Len(t, w.claims(b), len(want)-1)
}

func TestAJoinThatRacesTheLastLeaveKeepsTheObject(t *testing.T) {
	w := newWorld(t)
	last, joiner := ownedBy(w.owner(w.ns, "last")), ownedBy(w.owner(w.ns, "joiner"))
	// run makes the second call just before the first one's first write.
	for name, run := range map[string]func(join, leave func(*ensure.Ensurer) error) error{
		"join-first": func(join, leave func(*ensure.Ensurer) error) error {
			meddle := sync.OnceValue(func() error { return join(w.rbac) })
			return leave(w.intercepted(refusing(func(client.Object) error { return meddle() })))
		},
		"leave-first": func(join, leave func(*ensure.Ensurer) error) error {
			meddle := sync.OnceValue(func() error { return leave(w.rbac) })
			return join(w.intercepted(refusing(func(client.Object) error { return meddle() })))
		},
	} {
		b := binding(w.ns, name, "view", user("joiner"))
		w.expect(ensure.Created)(w.rbac.Ensure(w.ctx, binding(w.ns, name, "view", user("last")), last, ensure.Shared()))
		require.NoError(t, run(
			func(rbac *ensure.Ensurer) error { return errorOf(rbac.Ensure(w.ctx, b, joiner, ensure.Shared())) },
			func(rbac *ensure.Ensurer) error { return errorOf(rbac.EnsureAbsent(w.ctx, b, last)) },
		))
		assert.Equal(t, []string{"joiner"}, names(stored(w, b).Subjects), name)
	}
}
