package ensure_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// It is not parallel, since allocations are counted for the whole process.
func TestACallThatChangesNothingAllocatesLittleWhateverTheSize(t *testing.T) {
	w := newSerialWorld(t)
	labels := strs{"a": "1", "b": "2", "c": "3", "d": "4", "e": "5"}
	var desired []client.Object
	for _, size := range []int{1, 100, 5000} {
		b, r := labelled(binding(w.ns, fmt.Sprint("x", size), "view"), labels), labelled(role(w.ns, fmt.Sprint("x", size)), labels)
		for i := range size {
			b.Subjects, r.Rules = append(b.Subjects, user(fmt.Sprint(i))), append(r.Rules, rule("get", fmt.Sprint(i)))
		}
		defer w.delete(create(w, b))
		defer w.delete(create(w, r))
		desired = append(desired, b, r,
			with(b, func(b *rbacv1.RoleBinding) { slices.Reverse(b.Subjects) }), with(r, func(r *rbacv1.Role) { slices.Reverse(r.Rules) }))
	}
	w.settle()
	for _, obj := range desired {
		w.expect(ensure.Unchanged)(w.rbac.Ensure(w.ctx, obj))
		assert.LessOrEqual(t, testing.AllocsPerRun(50, func() { _, _ = w.rbac.Ensure(w.ctx, obj) }), 8.0, "%T %s", obj, obj.GetName())
	}
	assert.Empty(t, w.verbs())
}
