package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/apipath"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// Review sends a question that the server does not store, such as a SubjectAccessReview, and fills in its status.
func (c *Client) Review(ctx context.Context, review client.Object) error {
	err := c.client.Create(ctx, review, c.writeOption(WriteOptions{Uncached: true}))
	if runtime.IsNotRegisteredError(err) {
		return fmt.Errorf("%w: add k8s.io/api/authorization/v1 to the client's scheme", err)
	}
	return err
}

// Self returns who the API server takes this client for, or nil if it does not say. An answer is asked for once.
func (c *Client) Self(ctx context.Context) *authenticationv1.UserInfo {
	if known := c.self.Load(); known != nil {
		return known
	}
	u := &unstructured.Unstructured{} // the client's scheme may lack the type
	u.SetGroupVersionKind(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"))
	if c.Review(ctx, u) != nil {
		return nil
	}
	var review authenticationv1.SelfSubjectReview
	if runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &review) != nil {
		return nil
	}
	c.self.Store(&review.Status.UserInfo)
	return &review.Status.UserInfo
}

// permission is a verb on all objects of a kind in a namespace, or in all if that is empty.
type permission struct {
	verb      string
	kind      kinds.ID
	namespace string
}

// May asks the server whether the client has that permission. An answer serves for a minute.
func (c *Client) May(ctx context.Context, verb string, k *kinds.Kind, namespace string) (bool, error) {
	asked := permission{verb, k.ID, namespace}
	if allowed, known := c.permissions.Get(asked); known {
		return allowed, nil
	}
	resource := k.Resource()
	if k.Form != kinds.BuiltIn {
		mapping, err := c.Mapping(k.GVK)
		if err != nil {
			return false, err
		}
		resource = mapping.Resource.Resource
	}
	review := &unstructured.Unstructured{} // the client's scheme may lack the type
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
	attributes := map[string]string{"verb": verb, "group": k.GVK.Group, "resource": resource, "namespace": namespace}
	if err := unstructured.SetNestedStringMap(review.Object, attributes, "spec", "resourceAttributes"); err != nil {
		return false, err
	}
	if err := c.Review(apipath.Optional(ctx), review); err != nil {
		return false, err
	}
	allowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed") // false if it is absent
	c.permissions.Set(asked, allowed, time.Minute)
	return allowed, nil
}

// ListIfAllowed is ListLive in those namespaces where a review says that the client may list, so that no refusal shows in an
// audit log. The error is Forbidden if there is none.
func (c *Client) ListIfAllowed(ctx context.Context, reads *Reads, k *kinds.Kind, detail Detail, match client.ListOption, visit func(client.Object)) error {
	var failure error
	listed := false
	for _, namespace := range c.namespacesFor(k, match) {
		allowed, err := c.May(ctx, "list", k, namespace)
		if allowed {
			listed = true
			err = c.ListLive(apipath.Optional(ctx), reads, k, detail, InNamespace(match, namespace), visit)
		} else if !errs.IsTransient(err) || errs.IsRace(err) {
			continue // a fake client refuses a review, or stores the first and calls the next a duplicate
		}
		failure = cmp.Or(failure, err)
	}
	if failure == nil && !listed {
		return apierrors.NewForbidden(schema.GroupResource{Group: k.GVK.Group, Resource: k.Resource()}, "", errors.New("a review says so"))
	}
	return failure
}
