package kube

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestAValueIsRedactedInEachOfItsSpellings(t *testing.T) {
	t.Parallel()
	const value = `<"hunter2">`
	inJSON, _ := json.Marshal([]any{value, []byte(value)})
	err := redact(fmt.Errorf("%s %[1]q %s", value, inJSON), &corev1.Secret{Data: map[string][]byte{"k": []byte(value)}})
	assert.EqualError(t, err, `[redacted] "[redacted]" ["[redacted]","[redacted]"]`)
}
