package status

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/object"
)

// Patch stores conditions in the status of owner, each with the owner's generation. Conditions of other types stay. If all are
// there already it makes no request, and otherwise one patch, which holds only if owner is still the stored version.
//
// owner is typed, and was read from the server. list points to its field, as &backup.Status.Conditions does. Anything else is
// [ensure.ErrInvalid]. Do not edit the list yourself: Patch takes it for what is stored.
//
// Patch stores no other field of the status. What you have set on owner stays there, unsaved: store it with your own
// Status().Update, before or after. On success owner gets the new list and resourceVersion, and otherwise it is left as it was.
//
// A conflict is no error, since the newer version reconciles the owner again. So do not filter the owner's events with
// GenerationChangedPredicate. Nor is it an error if the owner has gone, or was made again under its name. It is one if the CRD
// lacks the status subresource, or its schema drops the conditions.
//
// For an owner that is being deleted, Ready is stored as False with the reason Deleting, whether or not it is among conditions. If
// it was given as False, its message is kept, to say what holds up the deletion.
//
// c needs patch on the owner's status subresource and, to tell what a 404 means, get on the owner.
func Patch(ctx context.Context, c client.Client, owner client.Object, list *[]metav1.Condition, conditions ...metav1.Condition) error {
	if c == nil || object.IsNil(owner) {
		return errs.Errorf(ensure.ErrInvalid, "status.Patch was given a nil client or owner: pass both")
	}
	if err := patch(ctx, c, owner, list, conditions); err != nil {
		kind := "owner"
		if gvk, err := c.GroupVersionKindFor(owner); err == nil {
			kind = gvk.Kind
		}
		return errs.About(kind, client.ObjectKeyFromObject(owner), err)
	}
	return nil
}

func patch(ctx context.Context, c client.Client, owner client.Object, list *[]metav1.Condition, conditions []metav1.Condition) error {
	at, found := locate(reflect.ValueOf(owner), list)
	if !found || len(at.path) < 2 || at.path[0] != "status" {
		return errs.Errorf(ensure.ErrInvalid, "the list of conditions is not a field of its status: pass a typed owner and &owner.Status.Conditions")
	}
	if owner.GetResourceVersion() == "" { // the patch would not be locked, and would wipe the conditions of others
		return errs.Errorf(ensure.ErrInvalid, "it has no resourceVersion: pass the owner as it was read from the server")
	}
	if owner.GetDeletionTimestamp() != nil {
		conditions = withDeleting(conditions)
	}
	wanted, changed := merged(*list, conditions, owner.GetGeneration())
	if !changed || wasFinalized(owner) {
		return nil
	}
	body, err := lockedPatch(at.path, wanted, owner.GetResourceVersion())
	if err != nil {
		return err
	}

	// The reply goes into a copy. In owner it would replace the status fields that the caller has yet to store.
	reply := object.Copy(owner)
	switch err := c.Status().Patch(ctx, reply, body); {
	case apierrors.IsConflict(err):
		log.FromContext(ctx).V(1).Info("The conditions were not stored, because the owner has changed since it was read")
		return nil
	case apierrors.IsNotFound(err):
		return unlessGone(ctx, c, owner)
	case err != nil:
		return fmt.Errorf("patch its status: %w", err)
	}
	stored := at.listIn(reply)
	if len(stored) == 0 {
		return fmt.Errorf("the server has dropped %s: add that field to the schema of its CRD", strings.Join(at.path, "."))
	}
	*list = stored
	owner.SetResourceVersion(reply.GetResourceVersion())
	return nil
}

// withDeleting adds the Ready of an owner that is being deleted. Its Sync has no members, so the given one may well be True.
func withDeleting(conditions []metav1.Condition) []metav1.Condition {
	deleting := metav1.Condition{Type: readyType, Status: metav1.ConditionFalse, Reason: "Deleting", Message: "The object is being deleted"}
	if given := meta.FindStatusCondition(conditions, readyType); given != nil && given.Status == metav1.ConditionFalse && given.Message != "" {
		deleting.Message = given.Message
	}
	return append(slices.Clip(conditions), deleting)
}

// merged returns a copy of list that has conditions.
func merged(list, conditions []metav1.Condition, generation int64) (_ []metav1.Condition, changed bool) {
	list = slices.Clone(list)
	for i, condition := range conditions {
		// The last of a type wins. Setting each in turn would count as a transition in every call.
		if meta.FindStatusCondition(conditions[i+1:], condition.Type) != nil {
			continue
		}
		condition.ObservedGeneration = generation
		if meta.SetStatusCondition(&list, condition) {
			changed = true
		}
	}
	return list, changed
}

// wasFinalized reports whether owner shows that it has gone, as it does once Sync has removed its last finalizer.
func wasFinalized(owner client.Object) bool {
	hasGracePeriod := ptr.Deref(owner.GetDeletionGracePeriodSeconds(), 0) > 0
	return owner.GetDeletionTimestamp() != nil && len(owner.GetFinalizers()) == 0 && !hasGracePeriod
}

// lockedPatch returns a merge patch that sets the list at path. That replaces all of the list, hence the lock. The lock also
// protects a new owner of the same name, which never has this resourceVersion.
func lockedPatch(path []string, list []metav1.Condition, resourceVersion string) (client.Patch, error) {
	var value any = list
	for _, name := range slices.Backward(path[1:]) {
		value = map[string]any{name: value}
	}
	body, err := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": resourceVersion}, path[0]: value})
	return client.RawPatch(types.MergePatchType, body), err
}

// unlessGone explains a 404, which has the same words for a missing object as for a missing subresource. Its error is not a
// NotFound, which the caller's client.IgnoreNotFound would swallow.
func unlessGone(ctx context.Context, c client.Client, owner client.Object) error {
	gvk, err := c.GroupVersionKindFor(owner)
	if err != nil {
		return err
	}
	// A manager's client reads an Unstructured from the server. Its cache may still show an owner that has just gone.
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(gvk)
	switch err := c.Get(ctx, client.ObjectKeyFromObject(owner), stored); {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("its status was not found, and it cannot be read to see whether it has gone: %w", err)
	case stored.GetUID() != owner.GetUID():
		return nil
	}
	return errs.Errorf(nil, "it has no status subresource: add +kubebuilder:subresource:status to its type, and install the CRD again")
}
