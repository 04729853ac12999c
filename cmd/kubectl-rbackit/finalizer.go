package main

import (
	"context"
	"errors"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rbackit/rbackit/internal/claim"
)

const finalizerPrefix = "rbackit/"

func finalizerOf(manager string) string { return finalizerPrefix + claim.Hash(manager) }

// removeFinalizer takes the manager's finalizer off exactly that owner, and leaves others'.
func (c *cluster) removeFinalizer(ctx context.Context, o owner, manager string) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live := metadataOf(c.servedKind(o.groupKind()).GVK)
		if err := c.client.Get(ctx, o.key(), live); err != nil {
			return err
		}
		if live.UID != o.uid {
			return errors.New("another owner has taken its name: make a new plan")
		}
		patch := client.MergeFromWithOptions(live.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if !controllerutil.RemoveFinalizer(live, finalizerOf(manager)) {
			return nil
		}
		return c.client.Patch(ctx, live, patch, client.FieldOwner(manager))
	})
	if isNotFound(err, o.ref) {
		return nil
	}
	return err
}
