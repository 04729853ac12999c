package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rbackit/rbackit/ensure"
)

const (
	rounds    = 15
	roundTime = 60 * time.Millisecond
)

// The columns of the table.
const (
	ours = iota
	floor
	handWritten
	createOrUpdate
	createOrPatch
	serverSideApply
	componentHelpers
	columns
)

// work is one row: a call for each column that has one.
type work struct {
	name string
	// stored is what the calls need in the cache.
	stored []client.Object
	calls  [columns]func() error
}

func measureUnchanged(ctx context.Context, b *bench) error {
	owner := &corev1.ConfigMap{ObjectMeta: withFiveLabels("owner")}
	if err := b.live.Create(ctx, owner); err != nil {
		return err
	}
	printHeader("Nothing to change", "rbackit", "Allocations", "Floor", "Hand-written", "`CreateOrUpdate`", "`CreateOrPatch`", "Server-side apply", "component-helpers")
	for _, prepare := range []func() (work, error){
		func() (work, error) { return b.bindingWork(ctx, 1) },
		func() (work, error) { return b.bindingWork(ctx, 100) },
		func() (work, error) { return b.bindingWork(ctx, 5000) },
		func() (work, error) { return b.roleWork(ctx, 5, false) },
		func() (work, error) { return b.roleWork(ctx, 700, true) },
		func() (work, error) { return b.ownedWork(ctx, 1, owner) },
		func() (work, error) { return b.ownedWork(ctx, 100, owner) },
		func() (work, error) { return b.ownedWork(ctx, 5000, owner) },
	} {
		w, err := prepare()
		if err == nil {
			err = b.measure(ctx, w)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

func bindingOf(name string, subjects int) *rbacv1.RoleBinding {
	binding := &rbacv1.RoleBinding{ObjectMeta: withFiveLabels(fmt.Sprint(name, "-", subjects)), RoleRef: viewRole()}
	for i := range subjects {
		binding.Subjects = append(binding.Subjects, account(i))
	}
	return binding
}

func wasUnchanged(result ensure.Result, err error) error {
	if err == nil && result.Operation != ensure.Unchanged {
		return errDiffers
	}
	return err
}

func (b *bench) bindingWork(ctx context.Context, subjects int) (work, error) {
	desired, applied := bindingOf("plain", subjects), bindingOf("applied", subjects)
	_, err := b.rbac.EnsureRoleBinding(ctx, desired)
	return work{fmt.Sprint("Binding, subjects: ", subjects), []client.Object{desired}, [columns]func() error{
		ours:             func() error { return wasUnchanged(b.rbac.EnsureRoleBinding(ctx, desired)) },
		floor:            func() error { return b.compareBinding(ctx, desired, client.UnsafeDisableDeepCopy) },
		handWritten:      func() error { return b.compareBinding(ctx, desired) },
		createOrUpdate:   func() error { return b.mutateBinding(ctx, controllerutil.CreateOrUpdate, desired, nil) },
		createOrPatch:    func() error { return b.mutateBinding(ctx, controllerutil.CreateOrPatch, desired, nil) },
		serverSideApply:  func() error { return b.applyBinding(ctx, applied) },
		componentHelpers: func() error { return b.reconcileBinding(desired) },
	}}, err
}

// roleWork gives the peers the rules in the stored order; with shuffle, rbackit gets them in another.
func (b *bench) roleWork(ctx context.Context, rules int, shuffle bool) (work, error) {
	name, desired := fmt.Sprint("Role, rules: ", rules), &rbacv1.Role{ObjectMeta: withFiveLabels(fmt.Sprint("role-", rules))}
	for i := range rules {
		desired.Rules = append(desired.Rules, rbacv1.PolicyRule{
			APIGroups: []string{"example.com"}, Resources: []string{fmt.Sprint("widgets", i)}, Verbs: []string{"get", "list", "watch"},
		})
	}
	applied, reordered := desired.DeepCopy(), desired.DeepCopy()
	applied.Name += "-applied"
	if shuffle {
		name += ", for rbackit in another order"
		rand.New(rand.NewPCG(1, 1)).Shuffle(rules, func(i, j int) { reordered.Rules[i], reordered.Rules[j] = reordered.Rules[j], reordered.Rules[i] })
	}
	_, err := b.rbac.EnsureRole(ctx, desired)
	return work{name, []client.Object{desired}, [columns]func() error{
		ours:             func() error { return wasUnchanged(b.rbac.EnsureRole(ctx, reordered)) },
		floor:            func() error { return b.compareRole(ctx, desired, client.UnsafeDisableDeepCopy) },
		handWritten:      func() error { return b.compareRole(ctx, desired) },
		createOrUpdate:   func() error { return b.mutateRole(ctx, controllerutil.CreateOrUpdate, desired) },
		createOrPatch:    func() error { return b.mutateRole(ctx, controllerutil.CreateOrPatch, desired) },
		serverSideApply:  func() error { return b.applyRole(ctx, applied) },
		componentHelpers: func() error { return b.reconcileRole(desired) },
	}}, err
}

// ownedWork gives the peers a binding of their own, so that they do not pay for the claim and the record.
func (b *bench) ownedWork(ctx context.Context, subjects int, owner client.Object) (work, error) {
	claimed, controlled := bindingOf("claimed", subjects), bindingOf("controlled", subjects)
	_, err := b.rbac.EnsureRoleBinding(ctx, claimed, ensure.OwnedBy(owner), ensure.PruneStale())
	if created := b.mutateBinding(ctx, controllerutil.CreateOrUpdate, controlled, owner); !errors.Is(created, errDiffers) {
		err = errors.Join(err, created)
	}
	return work{fmt.Sprint("Binding with an owner and `PruneStale`, subjects: ", subjects), []client.Object{claimed, controlled}, [columns]func() error{
		ours: func() error {
			return wasUnchanged(b.rbac.EnsureRoleBinding(ctx, claimed, ensure.OwnedBy(owner), ensure.PruneStale()))
		},
		createOrUpdate: func() error { return b.mutateBinding(ctx, controllerutil.CreateOrUpdate, controlled, owner) },
		createOrPatch:  func() error { return b.mutateBinding(ctx, controllerutil.CreateOrPatch, controlled, owner) },
	}}, err
}

// measure prints the row. The columns take turns, so that a noisy moment hits them alike, and each gets its median.
func (b *bench) measure(ctx context.Context, w work) error {
	for _, obj := range w.stored {
		if err := b.awaitCache(ctx, obj); err != nil {
			return err
		}
	}
	var times [columns][]float64
	for range rounds {
		for column, call := range w.calls {
			if call == nil {
				continue
			}
			b.log.Take()
			perCall, err := timeCalls(call)
			if requests := b.log.Take(); column <= createOrPatch && len(requests) > 0 {
				err = errors.Join(err, fmt.Errorf("it made %d requests", len(requests)))
			}
			if err != nil {
				return fmt.Errorf("column %d: %w", column, err)
			}
			times[column] = append(times[column], perCall)
		}
	}
	own := median(times[ours])
	cells := []string{w.name, duration(own), fmt.Sprint(testing.AllocsPerRun(100, func() { _ = w.calls[ours]() }))}
	for _, peer := range times[floor:] {
		if peer == nil {
			cells = append(cells, "")
		} else {
			cells = append(cells, fmt.Sprintf("%s (%s×)", duration(median(peer)), rounded(median(peer)/own)))
		}
	}
	printRow(cells...)
	return nil
}

// timeCalls returns the seconds that one call takes, over about roundTime.
func timeCalls(call func() error) (float64, error) {
	runtime.GC() // nobody pays for the garbage of the column before
	calls, start := 0, time.Now()
	for batch := 1; time.Since(start) < roundTime; batch = 1 + calls/8 {
		for range batch {
			if err := call(); err != nil {
				return 0, err
			}
		}
		calls += batch
	}
	return time.Since(start).Seconds() / float64(calls), nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func duration(seconds float64) string {
	switch {
	case seconds < 1e-3:
		return rounded(seconds*1e6) + " µs"
	case seconds < 1:
		return rounded(seconds*1e3) + " ms"
	}
	return rounded(seconds) + " s"
}

func rounded(value float64) string {
	switch {
	case value < 2:
		return fmt.Sprintf("%.2f", value)
	case value < 20:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.0f", value)
}
