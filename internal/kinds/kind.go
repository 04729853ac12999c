// Package kinds describes each kind of object to the one write path: how to make one, and how to read and set the fields
// that rbackit manages. It makes no request.
package kinds

import (
	"errors"
	"strings"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
)

// Kind describes a kind, in one in-memory form. A value is never changed once it is made.
type Kind struct {
	GVK        schema.GroupVersionKind
	ID         ID
	Namespaced bool
	Form       Form
	Body       Body
	// Unmapped says that discovery lacks the kind in this version, so that Namespaced is a guess.
	Unmapped bool

	// New returns an empty object.
	New func() client.Object
	// Read returns the managed fields, which share memory with the object.
	Read func(client.Object) fields.Fields
	// With returns a copy of the object that has the given fields. The two may share memory.
	With func(client.Object, fields.Fields) client.Object

	checkName func(string) []string
}

// ID is a group and kind. It is interned, which halves the cost of the map look-up that every call makes.
type ID = unique.Handle[schema.GroupKind]

// Key names an object, whatever its version and form.
type Key struct {
	Kind   ID
	Object client.ObjectKey
}

// Form is how objects of a kind are held in memory.
type Form uint8

const (
	// BuiltIn is the Go type of one of the seven kinds that rbackit can merge.
	BuiltIn Form = iota
	// Typed is the Go type of another kind.
	Typed
	// Unstructured is another kind without its Go type.
	Unstructured
	// MetadataOnly is a PartialObjectMetadata.
	MetadataOnly
	// Owner is an owner of which only the finalizers may be known, so that no other request may build on it.
	Owner
)

// Body is what a kind has beside its metadata, as far as rbackit knows.
type Body uint8

// The bodies.
const (
	UnknownBody Body = iota
	SecretRefs
	Rules
	Subjects
	Data
)

// IsBinding reports whether k is RoleBinding or ClusterRoleBinding.
func (k *Kind) IsBinding() bool { return k.Body == Subjects }

// IsRole reports whether k is Role or ClusterRole.
func (k *Kind) IsRole() bool { return k.Body == Rules }

// SameForm reports whether an object of k can stand in for one of other.
func (k *Kind) SameForm(other *Kind) bool { return k.GVK == other.GVK && k.Form == other.Form }

// Resource returns the name that RBAC has for k, which must be one of the seven kinds.
func (k *Kind) Resource() string { return strings.ToLower(k.GVK.Kind) + "s" }

// KeyOf names an object of kind k.
func (k *Kind) KeyOf(key client.ObjectKey) Key { return Key{Kind: k.ID, Object: key} }

// Blank returns an object that has only its name.
func (k *Kind) Blank(key client.ObjectKey) client.Object {
	obj := k.New()
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

// CheckKey refuses a name or namespace that the server would.
func (k *Kind) CheckKey(key client.ObjectKey) error {
	if faults := k.checkName(key.Name); len(faults) > 0 {
		return errs.Errorf(errs.ErrInvalid, "its name is invalid (%s): rename it", strings.Join(faults, "; "))
	}
	if faults := validation.IsDNS1123Label(key.Namespace); key.Namespace != "" && len(faults) > 0 {
		return errs.Errorf(errs.ErrInvalid, "its namespace is invalid (%s): correct it", strings.Join(faults, "; "))
	}
	return nil
}

// Explain adds the class, the cause and the way out to the client's error about an object of kind k.
func (k *Kind) Explain(err error) error { return k.resource().Explain(err) }

// IsStray404 reports a 404 that cannot be the API server's.
func (k *Kind) IsStray404(err error) bool { return k.resource().IsStray404(err) }

// Conflict returns the error for a race that rbackit has found itself. It is retried like one of the server's.
func (k *Kind) Conflict(key client.ObjectKey, cause string) error {
	return apierrors.NewConflict(schema.GroupResource{Group: k.GVK.Group, Resource: k.GVK.Kind}, key.Name, errors.New(cause))
}

func (k *Kind) resource() errs.Resource {
	return errs.Resource{BuiltIn: k.Form == BuiltIn, Binding: k.IsBinding()}
}

// SetMetadata gives obj the managed part of metadata.
func SetMetadata(obj client.Object, m fields.Metadata) {
	obj.SetLabels(m.Labels)
	obj.SetAnnotations(m.Annotations)
	obj.SetOwnerReferences(m.OwnerReferences)
	obj.SetFinalizers(m.Finalizers)
}
