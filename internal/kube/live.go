package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// CheckLive refuses a client that would answer live reads of kind k in namespace from its cache. It makes no request.
func (c *Client) CheckLive(ctx context.Context, reads *Reads, k *kinds.Kind, namespace string) error {
	if reads.Live != nil || reads.Lenient {
		return nil
	}
	cached, known := c.cachesUnstructured.Get(k.ID)
	if !known {
		cached = c.readsUnstructuredFromCache(ctx, k, namespace)
		c.cachesUnstructured.Set(k.ID, cached, 5*time.Minute) // a cache that has not started cannot be told
	}
	if cached {
		return notLive()
	}
	return nil
}

func (c *Client) readsUnstructuredFromCache(ctx context.Context, k *kinds.Kind, namespace string) bool {
	if _, err := c.Mapping(k.GVK); err != nil {
		return false // the fake client, or a kind that no request gets anywhere with
	}
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(k.GVK)
	if err := probe(ctx, c.client, obj, namespace); !apierrors.IsNotFound(err) {
		return apierrors.IsTimeout(err)
	}
	// A fake client answers as a cache that has synced, but does not mark its lists.
	list := c.newList(k, kinds.Unstructured)
	err := c.client.List(ctx, list, client.InNamespace(namespace), client.Limit(1), skipReadYourWrites{})
	return err == nil && list.GetContinue() == cacheToken
}

func notLive() error {
	return errs.Errorf(errs.ErrInvalid,
		"reads that must be live are answered by a cache, as with a client that has Cache.Unstructured: give ensure.Reader(mgr.GetAPIReader()) to ensure.New")
}
