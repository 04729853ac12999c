package kube

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// patience is how long a read waits for an informer before the server is asked whether that can ever sync.
const patience = 5 * time.Second

// cacheWait is the context of one read through the client. A cache that may not list its kind never syncs, and the read
// would wait for as long as its context lasts. This one ends when the server has shown that.
//
// A cache that has synced never looks at its context. So the timer starts with the first look, and a read at rest has none.
type cacheWait struct {
	context.Context
	client *Client
	kind   *kinds.Kind
	// namespace is that of the read. If it is empty, likely has some that a cache of several namespaces may cover.
	namespace string
	likely    iter.Seq[string]
	// cache is what is waited for, if that is not the client's.
	cache client.Reader

	once sync.Once
	// watch is nil unless the read has looked at its context.
	watch *watch
}

// watch is the part of a cacheWait that a read at rest does without.
type watch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

// AwaitInformer starts that of kind k, and waits until it has synced, or the server has shown that it cannot. likely is as for
// ListCached.
func (c *Client) AwaitInformer(ctx context.Context, informers cache.Cache, k *kinds.Kind, likely iter.Seq[string]) (cache.Informer, error) {
	wait := &cacheWait{Context: ctx, client: c, kind: k, likely: likely, cache: informers}
	informer, err := informers.GetInformer(wait, k.New())
	return informer, wait.end(err)
}

// LikelyNamespaces returns some that informers cover: those that the Client is limited to, or else that of one owner.
func (c *Client) LikelyNamespaces(ctx context.Context, informers cache.Cache, owner *kinds.Kind) (namespaces []string) {
	if c.IsLimited() {
		return c.namespaces
	}
	list := c.newList(owner, owner.Form)
	if informers.List(ctx, list, client.Limit(1)) == nil {
		_ = eachItem(list, func(obj client.Object) error { // its items are objects
			namespaces = append(namespaces, obj.GetNamespace())
			return nil
		})
	}
	return namespaces
}

// cacheFailure is the cause with which a cacheWait ends.
type cacheFailure struct{ error }

func (w *cacheWait) Done() <-chan struct{} { return w.watched().Done() }

func (w *cacheWait) Err() error { return w.watched().Err() }

func (w *cacheWait) watched() context.Context {
	w.once.Do(w.start)
	if w.watch == nil { // the read has ended
		return w.Context
	}
	return w.watch.ctx
}

func (w *cacheWait) start() {
	ctx, cancel := context.WithCancelCause(w.Context)
	w.watch = &watch{ctx: ctx, cancel: cancel}
	delay := patience
	if w.client.cacheFailed.Load() { // or a Sync would wait that long for each member
		delay = 0
	}
	w.watch.timer = time.AfterFunc(delay, func() { wait.UntilWithContext(ctx, w.review, patience) })
}

// end takes the error of the read, and returns in its place why the cache cannot sync, if that is known.
func (w *cacheWait) end(err error) error {
	w.once.Do(func() {})
	if w.watch == nil {
		return err
	}
	w.watch.timer.Stop()
	w.watch.cancel(nil)
	var failure cacheFailure
	if err != nil && errors.As(context.Cause(w.watch.ctx), &failure) {
		return failure.error
	}
	return err
}

// hasFailed reports whether the read has ended because its cache cannot sync.
func (w *cacheWait) hasFailed() bool {
	return w.watch != nil && errors.As(context.Cause(w.watch.ctx), new(cacheFailure))
}

// review ends the wait if an informer that it is for cannot sync.
func (w *cacheWait) review(ctx context.Context) {
	for _, namespace := range w.unsyncedNamespaces(ctx) {
		if err := w.whyUnsynced(ctx, namespace); err != nil {
			w.client.cacheFailed.Store(true)
			w.watch.cancel(cacheFailure{err})
			return
		}
	}
}

// whyUnsynced returns nil if the informer may just be slow, or if that cannot be told this time.
func (w *cacheWait) whyUnsynced(ctx context.Context, namespace string) error {
	for _, verb := range []string{"list", "watch"} {
		if allowed, err := w.client.May(ctx, verb, w.kind, namespace); err == nil && !allowed {
			return cacheForbidden(w.kind, verb, namespace)
		}
	}
	if w.kind.Form == kinds.BuiltIn {
		return nil
	}
	// Discovery may still have a kind whose API is down, or whose version has gone.
	_, err := w.client.listPage(ctx, &Reads{}, w.kind, Metadata, client.InNamespace(namespace), client.Limit(1))
	if apierrors.IsServiceUnavailable(err) || apierrors.IsInternalError(err) || isUnserved(w.kind, err) {
		return err
	}
	return nil
}

// unsyncedNamespaces returns where informers have yet to sync, with the empty namespace for all. There are none if the client
// has no cache, and it is the server that is slow.
func (w *cacheWait) unsyncedNamespaces(ctx context.Context) (unsynced []string) {
	reader := w.cache
	if reader == nil {
		reader = w.client.client
	}
	isUnsynced := func(namespace string) bool { return apierrors.IsTimeout(probe(ctx, reader, w.kind.New(), namespace)) }
	if isUnsynced("no.such.namespace") { // a cache of some namespaces refuses that one at once
		return []string{""}
	}
	candidates := sets.New(w.namespace)
	if w.namespace == "" && w.likely != nil {
		for namespace := range w.likely {
			candidates.Insert(namespace)
		}
	}
	for _, namespace := range sets.List(candidates.Delete("")) {
		if isUnsynced(namespace) {
			unsynced = append(unsynced, namespace)
		}
	}
	return unsynced
}

// probe finds out what would answer a read into obj, without a request or a wait. A client that would ask the server refuses
// the empty name. A cache answers NotFound or, if it has not synced, Timeout.
func probe(ctx context.Context, reader client.Reader, obj client.Object, namespace string) error {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return reader.Get(ctx, client.ObjectKey{Namespace: namespace}, obj, skipReadYourWrites{})
}

func cacheForbidden(k *kinds.Kind, verb, namespace string) error {
	where, wayOut := "in namespace "+namespace, "grant list and watch there, or use ensure.Uncached"
	if namespace == "" {
		where, wayOut = "at the cluster scope", "grant list and watch, limit the cache with DefaultNamespaces, or use ensure.Uncached"
	}
	forbidden := apierrors.NewForbidden(schema.GroupResource{Group: k.GVK.Group, Resource: k.GVK.Kind}, "",
		fmt.Errorf("the cache may not %s them %s, and would never sync", verb, where))
	return errs.Errorf(nil, "%w: %s", forbidden, wayOut)
}
