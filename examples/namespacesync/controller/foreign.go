package controller

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
	"github.com/rbackit/rbackit/ownership"
)

// isOurs reports whether the controller made obj. Either mark will do, since ensure restores the other.
func isOurs(obj client.Object) bool {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && ref.Kind == "NamespaceSync" {
		return true
	}
	claims, _ := ownership.Claims(obj) // an unreadable claim proves nothing
	return slices.ContainsFunc(claims, func(c ownership.Claim) bool { return c.Manager == managerName && c.Mode == ownership.Exclusive })
}

// isForeign reports whether the cache has an object of this name that somebody else made. It reads into empty.
func (s *syncer) isForeign(ctx context.Context, namespace, name string, empty client.Object) (bool, error) {
	err := s.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, empty, client.UnsafeDisableDeepCopy)
	return err == nil && !isOurs(empty), client.IgnoreNotFound(err)
}

// skippedAsForeign says which objects in namespace were left alone because they are somebody else's.
func skippedAsForeign(namespace string, results ...ensure.Result) (err error) {
	for _, result := range results {
		if result.Operation == ensure.Skipped && result.Key.Namespace == namespace && errors.Is(result.Err, ensure.ErrNotOwned) {
			err = errors.Join(err, result.Err)
		}
	}
	return err
}
