package ensure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/ownwrites"
	"github.com/rbackit/rbackit/ownership"
)

// sweep finds claims and releases them in a safe order, for Sync, Finalize and the Collector alike.
type sweep struct {
	*cluster
	opts *settings
	// postponed lists the namespaces in which nothing is released this time.
	postponed sets.Set[string]

	calls []*call
	errs  []error // of lists
	// Without bind rights a binding cannot be changed once its role is gone, so the role of one that stays must too.
	neededRoles sets.Set[ownwrites.Key]
	allNeeded   bool
}

// findHeld adds what h holds, but for the wanted objects.
func (s *sweep) findHeld(ctx context.Context, h *holder, kinds managedKinds, live bool, wanted sets.Set[ownwrites.Key]) {
	found := sets.New[ownwrites.Key]()
	add := func(k *kind, key client.ObjectKey, seen client.Object) {
		if id := k.keyOf(key); !wanted.Has(id) && !found.Has(id) {
			found.Insert(id)
			s.add(h, k, key, seen)
		}
	}
	for _, k := range kinds {
		live := live || s.opts.isUncached(k)
		matches := []client.ListOption{s.heldBy(h, k, live)}
		if h.adopt != nil {
			matches = append(matches, client.MatchingLabelsSelector{Selector: h.adopt})
		}
		for _, match := range matches {
			for _, obj := range s.find(ctx, k, live, match) {
				add(k, client.ObjectKeyFromObject(obj), obj)
			}
		}
	}
	// No list shows a write that is in flight, and a cache may not show one that has landed.
	for _, recent := range s.memory.Tagged(h.tag()) {
		if k := kinds.find(recent.Kind); k != nil {
			add(k, recent.Object, nil)
		}
	}
}

func (s *sweep) heldBy(h *holder, k *kind, live bool) client.ListOption {
	switch {
	case !h.inSet:
		return client.MatchingLabelsSelector{Selector: ownership.Selector(h.manager, h.ref)}
	case !live && s.indexes.has(k):
		return client.MatchingFields{s.indexName(): h.tag()}
	}
	return client.MatchingLabels{h.claimKey: h.scopeHash}
}

// find lists objects. A failure is noted, and must not keep other kinds from being released.
func (s *sweep) find(ctx context.Context, k *kind, live bool, match client.ListOption) []client.Object {
	objects, err := s.list(ctx, s.opts, k, live, match)
	if err != nil {
		s.errs = append(s.errs, about(k.gvk.Kind, client.ObjectKey{}, fmt.Errorf("cannot list them for clean-up: %w", explain(k, err))))
		s.allNeeded = s.allNeeded || k.binds
	}
	return objects
}

func (s *sweep) add(h *holder, k *kind, key client.ObjectKey, seen client.Object) {
	s.calls = append(s.calls, &call{
		intent: releasing, opts: s.opts, on: s.opts.flags & dryRun, kind: k, key: key, holder: h, recordKey: h.recordKey, seen: seen,
	})
}

// release runs the calls, bindings first. It returns the results of those that had something to do.
func (s *sweep) release(ctx context.Context, run func(context.Context, *call) Result) (results []Result) {
	slices.SortStableFunc(s.calls, func(a, b *call) int {
		if a.kind.binds != b.kind.binds {
			if a.kind.binds {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(a.kind.gvk.Kind, b.kind.gvk.Kind), cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
	})
	for _, c := range s.calls {
		start := c.opts.now()
		var result Result
		if reason := s.reasonToWait(c); reason != "" {
			result = c.result(verdict{err: fail(nil, "its release is postponed, since %s: try again", reason), skip: true}, c.seen)
		} else if result = run(ctx, c); result.Operation == Unchanged || result.Operation == Skipped && errors.Is(result.Err, ErrNotOwned) {
			continue
		}
		if c.kind.binds && result.Err != nil {
			s.keepRoleOf(c, cmp.Or(result.stored, c.seen))
		}
		c.report(ctx, &result, start)
		results = append(results, result)
	}
	return results
}

func (s *sweep) reasonToWait(c *call) string {
	switch {
	case s.postponed.Has(c.key.Namespace):
		return "a member of the Set failed there for a passing reason"
	case s.neededRoles.Has(c.memoryKey()) || s.allNeeded && (c.kind == roles || c.kind == clusterRoles):
		return "a binding that may refer to it has not been released"
	}
	return ""
}

func (s *sweep) keepRoleOf(c *call, binding client.Object) {
	if binding == nil {
		s.allNeeded = true
		return
	}
	if s.neededRoles == nil {
		s.neededRoles = sets.New[ownwrites.Key]()
	}
	s.neededRoles.Insert(roleKey(c.kind.read(binding).RoleRef, c.key.Namespace))
}
