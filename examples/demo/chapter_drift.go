package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/ensure"
)

func driftChapter() chapter {
	return chapter{
		title:      "An operator and an admin edit the same objects",
		namespaces: []string{homeNamespace},
		kinds:      []string{"ServiceAccount", "Role", "RoleBinding"},
		play: func(ctx context.Context, s *stage) error {
			d := newDrift(s)
			return s.play(ctx,
				scene{"The operator ensures an account, a role and a binding.", d.reconcile},
				scene{"It ensures them again. The cache shows that nothing differs.", d.reconcile},
				scene{"An admin adds a label and a subject to the binding, and breaks the role's rule.", d.meddle},
				scene{"The operator ensures them again. It repairs the rule, and keeps the admin's additions.", d.repair},
				scene{"The operator removes all three.", d.remove},
			)
		},
	}
}

// previewDrift is --dry-run without a file: the diff of the story's first scene.
func previewDrift(ctx context.Context, s *stage) error {
	if err := setUp(ctx, s, driftChapter()); err != nil {
		return err
	}
	s.rbac = s.rbac.With(ensure.DryRun())
	return s.play(ctx, scene{"Dry run of the story's first step. Nothing is stored.", newDrift(s).reconcile})
}

type drift struct {
	*stage
	account *corev1.ServiceAccount
	role    *rbacv1.Role
	binding *rbacv1.RoleBinding
}

func newDrift(s *stage) drift {
	account := newAccount("backup")
	return drift{stage: s, account: account, role: readerRole(homeNamespace, account), binding: readerBinding(homeNamespace, account)}
}

func (d drift) objects() []client.Object {
	return []client.Object{d.account, d.role, d.binding}
}

// reconcile is all that the operator has to write.
func (d drift) reconcile(ctx context.Context) error {
	for _, desired := range d.objects() {
		result, err := d.rbac.Ensure(ctx, desired)
		d.report(result)
		if err != nil {
			return err
		}
	}
	return nil
}

func (d drift) meddle(ctx context.Context) error {
	patch := func(obj client.Object, operations string) error {
		return d.admin.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, []byte(operations)))
	}
	err := errors.Join(
		patch(d.binding.DeepCopy(), `[
			{"op": "add", "path": "/metadata/labels", "value": {"team": "storage"}},
			{"op": "add", "path": "/subjects/-", "value": {"kind": "User", "name": "demo-auditor"}}]`),
		patch(d.role.DeepCopy(), `[{"op": "replace", "path": "/rules/0/verbs", "value": ["get"]}]`))
	if err != nil {
		return err
	}
	return d.showAccess(ctx, d.account, homeNamespace, false)
}

func (d drift) repair(ctx context.Context) error {
	if err := d.reconcile(ctx); err != nil {
		return err
	}
	var stored rbacv1.RoleBinding
	if err := d.admin.Get(ctx, client.ObjectKeyFromObject(d.binding), &stored); err != nil {
		return err
	}
	var subjects []string
	for _, subject := range stored.Subjects {
		subjects = append(subjects, subject.Kind+" "+subject.Name)
	}
	d.say("  The stored binding has the label %s, and the subjects %s.", labels.Set(stored.Labels), strings.Join(subjects, " and "))
	return d.showAccess(ctx, d.account, homeNamespace, true)
}

func (d drift) remove(ctx context.Context) error {
	for _, obj := range slices.Backward(d.objects()) {
		result, err := d.rbac.EnsureAbsent(ctx, obj)
		d.report(result)
		if err != nil {
			return err
		}
	}
	return nil
}
