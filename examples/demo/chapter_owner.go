package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/ensure"
)

func ownerChapter() chapter {
	teams := []string{"demo-a", "demo-b", "demo-c"}
	return chapter{
		title:      "An owner holds objects in other namespaces",
		namespaces: append([]string{homeNamespace}, teams...),
		kinds:      []string{"ConfigMap", "ServiceAccount", "Role", "RoleBinding"},
		play: func(ctx context.Context, s *stage) error {
			// Consent takes a label, and the demo labels no namespace on the user's cluster. The next chapter has a real policy.
			g := newGrants(s, "scanner", teams, access.Anywhere())
			return s.play(ctx,
				scene{"A ConfigMap stands in for a custom resource. It asks for access to three namespaces.", g.askFor(teams...)},
				scene{"The operator syncs it again.", g.reconcile},
				scene{"The owner drops demo-b. The operator no longer adds it, and that is enough.", g.askFor("demo-a", "demo-c")},
				scene{"The owner is deleted. Its finalizer holds it until the rest is gone.", g.deleteOwner},
			)
		},
	}
}

type grants struct {
	*stage
	rbac    *ensure.Ensurer
	owner   client.ObjectKey
	account *corev1.ServiceAccount
	teams   []string
}

func newGrants(s *stage, name string, teams []string, reach access.Policy) grants {
	return grants{
		stage:   s,
		rbac:    s.rbac.With(ensure.Manages(&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}), ensure.Allow(reach)),
		owner:   client.ObjectKey{Namespace: homeNamespace, Name: name},
		account: newAccount(name),
		teams:   teams,
	}
}

// reconcile is all that the operator has to write: Sync also prunes, and cleans up.
func (g grants) reconcile(ctx context.Context) error {
	var owner corev1.ConfigMap
	if err := g.operator.Get(ctx, g.owner, &owner); err != nil {
		return err
	}
	set := g.rbac.For(&owner).Add(g.account)
	for namespace := range strings.FieldsSeq(owner.Data["namespaces"]) {
		set.Add(readerRole(namespace, g.account)).Add(readerBinding(namespace, g.account))
	}
	results, err := set.Sync(ctx)
	g.report(results...)
	return err
}

func (g grants) askFor(namespaces ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := g.writeOwner(ctx, namespaces); err != nil {
			return err
		}
		if err := g.react(ctx); err != nil {
			return err
		}
		return g.showAccessTo(ctx, namespaces)
	}
}

// writeOwner is the user's part.
func (g grants) writeOwner(ctx context.Context, namespaces []string) error {
	owner := g.newOwner()
	owner.Data = map[string]string{"namespaces": strings.Join(namespaces, " ")}
	_, err := ensure.New(g.admin, managerName+"-user").EnsureConfigMap(ctx, owner)
	return err
}

func (g grants) deleteOwner(ctx context.Context) error {
	if err := g.admin.Delete(ctx, g.newOwner()); err != nil {
		return err
	}
	if err := g.react(ctx); err != nil {
		return err
	}
	if err := g.showAccessTo(ctx, nil); err != nil {
		return err
	}
	if err := g.admin.Get(ctx, g.owner, &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
		return errors.Join(errors.New("the owner is still there"), err)
	}
	g.say("  The owner is gone.")
	return nil
}

// react stands for the watch that enqueues an operator when an owner changes.
func (g grants) react(ctx context.Context) error {
	g.touched[objectID{storyKind("ConfigMap"), g.owner}] = true
	if err := g.catchUp(ctx); err != nil {
		return err
	}
	return g.reconcile(ctx)
}

// showAccessTo confirms that the account has access to these of the teams, and to no other.
func (g grants) showAccessTo(ctx context.Context, granted []string) error {
	for _, namespace := range g.teams {
		if err := g.showAccess(ctx, g.account, namespace, slices.Contains(granted, namespace)); err != nil {
			return err
		}
	}
	return nil
}

func (g grants) newOwner() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: g.owner.Namespace, Name: g.owner.Name}}
}
