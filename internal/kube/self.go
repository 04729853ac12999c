package kube

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Self returns who the API server takes this client for, or nil if it does not say. An answer is asked for once.
func (c *Client) Self(ctx context.Context) *authenticationv1.UserInfo {
	if known := c.self.Load(); known != nil {
		return known
	}
	u := &unstructured.Unstructured{} // the client's scheme may lack the type
	u.SetGroupVersionKind(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"))
	if c.client.Create(ctx, u, c.writeOption(WriteOptions{Uncached: true})) != nil {
		return nil
	}
	var review authenticationv1.SelfSubjectReview
	if runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &review) != nil {
		return nil
	}
	c.self.Store(&review.Status.UserInfo)
	return &review.Status.UserInfo
}
