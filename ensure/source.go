package ensure

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

// Source watches each kind given to [Manages] that is not [Uncached], with [Ensurer.Handler], and adds the indexes of
// [Ensurer.Index]. Give it to one controller's WatchesRawSource; several controllers may each have one from the same Ensurer. c is
// the cache of the manager whose client the Ensurer has, and owner is an empty object of the owners' kind.
//
// The controller waits until the kinds are synced, and fails to start if the operator may not list and watch one. A kind whose CRD is
// absent, or whose API is down, stops nothing. It is looked for every ten seconds, and watched once it is served; owners whose members
// have failed for want of its CRD are then enqueued.
func (e *Ensurer) Source(c cache.Cache, owner client.Object) source.Source {
	s := &ownerSource{ensurer: e, cache: c, owner: owner}
	if s.check() == nil { // otherwise Start says why
		s.handler = e.Handler(owner)
	}
	return s
}

// ownerSource is a source.SyncingSource. It has a goroutine for each kind, which ends once that is watched.
type ownerSource struct {
	ensurer *Ensurer
	cache   cache.Cache
	owner   client.Object
	handler handler.EventHandler
	// started has a channel for each kind, which says when the controller need not wait for it any longer.
	started map[*kinds.Kind]chan error
}

func (s *ownerSource) String() string { return fmt.Sprintf("rbackit source: %T", s.owner) }

func (s *ownerSource) check() error {
	settings := s.ensurer.settings(nil)
	switch {
	case settings.err != nil:
		return settings.err
	case s.cache == nil:
		return errs.Errorf(ErrInvalid, "the cache is nil: pass the manager's GetCache() to Source")
	case object.IsNil(s.owner):
		return errs.Errorf(ErrInvalid, "the owner is nil: pass an empty object of its kind to Source")
	}
	if _, err := object.Kind(s.owner, settings.options.Scheme); err != nil {
		return errs.About("owner", client.ObjectKey{}, errs.Errorf(ErrInvalid, "%w", err))
	}
	return nil
}

// Start implements source.Source. The work is not left to WaitForSync, which a controller that is running already does not call.
func (s *ownerSource) Start(ctx context.Context, queue requestQueue) error {
	if err := s.check(); err != nil {
		return err
	}
	if s.started != nil {
		return errs.Errorf(ErrInvalid, "the Source has been started already: call Source once for each controller")
	}
	settings := s.ensurer.settings(nil)
	managed, err := s.ensurer.managed(settings)
	if err != nil {
		return err
	}
	s.started = map[*kinds.Kind]chan error{}
	for _, k := range managed {
		if !settings.options.Reads.IsUncached(k) {
			s.started[k] = make(chan error, 1)
			go s.run(ctx, k, queue, s.started[k])
		}
	}
	return nil
}

// WaitForSync implements source.SyncingSource.
func (s *ownerSource) WaitForSync(ctx context.Context) error {
	for k, started := range s.started {
		var err error
		select {
		case err = <-started:
		case <-ctx.Done():
			err = fmt.Errorf("%w: check that the operator may list and watch them, or raise the controller's CacheSyncTimeout", ctx.Err())
		}
		if errors.Is(ctx.Err(), context.Canceled) { // the manager is stopping
			return nil
		}
		if err != nil {
			return errs.About(k.GVK.Kind, client.ObjectKey{}, fmt.Errorf("cannot watch them: %w", err))
		}
	}
	return nil
}

// run watches one kind: now if it can, and otherwise in the background once it can.
func (s *ownerSource) run(ctx context.Context, k *kinds.Kind, queue requestQueue, started chan<- error) {
	const interval = 10 * time.Second // as controller-runtime's own sources
	api, logger := s.ensurer.syncer.Client, log.FromContext(ctx).WithValues("kind", k.GVK.String())
	if k.Unmapped {
		logger.Info("A managed kind is not served, and will be watched once it is")
	} else if err := s.watch(ctx, k, queue); err == nil || apierrors.IsForbidden(err) {
		started <- err
		return
	} else if ctx.Err() == nil {
		logger.Error(err, "Cannot watch a managed kind yet")
	}
	started <- nil

	_ = wait.PollUntilContextCancel(ctx, interval, k.Unmapped, func(ctx context.Context) (done bool, _ error) { // it ends with ctx
		api.AwaitServed(ctx, k.GVK, interval)
		served, _ := api.KindOf(k.New(), false) // its scope was only a guess
		err := s.watch(ctx, served, queue)
		if err != nil && ctx.Err() == nil {
			logger.Error(err, "Cannot watch a managed kind yet")
		}
		return err == nil, nil
	})
	ownerKind, _ := object.Kind(s.owner, api.Scheme()) // which check has done
	for _, owner := range s.ensurer.syncer.Waits.For(ctx, k.KeyOf(client.ObjectKey{})) {
		if owner.Group == ownerKind.Group && owner.Kind == ownerKind.Kind {
			queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}})
		}
	}
}

// watch returns once the handler has seen all objects of kind k.
func (s *ownerSource) watch(ctx context.Context, k *kinds.Kind, queue requestQueue) error {
	api := s.ensurer.syncer.Client
	if err := api.AwaitCache(ctx, s.cache, k); err != nil {
		return err
	}
	if err := api.Index(ctx, s.cache, k); err != nil {
		return err
	}
	watch := source.Kind(s.cache, k.New(), s.handler)
	if err := watch.Start(ctx, queue); err != nil {
		return err
	}
	return watch.WaitForSync(ctx)
}
