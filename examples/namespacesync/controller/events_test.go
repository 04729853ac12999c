package controller_test

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// awaitEvent waits for an event about the named object whose message contains text.
func (f *fixture) awaitEvent(eventType, about, text string) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, f.admin.List(f.ctx, &events, client.MatchingFields{"type": eventType, "involvedObject.name": about}))
		assert.True(c, slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }),
			"no event says %q", text)
	})
}
