package kinds

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rbackit/rbackit/internal/object"
)

// Stage orders kinds by what they need: an object can rely on those of earlier stages.
type Stage uint8

const (
	// Containers is Namespaces and CRDs, without which other objects cannot be created, and with which they are deleted.
	Containers Stage = iota
	// Identities is ServiceAccounts and roles.
	Identities
	// Bindings is RoleBindings and ClusterRoleBindings.
	Bindings
	// Rest is every other kind. It may need a binding to be written, as a token Secret needs its ServiceAccount.
	Rest
)

// Stage returns the stage of k, in whichever form.
func (k *Kind) Stage() Stage {
	switch k.ID {
	case ServiceAccount.ID, Role.ID, ClusterRole.ID:
		return Identities
	case RoleBinding.ID, ClusterRoleBinding.ID:
		return Bindings
	}
	if k.IsNamespace() || k.GVK.Group == "apiextensions.k8s.io" && k.GVK.Kind == "CustomResourceDefinition" {
		return Containers
	}
	return Rest
}

// HoldsOthers reports whether deleting an object of kind k deletes other objects, or stored data.
func (k *Kind) HoldsOthers() bool { return object.HoldsOthers(k.GVK.GroupKind()) }

// Grants reports whether k is a role or a binding, in whichever form.
func (k *Kind) Grants() bool { return k.GVK.Group == rbacv1.GroupName }

// IsNamespace reports whether k is Namespace.
func (k *Kind) IsNamespace() bool { return k.GVK.Group == "" && k.GVK.Kind == "Namespace" }
