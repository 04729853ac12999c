package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

func measureContention(ctx context.Context, b *bench) error {
	patch := func(ctx context.Context, reader client.Reader, name string, s rbacv1.Subject, opts ...client.MergeFromOption) error {
		var binding rbacv1.ClusterRoleBinding
		if err := reader.Get(ctx, client.ObjectKey{Name: name}, &binding); err != nil {
			return err
		}
		before := binding.DeepCopy()
		binding.Subjects = append(binding.Subjects, s)
		return b.cached.Patch(ctx, &binding, client.MergeFromWithOptions(before, opts...))
	}
	var mutex sync.Mutex
	printHeader("64 workers add 1,000 subjects", "Stored", "Failed calls", "Writes", "Sent", "Time")
	for i, peer := range []struct {
		name string
		add  func(ctx context.Context, name string, s rbacv1.Subject) error
	}{
		{"rbackit", func(ctx context.Context, name string, s rbacv1.Subject) error {
			_, err := b.rbac.EnsureClusterRoleBinding(ctx, clusterBinding(name, s))
			return err
		}},
		{"Live read and locked patch, behind a mutex", func(ctx context.Context, name string, s rbacv1.Subject) error {
			mutex.Lock()
			defer mutex.Unlock()
			return patch(ctx, b.live, name, s, client.MergeFromWithOptimisticLock{})
		}},
		{"Locked patch in `RetryOnConflict`", func(ctx context.Context, name string, s rbacv1.Subject) error {
			return retry.RetryOnConflict(retry.DefaultRetry, func() error { return patch(ctx, b.cached, name, s, client.MergeFromWithOptimisticLock{}) })
		}},
		{"Unlocked patch", func(ctx context.Context, name string, s rbacv1.Subject) error { return patch(ctx, b.cached, name, s) }},
	} {
		if err := b.contend(ctx, peer.name, clusterBinding(fmt.Sprint("contended-", i)), peer.add); err != nil {
			return fmt.Errorf("%s: %w", peer.name, err)
		}
	}
	return nil
}

func clusterBinding(name string, subjects ...rbacv1.Subject) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, RoleRef: viewRole(), Subjects: subjects}
}

func (b *bench) contend(ctx context.Context, peer string, binding *rbacv1.ClusterRoleBinding, add func(context.Context, string, rbacv1.Subject) error) error {
	const workers, subjects = 64, 1000
	if err := errors.Join(b.live.Create(ctx, binding), b.awaitCache(ctx, binding)); err != nil {
		return err
	}
	b.log.Take()
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var next, failed atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range workers {
		wg.Go(func() {
			for i := next.Add(1); i <= subjects; i = next.Add(1) {
				if add(limited, binding.Name, account(int(i))) != nil {
					failed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	took, writes, sent := time.Since(start), b.log.Take().Writes(), 0
	for _, write := range writes {
		sent += write.Sent
	}
	if err := b.live.Get(ctx, client.ObjectKeyFromObject(binding), binding); err != nil {
		return err
	}
	printRow(peer, fmt.Sprint(len(binding.Subjects)), fmt.Sprint(failed.Load()), fmt.Sprint(len(writes)), rounded(float64(sent)/1e6)+" MB", duration(took.Seconds()))
	return nil
}

func measureCreate(ctx context.Context, b *bench) error {
	printHeader("Create, then ensure again at once, 200 times", "Failed calls", "Requests")
	if err := b.cached.List(ctx, &rbacv1.RoleBindingList{}); err != nil { // starts the informer
		return err
	}
	for i, peer := range []struct {
		name   string
		ensure func(*rbacv1.RoleBinding) error
	}{
		{"rbackit", func(desired *rbacv1.RoleBinding) error {
			_, err := b.rbac.EnsureRoleBinding(ctx, desired)
			return err
		}},
		{"`CreateOrUpdate`", func(desired *rbacv1.RoleBinding) error {
			return b.mutateBinding(ctx, controllerutil.CreateOrUpdate, desired, nil)
		}},
	} {
		failed := 0
		for n := range 200 {
			desired := bindingOf(fmt.Sprint("created-", i, "-", n), 1)
			for range 2 {
				if err := peer.ensure(desired); err != nil && !errors.Is(err, errDiffers) {
					failed++
				}
			}
		}
		printRow(peer.name, fmt.Sprint(failed), fmt.Sprint(len(b.log.Take())))
	}
	return nil
}
