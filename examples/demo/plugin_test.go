package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOutsideTheCheckoutTheStoryGoesOnWithoutThePlugin(t *testing.T) {
	t.Chdir(t.TempDir())
	var out strings.Builder
	s := &stage{out: &out}

	assert.NoError(t, s.runPlugin(t.Context(), "tree", "configmap/auditor"))
	assert.Contains(t, out.String(), "must run in rbackit's checkout")
}
