package main

import (
	"cmp"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/ownership"
)

// ref names an object or an owner. It has no UID, since an owner that was restored under its name is the same owner.
type ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func refOf(k *kinds.Kind, obj client.Object) ref {
	return ref{Group: k.GVK.Group, Kind: k.GVK.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func ownerOf(c ownership.Claim) ref {
	return ref{Group: c.Owner.Group, Kind: c.Owner.Kind, Namespace: c.Owner.Namespace, Name: c.Owner.Name}
}

func (r ref) groupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

func (r ref) key() client.ObjectKey { return client.ObjectKey{Namespace: r.Namespace, Name: r.Name} }

// String returns a text such as "Backup.example.com team-a/nightly".
func (r ref) String() string { return object.Name(object.Quote(kindName(r.groupKind())), r.key()) }

func (r ref) compare(other ref) int {
	return cmp.Or(strings.Compare(r.Namespace, other.Namespace), strings.Compare(r.Kind, other.Kind),
		strings.Compare(r.Group, other.Group), strings.Compare(r.Name, other.Name))
}

// kindName spells a kind as the command line takes it. The long group of roles and bindings would be on most lines.
func kindName(gk schema.GroupKind) string {
	if gk.Group == rbacv1.GroupName {
		return gk.Kind
	}
	return gk.String()
}
