package metrics_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ensure/ensuretest"
	"github.com/rbackit/rbackit/ensure/metrics"
)

func role(name string, labels map[string]string) *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: labels}}
}

// series returns each counter's value, and each histogram's count.
func series(registry *prometheus.Registry) map[string]float64 {
	values := map[string]float64{}
	families, _ := registry.Gather()
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
		}
	}
	return values
}

func TestResultsAreCountedByKindAndOperationAlone(t *testing.T) {
	registry, c := prometheus.NewPedanticRegistry(), ensuretest.Conflict(fake.NewClientBuilder().Build(), 2)
	for _, desired := range []*rbacv1.Role{role("a", nil), role("b", nil), role("a", nil), role("a", map[string]string{"k": "v"}), role("", nil)} {
		observed, err := metrics.Register(registry)
		require.NoError(t, err)
		_, _ = ensure.New(c, "m", observed).Ensure(t.Context(), desired)
		_, _ = ensure.New(c, "m", observed).Ensure(t.Context(), role("dry", nil), ensure.DryRun())
	}
	want := map[string]float64{"rbackit_conflicts_total Role": 2, "rbackit_batch_size Role": 3}
	for operation, count := range map[string]float64{"created": 2, "unchanged": 1, "patched": 1, "failed": 1} {
		want["rbackit_operations_total Role "+operation], want["rbackit_operation_duration_seconds Role "+operation] = count, count
	}
	assert.Equal(t, want, series(registry))
}

func TestARegistryThatCannotTakeTheMetricsIsAnError(t *testing.T) {
	_, err := metrics.Register(nil)
	assert.ErrorContains(t, err, "nil")
	taken := prometheus.NewRegistry()
	taken.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "rbackit_batch_size"}))
	_, err = metrics.Register(taken)
	assert.ErrorContains(t, err, "rbackit_batch_size")
}

func ExampleRegister() {
	registry := prometheus.NewRegistry() // in an operator, controller-runtime's metrics.Registry
	observed, err := metrics.Register(registry)
	if err != nil {
		fmt.Println(err)
	}
	rbac := ensure.New(fake.NewClientBuilder().Build(), "backup-operator", observed)

	_, _ = rbac.EnsureRole(context.Background(), role("reader", nil))
	fmt.Println(series(registry)["rbackit_operations_total Role created"])
	// Output: 1
}
