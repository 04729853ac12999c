package main

import (
	"context"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The demo stores nothing that makes the API server call out. A file can name any address for that, and while nothing
// answers there, the server refuses requests that have nothing to do with the file.

// callOutOf says whom the server would call because of obj, or returns "".
func callOutOf(obj *unstructured.Unstructured) string {
	switch obj.GroupVersionKind().GroupKind() {
	case schema.GroupKind{Group: admissionv1.GroupName, Kind: "ValidatingWebhookConfiguration"},
		schema.GroupKind{Group: admissionv1.GroupName, Kind: "MutatingWebhookConfiguration"}:
		return "it would make the server call its webhooks"
	case schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}:
		return "it would make the server call another API server"
	case crdKind.GroupKind():
		if hasConversionWebhook(obj) {
			return "it would make the server call its conversion webhook"
		}
	}
	return ""
}

// callOutOfKind is callOutOf for the objects of a served kind, whose CRD the cluster may have already.
func (s *stage) callOutOfKind(ctx context.Context, k kind) (string, error) {
	if !strings.Contains(k.Group, ".") { // the group of a CRD has a dot
		return "", nil
	}
	crd, err := s.storedCRD(ctx, k.resource+"."+k.Group)
	switch {
	case apierrors.IsNotFound(err):
		return "", nil
	case apierrors.IsForbidden(err):
		// Most users may not read CRDs. Such a webhook is then the one that the cluster's admin has set up for them.
		return "", nil
	case err != nil:
		return "", fmt.Errorf("read its CRD: %w", err)
	}
	return callOutThrough(crd), nil
}

// callOutThrough is callOutOf for the objects of a CRD.
func callOutThrough(crd *unstructured.Unstructured) string {
	if !hasConversionWebhook(crd) {
		return ""
	}
	return fmt.Sprintf("its CRD %s would make the server call a conversion webhook", printable(crd.GetName()))
}
