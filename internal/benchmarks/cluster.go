package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/testing/controlplane"
)

// latency stands for the network and the disks of a real cluster, which loopback hides.
const latency = 10 * time.Millisecond

// cluster is a fresh server for operators that keep whole Sets.
type cluster struct {
	// config has no rate limit, and adds latency to each request.
	config *rest.Config
	// admin sets up and checks, without the latency.
	admin client.Client
	// discovery is warm, as is admin's RESTMapper. Operators share both, so that no timed pass waits for discovery.
	discovery discovery.DiscoveryInterface
}

func onCluster(measure func(context.Context, *cluster) error) func(context.Context) error {
	return func(ctx context.Context) error {
		plane, err := controlplane.Start(ctx, controlplane.Options{Untuned: true})
		if err != nil {
			return err
		}
		defer func() { _ = plane.Stop() }()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		admin, adminErr := client.New(plane.Config(), client.Options{})
		uncached, discoveryErr := discovery.NewDiscoveryClientForConfig(plane.Config())
		if err := errors.Join(adminErr, discoveryErr); err != nil {
			return err
		}
		c := &cluster{config: plane.Config(), admin: admin, discovery: memory.NewMemCacheClient(uncached)}
		c.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return delayed{next} })
		if _, _, err := c.discovery.ServerGroupsAndResources(); err != nil {
			return err
		}
		return measure(ctx, c)
	}
}

// delayed adds latency to each request that is not a watch.
type delayed struct{ next http.RoundTripper }

func (d delayed) RoundTrip(req *http.Request) (*http.Response, error) {
	if !req.URL.Query().Has("watch") {
		time.Sleep(latency)
	}
	return d.next.RoundTrip(req)
}
