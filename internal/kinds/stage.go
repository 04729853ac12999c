package kinds

import (
	"strings"
	"unique"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rbackit/rbackit/internal/object"
)

// The kinds without built-in rules that have a place in the order.
var (
	Namespace   = unique.Make(schema.GroupKind{Kind: "Namespace"})
	VolumeClaim = unique.Make(schema.GroupKind{Kind: "PersistentVolumeClaim"})
	CRD         = unique.Make(schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"})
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
	// Inputs is ConfigMaps, Secrets and volume claims, which pods read. Admission may ask for a binding before it allows one.
	Inputs
	// Rest is every other kind.
	Rest
)

// Stage returns the stage of k, in whichever form.
func (k *Kind) Stage() Stage {
	switch k.ID {
	case ServiceAccount.ID, Role.ID, ClusterRole.ID:
		return Identities
	case RoleBinding.ID, ClusterRoleBinding.ID:
		return Bindings
	case ConfigMap.ID, Secret.ID, VolumeClaim:
		return Inputs
	case Namespace, CRD:
		return Containers
	}
	return Rest
}

// HoldsOthers reports whether deleting an object of kind k deletes other objects, or stored data.
func (k *Kind) HoldsOthers() bool { return object.HoldsOthers(k.GVK.GroupKind()) }

// Grants reports whether k is a role or a binding, in whichever form.
func (k *Kind) Grants() bool { return k.GVK.Group == rbacv1.GroupName }

// IsCustom reports whether k is a custom resource. Taking one of the server's own kinds for that costs a request at most. No
// scheme can tell, since operators add their types to client-go's.
func (k *Kind) IsCustom() bool {
	switch strings.TrimSuffix(k.GVK.Group, ".k8s.io") {
	case "", "apps", "autoscaling", "batch", "policy", "admissionregistration", "apiextensions", "apiregistration", "certificates",
		"coordination", "discovery", "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource",
		"scheduling", "storage":
		return false
	}
	return true
}

// IsNamespace reports whether k is Namespace.
func (k *Kind) IsNamespace() bool { return k.ID == Namespace }
