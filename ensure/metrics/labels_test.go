package metrics_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/metrics"
)

func TestAKindThatIsNotUTF8IsCounted(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	observed, err := metrics.Register(registry)
	require.NoError(t, err)
	odd := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Odd\xff"}}
	_, err = ensure.New(fake.NewClientBuilder().Build(), "m", observed).Ensure(t.Context(), odd)
	require.ErrorIs(t, err, ensure.ErrInvalid)
	assert.Contains(t, series(registry), "rbackit_operations_total Odd\uFFFD failed")
}
