package ensure_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/ensure"
)

func TestASubjectThatTheServerCompletesIsWrittenOnce(t *testing.T) {
	w := newWorld(t)
	desired := binding(w.ns, "x", "view", user("alice"), user("alice"), rbacv1.Subject{Kind: "Group", Name: "ops", Namespace: "ignored"})
	for range 3 {
		_, err := w.rbac.EnsureRoleBinding(w.ctx, desired)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"create"}, w.writes())
	assert.Equal(t, []string{"alice", "ops"}, names(stored(w, desired).Subjects))
}

func TestEnsureRoleBindingKeepsSubjectsAddedByOthers(t *testing.T) {
	w := newWorld(t)
	b := create(w, binding(w.ns, "x", "view", user("admin"), robot("", "old")))
	w.settle()
	result := w.expect(ensure.Patched)(w.rbac.EnsureRoleBinding(w.ctx, binding(w.ns, "x", "view", robot(w.ns, "old"), robot(w.ns, "backup"))))
	assert.Equal(t, fmt.Sprintf("RoleBinding %s/x patched: +subject ServiceAccount %[1]s/backup", w.ns), result.String())
	assert.Equal(t, []string{"admin", "old", "backup"}, names(stored(w, b).Subjects))
}

func TestExactLeavesJustTheDesiredSubjectsAndAllMetadata(t *testing.T) {
	w := newWorld(t)
	b := create(w, labelled(clusterBinding(w.ns, "view", users("a", "b", "c", "b", "d")...), strs{"team": "a"}))
	w.expect(ensure.Patched)(w.rbac.EnsureClusterRoleBinding(w.ctx, clusterBinding(w.ns, "view", users("e", "d", "c", "a")...), ensure.Exact()))
	assert.Equal(t, []string{"a", "c", "d", "e"}, names(stored(w, b).Subjects))
	w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, clusterBinding(w.ns, "view", users("e", "d", "c", "a")...), ensure.Exact()))
	w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, clusterBinding(w.ns, "view"), ensure.Exact()))
	assert.Empty(t, stored(w, b).Subjects)
	assert.Equal(t, strs{"team": "a"}, stored(w, b).Labels)
}

func TestAccessIsReallyGrantedAndRevokedInEverySpelling(t *testing.T) {
	w := newWorld(t)
	reader, alice := role(w.ns, "reader", rule("get", "pods")), uniqueName("alice") // other tests grant to "alice" cluster-wide
	account, getPods := "system:serviceaccount:"+w.ns+":app", authorizationv1.ResourceAttributes{Namespace: w.ns, Verb: "get", Resource: "pods"}
	w.awaitAccess(account, getPods, false)
	w.expect(ensure.Created)(w.rbac.EnsureRole(w.ctx, reader))
	w.expect(ensure.Created)(w.rbac.EnsureRoleBinding(w.ctx, bindingOf(reader, robot("", "app"))))
	w.awaitAccess(account, getPods, true)

	b := edit(w, bindingOf(reader), func(b *rbacv1.RoleBinding) {
		b.Subjects = append(b.Subjects, user(alice), robot(w.ns, "app"), user(account))
	})
	result := w.expect(ensure.Patched)(w.rbac.RemoveSubjects(w.ctx, b, []rbacv1.Subject{robot(w.ns, "app")}))
	assert.Equal(t, []string{"-subject ServiceAccount " + w.ns + "/app"}, changes(result))
	w.awaitAccess(account, getPods, false)
	w.awaitAccess(alice, getPods, true)

	w.expect(ensure.Deleted)(w.rbac.EnsureAbsent(w.ctx, b))
	w.awaitAccess(alice, getPods, false)
}

func TestRemoveSubjectsFuncSeesServiceAccountsWithTheirNamespace(t *testing.T) {
	w := newWorld(t)
	b := create(w, binding(w.ns, "x", "view", robot("", "a"), robot("other", "b"), user("c")))
	w.expect(ensure.Patched)(w.rbac.RemoveSubjectsFunc(w.ctx, b, func(s rbacv1.Subject) bool { return s.Namespace == w.ns }))
	assert.Equal(t, []string{"b", "c"}, names(stored(w, b).Subjects))
}

func TestRemovingNothingWritesNothing(t *testing.T) {
	w := newWorld(t)
	b := create(w, binding(w.ns, "x", "view", user("alice")))
	w.settle()
	w.expect(ensure.Unchanged)(w.rbac.RemoveSubjects(w.ctx, b, users("bob")))
	w.expect(ensure.Unchanged)(w.rbac.RemoveSubjects(w.ctx, b, nil))
	assert.Empty(t, w.verbs())
	w.expect(ensure.Unchanged)(w.rbac.RemoveSubjects(w.ctx, binding(w.ns, "missing", "view"), users("alice")))
	assert.Equal(t, []string{"get"}, w.verbs())
}

func TestAPatchFollowsTheChangeAndNotTheSizeOfTheBinding(t *testing.T) {
	w := newWorld(t)
	var many []rbacv1.Subject
	for i := range 12000 {
		many = append(many, user(fmt.Sprint(i)))
	}
	b := create(w, binding(w.ns, "x", "view", many...))
	w.expect(ensure.Patched)(w.rbac.Ensure(w.ctx, binding(w.ns, "x", "view", user("new"))))
	w.expect(ensure.Patched)(w.rbac.RemoveSubjects(w.ctx, b, users("7")))
	for _, request := range w.log.Take() {
		assert.Less(t, request.Sent, 200)
	}

	// More removals than a JSON patch has room for.
	w.expect(ensure.Patched)(w.rbac.RemoveSubjects(w.ctx, b, many[:11000]))
	assert.Len(t, stored(w, b).Subjects, 1001)
	w.delete(b)
}
