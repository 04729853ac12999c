package ownership

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/object"
)

// Ref names an owner. Namespace is empty for a cluster-scoped one. Refs that differ in UID alone are the same owner, as
// after a restore from backup.
type Ref struct {
	Group, Kind, Namespace, Name string
	UID                          types.UID
}

// RefOf returns the Ref of owner. Its kind comes from its TypeMeta if that is set, and otherwise from scheme.
func RefOf(owner client.Object, scheme *runtime.Scheme) (Ref, error) {
	if object.IsNil(owner) {
		return Ref{}, errors.New("the owner is nil: pass the object that is being reconciled")
	}
	gvk, err := object.Kind(owner, scheme)
	if err != nil {
		return Ref{}, fmt.Errorf("owner %q: %w", owner.GetName(), err)
	}
	if owner.GetName() == "" {
		return Ref{}, fmt.Errorf("the owning %s has no name: pass it as it was read from the cluster", gvk.Kind)
	}
	return Ref{Group: gvk.Group, Kind: gvk.Kind, Namespace: owner.GetNamespace(), Name: owner.GetName(), UID: owner.GetUID()}, nil
}

// String returns a text such as "Backup team-a/nightly".
func (r Ref) String() string {
	return object.Name(r.Kind, types.NamespacedName{Namespace: r.Namespace, Name: r.Name})
}

func (r Ref) groupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }
