package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rbackit/rbackit/ensure"
)

// concurrency is for each peer that has such a setting.
const concurrency = 16

// peer is a way to keep a whole Set.
type peer struct {
	name string
	// setUp runs before the cache starts, and is not timed. It puts the desired objects in the form that the peer takes.
	setUp func(context.Context, *operator) (calls, error)
}

// calls are a peer's operations. Those that it lacks are nil.
type calls struct {
	sync func(context.Context) error
	// prune removes all members. finalize does too, for a peer that has a separate call for an owner's end.
	prune, finalize func(context.Context) error
	// syncAnother syncs another Set, which is empty, for a peer whose first Sync does work that serves all Sets.
	syncAnother func(context.Context) error
	// reload takes up a change of the desired objects, for a peer that keeps copies of them. It is not timed.
	reload func() error
}

func rbackitPeer(n int) peer {
	return peer{fmt.Sprintf("rbackit, `Concurrency(%d)`", n), func(ctx context.Context, o *operator) (calls, error) {
		// A first Sync lists the claimed objects of each kind. In all namespaces it would pay for those of earlier rounds.
		ensurer := ensure.New(o.cached, manager, ensure.Manages(o.shape.kinds...), ensure.InNamespaces(o.owner.Namespace),
			ensure.Concurrency(n))
		syncSet := func(ctx context.Context, members []client.Object) error {
			set := ensurer.For(o.owner)
			for _, member := range members {
				set.Add(member)
			}
			_, err := set.Sync(ctx)
			return err
		}
		return calls{
			sync:  func(ctx context.Context) error { return syncSet(ctx, o.desired) },
			prune: func(ctx context.Context) error { return syncSet(ctx, nil) },
			finalize: func(ctx context.Context) error {
				_, err := ensurer.Finalize(ctx, o.owner)
				return err
			},
			syncAnother: func(ctx context.Context) error {
				_, err := ensurer.For(o.owner).Scope("another").Sync(ctx)
				return err
			},
		}, ensurer.Index(ctx, o.informers)
	}}
}

func createOrUpdatePeer() peer {
	return peer{"`CreateOrUpdate`", func(_ context.Context, o *operator) (calls, error) {
		return calls{sync: func(ctx context.Context) error {
			for _, desired := range o.desired {
				if err := o.createOrUpdate(ctx, desired); err != nil {
					return err
				}
			}
			return nil
		}}, nil
	}}
}

func (o *operator) createOrUpdate(ctx context.Context, desired client.Object) error {
	key := metav1.ObjectMeta{Namespace: desired.GetNamespace(), Name: desired.GetName()}
	write := func(live client.Object, meta *metav1.ObjectMeta, setContent func()) error {
		_, err := controllerutil.CreateOrUpdate(ctx, o.cached, live, func() error {
			setLabels(meta, desired.GetLabels())
			setContent()
			return controllerutil.SetControllerReference(o.owner, live, o.cached.Scheme())
		})
		return err
	}
	switch desired := desired.(type) {
	case *corev1.ServiceAccount:
		live := &corev1.ServiceAccount{ObjectMeta: key}
		return write(live, &live.ObjectMeta, func() {})
	case *rbacv1.Role:
		live := &rbacv1.Role{ObjectMeta: key}
		return write(live, &live.ObjectMeta, func() { live.Rules = desired.Rules })
	case *rbacv1.RoleBinding:
		live := &rbacv1.RoleBinding{ObjectMeta: key}
		return write(live, &live.ObjectMeta, func() { live.RoleRef, live.Subjects = desired.RoleRef, desired.Subjects })
	case *appsv1.Deployment:
		// The reply is decoded into live. Without the copy, the server's defaults could end up in desired.
		live := &appsv1.Deployment{ObjectMeta: key}
		return write(live, &live.ObjectMeta, func() { live.Spec = *desired.Spec.DeepCopy() })
	}
	return fmt.Errorf("there is no mutate function for %T", desired)
}

// barePeer is the floor: it only creates or deletes, reads nothing, and keeps no order. It can sync only once.
func barePeer() peer {
	return peer{fmt.Sprintf("Bare requests, %d workers", concurrency), func(_ context.Context, o *operator) (calls, error) {
		members, err := o.ownedCopies()
		return calls{
			sync: func(ctx context.Context) error {
				return inParallel(members, func(obj client.Object) error { return o.cached.Create(ctx, obj) })
			},
			prune: func(ctx context.Context) error {
				return inParallel(members, func(obj client.Object) error { return o.cached.Delete(ctx, obj) })
			},
		}, err
	}}
}

// bareApplyPeer is the floor for applied kinds: it sends each typed object as a forced apply, and reads nothing. The
// replies are decoded into its objects, so it needs a reload between two syncs.
func bareApplyPeer() peer {
	return applyPeer(fmt.Sprintf("Bare applies, %d workers", concurrency), func(ctx context.Context, c client.Client, obj client.Object) error {
		body, err := json.Marshal(obj)
		if err != nil {
			return err
		}
		return c.Patch(ctx, obj, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner(manager), client.ForceOwnership)
	})
}

// clientApplyPeer is the floor by controller-runtime's own call, which takes a typed object only as Unstructured.
func clientApplyPeer() peer {
	return applyPeer("The same by `client.Apply`", func(ctx context.Context, c client.Client, obj client.Object) error {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		if err != nil {
			return err
		}
		body := client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: content})
		return c.Apply(ctx, body, client.FieldOwner(manager), client.ForceOwnership)
	})
}

func applyPeer(name string, apply func(context.Context, client.Client, client.Object) error) peer {
	return peer{name, func(_ context.Context, o *operator) (calls, error) {
		var members []client.Object
		reload := func() (err error) {
			members, err = o.ownedCopies()
			return err
		}
		applyAll := func(ctx context.Context) error {
			return inParallel(members, func(obj client.Object) error { return apply(ctx, o.cached, obj) })
		}
		return calls{sync: applyAll, reload: reload}, reload()
	}}
}

// ownedCopies returns the desired objects with their kinds and the owner's reference, for peers that add neither.
func (o *operator) ownedCopies() ([]client.Object, error) {
	var copies []client.Object
	for _, desired := range o.desired {
		obj, err := o.copyWithKind(desired)
		if err != nil {
			return nil, err
		}
		if err := controllerutil.SetControllerReference(o.owner, obj, o.cached.Scheme()); err != nil {
			return nil, err
		}
		copies = append(copies, obj)
	}
	return copies, nil
}

func (o *operator) copyWithKind(obj client.Object) (client.Object, error) {
	gvk, err := apiutil.GVKForObject(obj, o.cached.Scheme())
	copied := obj.DeepCopyObject().(client.Object)
	copied.GetObjectKind().SetGroupVersionKind(gvk)
	return copied, err
}

func inParallel[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var taken atomic.Int64
	var wg sync.WaitGroup
	for range concurrency {
		wg.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(items)); i = taken.Add(1) - 1 {
				errs[i] = do(items[i])
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
