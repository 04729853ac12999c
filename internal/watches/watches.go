// Package watches is the source.Source of an Ensurer. Each managed kind has a goroutine, which starts its watch. That of a custom
// kind goes on until the controller ends, since its CRD may come, go and come back.
package watches

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/syncer"
)

// interval is how often a kind that is not served is looked for, as by controller-runtime's own sources.
const interval = 10 * time.Second

// Source is a source.SyncingSource for one controller.
type Source struct {
	Syncer  *syncer.Syncer
	Options *syncer.Options
	Cache   cache.Cache
	// Owner is an empty object of the owners' kind.
	Owner   client.Object
	Handler handler.EventHandler

	// These are set by Start.
	queue     workqueue.TypedRateLimitingInterface[reconcile.Request]
	kinds     []*kinds.Kind
	ownerKind *kinds.Kind
	// namespaces are some that the cache covers, for a check of permissions: a cache does not say.
	namespaces func() []string
	// started gets one value for each kind, once the controller need not wait for that any longer.
	started chan start
}

type start struct {
	kind *kinds.Kind
	err  error
}

func (s *Source) String() string { return fmt.Sprintf("rbackit source: %T", s.Owner) }

// Start implements source.Source. The work is not left to WaitForSync, which a controller that is running already does not call.
func (s *Source) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	if s.started != nil {
		return errs.Errorf(errs.ErrInvalid, "the Source has been started already: call Source once for each controller")
	}
	managed, err := s.Syncer.Managed(s.Options)
	if err != nil {
		return err
	}
	if s.ownerKind, err = s.Syncer.Client.KindOf(s.Owner, true); errors.Is(err, errs.ErrInvalid) {
		return err
	}
	s.queue, s.kinds = queue, slices.DeleteFunc(managed, s.Options.Reads.IsUncached)
	s.namespaces = sync.OnceValue(func() []string { return s.Syncer.Client.LikelyNamespaces(ctx, s.Cache, s.ownerKind) })
	s.started = make(chan start, len(s.kinds))
	for _, k := range s.kinds {
		go s.run(log.IntoContext(ctx, log.FromContext(ctx, "kind", k.GVK.String())), k)
	}
	return nil
}

// WaitForSync implements source.SyncingSource.
func (s *Source) WaitForSync(ctx context.Context) error {
	unsynced := map[string]bool{}
	for _, k := range s.kinds {
		unsynced[k.GVK.GroupKind().String()] = true
	}
	for len(unsynced) > 0 && ctx.Err() == nil {
		select {
		case started := <-s.started:
			if started.err != nil && ctx.Err() == nil {
				return errs.About(started.kind.GVK.Kind, client.ObjectKey{}, fmt.Errorf("cannot watch them: %w", started.err))
			}
			delete(unsynced, started.kind.GVK.GroupKind().String())
		case <-ctx.Done():
		}
	}
	if len(unsynced) == 0 || errors.Is(ctx.Err(), context.Canceled) { // the manager is stopping
		return nil
	}
	return fmt.Errorf("the caches of %v have not synced (%w): check that the operator may list and watch them, or raise the controller's CacheSyncTimeout",
		slices.Sorted(maps.Keys(unsynced)), ctx.Err())
}

func (s *Source) run(ctx context.Context, k *kinds.Kind) {
	err := s.watch(ctx, k)
	if !mayBeUnserved(k) || apierrors.IsForbidden(err) {
		s.started <- start{k, err}
		return
	}
	if err != nil {
		log.FromContext(ctx).Info("A managed kind is not served, and will be watched once it is", "reason", err.Error())
	}
	s.started <- start{k, nil}
	s.follow(ctx, k, err == nil)
}

// mayBeUnserved is true for a custom kind, and for one of the server's own that this version lacks.
func mayBeUnserved(k *kinds.Kind) bool { return k.IsCustom() || k.Unmapped }

// follow watches k as soon as that is possible, and enqueues the owners that have failed while it was not served. It makes no
// request while k is watched, and no owner waits.
func (s *Source) follow(ctx context.Context, k *kinds.Kind, isWatched bool) {
	api, waits := s.Syncer.Client, &s.Syncer.Waits
	for {
		var met <-chan struct{}
		if k.Unmapped { // a Sync may well find the CRD first
			met = api.Met(k.GVK)
		}
		select {
		case <-ctx.Done():
			return
		case <-met:
		case <-time.After(interval):
		}

		if k.Unmapped && api.Discover(k.GVK) {
			k, _ = api.KindOf(k.New(), false) // its scope was only a guess
		}
		if !isWatched && !k.Unmapped {
			err := s.watch(ctx, k)
			if isWatched = err == nil; !isWatched && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Cannot watch a managed kind yet")
			}
		}
		if waiting := waits.ForKind(ctx, k, s.ownerKind); isWatched && len(waiting) > 0 && s.checkServed(ctx, k) == nil {
			for _, owner := range waiting {
				waits.EndForKind(k, owner)
				s.queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}})
			}
		}
	}
}

// watch returns once the informer of k has synced.
func (s *Source) watch(ctx context.Context, k *kinds.Kind) error {
	// An informer that can never sync must not be started: every source of the manager waits for all of them.
	if mayBeUnserved(k) {
		if err := s.checkServed(ctx, k); err != nil {
			return err
		}
	}
	api := s.Syncer.Client
	isCached, err := api.Index(ctx, s.Cache, k, s.likelyNamespaces)
	if err != nil {
		return err
	}
	if !isCached && s.Options.Trust == nil { // no read would use the rest, which may be every Secret of the cluster
		k = kinds.Other(k.GVK, k.Namespaced, kinds.MetadataOnly, nil)
	}
	informer, err := api.AwaitInformer(ctx, s.Cache, k, s.likelyNamespaces)
	if err != nil {
		return err
	}
	return (&source.Informer{Informer: informer, Handler: s.Handler}).Start(ctx, s.queue)
}

// checkServed leaves a lack of permission for the informer to find.
func (s *Source) checkServed(ctx context.Context, k *kinds.Kind) error {
	api, reads := s.Syncer.Client, &s.Options.Reads
	err := api.CheckServed(ctx, reads, k, api.Namespaces()[0])
	if apierrors.IsForbidden(err) && len(s.namespaces()) > 0 { // the operator may have only Roles
		err = api.CheckServed(ctx, reads, k, s.namespaces()[0])
	}
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (s *Source) likelyNamespaces(yield func(string) bool) { slices.Values(s.namespaces())(yield) }
