package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/rbackit/rbackit/examples/namespacesync/api/v1alpha1"
	"github.com/rbackit/rbackit/examples/namespacesync/controller"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/exampletest"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

const namespaceSyncConfig = "../../examples/namespacesync/config"

func measureNamespaces(ctx context.Context) error {
	printHeader("Namespaces", "Requests each", "Writes each", "Client CPU each", "Heap each", "Time", "Writes on restart")
	return errors.Join(provision(ctx, 200), provision(ctx, 2000))
}

// provision runs namespacesync, under its shipped permissions, on a fresh cluster that has n namespaces for it.
func provision(ctx context.Context, n int) error {
	plane, err := controlplane.Start(ctx, controlplane.Options{CRDPaths: []string{namespaceSyncConfig + "/crd"}, Untuned: true})
	if err != nil {
		return err
	}
	defer func() { _ = plane.Stop() }()
	operator, err := exampletest.Install(ctx, plane, namespaceSyncConfig)
	if err != nil {
		return err
	}
	admin, err := client.New(plane.Config(), client.Options{Scheme: controller.ManagerOptions().Scheme})
	if err != nil {
		return err
	}
	selected := map[string]string{"benchmark": "true"}
	config := &v1alpha1.NamespaceSync{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.Name}}
	config.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: selected}
	err = admin.Create(ctx, config)
	for i := 0; i < n && err == nil; i++ {
		err = admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: account(i).Namespace, Labels: selected}})
	}
	if err != nil {
		return err
	}

	first, err := runController(ctx, operator, func() bool {
		return admin.Get(ctx, client.ObjectKeyFromObject(config), config) == nil && int(config.Status.SyncedNamespaces) == n
	})
	if err != nil {
		return err
	}
	before := reconciles()
	restart, err := runController(ctx, operator, func() bool { return reconciles()-before >= float64(n) })
	if err != nil {
		return err
	}
	each := func(total float64) float64 { return total / float64(n) }
	printRow(fmt.Sprint(n), fmt.Sprintf("%.2f", each(float64(len(first.requests)))), fmt.Sprintf("%.2f", each(float64(len(first.requests.Writes())))),
		duration(each(first.cpu.Seconds())), rounded(each(first.heap)/1e3)+" kB", duration(first.took.Seconds()), fmt.Sprint(len(restart.requests.Writes())))
	return nil
}

// cost is what one life of the controller took. Its requests leave out events.
type cost struct {
	requests  requestlog.Requests
	took, cpu time.Duration
	heap      float64
}

// runController runs the controller until done, and then until it has gone quiet.
func runController(ctx context.Context, config *rest.Config, done func() bool) (c cost, err error) {
	var log requestlog.Log
	heap, cpu, start := liveHeap(), cpuTime(), time.Now()
	mgr, err := ctrlmanager.New(log.Wrap(config), controller.ManagerOptions())
	if err != nil {
		return c, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := controller.Setup(ctx, mgr, controller.Options{}); err != nil {
		return c, err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(ctx) }()
	if err := await(ctx, 250*time.Millisecond, done); err != nil {
		return c, err
	}
	c.took = time.Since(start)

	// Longer than the controller gathers changes for.
	const quiet = 3 * time.Second
	last := -1.0
	err = await(ctx, quiet, func() bool {
		before := last
		last = reconciles()
		return last == before
	})
	c.cpu = cpuTime() - cpu
	c.requests = slices.Clone(slices.DeleteFunc(log.Take(), func(r requestlog.Request) bool { return r.Resource == "events" }))
	c.heap = liveHeap() - heap
	stop()
	return c, errors.Join(err, <-stopped)
}

// reconciles counts those of all controllers that this process has run.
func reconciles() (total float64) {
	families, _ := metrics.Registry.Gather()
	for _, family := range families {
		if family.GetName() == "controller_runtime_reconcile_total" {
			for _, metric := range family.GetMetric() {
				total += metric.GetCounter().GetValue()
			}
		}
	}
	return total
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
