package kube

import (
	"context"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/kinds"
)

// Index adds an index of the claim labels on objects of kind k to a cache, unless this Client has done so before.
func (c *Client) Index(ctx context.Context, indexer client.FieldIndexer, k *kinds.Kind) error {
	if c.indexes.has(k) {
		return nil
	}
	if err := indexer.IndexField(ctx, k.New(), c.indexName(), indexValues); err != nil {
		return err
	}
	c.indexes.add(k)
	return nil
}

// MatchingClaim selects, for ListCached, the objects whose claim label key has the given value. It uses the index if
// there is one; without, the cache looks through every object of the kind.
func (c *Client) MatchingClaim(k *kinds.Kind, key, value string) client.ListOption {
	if c.indexes.has(k) {
		return client.MatchingFields{c.indexName(): indexValue(key, value)}
	}
	return client.MatchingLabels{key: value}
}

// indexName differs by manager, so that two Ensurers can index one cache.
func (c *Client) indexName() string { return "rbackit.sets." + c.manager }

func indexValue(key, value string) string { return key + "=" + value }

func indexValues(obj client.Object) (values []string) {
	for key, value := range obj.GetLabels() {
		if strings.HasPrefix(key, claim.Prefix) {
			values = append(values, indexValue(key, value))
		}
	}
	return values
}

// indexes is the kinds that have been indexed.
type indexes struct {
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
