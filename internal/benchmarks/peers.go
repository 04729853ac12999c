package main

import (
	"context"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applyrbacv1 "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/reconciliation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// The ways in which operators ensure an object today. Each is given a desired object that is spelled as the server
// stores it, which is their best case. Each returns errDiffers where it would go on to write.

var errDiffers = errors.New("it found a difference")

type createOr func(context.Context, client.Client, client.Object, controllerutil.MutateFn) (controllerutil.OperationResult, error)

func unchanged(result controllerutil.OperationResult, err error) error {
	if err == nil && result != controllerutil.OperationResultNone {
		return errDiffers
	}
	return err
}

func setLabels(meta *metav1.ObjectMeta, labels map[string]string) {
	for key, value := range labels {
		metav1.SetMetaDataLabel(meta, key, value)
	}
}

func hasLabels(live, desired map[string]string) bool {
	for key, value := range desired {
		if live[key] != value {
			return false
		}
	}
	return true
}

func (b *bench) mutateBinding(ctx context.Context, helper createOr, desired *rbacv1.RoleBinding, owner client.Object) error {
	binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: desired.Namespace, Name: desired.Name}}
	return unchanged(helper(ctx, b.cached, binding, func() error {
		setLabels(&binding.ObjectMeta, desired.Labels)
		binding.RoleRef, binding.Subjects = desired.RoleRef, desired.Subjects
		if owner == nil {
			return nil
		}
		return controllerutil.SetControllerReference(owner, binding, b.cached.Scheme())
	}))
}

func (b *bench) mutateRole(ctx context.Context, helper createOr, desired *rbacv1.Role) error {
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: desired.Namespace, Name: desired.Name}}
	return unchanged(helper(ctx, b.cached, role, func() error {
		setLabels(&role.ObjectMeta, desired.Labels)
		role.Rules = desired.Rules
		return nil
	}))
}

func (b *bench) compareBinding(ctx context.Context, desired *rbacv1.RoleBinding, opts ...client.GetOption) error {
	var live rbacv1.RoleBinding
	if err := b.cached.Get(ctx, client.ObjectKeyFromObject(desired), &live, opts...); err != nil {
		return err
	}
	if !hasLabels(live.Labels, desired.Labels) || live.RoleRef != desired.RoleRef || !slices.Equal(live.Subjects, desired.Subjects) {
		return errDiffers
	}
	return nil
}

func (b *bench) compareRole(ctx context.Context, desired *rbacv1.Role, opts ...client.GetOption) error {
	var live rbacv1.Role
	if err := b.cached.Get(ctx, client.ObjectKeyFromObject(desired), &live, opts...); err != nil {
		return err
	}
	if !hasLabels(live.Labels, desired.Labels) || !slices.EqualFunc(live.Rules, desired.Rules, func(a, b rbacv1.PolicyRule) bool {
		return slices.Equal(a.APIGroups, b.APIGroups) && slices.Equal(a.Resources, b.Resources) && slices.Equal(a.Verbs, b.Verbs) &&
			slices.Equal(a.ResourceNames, b.ResourceNames) && slices.Equal(a.NonResourceURLs, b.NonResourceURLs)
	}) {
		return errDiffers
	}
	return nil
}

func (b *bench) applyBinding(ctx context.Context, desired *rbacv1.RoleBinding) error {
	ref := applyrbacv1.RoleRef().WithAPIGroup(desired.RoleRef.APIGroup).WithKind(desired.RoleRef.Kind).WithName(desired.RoleRef.Name)
	config := applyrbacv1.RoleBinding(desired.Name, desired.Namespace).WithLabels(desired.Labels).WithRoleRef(ref)
	for _, s := range desired.Subjects {
		config.WithSubjects(applyrbacv1.Subject().WithKind(s.Kind).WithNamespace(s.Namespace).WithName(s.Name))
	}
	return b.cached.Apply(ctx, config, client.FieldOwner(manager), client.ForceOwnership)
}

func (b *bench) applyRole(ctx context.Context, desired *rbacv1.Role) error {
	config := applyrbacv1.Role(desired.Name, desired.Namespace).WithLabels(desired.Labels)
	for _, rule := range desired.Rules {
		config.WithRules(applyrbacv1.PolicyRule().WithAPIGroups(rule.APIGroups...).WithResources(rule.Resources...).WithVerbs(rule.Verbs...))
	}
	return b.cached.Apply(ctx, config, client.FieldOwner(manager), client.ForceOwnership)
}

func (b *bench) reconcileBinding(desired *rbacv1.RoleBinding) error {
	_, err := (&reconciliation.ReconcileRoleBindingOptions{
		RoleBinding: reconciliation.RoleBindingAdapter{RoleBinding: desired}, Confirm: true,
		Client: reconciliation.RoleBindingClientAdapter{Client: b.clientset.RbacV1(), NamespaceClient: b.clientset.CoreV1().Namespaces()},
	}).Run()
	return err
}

func (b *bench) reconcileRole(desired *rbacv1.Role) error {
	_, err := (&reconciliation.ReconcileRoleOptions{
		Role: reconciliation.RoleRuleOwner{Role: desired}, Confirm: true, RemoveExtraPermissions: true,
		Client: reconciliation.RoleModifier{Client: b.clientset.RbacV1(), NamespaceClient: b.clientset.CoreV1().Namespaces()},
	}).Run()
	return err
}
