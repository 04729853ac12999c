package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/testing/requestlog"
)

// operator is one peer that keeps one Set for one owner. It has a namespace and a cache to itself, so that no peer
// pays for another's objects.
type operator struct {
	cluster *cluster
	peer    peer
	shape   shape
	owner   *corev1.ConfigMap
	desired []client.Object
	// config records in log. So does cached, which is the client that a manager would give the operator.
	config *rest.Config
	log    requestlog.Log

	// Each start sets these anew.
	informers cache.Cache
	cached    client.Client
	calls     calls
	stop      func()
}

// newOperator starts an operator that wants n objects of each of the shape's kinds, and has made none yet.
func (c *cluster) newOperator(ctx context.Context, p peer, s shape, n int) (*operator, error) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "team-"}}
	if err := c.admin.Create(ctx, namespace); err != nil {
		return nil, err
	}
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "owner"}}
	if err := c.admin.Create(ctx, owner); err != nil {
		return nil, err
	}
	o := &operator{cluster: c, peer: p, shape: s, owner: owner, desired: s.members(namespace.Name, n)}
	o.config = o.log.Wrap(c.config)
	return o, o.start(ctx)
}

// start returns once the cache is warm. Peers that read no cache get one too, since an operator watches what it makes.
// The cache runs until stop, or until ctx ends.
func (o *operator) start(ctx context.Context) (err error) {
	mapper := o.cluster.admin.RESTMapper()
	watched := map[client.Object]cache.ByObject{}
	for _, kind := range append([]client.Object{&corev1.ConfigMap{}}, o.shape.kinds...) {
		watched[kind] = cache.ByObject{Field: fields.OneTermEqualSelector("metadata.namespace", o.owner.Namespace)}
	}
	o.informers, err = cache.New(o.cluster.config, cache.Options{Mapper: mapper, ByObject: watched})
	if err != nil {
		return err
	}
	for kind := range watched {
		if _, err := o.informers.GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	o.cached, err = client.New(o.config, client.Options{Mapper: mapper, Cache: &client.CacheOptions{Reader: o.informers}})
	if err != nil {
		return err
	}
	o.calls, err = o.peer.setUp(ctx, o)
	if err != nil {
		return fmt.Errorf("%s: %w", o.peer.name, err)
	}

	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = o.informers.Start(ctx) // it fails only if it was started before
	}()
	o.stop = func() {
		cancel()
		<-stopped
	}
	if !o.informers.WaitForCacheSync(ctx) {
		return errors.New("the cache did not sync")
	}
	return nil
}

// restart replaces the cache, the client and the peer, so that only what is stored is left of earlier passes.
func (o *operator) restart(ctx context.Context) error {
	o.stop()
	return o.start(ctx)
}
