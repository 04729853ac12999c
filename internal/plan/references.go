package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
)

// CanOwnIn reports whether an object in namespace may have an ownerReference to the owner. The garbage collector
// deletes an object whose reference crosses namespaces.
func (h *Holder) CanOwnIn(namespace string) bool {
	return h.Owner.Namespace == "" || h.Owner.Namespace == namespace
}

// refersToOwner ignores the UID, which a restore from a backup changes.
func (t *Target) refersToOwner(ref metav1.OwnerReference) bool {
	owner := &t.Holder.Owner
	return t.Holder.CanOwnIn(t.Key.Namespace) && refersTo(ref, owner.Group, owner.Kind, owner.Name)
}

func refersTo(ref metav1.OwnerReference, group, kind, name string) bool {
	return ref.Name == name && ref.Kind == kind && groupOf(ref) == group
}

func groupOf(ref metav1.OwnerReference) string {
	version, _ := schema.ParseGroupVersion(ref.APIVersion)
	return version.Group
}

// setReferences gives f the ownerReferences that go with a claim in the given mode.
func (t *Target) setReferences(f *fields.Fields, mode claim.Mode, anchor *metav1.OwnerReference) (changed bool) {
	if t.Holder == nil || mode == claim.Contributor {
		return false
	}
	if owner := &t.Holder.Owner; mode == claim.Exclusive && t.Holder.CanOwnIn(t.Key.Namespace) {
		// blockOwnerDeletion stays unset: it takes a further permission, and clean-up waits for no dependent.
		version := schema.GroupVersion{Group: owner.Group, Version: t.Holder.Version}.String()
		return setReference(f, metav1.OwnerReference{APIVersion: version, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}, true)
	}
	// With a reference to one sharer, the garbage collector would delete the object when that one goes.
	changed = t.dropOwnerReference(f)
	return anchor != nil && setReference(f, *anchor, false) || changed
}

func setReference(f *fields.Fields, want metav1.OwnerReference, asController bool) (changed bool) {
	refs, group := f.OwnerReferences, groupOf(want)
	i := slices.IndexFunc(refs, func(ref metav1.OwnerReference) bool { return refersTo(ref, group, want.Kind, want.Name) })
	// The server allows one controller.
	promote := asController && !slices.ContainsFunc(refs, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) })
	current := i >= 0 && refs[i].APIVersion == want.APIVersion && (refs[i].UID == want.UID || want.UID == "")
	if current && !promote {
		return false
	}
	refs = slices.Clone(refs)
	if i < 0 {
		i, refs = len(refs), append(refs, want)
	}
	refs[i].APIVersion = want.APIVersion
	if want.UID != "" {
		refs[i].UID = want.UID
	}
	if promote {
		refs[i].Controller = ptr.To(true)
	}
	f.OwnerReferences = refs
	return true
}

func (t *Target) dropOwnerReference(f *fields.Fields) (changed bool) {
	f.OwnerReferences, changed = fields.WithoutItems(f.OwnerReferences, t.refersToOwner)
	return changed
}
