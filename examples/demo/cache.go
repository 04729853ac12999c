package main

import (
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

// watch fills the cache with these kinds, as a manager does when it starts. A
// kind that the user may not watch is read live: its informer would never fill.
func (s *stage) watch(ctx context.Context, kinds ...string) error {
	for _, kind := range kinds {
		if _, decided := s.cached[kind]; decided {
			continue
		}
		obj, err := s.newObject(kind)
		if err != nil {
			return err
		}
		if s.cached[kind], err = s.mayWatch(ctx, kind); err != nil {
			return err
		}
		if !s.cached[kind] {
			s.say("You may not list and watch %s in every namespace, so each call reads them live.", resourceOf(kind))
			s.rbac = s.rbac.With(ensure.Uncached(obj))
			continue
		}
		if _, err := s.cache.GetInformer(ctx, obj); err != nil {
			return err
		}
	}
	if !s.cache.WaitForCacheSync(ctx) {
		return fmt.Errorf("fill the cache: %w", ctx.Err())
	}
	return nil
}

func (s *stage) mayWatch(ctx context.Context, kind string) (bool, error) {
	for _, verb := range []string{"list", "watch"} {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: verb, Group: typeOf(kind).Group, Resource: resourceOf(kind),
		}
		if err := s.admin.Create(ctx, review); err != nil {
			return false, fmt.Errorf("ask the cluster for your permissions: %w", err)
		}
		if !review.Status.Allowed {
			return false, nil
		}
	}
	return true, nil
}

// catchUp waits until the cache shows the demo's objects as they are stored. An
// operator needs no such wait: the cache's own events are what enqueue it.
func (s *stage) catchUp(ctx context.Context) error {
	for id := range s.touched {
		if !s.cached[id.kind] {
			continue
		}
		err := eventually(ctx, func(ctx context.Context) (bool, error) {
			stored, err := s.versionIn(ctx, s.admin, id)
			if err != nil {
				return false, err
			}
			cached, err := s.versionIn(ctx, s.cache, id)
			return cached == stored, err
		})
		if err != nil {
			return fmt.Errorf("wait for the cache to see %s %s: %w", id.kind, id.key.Name, err)
		}
	}
	return nil
}

// versionIn returns the object's resourceVersion, or "" if it is missing.
func (s *stage) versionIn(ctx context.Context, reader client.Reader, id objectID) (string, error) {
	obj, err := s.newObject(id.kind)
	if err != nil {
		return "", err
	}
	err = reader.Get(ctx, id.key, obj)
	return obj.GetResourceVersion(), client.IgnoreNotFound(err)
}

func (s *stage) newObject(kind string) (client.Object, error) {
	made, err := s.admin.Scheme().New(typeOf(kind))
	obj, ok := made.(client.Object)
	if !ok {
		return nil, fmt.Errorf("no type for kind %s: %w", kind, err)
	}
	return obj, nil
}

func eventually(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, done)
}
