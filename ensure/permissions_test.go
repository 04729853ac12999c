package ensure_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/ensure"
)

func TestEachCallWorksWithJustItsDocumentedVerbs(t *testing.T) {
	t.Parallel()
	calls := map[string]func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding){
		"Ensure": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			w.expect(ensure.Created)(rbac.Ensure(w.ctx, b))
			w.expect(ensure.Patched)(rbac.Ensure(w.ctx, labelled(b, strs{"a": "b"}), ensure.PruneStale()))
		},
		"EnsureMetadata": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			w.expect(ensure.Patched)(rbac.EnsureMetadata(w.ctx, labelled(create(w, b), strs{"a": "b"})))
		},
		"RemoveSubjects": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			w.expect(ensure.Patched)(rbac.RemoveSubjects(w.ctx, create(w, b), b.Subjects))
		},
		"EnsureAbsent": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, create(w, held(b))))
		},
		"Recreate": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			create(w, binding(b.Namespace, b.Name, "edit"))
			w.expect(ensure.Recreated)(rbac.Ensure(w.ctx, b, ensure.Recreate()))
		},
		"OwnedBy": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			rbac = rbac.With(ownedBy(w.owner(b.Namespace, "owner")), ensure.WhenForeign(ensure.Adopt))
			w.expect(ensure.Patched)(rbac.Ensure(w.ctx, create(w, b)))
			w.expect(ensure.Deleted)(rbac.EnsureAbsent(w.ctx, b))
			w.expect(ensure.Created)(rbac.Ensure(w.ctx, b))
		},
		"Sync": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			owner := w.owner(w.ns, "owner")
			w.sync(rbac.For(clone(owner)).Add(b))
			w.sync(rbac.For(owner).Add(labelled(b, strs{"a": "b"})))
			require.Equal(w, []ensure.Operation{ensure.Deleted}, operations(w.sync(rbac.For(owner))))
		},
		"Finalize": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			owner := w.owner(w.ns, "owner")
			w.sync(w.rbac.For(clone(owner)).Add(held(b)))
			w.finalize(rbac, owner)
			require.Empty(w, stored(w, owner).Finalizers)
		},
		"Collector": func(w *world, rbac *ensure.Ensurer, b *rbacv1.RoleBinding) {
			w.orphan(b)
			require.Equal(w, []ensure.Operation{ensure.Deleted}, operations(w.sweepTwice(w.collector(rbac))))
		},
		"PodIdentity": func(w *world, rbac *ensure.Ensurer, _ *rbacv1.RoleBinding) {
			require.NoError(w, errorOf(rbac.PodIdentity(w.ctx, account(w.ns, "managed"), create(w, account(w.ns, "own")).Name)))
		},
	}
	doc, err := os.ReadFile("../docs/permissions.md")
	require.NoError(t, err)
	rows := regexp.MustCompile("(?m)^\\| `(\\w+)` \\| ([a-z, ]+) \\|([a-z, ]+)\\|$").FindAllStringSubmatch(string(doc), -1)
	require.Len(t, rows, len(calls))

	for _, row := range rows {
		t.Run(row[1], func(t *testing.T) {
			w := newWorld(t)
			verbs, ownerVerbs := strings.ReplaceAll(row[2], " ", ""), strings.ReplaceAll(row[3], " ", "")
			bind := ruleIn(rbacv1.GroupName, "bind", "clusterroles")
			bind.ResourceNames = []string{"view"}
			rules := []rbacv1.PolicyRule{ruleIn(rbacv1.GroupName, verbs, "rolebindings"), rule(verbs, "serviceaccounts"), bind}
			if ownerVerbs != "" {
				rules = append(rules, rule(ownerVerbs, "configmaps"))
			}
			c := w.connect(w.operator(rules...), nil)
			calls[row[1]](w, newUnbounded(c, manager, ensure.Manages(&rbacv1.RoleBinding{}), ensure.Reader(c)), binding(w.namespace(), "x", "view", user("a")))
		})
	}
}
