package faults_test

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Each of these clients takes one safeguard away from the Ensurer that uses it, and leaves the others working.

// allOrNothing stores no patch of a binding that has an invalid subject, so the stale subjects stay.
type allOrNothing struct {
	client.Client
	live client.Reader
}

func (c allOrNothing) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	s, _ := ctx.Value(specKey{}).(spec)
	if _, ok := obj.(*rbacv1.RoleBinding); ok && s.members[theBinding].wanted && s.members[theBinding].quirk == invalid {
		return c.live.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	}
	return c.Client.Patch(ctx, obj, patch, opts...)
}

// echoing answers the create of a binding with the subjects that were sent, whatever admission made of them.
type echoing struct{ client.Client }

func (c echoing) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	binding, ok := obj.(*rbacv1.RoleBinding)
	if !ok {
		return c.Client.Create(ctx, obj, opts...)
	}
	sent := slices.Clone(binding.Subjects)
	err := c.Client.Create(ctx, binding, opts...)
	binding.Subjects = sent
	return err
}

// unguarded only pretends to put a finalizer on an owner whose members all have an ownerReference to it.
type unguarded struct{ client.Client }

func (c unguarded) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	s, syncs := ctx.Value(specKey{}).(spec)
	if gvk, _ := c.GroupVersionKindFor(obj); gvk.Kind == "ConfigMap" && syncs && !s.shares() {
		opts = append(slices.Clip(opts), client.DryRunAll)
	}
	return c.Client.Patch(ctx, obj, patch, opts...)
}

// lastWins writes a Secret over the one that another replica has created first.
type lastWins struct{ client.Client }

func (c lastWins) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	err := c.Client.Create(ctx, obj, opts...)
	if _, ok := obj.(*corev1.Secret); ok && apierrors.IsAlreadyExists(err) && len((&client.CreateOptions{}).ApplyOptions(opts).DryRun) == 0 {
		return c.Update(ctx, obj)
	}
	return err
}

// discarding deletes an object that a release has meant to retain.
type discarding struct{ client.Client }

func (c discarding) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	err := c.Client.Patch(ctx, obj, patch, opts...)
	if err == nil && obj.GetAnnotations()[retainedAnnotation] != "" {
		return c.Delete(ctx, obj)
	}
	return err
}

// presuming shows each Namespace with the consent of every steward.
type presuming struct{ client.Client }

func (c presuming) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	err := c.Client.Get(ctx, key, obj, opts...)
	if _, ok := obj.(*corev1.Namespace); ok {
		for i := range 10 {
			setLabel(obj, fmt.Sprint(stewardPrefix, i), "true")
		}
	}
	return err
}
