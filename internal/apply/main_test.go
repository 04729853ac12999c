package apply

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
)

// us is the field manager of the tests.
const us = "us"

func entry(manager string, operation metav1.ManagedFieldsOperationType, version, owned string) metav1.ManagedFieldsEntry {
	e := metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, APIVersion: version, FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{}}
	_ = e.FieldsV1.UnmarshalJSON([]byte(owned)) // which only copies
	return e
}

// scene is a body and a stored object, by the YAML of their specs, and of the fields in it that we and another manager own.
type scene struct{ sent, stored, ours, theirs string }

func (s scene) build(t *testing.T, apiVersion, kind string) (*body, *stored) {
	t.Helper()
	withSpec := func(spec string) *unstructured.Unstructured {
		u := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: "+apiVersion+", kind: "+kind+", spec: {"+spec+"}}"), &u.Object))
		return u
	}
	owning := func(spec string) string {
		text, err := yaml.ToJSON([]byte("f:spec: {" + spec + "}"))
		require.NoError(t, err)
		return string(text)
	}
	live := withSpec(s.stored)
	entries := []metav1.ManagedFieldsEntry{entry(us, "Apply", apiVersion, owning(s.ours))}
	if s.theirs != "" {
		entries = append(entries, entry("them", "Update", apiVersion, owning(s.theirs)))
	}
	live.SetManagedFields(entries)
	k := kinds.Other(live.GroupVersionKind(), true, kinds.Unstructured, nil)
	b, err := newBody(k, client.ObjectKey{Name: "x"}, withSpec(s.sent), &fields.Metadata{})
	require.NoError(t, err)
	return b, newStored(live, us)
}
