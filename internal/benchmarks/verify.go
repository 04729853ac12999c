package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// snapshot is an operator's members, by memberID.
type snapshot map[string]client.Object

func memberID(obj client.Object) string { return fmt.Sprintf("%T %s", obj, obj.GetName()) }

func (s snapshot) sameVersions(other snapshot) bool {
	return maps.EqualFunc(s, other, func(a, b client.Object) bool { return a.GetResourceVersion() == b.GetResourceVersion() })
}

func (o *operator) list(ctx context.Context, reader client.Reader) (snapshot, error) {
	members := snapshot{}
	for _, empty := range o.shape.lists {
		list := empty.DeepCopyObject().(client.ObjectList)
		if err := reader.List(ctx, list, client.InNamespace(o.owner.Namespace), client.HasLabels{memberLabel}); err != nil {
			return nil, err
		}
		err := meta.EachListItem(list, func(item runtime.Object) error {
			obj := item.(client.Object)
			members[memberID(obj)] = obj
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return members, nil
}

// verify fails unless the server has exactly want, with the owner's reference. It returns what is stored once the
// cache has that too, so that the next pass starts warm.
func (o *operator) verify(ctx context.Context, want []client.Object) (snapshot, error) {
	stored, err := o.list(ctx, o.cluster.admin)
	if err != nil {
		return nil, err
	}
	if len(stored) != len(want) {
		return nil, fmt.Errorf("%d members are stored, want %d", len(stored), len(want))
	}
	for _, desired := range want {
		got := stored[memberID(desired)]
		if got == nil || !hasLabels(got.GetLabels(), desired.GetLabels()) || !hasContent(got, desired) {
			return nil, fmt.Errorf("%s is not stored as desired", memberID(desired))
		}
		if !slices.ContainsFunc(got.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == o.owner.UID }) {
			return nil, fmt.Errorf("%s has no ownerReference", memberID(desired))
		}
	}
	var listErr error
	err = await(ctx, 20*time.Millisecond, func() bool {
		var cached snapshot
		cached, listErr = o.list(ctx, o.cached)
		return listErr != nil || cached.sameVersions(stored)
	})
	return stored, errors.Join(err, listErr)
}
