package ensure

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
)

// canRefer reports whether a native reference to the owner is legal on the call's object.
func (c *call) canRefer() bool {
	return c.holder.ref.Namespace == "" || c.holder.ref.Namespace == c.key.Namespace
}

// refersToOwner ignores the UID, which a restore changes.
func (c *call) refersToOwner(ref metav1.OwnerReference) bool {
	owner := &c.holder.ref
	return c.canRefer() && refersTo(ref, owner.Group, owner.Kind, owner.Name)
}

func refersTo(ref metav1.OwnerReference, group, kind, name string) bool {
	return ref.Name == name && ref.Kind == kind && groupOf(ref) == group
}

func groupOf(ref metav1.OwnerReference) string {
	version, _ := schema.ParseGroupVersion(ref.APIVersion)
	return version.Group
}

// setReferences gives f the native references that go with a claim in the given mode.
func (c *call) setReferences(f *fields.Fields, mode claim.Mode) (changed bool) {
	owner := &c.holder.ref
	switch {
	case mode == claim.Contributor:
		return false
	case mode == claim.Exclusive && c.canRefer():
		// blockOwnerDeletion stays unset: it takes a further right, and clean-up waits for no dependent.
		version := schema.GroupVersion{Group: owner.Group, Version: c.holder.version}.String()
		return setReference(f, metav1.OwnerReference{APIVersion: version, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}, true)
	}
	// With a reference to one sharer, the garbage collector would take the object from the others.
	changed = c.dropReference(f)
	return c.anchor != nil && setReference(f, *c.anchor, false) || changed
}

func setReference(f *fields.Fields, want metav1.OwnerReference, controller bool) (changed bool) {
	refs, group := f.OwnerReferences, groupOf(want)
	i := slices.IndexFunc(refs, func(ref metav1.OwnerReference) bool { return refersTo(ref, group, want.Kind, want.Name) })
	// The server allows one controller.
	promote := controller && !slices.ContainsFunc(refs, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) })
	if i >= 0 && !promote && refs[i].APIVersion == want.APIVersion && (refs[i].UID == want.UID || want.UID == "") {
		return false
	}
	if refs = slices.Clone(refs); i < 0 {
		i, refs = len(refs), append(refs, want)
	}
	if refs[i].APIVersion = want.APIVersion; want.UID != "" {
		refs[i].UID = want.UID
	}
	if promote {
		refs[i].Controller = ptr.To(true)
	}
	f.OwnerReferences = refs
	return true
}

func (c *call) dropReference(f *fields.Fields) (changed bool) {
	f.OwnerReferences, changed = fields.WithoutItems(f.OwnerReferences, c.refersToOwner)
	return changed
}

// anchorReference returns the reference to the object that was given to Anchor.
func (s *settings) anchorReference() (*metav1.OwnerReference, error) {
	gvk, err := object.Kind(s.anchor, s.scheme)
	if err != nil {
		return nil, fail(ErrInvalid, "%s: %w", anchor, err)
	}
	if s.anchor.GetName() == "" {
		return nil, fail(ErrInvalid, "%s: the %s has no name: pass it as it was read from the cluster", anchor, gvk.Kind)
	}
	return &metav1.OwnerReference{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: s.anchor.GetName(), UID: s.anchor.GetUID()}, nil
}
