package main

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// discover returns the resource that serves gvk, whatever the letter case of the kind, or nil. A RESTMapper would not
// tell its verbs.
func (s *stage) discover(gvk schema.GroupVersionKind) (*metav1.APIResource, error) {
	list, err := s.discovery.ServerResourcesForGroupVersion(gvk.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("ask the cluster for the kinds of %s: %w", gvk.GroupVersion(), err)
	}
	for _, resource := range list.APIResources {
		isSubresource := strings.Contains(resource.Name, "/")
		if strings.EqualFold(resource.Kind, gvk.Kind) && !isSubresource {
			return &resource, nil
		}
	}
	return nil, nil
}

// affectsEveryKind tells a cluster that cannot be reached, or does not know the user, from one API that is down.
func affectsEveryKind(err error) bool {
	var unreachable *url.Error
	return errors.As(err, &unreachable) || apierrors.IsUnauthorized(err)
}

// canBeEnsured is false for a kind that is not stored, such as TokenReview, or is read-only.
func canBeEnsured(resource *metav1.APIResource) bool {
	return slices.Contains(resource.Verbs, "get") && slices.Contains(resource.Verbs, "patch")
}

// whyUnserved names a version that would do, since an old file often has one that has been removed.
func (s *stage) whyUnserved(gvk schema.GroupVersionKind) string {
	why := "the cluster does not serve this kind in " + gvk.GroupVersion().String()
	if other, err := s.admin.RESTMapper().RESTMapping(gvk.GroupKind()); err == nil {
		why += ", but in " + other.GroupVersionKind.GroupVersion().String()
	}
	return why
}
