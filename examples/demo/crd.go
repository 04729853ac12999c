package main

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var crdKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// specText reads one field, so that a CRD that is malformed elsewhere still tells which objects need it.
func specText(crd *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(crd.Object, append([]string{"spec"}, path...)...)
	return text
}

func definedKind(crd *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: specText(crd, "group"), Kind: specText(crd, "names", "kind")}
}

func hasConversionWebhook(crd *unstructured.Unstructured) bool {
	return specText(crd, "conversion", "strategy") == string(apiextensionsv1.WebhookConverter)
}

func (s *stage) storedCRD(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	crd := &unstructured.Unstructured{}
	crd.SetGroupVersionKind(crdKind)
	return crd, s.admin.Get(ctx, client.ObjectKey{Name: name}, crd)
}

// awaitCRD returns once the CRD is established and clients can find gvk, which is a moment later.
func (s *stage) awaitCRD(ctx context.Context, name string, gvk schema.GroupVersionKind) error {
	err := eventually(ctx, func(ctx context.Context) (bool, error) {
		stored, err := s.storedCRD(ctx, name)
		if err != nil {
			return false, err
		}
		if established, err := isEstablished(stored); !established {
			return false, err
		}
		_, err = s.admin.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
		if meta.IsNoMatchError(err) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return fmt.Errorf("its CRD %s is not established: %w", name, err)
	}
	return nil
}

// isEstablished fails if waiting is of no use, because another CRD has one of this one's names.
func isEstablished(stored *unstructured.Unstructured) (bool, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &crd); err != nil {
		return false, err
	}
	var conflict error
	for _, condition := range crd.Status.Conditions {
		switch {
		case condition.Type == apiextensionsv1.Established && condition.Status == apiextensionsv1.ConditionTrue:
			return true, nil
		case condition.Type == apiextensionsv1.NamesAccepted && condition.Status == apiextensionsv1.ConditionFalse:
			conflict = fmt.Errorf("its names are not accepted: %s", condition.Message)
		}
	}
	return false, conflict
}
