package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
)

// createOnly is a resourceVersion that no stored object has. The server ignores the version of an apply that creates, and
// otherwise checks it, so this one cannot take an object that a cache has not shown yet.
const createOnly = "1"

// asYAML escapes the characters that JSON leaves as they are, and that the server, which reads an apply as YAML, refuses or
// turns into a space.
func asYAML(text []byte) []byte {
	needsEscape := func(r rune) bool { return 0x7f <= r && r <= 0x9f || strings.ContainsRune("\ufeff\ufffe\uffff", r) }
	if !bytes.ContainsFunc(text, needsEscape) {
		return text
	}
	var escaped []byte
	for _, r := range string(text) {
		if needsEscape(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}

// Apply sends body, by force, and returns the server's reply. It is locked to the version base, or with nil to there being
// no object. Without the UID, an apply would bring a deleted object back.
func (c *Client) Apply(ctx context.Context, k *kinds.Kind, body *unstructured.Unstructured, base client.Object, opts WriteOptions) (client.Object, error) {
	locked := unstructured.Unstructured{Object: maps.Clone(body.Object)}
	metadata, _ := body.Object["metadata"].(map[string]any)
	locked.Object["metadata"] = maps.Clone(metadata)
	locked.SetResourceVersion(createOnly)
	if base != nil {
		locked.SetResourceVersion(base.GetResourceVersion())
		locked.SetUID(base.GetUID())
	}
	text, err := json.Marshal(locked.Object)
	if err != nil {
		return nil, err
	}
	reply := k.Blank(client.ObjectKeyFromObject(body))
	err = c.client.Patch(ctx, reply, client.RawPatch(types.ApplyPatchType, asYAML(text)), client.ForceOwnership, c.writeOption(opts))
	switch {
	case base == nil && apierrors.IsConflict(err) && !errs.IsDenial(err):
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{Group: k.GVK.Group, Resource: k.GVK.Kind}, body.GetName())
	case err != nil:
		return nil, explainUnserved(k, err)
	}
	return reply, nil
}

// ManagedFieldsPatch returns the patch that gives before these managedFields, and changes nothing else.
func ManagedFieldsPatch(k *kinds.Kind, before client.Object, entries []metav1.ManagedFieldsEntry) *Patch {
	var patch struct {
		Metadata struct {
			ResourceVersion string                      `json:"resourceVersion"`
			ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.ManagedFields = before.GetResourceVersion(), entries
	text, _ := json.Marshal(patch) // API types always marshal
	return &Patch{kind: k, before: before, after: before, body: client.RawPatch(types.MergePatchType, text), NeedsLive: true}
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitzero"`
}

// PatchOf returns the JSON patch of these operations, for the version before.
func PatchOf(k *kinds.Kind, before client.Object, operations []Operation) *Patch {
	lock := Operation{Op: "replace", Path: "/metadata/resourceVersion", Value: before.GetResourceVersion()}
	text, _ := json.Marshal(append([]Operation{lock}, operations...)) // they are parts of a body, which has been marshalled
	return &Patch{kind: k, before: before, after: before, body: client.RawPatch(types.JSONPatchType, text), NeedsLive: true}
}
