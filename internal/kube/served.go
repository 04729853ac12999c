package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/apipath"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// A request for a kind that is not served ends in NoMatch or in a 404. That may be a CRD which is absent, so that there is no
// such object. But it may also be one version that the CRD has dropped, or an aggregated API that discovery leaves out while
// it is down, and the objects are still there.

// OtherVersion is the error for an object that exists, but is not served in the version that was asked for.
type OtherVersion struct {
	// Served is its kind in a version that is served, as Unstructured.
	Served *kinds.Kind
}

func (o *OtherVersion) Error() string {
	return fmt.Sprintf("the cluster does not serve it in this version: use %s", o.Served.GVK.GroupVersion())
}

// Unwrap gives the error its class.
func (*OtherVersion) Unwrap() error { return errs.ErrMissing }

// isUnserved reports whether err says that there is no such kind in this version, rather than no such object.
func isUnserved(k *kinds.Kind, err error) bool {
	if k.Form == kinds.BuiltIn {
		return false
	}
	details := errs.StatusOf(err).Details
	namesObject := details != nil && details.Name != "" && !apierrors.IsUnexpectedServerError(err)
	return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) && !namesObject
}

// otherVersions returns k in the other versions that discovery has now. With an error it is not known whether k has objects.
func (c *Client) otherVersions(ctx context.Context, reads *Reads, k *kinds.Kind) (others []*kinds.Kind, _ error) {
	mapper, kind := c.client.RESTMapper(), k.GVK.GroupKind()
	if resettable, isClientGos := mapper.(meta.ResettableRESTMapper); isClientGos {
		if err := c.checkAPIService(ctx, reads, k); err != nil {
			return nil, err
		}
		resettable.Reset()
	}
	// controller-runtime's mapper asks the server only for what it lacks: for all groups, and for the versions of one.
	_, groupsErr := mapper.RESTMappings(schema.GroupKind{Group: "no.such.group", Kind: "NoSuchKind"})
	_, versionsErr := mapper.RESTMappings(schema.GroupKind{Group: kind.Group, Kind: "NoSuchKind"})
	_, versionErr := mapper.RESTMappings(kind, k.GVK.Version)
	mappings, err := mapper.RESTMappings(kind)
	for _, err := range []error{groupsErr, versionsErr, versionErr, err} {
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	for _, mapping := range mappings {
		if mapping.GroupVersionKind != k.GVK {
			others = append(others, kinds.Other(mapping.GroupVersionKind, mapping.Scope.Name() == meta.RESTScopeNameNamespace, kinds.Unstructured, nil))
		}
	}
	return others, nil
}

// checkAPIService returns an error if the API of k is registered and down, which client-go's mapper does not tell. An operator
// that may not read APIServices is none the wiser.
func (c *Client) checkAPIService(ctx context.Context, reads *Reads, k *kinds.Kind) error {
	services := kinds.Other(schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}, false, kinds.Unstructured, nil)
	stored, err := c.getLive(apipath.Optional(ctx), reads, services, client.ObjectKey{Name: k.GVK.Version + "." + k.GVK.Group})
	if errs.IsTransient(err) {
		return err
	}
	var service struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err == nil && runtime.DefaultUnstructuredConverter.FromUnstructured(stored.(*unstructured.Unstructured).Object, &service) == nil &&
		meta.IsStatusConditionFalse(service.Status.Conditions, "Available") {
		return apierrors.NewServiceUnavailable("the API " + k.GVK.GroupVersion().String() + " is down")
	}
	return nil
}

// findInOtherVersions returns an OtherVersion if there is such an object, and nil if there is none.
func (c *Client) findInOtherVersions(ctx context.Context, reads *Reads, k *kinds.Kind, key client.ObjectKey) error {
	others, err := c.otherVersions(ctx, reads, k)
	for _, other := range others {
		switch _, err := c.getLive(ctx, reads, other, key); {
		case err == nil:
			return &OtherVersion{Served: other}
		case !isUnserved(other, err):
			return client.IgnoreNotFound(err)
		}
	}
	return err
}

// listOtherVersions visits the metadata of the matching objects, in the first other version that is served.
func (c *Client) listOtherVersions(ctx context.Context, reads *Reads, k *kinds.Kind, match client.ListOption, visit func(client.Object)) error {
	others, err := c.otherVersions(ctx, reads, k)
	for _, other := range others {
		err := c.listPages(ctx, reads, other, Metadata, match, func(obj client.Object) {
			partial := meta.AsPartialObjectMetadata(obj)
			partial.SetGroupVersionKind(other.GVK)
			visit(partial)
		})
		if !isUnserved(other, err) {
			return err
		}
	}
	return err
}
