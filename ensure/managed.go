package ensure

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
)

// managedKinds is the kinds given to Manages.
type managedKinds []*kind

func (e *Ensurer) managedKinds(s *settings) (managedKinds, error) {
	if s.err != nil {
		return nil, s.err
	}
	if len(s.manages) == 0 {
		return nil, fail(ErrInvalid, "the Ensurer does not know which kinds to look through: give %s to ensure.New", manages)
	}
	kinds := make(managedKinds, 0, len(s.manages))
	for _, obj := range s.manages {
		k, err := e.cluster.kindOf(obj, false)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", manages, err)
		}
		if kinds.find(k.id) == nil {
			kinds = append(kinds, k)
		}
	}
	return kinds, nil
}

func (kinds managedKinds) find(wanted unique.Handle[schema.GroupKind]) *kind {
	for _, k := range kinds {
		if k.id == wanted {
			return k
		}
	}
	return nil
}

// Index adds an index to the cache for each kind given to [Manages] that is not [Uncached]. It is optional: with it, the
// cost of a Sync no longer grows with the number of others' objects. Pass the GetFieldIndexer() of the manager whose
// client the Ensurer has, before that manager starts.
func (e *Ensurer) Index(ctx context.Context, indexer client.FieldIndexer) error {
	s := e.settings(nil)
	kinds, err := e.managedKinds(s)
	if err != nil {
		return err
	}
	if indexer == nil {
		return fail(ErrInvalid, "the indexer is nil: pass the manager's GetFieldIndexer()")
	}
	for _, k := range kinds {
		if s.isUncached(k) || e.cluster.indexes.has(k) {
			continue
		}
		if err := indexer.IndexField(ctx, k.empty(), e.cluster.indexName(), indexValues); err != nil {
			return about(k.gvk.Kind, client.ObjectKey{}, fmt.Errorf("cannot index them: %w", err))
		}
		e.cluster.indexes.add(k)
	}
	return nil
}

// indexName differs by manager, so that two Ensurers can index one cache.
func (cl *cluster) indexName() string { return "rbackit.sets." + cl.manager }

func indexValue(claimKey, scopeHash string) string { return claimKey + "=" + scopeHash }

func indexValues(obj client.Object) (values []string) {
	for key, scopeHash := range obj.GetLabels() {
		if strings.HasPrefix(key, claim.Prefix) {
			values = append(values, indexValue(key, scopeHash))
		}
	}
	return values
}

// indexes is the kinds that Index has indexed.
type indexes struct {
	mu    sync.RWMutex
	kinds sets.Set[schema.GroupKind]
}

func (i *indexes) add(k *kind) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.kinds = i.kinds.Union(sets.New(k.gvk.GroupKind()))
}

func (i *indexes) has(k *kind) bool {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.kinds.Has(k.gvk.GroupKind())
}
