package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestAsGroupGivesTheUserThatGroup(t *testing.T) {
	w := newWorld(t)
	w.backup("nightly")

	w.expectRefusal("forbidden", "owners", "bk/nightly", "--as=jane")
	w.mustRun("owners", "bk/nightly", "--as=jane", "--as-group=staff", "--as-group=system:masters")
}

func TestTheFlagsHoldForAPodsOwnConfiguration(t *testing.T) {
	opts, err := parseOptions([]string{"orphans", "--as=jane", "--as-group=staff"})
	require.NoError(t, err)
	inCluster := &rest.Config{}

	opts.applyTo(inCluster)

	assert.Equal(t, rest.ImpersonationConfig{UserName: "jane", Groups: []string{"staff"}}, inCluster.Impersonate)
}

func TestRequestTimeoutGivesUpOnAServerThatDoesNotAnswer(t *testing.T) {
	w := newWorld(t)
	w.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		hangs := strings.HasSuffix(r.URL.Path, "/apis")
		if hangs {
			<-r.Context().Done()
		}
		return hangs
	})

	w.expectRefusal("for its kinds", "orphans", "--request-timeout=10ms")
}
