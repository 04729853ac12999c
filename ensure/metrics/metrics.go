// Package metrics exports the results of an ensure.Ensurer to Prometheus. It is a package of its own so that only those
// who want it link it.
//
//	rbackit_operations_total{kind,operation}            calls, by what they did
//	rbackit_operation_duration_seconds{kind,operation}  how long they took
//	rbackit_conflicts_total{kind}                       races lost, once for each call that shared the write
//	rbackit_batch_size{kind}                            for each call that wrote, how many shared the write
//
// No label names an object, so the number of series does not grow with the cluster. Dry runs are not counted.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rbackit/rbackit/ensure"
)

// Register adds the metrics to registry, such as controller-runtime's metrics.Registry, and returns the option that
// feeds them. Registering again returns an option that feeds the same ones.
func Register(registry prometheus.Registerer) (ensure.Option, error) {
	if registry == nil {
		return nil, errors.New("rbackit metrics: the registry is nil: pass one, such as controller-runtime's metrics.Registry")
	}
	byKind, byOperation := []string{"kind"}, []string{"kind", "operation"}
	operations, operationsErr := register(registry, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "rbackit_operations_total", Help: "Calls of an Ensurer, by what they did.",
	}, byOperation))
	durations, durationsErr := register(registry, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "rbackit_operation_duration_seconds", Help: "How long calls of an Ensurer took.",
		Buckets: prometheus.ExponentialBuckets(10e-6, 4, 11), // from a look at the cache to ten seconds of retries
	}, byOperation))
	conflicts, conflictsErr := register(registry, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "rbackit_conflicts_total", Help: "Races that calls of an Ensurer lost to another writer.",
	}, byKind))
	batches, batchesErr := register(registry, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "rbackit_batch_size", Help: "For each call that wrote, the number of calls that shared the write.",
		Buckets: prometheus.ExponentialBuckets(1, 2, 9),
	}, byKind))
	if err := errors.Join(operationsErr, durationsErr, conflictsErr, batchesErr); err != nil {
		return nil, fmt.Errorf("rbackit metrics: %w", err)
	}

	return ensure.Observe(func(_ context.Context, r ensure.Result) {
		if r.DryRun {
			return
		}
		// An Unstructured object's kind can be any bytes, and Prometheus panics on a label that is not UTF-8.
		kind := strings.ToValidUTF8(r.Kind, "\uFFFD")
		operations.WithLabelValues(kind, r.Operation.String()).Inc()
		durations.WithLabelValues(kind, r.Operation.String()).Observe(r.Stats.Duration.Seconds())
		conflicts.WithLabelValues(kind).Add(float64(r.Stats.Conflicts))
		if r.Stats.BatchSize > 0 {
			batches.WithLabelValues(kind).Observe(float64(r.Stats.BatchSize))
		}
	}), nil
}

// register returns the collector that registry ends up with.
func register[C prometheus.Collector](registry prometheus.Registerer, collector C) (C, error) {
	err := registry.Register(collector)
	if again := (prometheus.AlreadyRegisteredError{}); errors.As(err, &again) {
		if existing, ok := again.ExistingCollector.(C); ok {
			return existing, nil
		}
	}
	return collector, err
}
