package kube

import (
	"context"
	"iter"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// Index adds an index of the claim labels and the controllers of objects of kind k to a cache, unless this Client has done so before.
// It skips a kind that the client does not read from a cache, and one whose CRD is absent: those are matched by label. likely is as
// for ListCached.
func (c *Client) Index(ctx context.Context, indexer client.FieldIndexer, k *kinds.Kind, likely iter.Seq[string]) (isCached bool, err error) {
	if c.indexes.has(k) {
		return true, nil
	}
	if cached, err := c.listsFromCache(ctx, k, likely); !cached {
		return false, err
	}
	// Two controllers may start at once. A cache of several namespaces would leave each with the index in some.
	c.indexes.adding.Lock()
	defer c.indexes.adding.Unlock()
	if c.indexes.has(k) {
		return true, nil
	}
	// Another Ensurer of the same name may have come first, with the same index.
	if err := indexer.IndexField(ctx, k.New(), c.indexName(), indexValues); err != nil && !strings.HasPrefix(err.Error(), "indexer conflict") {
		return true, err
	}
	c.indexes.add(k)
	return true, nil
}

// listsFromCache finds out where the client sends a list of kind k, by making one with the index that is not there yet.
// The API server refuses that with a status. A cache fails without one, whether or not it has started.
//
// It must come before IndexField, which starts an informer. For a kind in DisableFor the operator may not be allowed to
// watch, and then its manager would wait for that informer for ever.
func (c *Client) listsFromCache(ctx context.Context, k *kinds.Kind, likely iter.Seq[string]) (bool, error) {
	list, wait := c.newList(k, k.Form), &cacheWait{Context: ctx, client: c, kind: k, likely: likely}
	err := wait.end(c.client.List(wait, list, client.MatchingFields{c.indexName(): "probe"}, client.Limit(1), skipReadYourWrites{}))
	switch {
	case err == nil: // a cache has the index already, or an aggregated API server has ignored the selector
		return sourceOf(list) == ManagersCache, nil
	case wait.hasFailed():
		return false, err
	case ctx.Err() != nil: // a cache that gives up waiting for its informer makes a status up
		return false, err
	case meta.IsNoMatchError(err) || errs.StatusOf(err).Code != 0:
		return false, nil
	case errs.IsTransient(err): // no answer came, so it is not known
		return false, err
	}
	return true, nil
}

// MatchingClaim selects, for ListCached, the objects whose claim label key has the given value. It uses the index if
// there is one; without, the cache looks through every object of the kind.
func (c *Client) MatchingClaim(k *kinds.Kind, key, value string) client.ListOption {
	if c.indexes.has(k) {
		return client.MatchingFields{c.indexName(): indexValue(key, value)}
	}
	return client.MatchingLabels{key: value}
}

// MatchingController is MatchingClaim for the objects in namespace that have no claim, and whose controller has this UID. Without
// the index it selects all in namespace.
func (c *Client) MatchingController(k *kinds.Kind, namespace string, uid types.UID) client.ListOption {
	if c.indexes.has(k) {
		return InNamespace(client.MatchingFields{c.indexName(): indexValue(controllerKey, string(uid))}, namespace)
	}
	return client.InNamespace(namespace)
}

// controllerKey stands in the index where the key of a claim's label would.
const controllerKey = "controller"

// indexName differs by manager, so that two Ensurers can index one cache.
func (c *Client) indexName() string { return "rbackit.sets." + c.manager }

func indexValue(key, value string) string { return key + "=" + value }

func indexValues(obj client.Object) (values []string) {
	for key, value := range obj.GetLabels() {
		if strings.HasPrefix(key, claim.Prefix) {
			values = append(values, indexValue(key, value))
		}
	}
	if controller := metav1.GetControllerOfNoCopy(obj); controller != nil && !claim.Any(obj.GetAnnotations()) {
		values = append(values, indexValue(controllerKey, string(controller.UID)))
	}
	return values
}

// indexes is the kinds that have been indexed.
type indexes struct {
	adding sync.Mutex

	mu    sync.RWMutex
	kinds sets.Set[kinds.ID]
}

func (i *indexes) add(k *kinds.Kind) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.kinds = i.kinds.Union(sets.New(k.ID))
}

func (i *indexes) has(k *kinds.Kind) bool {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.kinds.Has(k.ID)
}
