package kube

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/applied"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
)

// createOnly is a resourceVersion that no stored object has. The server ignores the version of an apply that creates, and
// otherwise checks it, so this one cannot take an object that a cache has not shown yet.
const createOnly = "1"

// Apply sends body, by force, and returns the server's reply. It is locked to the version base, or with nil to there being
// no object. Without the UID, an apply would bring a deleted object back.
func (c *Client) Apply(ctx context.Context, k *kinds.Kind, body, base client.Object, opts WriteOptions) (client.Object, error) {
	locked := object.Copy(body)
	locked.SetResourceVersion(createOnly)
	if base != nil {
		locked.SetResourceVersion(base.GetResourceVersion())
		locked.SetUID(base.GetUID())
	}
	text, err := json.Marshal(locked)
	if err != nil {
		return nil, err
	}
	reply := k.Blank(client.ObjectKeyFromObject(body))
	err = c.client.Patch(ctx, reply, client.RawPatch(types.ApplyPatchType, text), client.ForceOwnership, c.writeOption(opts))
	switch {
	case base == nil && apierrors.IsConflict(err) && !errs.IsDenial(err):
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{Group: k.GVK.Group, Resource: k.GVK.Kind}, body.GetName())
	case err != nil:
		return nil, explainNoMatch(err)
	}
	return reply, nil
}

// ManagedFieldsPatch returns the patch that gives before the managedFields of after, and changes nothing else.
func ManagedFieldsPatch(k *kinds.Kind, before, after client.Object) *Patch {
	var patch struct {
		Metadata struct {
			ResourceVersion string                      `json:"resourceVersion"`
			ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.ManagedFields = before.GetResourceVersion(), after.GetManagedFields()
	text, _ := json.Marshal(patch) // API types always marshal
	return &Patch{kind: k, before: before, after: after, body: client.RawPatch(types.MergePatchType, text), NeedsLive: true}
}

// ClearWayPatch returns the JSON patch of these operations, for the version before.
func ClearWayPatch(k *kinds.Kind, before client.Object, operations []applied.Operation) *Patch {
	lock := applied.Operation{Op: "replace", Path: "/metadata/resourceVersion", Value: before.GetResourceVersion()}
	text, _ := json.Marshal(append([]applied.Operation{lock}, operations...)) // they are parts of a body, which has been marshalled
	return &Patch{kind: k, before: before, after: before, body: client.RawPatch(types.JSONPatchType, text), NeedsLive: true}
}
