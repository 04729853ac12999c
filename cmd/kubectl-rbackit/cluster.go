package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
)

// cluster is the connection that one command works with.
type cluster struct {
	client client.Client
	// namespace is from -n, or else from the kubeconfig.
	namespace string
	progress  *progress

	// kinds are those whose objects can have a claim, sorted. undiscovered are the API groups whose kinds are not known.
	kinds        []*kinds.Kind
	undiscovered []unlisted
	// crdChecks holds the answers of checkCRDGone.
	crdChecks map[schema.GroupKind]error
	// crdKinds holds the kind of each CRD that has been read. A CRD may be a megabyte, and its kind does not change.
	crdKinds map[types.UID]string
}

func connect(ctx context.Context, opts *options, progress *progress) (*cluster, error) {
	config, namespace, err := opts.connection.load()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // requests go one at a time

	c := &cluster{namespace: namespace, progress: progress, crdChecks: map[schema.GroupKind]error{}, crdKinds: map[types.UID]string{}}
	// Discovery takes no context, and Ctrl-C must not wait for a server that does not answer.
	done := make(chan error, 1)
	go func() { done <- c.discover(config) }()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("cannot ask %s for its kinds: %w: check that kubectl api-resources works %s", config.Host, err, sameConnection)
		}
		return c, nil
	}
}

// discover sets the kinds and the client. An aggregated API that is down does not keep it from the others.
func (c *cluster) discover(config *rest.Config) error {
	live, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	cached := memory.NewMemCacheClient(live)
	lists, err := cached.ServerPreferredResources()
	if partial := (*discovery.ErrGroupDiscoveryFailed)(nil); errors.As(err, &partial) {
		for gv, cause := range partial.Groups {
			reason := fmt.Sprintf("discovery failed (%v): mend or delete its APIService", cause)
			c.undiscovered = append(c.undiscovered, unlisted{Group: gv.Group, Reason: reason})
		}
		slices.SortFunc(c.undiscovered, func(a, b unlisted) int { return strings.Compare(a.Group+" "+a.Reason, b.Group+" "+b.Reason) })
	} else if err != nil {
		return err
	}
	for _, list := range discovery.FilteredBy(discovery.ResourcePredicateFunc(canHaveClaims), lists) {
		for _, resource := range list.APIResources {
			c.kinds = append(c.kinds, kindOf(schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind), resource.Namespaced))
		}
	}
	slices.SortFunc(c.kinds, func(a, b *kinds.Kind) int { return strings.Compare(a.ID.Value().String(), b.ID.Value().String()) })

	groups, err := restmapper.GetAPIGroupResources(cached)
	if err != nil {
		return err
	}
	mapper := restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), cached, nil)
	c.client, err = client.New(config, client.Options{Mapper: mapper})
	return err
}

// canHaveClaims leaves out a read-only kind, such as PodMetrics, which only mirrors the labels of another. While a CRD is being
// deleted, discovery shows delete but not patch, and that is just when its objects wait for finalizers.
func canHaveClaims(_ string, resource *metav1.APIResource) bool {
	has := func(verb string) bool { return slices.Contains(resource.Verbs, verb) }
	return has("list") && (has("patch") || has("delete"))
}

// servedKind returns the kind in its preferred version, or nil if discovery has not shown it.
func (c *cluster) servedKind(gk schema.GroupKind) *kinds.Kind {
	mapping, err := c.client.RESTMapper().RESTMapping(gk)
	if err != nil {
		return nil
	}
	return kindOf(mapping.GroupVersionKind, mapping.Scope.Name() == meta.RESTScopeNameNamespace)
}

// kindOf returns one of the seven kinds, or else one whose objects are read as metadata.
func kindOf(gvk schema.GroupVersionKind, namespaced bool) *kinds.Kind {
	for _, k := range kinds.AllBuiltIn() {
		if k.GVK == gvk {
			return k
		}
	}
	return kinds.Other(gvk, namespaced, kinds.MetadataOnly, nil)
}
