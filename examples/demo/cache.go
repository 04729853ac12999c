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

// patience is how long the demo waits for the cluster or the cache.
const patience = time.Minute

// watch fills the cache with a kind, as a manager does when it starts. A kind
// that the user may not watch is read live: its informer would never fill.
func (s *stage) watch(ctx context.Context, k kind) error {
	if _, decided := s.cached[k]; decided {
		return nil
	}
	obj, err := k.newObject()
	if err != nil {
		return err
	}
	allowed, err := s.mayWatch(ctx, k)
	if err != nil {
		return err
	}
	if !allowed {
		s.say("  You may not list and watch %s in every namespace, so each call reads them live.", k.resource)
		s.rbac = s.rbac.With(ensure.Uncached(obj))
		s.cached[k] = false
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := s.cache.GetInformer(ctx, obj); err != nil {
		return fmt.Errorf("fill the cache with %s: %w", k.resource, err)
	}
	s.cached[k] = true
	return nil
}

func (s *stage) mayWatch(ctx context.Context, k kind) (bool, error) {
	for _, verb := range []string{"list", "watch"} {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: verb, Group: k.Group, Resource: k.resource}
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
			return fmt.Errorf("wait for the cache to see %s %s: %w", id.kind.Kind, id.key.Name, err)
		}
	}
	return nil
}

// versionIn returns the object's resourceVersion, or "" if it is missing.
func (s *stage) versionIn(ctx context.Context, reader client.Reader, id objectID) (string, error) {
	obj, err := id.kind.newObject()
	if err != nil {
		return "", err
	}
	err = reader.Get(ctx, id.key, obj)
	return obj.GetResourceVersion(), client.IgnoreNotFound(err)
}

func eventually(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, patience, true, done)
}
