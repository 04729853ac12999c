package controller_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
)

// purge deletes a synced namespace, and returns when it is gone.
func (f *fixture) purge(ns string) {
	f.delete(namespaceNamed(ns))
	// The namespace controller would take five seconds to do the same.
	for _, obj := range provisions(ns) {
		f.delete(obj)
	}
	terminating := get(f.t, f, namespaceNamed(ns))
	terminating.Spec.Finalizers = nil
	require.NoError(f.t, f.admin.SubResource("finalize").Update(f.ctx, terminating))
	f.awaitGone(terminating)
}

func TestADeletedNamespaceLeavesTheSharedBinding(t *testing.T) {
	f := newFixture(t)
	f.expectRefusals = true          // a create may race with the deletion
	f.options.BatchDelay = time.Hour // the namespace's own reconcile must do it, not the repair
	stays, goes := f.namespace("a"), f.namespace("b")
	f.configure(v1alpha1.Spec{})
	f.start()
	f.awaitShared(stays, goes)

	f.delete(namespaceNamed(goes))

	f.awaitShared(stays)
}

func TestANamespaceDeletedWhileTheControllerIsDownLeavesTheSharedBinding(t *testing.T) {
	f, stays := running(t, v1alpha1.Spec{})
	deleted, deselected := f.namespace("b"), f.namespace("c")
	f.awaitSynced(3)
	f.stop()

	f.patch(namespaceNamed(deselected), deselect)
	f.purge(deleted)
	f.start()

	f.awaitShared(stays)
	f.awaitSynced(1)
	f.awaitGone(provisions(deselected)...)
}

func TestANamespaceDeletedDuringDowntimeLeavesEvenIfTheSpecIsInvalid(t *testing.T) {
	f, stays := running(t, v1alpha1.Spec{})
	deleted := f.namespace("b")
	f.awaitSynced(2)
	f.stop()

	f.patch(config(), `{"spec": {"namespaceSelector": {"matchLabels": {"not a key": "a"}}}}`)
	f.purge(deleted)
	f.start()

	f.awaitShared(stays)
}

func TestTheSharedBindingIsRepairedWithoutWakingTheNamespaces(t *testing.T) {
	f := newFixture(t)
	namespaces := f.namespaces(20)
	f.configure(v1alpha1.Spec{})
	f.start()
	f.awaitSynced(20)
	f.restartAndSettle()
	enqueued := namespaceReconciles(t)
	f.take()

	f.delete(sharedBinding())
	f.awaitShared(namespaces...)
	assert.Equal(t, []string{"create"}, f.take().Writes().Verbs())

	builder := rbacv1.Subject{Kind: "ServiceAccount", Namespace: "gone", Name: "builder"}
	edited := get(t, f, sharedBinding())
	edited.Subjects = []rbacv1.Subject{alice(), builder, pipeline("gone"), pipeline("kube-system"), pipeline(namespaces[0])}
	require.NoError(t, f.admin.Update(f.ctx, edited))
	f.awaitShared(namespaces...)
	assert.Subset(t, get(t, f, sharedBinding()).Subjects, []rbacv1.Subject{alice(), builder})
	assert.Equal(t, []string{"patch", "patch"}, f.take().Writes().Verbs())

	assert.Less(t, int(namespaceReconciles(t)-enqueued), len(namespaces))
}

func TestTheSharedBindingEndsRightWhenNamespacesComeAndGoDuringRepairs(t *testing.T) {
	f := newFixture(t)
	namespaces := f.namespaces(12)
	f.configure(v1alpha1.Spec{})
	f.start()
	f.awaitSynced(12)

	for _, label := range []string{"null", `"` + f.id + `"`, "null"} {
		for i, ns := range namespaces[6:] {
			f.patch(namespaceNamed(ns), `{"metadata": {"labels": {"test": `+label+`}}}`)
			if i%3 == 0 {
				_ = f.admin.Delete(f.ctx, sharedBinding()) // it may not be back yet
			}
		}
	}

	f.awaitSynced(6)
	f.awaitShared(namespaces[:6]...)
	for _, ns := range namespaces[6:] {
		f.awaitGone(provisions(ns)...)
	}
}
