package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// ErrNotCached says that the cache cannot answer, as for a namespace that it does not watch, so that the API server must.
var ErrNotCached = errors.New("not cached")

// isCacheMiss knows such an error by what it is not, since the cache gives it no type.
func isCacheMiss(err error) bool { return errs.StatusOf(err).Code == 0 && !errs.IsTransient(err) }

// Get reads through the client. It does not wait for a cache that may not list kind k.
func (c *Client) Get(ctx context.Context, k *kinds.Kind, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	wait := &cacheWait{Context: ctx, client: c, kind: k, namespace: key.Namespace}
	return wait.end(c.client.Get(wait, key, obj, opts...))
}

// GetCached reads through the client, and so from its cache if it has one. It returns nil if there is no such object.
// The result may share memory with the cache.
func (c *Client) GetCached(ctx context.Context, k *kinds.Kind, key client.ObjectKey) (client.Object, error) {
	obj := k.New()
	err := c.Get(ctx, k, key, obj, c.cachedGet...)
	switch {
	case err == nil:
		return obj, nil
	case apierrors.IsNotFound(err):
		return nil, nil
	case isCacheMiss(err):
		return nil, ErrNotCached
	case errs.StatusOf(err).Code != 0 && !apierrors.IsTimeout(err):
		return nil, err // the server's answer says it all
	}
	return nil, errs.Errorf(nil, "reading it failed (%w): if the cache of every %s takes too long to sync, use ensure.Uncached", err, k.GVK.Kind)
}

// Presence is what a cache says of an object.
type Presence uint8

const (
	// NoCache says that the client would have had to wait, or to ask the server.
	NoCache Presence = iota
	// InCache says that a cache has the object.
	InCache
	// NotInCache says that a cache that has synced lacks it.
	NotInCache
)

// PeekCache looks for an object without a wait: only a cache that has synced answers a read whose context has ended. Like any
// read, it starts an informer if there is none.
func (c *Client) PeekCache(ctx context.Context, k *kinds.Kind, key client.ObjectKey) Presence {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	switch err := c.client.Get(ctx, key, k.New(), c.cachedGet...); {
	case err == nil:
		return InCache
	case apierrors.IsNotFound(err):
		return NotInCache
	}
	return NoCache
}

// GetLive reads from the API server. It returns nil if there is no such object, in any version.
func (c *Client) GetLive(ctx context.Context, reads *Reads, k *kinds.Kind, key client.ObjectKey) (client.Object, error) {
	obj, err := c.getLive(ctx, reads, k, key)
	switch {
	case err == nil:
		return obj, nil
	case isUnserved(k, err):
		return nil, c.findInOtherVersions(ctx, reads, k, key)
	case apierrors.IsNotFound(err) && !k.IsStray404(err):
		return nil, nil
	}
	return nil, err
}

// IsGone reports whether the API server says that there is no such object. Only a NotFound that names the object counts:
// a proxy, or a server that lacks the kind, answers 404 too.
func (c *Client) IsGone(ctx context.Context, reads *Reads, k *kinds.Kind, key client.ObjectKey) (bool, error) {
	_, err := c.getLive(ctx, reads, k, key)
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false, err
	}
	if details := errs.StatusOf(err).Details; details != nil && details.Name == key.Name && details.Group == k.GVK.Group {
		return true, nil
	}
	return false, err
}

func (c *Client) getLive(ctx context.Context, reads *Reads, k *kinds.Kind, key client.ObjectKey) (client.Object, error) {
	if reads.Live != nil {
		obj := k.New()
		return obj, reads.Live.Get(ctx, key, obj, skipReadYourWrites{})
	}
	if err := c.CheckLive(ctx, reads, k, key.Namespace); err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(k.GVK)
	if err := c.client.Get(ctx, key, u, skipReadYourWrites{}); err != nil {
		return nil, err
	}
	return k.FromUnstructured(u)
}
