package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/controlplane"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

const manager = "benchmarks"

// bench is a fresh server, and the clients that an operator would have. All record their requests in log.
type bench struct {
	cached, live client.Client
	clientset    kubernetes.Interface
	rbac         *ensure.Ensurer
	log          requestlog.Log
}

func onBench(measure func(context.Context, *bench) error) func(context.Context) error {
	return func(ctx context.Context) error {
		plane, err := controlplane.Start(ctx, controlplane.Options{Untuned: true})
		if err != nil {
			return err
		}
		defer func() { _ = plane.Stop() }()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		informers, err := cache.New(plane.Config(), cache.Options{})
		if err != nil {
			return err
		}
		go func() { _ = informers.Start(ctx) }()
		informers.WaitForCacheSync(ctx)

		b := &bench{}
		config := b.log.Wrap(plane.Config())
		var cachedErr, liveErr, clientsetErr error
		b.cached, cachedErr = client.New(config, client.Options{Cache: &client.CacheOptions{Reader: informers}})
		b.live, liveErr = client.New(config, client.Options{})
		b.clientset, clientsetErr = kubernetes.NewForConfig(config)
		if err := errors.Join(cachedErr, liveErr, clientsetErr); err != nil {
			return err
		}
		b.rbac = ensure.New(b.cached, manager)
		return measure(ctx, b)
	}
}

// awaitCache returns once the cache has the stored version of obj.
func (b *bench) awaitCache(ctx context.Context, obj client.Object) error {
	key, live, cached := client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object), obj.DeepCopyObject().(client.Object)
	if err := b.live.Get(ctx, key, live); err != nil {
		return err
	}
	return await(ctx, 10*time.Millisecond, func() bool {
		return b.cached.Get(ctx, key, cached) == nil && cached.GetResourceVersion() == live.GetResourceVersion()
	})
}

func await(ctx context.Context, interval time.Duration, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, interval, 10*time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
}

func withFiveLabels(name string) metav1.ObjectMeta {
	labels := map[string]string{}
	for _, key := range []string{"name", "instance", "component", "part-of", "managed-by"} {
		labels["app.kubernetes.io/"+key] = "pipelines"
	}
	return metav1.ObjectMeta{Namespace: "default", Name: name, Labels: labels}
}

func viewRole() rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"}
}

func account(i int) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: fmt.Sprintf("team-%04d", i), Name: "pipeline"}
}
