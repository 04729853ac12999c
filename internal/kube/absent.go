package kube

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

// A mapper asks the server each time for a kind that it lacks. An operator that manages a kind whose CRD is optional would pay
// for that in every Sync, so a kind that a cached list has found absent is left alone for a while.

// absentLifetime is cut short by any call about an object of that kind, and by an event for one.
const absentLifetime = 5 * time.Minute

// KindToList is KindOf for an empty object of a kind whose cache is to be listed. It makes no request for one that is absent.
func (c *Client) KindToList(obj client.Object) (*kinds.Kind, error) {
	if k, _ := kinds.BuiltInOf(obj); k != nil {
		return k, nil
	}
	if gvk, err := object.Kind(obj, c.Scheme()); err != nil || !c.absent.Has(gvk) {
		return c.KindOf(obj, false)
	}
	return kinds.Of(obj, unmapped{c.Scheme()}, false)
}

// unmapped is a kinds.Registry whose mapper knows no kind.
type unmapped struct{ scheme *runtime.Scheme }

func (u unmapped) Scheme() *runtime.Scheme     { return u.scheme }
func (u unmapped) RESTMapper() meta.RESTMapper { return meta.NewDefaultRESTMapper(nil) }

// NoteServed is for a kind that is known to be served.
func (c *Client) NoteServed(gvk schema.GroupVersionKind) {
	if c.absent.Has(gvk) {
		c.absent.Delete(gvk)
	}
	c.awaited.end(gvk)
}

// Met returns a channel that is closed when a call next finds the kind served.
func (c *Client) Met(gvk schema.GroupVersionKind) <-chan struct{} { return c.awaited.begin(gvk) }

// CheckServed returns an error unless objects of kind k can be listed in namespace now. Discovery may still have a kind whose CRD has
// gone, or whose API or conversion webhook is down.
func (c *Client) CheckServed(ctx context.Context, reads *Reads, k *kinds.Kind, namespace string) error {
	_, err := c.listPage(ctx, reads, k, Metadata, client.InNamespace(namespace), client.Limit(1))
	return err
}

// awaitedKinds holds a channel for each kind that somebody waits for, which is closed when that is served.
type awaitedKinds struct {
	mu       sync.Mutex
	channels map[schema.GroupVersionKind]chan struct{}
}

func (a *awaitedKinds) begin(gvk schema.GroupVersionKind) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.channels == nil {
		a.channels = map[schema.GroupVersionKind]chan struct{}{}
	}
	if a.channels[gvk] == nil {
		a.channels[gvk] = make(chan struct{})
	}
	return a.channels[gvk]
}

func (a *awaitedKinds) end(gvk schema.GroupVersionKind) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if channel := a.channels[gvk]; channel != nil {
		close(channel)
		delete(a.channels, gvk)
	}
}

// Discover reports whether the client can make requests for a kind that has just been installed.
func (c *Client) Discover(gvk schema.GroupVersionKind) bool {
	_, err := c.Mapping(gvk)
	// client-go's mapper keeps its answer, where controller-runtime's asks again.
	if resettable, isClientGos := c.client.RESTMapper().(meta.ResettableRESTMapper); err != nil && isClientGos {
		resettable.Reset()
		_, err = c.Mapping(gvk)
	}
	if err == nil {
		c.NoteServed(gvk)
	}
	return err == nil
}
