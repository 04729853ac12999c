package main

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A chapter is one part of the story. On the user's cluster it deletes what it
// made, so that the story can be told there again.
type chapter struct {
	title      string
	namespaces []string // exist before play is called
	kinds      []string // are in the cache before play is called
	play       func(ctx context.Context, s *stage) error
}

func story() []chapter {
	return []chapter{
		driftChapter(),
		ownerChapter(),
		policyChapter(),
		rolloutChapter(),
		namespaceSyncChapter(),
	}
}

func tell(ctx context.Context, s *stage, chapters []chapter) error {
	if err := setUp(ctx, s, chapters...); err != nil {
		return err
	}
	for i, c := range chapters {
		s.say("\n== %d. %s ==", i+1, c.title)
		if err := c.play(ctx, s); err != nil {
			return fmt.Errorf("chapter %d: %w", i+1, err)
		}
	}
	return nil
}

// setUp checks every chapter's needs first, so that the story does not stop half told.
func setUp(ctx context.Context, s *stage, chapters ...chapter) error {
	var missing string
	seen := map[string]bool{}
	for _, c := range chapters {
		for _, name := range c.namespaces {
			if seen[name] {
				continue
			}
			seen[name] = true
			if err := s.createNamespace(ctx, name); err != nil {
				return err
			}
			err := s.admin.Get(ctx, client.ObjectKey{Name: name}, &corev1.Namespace{})
			if apierrors.IsNotFound(err) {
				missing += "\n\tkubectl create namespace " + name
			} else if err != nil {
				return err
			}
		}
		for _, name := range c.kinds {
			k := storyKind(name)
			if err := s.watch(ctx, k); err != nil {
				return err
			}
			if !s.cached[k] {
				return fmt.Errorf("the story needs the permission to list and watch %s in every namespace", k.resource)
			}
		}
	}
	if missing != "" {
		return fmt.Errorf("the demo creates no namespaces on your cluster, and the story needs these:%s", missing)
	}
	return nil
}

// A scene is a line of the story, and what happens in it.
type scene struct {
	text string
	act  func(ctx context.Context) error
}

// play runs each scene with a cache that has seen the one before.
func (s *stage) play(ctx context.Context, scenes ...scene) error {
	for _, scene := range scenes {
		s.say("\n%s", scene.text)
		if err := scene.act(ctx); err != nil {
			return err
		}
		if err := s.catchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

// showAccess prints the authorizer's answer once it is the expected one: the
// authorizer has a cache too.
func (s *stage) showAccess(ctx context.Context, account *corev1.ServiceAccount, namespace string, want bool) error {
	err := eventually(ctx, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + account.Namespace + ":" + account.Name,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "list", Resource: "pods"},
		}}
		err := s.admin.Create(ctx, review)
		return review.Status.Allowed == want, err
	})
	may := "may"
	if !want {
		may = "may not"
	}
	if err != nil {
		return fmt.Errorf("confirm that %s %s list pods in %s: %w", account.Name, may, namespace, err)
	}
	s.say("  The API server confirms: %s %s list pods in %s.", account.Name, may, namespace)
	return nil
}
