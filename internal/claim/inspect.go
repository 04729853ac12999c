package claim

import (
	"encoding/json"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rbackit/rbackit/internal/object"
)

// IsNewer reports whether text is a claim in a format that Decode does not know yet.
func IsNewer(text string) bool {
	var stored envelope
	_ = json.Unmarshal([]byte(text), &stored) // a newer format may give a field another type
	return stored.Format > retainFormat
}

// HasRetain reports, without parsing, whether text was encoded with Retain.
func HasRetain(text string) bool { return strings.HasPrefix(text, `{"format":2,`) }

// DecodeCopy reads a claim for which Decode has returned ErrCopied, as it stood on its original.
func DecodeCopy(key, text string) (Claim, error) {
	var stored envelope
	_ = json.Unmarshal([]byte(text), &stored) // Decode reports it
	return Decode(key, text, stored.Dependent)
}

// DecodeRetained reads the RetainedAnnotation of dependent.
func DecodeRetained(text string, dependent Dependent) (Claim, error) {
	var stored envelope
	_ = json.Unmarshal([]byte(text), &stored) // Decode reports it
	return Decode(stored.Key(), text, dependent)
}

// Key returns the key of the claim's annotation and label.
func (c Claim) Key() string { return Prefix + ID(c.Manager, c.Owner) }

// IsOlder reports whether c is from a release whose claims did not name their dependent's kind.
func (c Claim) IsOlder() bool { return c.Kind == "" }

// Holds reports whether the object is the owner's own, rather than somebody else's that it adds to.
func (c Claim) Holds() bool { return c.Mode != Contributor || c.Created }

// Retains reports whether a release leaves dependent whole. An older claim could not say Disposable, so on a kind that holds
// other objects it retains, whether or not it says so.
func (c Claim) Retains(dependent Dependent) bool {
	holdsOthers := object.HoldsOthers(schema.GroupKind{Group: dependent.Group, Kind: dependent.Kind})
	retainsByKind := c.Mode == Exclusive && holdsOthers && !c.Disposable
	return c.Retain || retainsByKind
}

// LooksCopied reports whether an older claim was probably made on the controller of dependent. Say that a member is the
// custom resource "db", whose controller makes a Secret "db" with the same annotations: by name, the claim fits both.
//
// Claims on roles and bindings, and contributions, are always believed: their release takes access away, and loses nothing.
func (c Claim) LooksCopied(dependent Dependent, controller *metav1.OwnerReference) bool {
	if !c.IsOlder() || c.Mode == Contributor || dependent.Group == rbacv1.GroupName {
		return false
	}
	if controller == nil || controller.Name != dependent.Name {
		return false
	}
	version, _ := schema.ParseGroupVersion(controller.APIVersion)
	namesOwner := version.Group == c.Owner.Group && controller.Kind == c.Owner.Kind && controller.Name == c.Owner.Name
	ownerIsInReach := c.Owner.Namespace == "" || c.Owner.Namespace == dependent.Namespace
	return !namesOwner || !ownerIsInReach
}
