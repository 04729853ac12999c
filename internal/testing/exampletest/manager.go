package exampletest

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// ManagerOptions are for a manager that listens on no port, and may share its process with others like it.
func ManagerOptions() manager.Options {
	return manager.Options{
		Metrics: server.Options{BindAddress: "0"},
		// The priority queue of controller-runtime v0.23 can deadlock when it is shut down while busy.
		Controller: config.Controller{SkipNameValidation: ptr.To(true), UsePriorityQueue: ptr.To(false)},
	}
}

// Run starts mgr, and returns a function that stops it and waits for it. The end of the test does so too.
func Run(t *testing.T, mgr manager.Runnable) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-ended, "the manager failed")
	})
	t.Cleanup(stop)
	return stop
}

// Eventually polls until check passes, with a limit that only a fault reaches. Then it ends the test with check's last
// complaints.
func Eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 25*time.Millisecond)
}
