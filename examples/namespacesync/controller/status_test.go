package controller_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/namespacesync/controller"
)

func TestStatusCountsEveryFailureAndListsTheFirstTen(t *testing.T) {
	f := newFixture(t)
	namespaces := f.namespaces(12)
	for _, ns := range namespaces[1:] {
		f.askForSCC(ns, "privileged")
	}
	f.configure(v1alpha1.Spec{})
	f.start()

	var listed []string
	for _, failure := range f.awaitStatus("SyncFailed", 1, 11).Failures {
		listed = append(listed, failure.Namespace)
	}
	assert.Equal(t, namespaces[1:11], listed)
}

func TestNoStatusIsSentOnAVersionThatIsKnownToBeOld(t *testing.T) {
	for name, overtaken := range map[string]bool{"after its own write": false, "after a conflict": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			stalledAt := f.allowStalling()
			f.namespace("a")
			f.configure(v1alpha1.Spec{})
			f.start()
			f.awaitSynced(1)
			stalledAt.Store(get(t, f, config()))
			defer stalledAt.Store(nil)
			if overtaken {
				f.touchConfig()
			}
			earlier := f.statusWrites()

			f.namespace("b")

			f.eventually(func(c *assert.CollectT) { assert.Positive(c, f.statusWrites()-earlier) })
			before := statusReconciles(t)
			f.eventually(func(c *assert.CollectT) {
				f.touchConfig()
				assert.Greater(c, statusReconciles(c), before+2)
			})
			assert.Equal(t, 1, f.statusWrites()-earlier)

			stalledAt.Store(nil)
			f.namespace("c")
			f.awaitSynced(3)
		})
	}
}

// statusWrites counts those that the controller has sent in this test, refused ones included.
func (f *fixture) statusWrites() int {
	f.take()
	return strings.Count(f.history.String(), "update namespacesyncs/status")
}

// touchConfig gives the configuration a new version, and so enqueues the status reconciler.
func (f *fixture) touchConfig() {
	f.patch(config(), `{"metadata": {"annotations": {"touched": "`+rand.String(8)+`"}}}`)
}

func statusReconciles(t require.TestingT) float64 {
	return counter(t, "controller_runtime_reconcile_total", "namespacesync-status")
}

// allowStalling has the controller read the configuration as it is in the returned pointer, whenever that is set.
func (f *fixture) allowStalling() *atomic.Pointer[v1alpha1.NamespaceSync] {
	at := &atomic.Pointer[v1alpha1.NamespaceSync]{}
	f.managerOptions = func() manager.Options {
		options := controller.ManagerOptions()
		options.NewClient = func(config *rest.Config, options client.Options) (client.Client, error) {
			c, err := client.New(config, options)
			return stalled{c, at}, err
		}
		return options
	}
	return at
}

type stalled struct {
	client.Client
	at *atomic.Pointer[v1alpha1.NamespaceSync]
}

func (s stalled) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	old := s.at.Load()
	if into, ok := obj.(*v1alpha1.NamespaceSync); ok && old != nil {
		old.DeepCopyInto(into)
		return nil
	}
	return s.Client.Get(ctx, key, obj, opts...)
}
