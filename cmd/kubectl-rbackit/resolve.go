package main

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/ownership"
)

// resolveKind reads a kind, a plural or a short name, with or without a group. A version before the group is checked, and
// then ignored: claims are metadata, which all versions share.
func (c *cluster) resolveKind(typed string) (*kinds.Kind, error) {
	withVersion, resource := schema.ParseResourceArg(typed)
	readings := []schema.GroupVersionResource{resource.WithVersion("")}
	if withVersion != nil {
		readings = append(readings, *withVersion)
	}
	for _, reading := range readings {
		gvk, err := c.client.RESTMapper().KindFor(reading)
		// The mapper completes a group: once the CRD of Backup.example.co has gone, it would answer with Backup.example.com.
		if err == nil && (reading.Group == "" || reading.Group == gvk.Group) {
			if k := c.servedKind(gvk.GroupKind()); k != nil {
				return k, nil
			}
		}
	}
	// The mapper knows a kind only by its singular, which a CRD may spell otherwise.
	if i := slices.IndexFunc(c.kinds, func(k *kinds.Kind) bool { return k.ID.Value().String() == typed }); i >= 0 {
		return c.kinds[i], nil
	}
	return nil, fmt.Errorf("the server has no kind %q (kubectl api-resources lists them, %s)", typed, sameConnection)
}

// refIn names an object of kind k. As for kubectl, a cluster-scoped kind ignores the namespace.
func refIn(k *kinds.Kind, namespace, name string) ref {
	if !k.Namespaced {
		namespace = ""
	}
	return ref{Group: k.GVK.Group, Kind: k.GVK.Kind, Namespace: namespace, Name: name}
}

// resolveOwner reads KIND/NAME. If the server lacks the kind, only the claims can tell whether it had a namespace.
func (c *cluster) resolveOwner(ctx context.Context, typedKind, name string) (ref, error) {
	k, unserved := c.resolveKind(typedKind)
	if unserved == nil {
		return refIn(k, c.namespace, name), nil
	}
	gk := schema.ParseGroupKind(typedKind)
	if gk.Group == "" {
		return ref{}, fmt.Errorf("%w: if its CRD has gone, write Kind.group, as orphans -A prints it", unserved)
	}
	clusterScoped := ref{Group: gk.Group, Kind: gk.Kind, Name: name}
	namespaced := ref{Group: gk.Group, Kind: gk.Kind, Namespace: c.namespace, Name: name}
	var inNamespace, inCluster bool
	gaps, err := c.scan(ctx, query{selector: claimed()}, func(_ *kinds.Kind, obj client.Object) {
		claims, _ := ownership.Claims(obj) // an unreadable claim names no owner
		for _, found := range claims {
			inNamespace = inNamespace || ownerOf(found) == namespaced
			inCluster = inCluster || ownerOf(found) == clusterScoped
		}
	})
	switch {
	case err != nil:
		return ref{}, err
	case inNamespace:
		return namespaced, nil
	case inCluster:
		return clusterScoped, nil
	case len(gaps) > 0:
		return ref{}, fmt.Errorf("%w, no claim was found for %s, and %w", unserved, namespaced, incomplete(gaps))
	}
	return ref{}, fmt.Errorf("%w, and no claim names %s: check -n, and spell the kind as orphans -A prints it", unserved, namespaced)
}

// metadataOf returns an empty object into which the client reads nothing but metadata.
func metadataOf(gvk schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(gvk)
	return obj
}
