package main

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// managerName is the operator that the demo plays.
const managerName = "rbackit-demo"

// stage is what a chapter plays on: an operator whose requests are counted,
// and an admin whose requests are not.
type stage struct {
	cluster cluster
	out     io.Writer

	rbac     *ensure.Ensurer
	operator client.Client // reads from the cache, as a manager's client does
	requests requestlog.Log

	admin     client.Client
	discovery discovery.DiscoveryInterface

	cache   cache.Cache
	cached  map[kind]bool
	touched map[objectID]bool
	close   func()
}

// objectID names an object in the cache.
type objectID struct {
	kind kind
	key  client.ObjectKey
}

func newStage(ctx context.Context, target cluster, out io.Writer) (*stage, error) {
	s := &stage{cluster: target, out: out, cached: map[kind]bool{}, touched: map[objectID]bool{}}
	var err error
	if s.admin, err = client.New(target.config, client.Options{}); err != nil {
		return nil, err
	}
	if s.discovery, err = discovery.NewDiscoveryClientForConfig(target.config); err != nil {
		return nil, err
	}
	// With one mapper, all clients know a new CRD's kind as soon as one does.
	mapper := s.admin.RESTMapper()
	if s.cache, err = cache.New(target.config, cache.Options{Mapper: mapper}); err != nil {
		return nil, err
	}
	// A file's objects are Unstructured, which a client reads from its cache only if told to. rbackit then needs
	// another one for its live reads.
	counted := s.requests.Wrap(target.config)
	s.operator, err = client.New(counted, client.Options{Mapper: mapper, Cache: &client.CacheOptions{Reader: s.cache, Unstructured: true}})
	if err != nil {
		return nil, err
	}
	live, err := client.New(counted, client.Options{Mapper: mapper})
	if err != nil {
		return nil, err
	}
	s.rbac = ensure.New(s.operator, managerName, ensure.Reader(live))

	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = s.cache.Start(ctx) // fails only when started twice
	}()
	s.close = func() {
		cancel()
		<-stopped
	}
	s.cache.WaitForCacheSync(ctx) // only a cache that has started waits for a new informer to fill
	return s, nil
}

// createNamespace makes a missing namespace on the demo's own control plane.
// It never does on the user's cluster.
func (s *stage) createNamespace(ctx context.Context, name string) error {
	if s.cluster.own == nil {
		return nil
	}
	err := s.admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("create namespace %q: %w", name, err)
	}
	return nil
}
