package ensure

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/watches"
)

// Source watches each kind given to [Manages] that is not [Uncached], with [Ensurer.Handler], and adds the indexes of
// [Ensurer.Index]. Give it to one controller's WatchesRawSource; several controllers may each have one from the same Ensurer. c is
// the cache of the manager whose client the Ensurer has, and owner is an empty object of the owners' kind.
//
// The controller waits until the kinds are synced, and fails to start if the operator may not list one. A kind whose CRD is absent,
// or whose API is down, stops nothing. It is looked for every ten seconds, and watched once it is served; owners whose members have
// failed for want of its CRD are then enqueued, also if that had gone and comes back.
//
// Of a kind that the client does not read from its cache, such as one in DisableFor, only the metadata is watched, unless there is
// a [Trust] policy.
func (e *Ensurer) Source(c cache.Cache, owner client.Object) source.Source {
	s := e.settings(nil)
	switch {
	case s.err != nil:
		return failingSource(s.err)
	case c == nil:
		return failingSource(errs.Errorf(ErrInvalid, "the cache is nil: pass the manager's GetCache() to Source"))
	case object.IsNil(owner):
		return failingSource(errs.Errorf(ErrInvalid, "the owner is nil: pass an empty object of its kind to Source"))
	}
	if _, err := object.Kind(owner, s.options.Scheme); err != nil {
		return failingSource(errs.Errorf(ErrInvalid, "the owner given to Source: %w", err))
	}
	return &watches.Source{Syncer: e.syncer, Options: &s.options, Cache: c, Owner: owner, Handler: e.Handler(owner)}
}

// failingSource keeps its controller from starting.
func failingSource(err error) source.Source {
	return source.Func(func(context.Context, requestQueue) error { return fmt.Errorf("rbackit: %w", err) })
}
