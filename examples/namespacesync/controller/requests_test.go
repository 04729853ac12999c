package controller_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/namespacesync/controller"
)

// restartAndSettle starts a new controller, forgetting the old one's requests, and waits until it has been round.
func (f *fixture) restartAndSettle() {
	f.stop()
	f.take()
	before := namespaceReconciles(f.t)
	f.start()
	f.awaitRounds(before, 1)
}

// awaitRounds waits for n reconciles a namespace since the count was before.
func (f *fixture) awaitRounds(before float64, n int) {
	var all corev1.NamespaceList
	require.NoError(f.t, f.admin.List(f.ctx, &all))
	live := 0
	for _, ns := range all.Items {
		if ns.DeletionTimestamp == nil {
			live++
		}
	}
	f.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, int(namespaceReconciles(c)-before), n*live) })
}

func TestARestartOrResyncWithNothingChangedMakesNoRequestButLists(t *testing.T) {
	f := newFixture(t)
	f.options = controller.Options{Workers: 1, BatchDelay: time.Millisecond} // the status gets many looks at half a sweep
	ns := f.namespaces(6)
	f.create(accountWith(ns[0], "theirs"), secret(ns[0], "registry", "no"), secret(ns[1], "one", "yes"), secret(ns[1], "two", "yes"), trustedBundle(ns[2]))
	f.askForSCC(ns[3], "anyuid")
	f.askForSCC(ns[4], "privileged")
	spec := bindingSecrets()
	spec.SCC.Allowed = []string{"anyuid"}
	f.configure(spec)
	f.start()
	f.awaitStatus("SyncFailed", 4, 2)
	f.patch(trustedBundle(ns[5]), `{"data": {"ca-bundle.crt": "injected"}}`)
	f.managerOptions = func() manager.Options {
		options := controller.ManagerOptions()
		options.Cache.SyncPeriod = ptr.To(time.Second)
		return options
	}

	f.restartAndSettle()
	f.awaitRounds(namespaceReconciles(t), 2)

	// The status that reports this comes after everything above, and is the only write that it needs.
	f.patch(config(), `{"spec": {"scc": {"allowed": ["anyuid", "unused"]}}}`)
	f.awaitStatus("SyncFailed", 4, 2)
	var sent []string
	for _, r := range f.take() {
		if r.Verb != "list" {
			sent = append(sent, r.String())
		}
	}
	assert.Equal(t, []string{"update namespacesyncs/status config"}, sent)
}

func TestANamespaceCostsAtMostFiveAndAHalfWrites(t *testing.T) {
	const n = 100
	f := newFixture(t)
	f.options = controller.Options{}
	namespaces := f.namespaces(n)
	f.configure(v1alpha1.Spec{})

	f.start()

	f.awaitSynced(n)
	f.awaitShared(namespaces...)
	requests := f.take()
	t.Logf("%d namespaces: %d requests, %d of them writes", n, len(requests), len(requests.Writes()))
	assert.LessOrEqual(t, len(requests.Writes()), n*11/2)
}
