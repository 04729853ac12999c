// Package catchup tells when informers have caught up with what a test's clients have seen, without writing to the server.
//
// A watch keeps the order of its resource. So an informer that has handled the highest resourceVersion in any reply has
// handled all the writes before it. The reply to a delete has no version, so such an object is looked up by name.
package catchup

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Tracker compares the replies that clients get with the events that informers handle. It is safe for concurrent use.
type Tracker struct {
	live metadata.Interface
	// waiting is held for all of a Wait, which may have taken the deletions that the next caller waits for.
	waiting sync.Mutex

	mu        sync.Mutex
	resources map[schema.GroupResource]*resource
}

// resource is what is known of one resource. Tracker.mu guards it.
type resource struct {
	gvr       schema.GroupVersionResource
	informers []*informer
	// newest is the highest version in any reply.
	newest string
	// maybeGone has the objects that may have been deleted since the last Wait.
	maybeGone sets.Set[cache.ObjectName]
}

type informer struct {
	store cache.Store
	// handled is the highest version in any event. Tracker.mu guards it.
	handled string
}

// New returns a Tracker that looks objects up with config.
func New(config *rest.Config) (*Tracker, error) {
	live, err := metadata.NewForConfig(config)
	return &Tracker{live: live, resources: map[schema.GroupResource]*resource{}}, err
}

// Follow makes Wait wait for an informer, which must watch all objects of the resource. Replies from before the resource's
// first Follow do not count.
func (t *Tracker) Follow(gvr schema.GroupVersionResource, source cache.SharedInformer) error {
	followed := &informer{store: source.GetStore()}
	t.mu.Lock()
	r := t.resources[gvr.GroupResource()]
	if r == nil {
		r = &resource{gvr: gvr, maybeGone: sets.New[cache.ObjectName]()}
		t.resources[gvr.GroupResource()] = r
	}
	r.informers = append(r.informers, followed)
	t.mu.Unlock()

	// An informer updates its store before it calls a handler.
	handle := func(item any) {
		if obj, ok := item.(metav1.Object); ok {
			t.mu.Lock()
			defer t.mu.Unlock()
			followed.handled = later(followed.handled, obj.GetResourceVersion())
		}
	}
	_, err := source.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    handle,
		UpdateFunc: func(_, item any) { handle(item) },
		DeleteFunc: handle,
	})
	return err
}

// Wait returns when the informers show each object at least as new as a client has written it, or read it by name.
// What a client learnt only from a list, or removed with a deletecollection, is not waited for.
func (t *Tracker) Wait(ctx context.Context) error {
	t.waiting.Lock()
	defer t.waiting.Unlock()
	for _, r := range t.take() {
		for _, followed := range r.informers {
			if err := t.await(ctx, r, followed); err != nil {
				return err
			}
		}
	}
	return nil
}

// take returns a copy of each resource, and starts its maybeGone afresh.
func (t *Tracker) take() []resource {
	t.mu.Lock()
	defer t.mu.Unlock()
	var taken []resource
	for _, r := range t.resources {
		taken = append(taken, *r)
		r.maybeGone = sets.New[cache.ObjectName]()
	}
	return taken
}

func (t *Tracker) await(ctx context.Context, r resource, followed *informer) error {
	// The version comes first: a store also lacks an object whose creation it has yet to see.
	err := poll(ctx, func(context.Context) (bool, error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		return later(followed.handled, r.newest) == followed.handled, nil
	})
	if err != nil {
		return fmt.Errorf("wait for version %s of %s: %w", r.newest, r.gvr.Resource, err)
	}
	for name := range r.maybeGone {
		err := poll(ctx, func(ctx context.Context) (bool, error) { return t.isAbsentOrCurrent(ctx, r.gvr, name, followed.store) })
		if err != nil {
			return fmt.Errorf("wait for the deletion of %s %s: %w", r.gvr.Resource, name, err)
		}
	}
	return nil
}

// isAbsentOrCurrent accepts an object that is still on the server: a finalizer may hold it, or it may have been made again.
func (t *Tracker) isAbsentOrCurrent(ctx context.Context, gvr schema.GroupVersionResource, name cache.ObjectName, store cache.Store) (bool, error) {
	item, _, _ := store.GetByKey(name.String())
	cached, ok := item.(metav1.Object)
	if !ok {
		return true, nil
	}
	live, err := t.live.Resource(gvr).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && live.ResourceVersion == cached.GetResourceVersion(), err
}

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextCancel(ctx, 2*time.Millisecond, true, done)
}

// later returns the higher of two versions, either of which may be empty.
func later(a, b string) string {
	if order, err := resourceversion.CompareResourceVersion(a, b); a == "" || (err == nil && order < 0) {
		return b
	}
	return a
}
