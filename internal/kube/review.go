package kube

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Review sends a question that the server does not store, such as a SubjectAccessReview, and fills in its status.
func (c *Client) Review(ctx context.Context, review client.Object) error {
	return c.client.Create(ctx, review, c.writeOption(WriteOptions{Uncached: true}))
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
