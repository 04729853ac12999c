package ensure

import (
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/digest"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/syncer"
)

// This file turns the arguments of a call into a syncer.Call with a plan.Request, and refuses options that do not apply to it.

// identifySingle is identify for a call outside a Set, whose options have not been checked yet, and may name an owner.
func (e *Ensurer) identifySingle(c *syncer.Call, s *settings, obj client.Object) (err error) {
	if s.err != nil {
		nameAfter(c, obj)
		return s.err
	}
	if err := e.identify(c, obj, nil); err != nil {
		return err
	}
	if c.Options.Owner != nil {
		c.Holder, err = e.syncer.HolderFor(c.Options)
	}
	return err
}

// identify finds out which object the call is about. Unless the error is ErrInvalid, only the scope of its kind is in doubt.
// set is nil for a single call.
func (e *Ensurer) identify(c *syncer.Call, obj client.Object, set *syncer.Set) (err error) {
	c.Kind, err = e.syncer.Client.KindOf(obj, !c.Intent.Removes() && c.Options.MetadataOnly)
	if err != nil && errors.Is(err, ErrInvalid) {
		nameAfter(c, obj)
		return err
	}
	c.Kind = set.Scoped(c.Kind)
	c.Key.Name = obj.GetName()
	if c.Kind.Namespaced {
		c.Key.Namespace = obj.GetNamespace()
	}
	switch {
	case obj.GetGenerateName() != "" && (c.Key.Name == "" || !object.IsLiveCopy(obj)):
		return errs.Errorf(ErrInvalid, "it has generateName, so no later call could find it again: set metadata.name instead")
	case c.Key.Name == "":
		return errs.Errorf(ErrInvalid, "it has no name: set metadata.name")
	case c.Kind.Namespaced && c.Key.Namespace == "":
		return errs.Errorf(ErrInvalid, "it has no namespace: set metadata.namespace")
	}
	return err
}

// nameAfter notes as much of obj as can be said without a client, for the error of a call that gets no further.
func nameAfter(c *syncer.Call, obj client.Object) {
	k, isNil := kinds.BuiltInOf(obj)
	c.Kind = k
	if !isNil {
		c.Key = client.ObjectKeyFromObject(obj)
	}
}

// checkNamespace refuses to make a claim where no clean-up would look for it.
func (e *Ensurer) checkNamespace(c *syncer.Call) error {
	if c.Holder == nil || e.syncer.Client.ListsIn(c.Key.Namespace) {
		return nil
	}
	return errs.Errorf(ErrInvalid, "its namespace is not among those given to %s, so it could never be cleaned up: add it there, or drop the object", inNamespaces)
}

// setEnsureRequest gives c its desired object, and a plan.Ensure, a plan.Apply or, with MetadataOnly, a plan.Metadata.
func (e *Ensurer) setEnsureRequest(c *syncer.Call, s *settings, obj client.Object) error {
	desired, err := c.Kind.Normalise(obj)
	if err != nil {
		return err
	}
	c.Desired = desired
	if s.err != nil {
		return s.err
	}
	merge := s.mergeFuncFor(desired)
	active, err := activeOptions(c, s, ensureOptions(c, s, merge != nil))
	if err != nil {
		return err
	}
	owning, err := ownershipOf(c, s, active)
	if err != nil {
		return err
	}
	inSet := c.Holder != nil && c.Holder.InSet()
	prune := plan.Prune{
		Stale: inSet || active.has(pruneStale|shared), Exact: active.has(exact),
		Labels: s.withoutLabels, Annotations: s.withoutAnnotations,
	}
	switch {
	case active.has(metadataOnly):
		c.Request = &plan.Metadata{Target: e.syncer.Target(c), Desired: desired, Ownership: owning, Prune: prune}
		return nil
	case c.Kind.Form == kinds.BuiltIn:
		merge = nil
	case c.Kind.Form == kinds.MetadataOnly:
		return errs.Errorf(ErrInvalid, "a PartialObjectMetadata has no body, and ensuring it would wipe the stored one: use EnsureMetadata, or %s", metadataOnly)
	case inSet && !active.has(updateOnly) && expires(c):
		return errs.Errorf(ErrInvalid, "a Set would run it again each time that its ttlSecondsAfterFinished has deleted it: "+
			"drop that field, and leave the Job out of the Set once it has finished")
	case merge == nil:
		return e.setApplyRequest(c, s, active, owning, prune)
	}
	request := new(plan.Ensure) // a literal would be built on the stack and copied, on every call at rest
	request.Target, request.Desired, request.MergeWith = e.syncer.Target(c), desired, merge
	request.Ownership, request.Prune = owning, prune
	request.AdditiveRules, request.Recreate, request.UpdateOnly = active.has(additiveRules), active.has(recreate), active.has(updateOnly)
	if active.has(initialData) {
		request.InitialData, request.RetainIfStored = s.initialData, !owning.Retain && retainsByDefault(c, active)
	}
	c.Request = request
	return nil
}

func (e *Ensurer) setApplyRequest(c *syncer.Call, s *settings, active flag, owning plan.Ownership, prune plan.Prune) error {
	if owning.Shared || c.Holder != nil && owning.Foreign == plan.Contribute {
		return errs.Errorf(ErrInvalid, "its kind is applied, which removes what another owner has applied, and so excludes %s and Contribute: "+
			"use %s or EnsureMetadata for this object", shared, mergeWith)
	}
	if active.has(recreate) && c.Kind.HoldsOthers() {
		return errs.Errorf(ErrInvalid, "%s would delete all that a %s holds: drop the option, and replace the object by hand", recreate, c.Kind.GVK.Kind)
	}
	request := &plan.Apply{
		Target: e.syncer.Target(c), Desired: c.Desired, Ownership: owning, Prune: prune,
		Manager: e.syncer.Client.Manager(), FormerManagers: s.formerFieldManagers,
		Recreate: active.has(recreate), UpdateOnly: active.has(updateOnly),
	}
	for _, former := range s.options.Formers {
		if former.Manager != "" {
			request.FormerManagers = append(slices.Clip(request.FormerManagers), former.Manager)
		}
	}
	c.Request = request
	return nil
}

// expires reports whether desired is a Job that the cluster deletes once it has finished.
func expires(c *syncer.Call) bool {
	switch job := c.Desired.(type) {
	case *batchv1.Job:
		return job.Spec.TTLSecondsAfterFinished != nil
	case *unstructured.Unstructured:
		ttl, _, _ := unstructured.NestedFieldNoCopy(job.Object, "spec", "ttlSecondsAfterFinished")
		return ttl != nil && c.Kind.GVK.GroupKind() == batchv1.SchemeGroupVersion.WithKind("Job").GroupKind()
	}
	return false
}

// setRetainRequest is for a member that is kept, or could not be understood. It says how the owner holds it, if the options do.
func (e *Ensurer) setRetainRequest(c *syncer.Call, s *settings) {
	if owning, err := ownershipOf(c, s, s.flags&(ensureOptions(c, s, false)|anchor|shared)); err == nil {
		c.Request = &plan.Retain{Target: e.syncer.Target(c), Ownership: owning}
	}
}

// checkSubjectRemoval checks the subjects up front: a misspelt one matches nothing, so it would pass for revoked.
func checkSubjectRemoval(c *syncer.Call, s *settings, subjects []rbacv1.Subject) error {
	if err := checkRemovalOptions(c, s); err != nil {
		return err
	}
	if !c.Kind.IsBinding() {
		return errs.Errorf(ErrInvalid, "it has no subjects: pass a RoleBinding or a ClusterRoleBinding")
	}
	if err := fields.CheckSubjects(subjects, c.Key.Namespace); err != nil {
		return errs.Errorf(ErrInvalid, "%w", err)
	}
	return nil
}

func checkRemovalOptions(c *syncer.Call, s *settings) error {
	active, err := activeOptions(c, s, 0)
	if err == nil {
		_, err = ownershipOf(c, s, active)
	}
	return err
}

// ensureOptions returns the options that apply only to ensuring the call's object.
func ensureOptions(c *syncer.Call, s *settings, hasMergeFunc bool) flag {
	applicable := pruneStale | withoutLabels | withoutAnnotations | updateOnly | metadataOnly | allow
	switch body := c.Kind.Body; {
	case s.flags.has(metadataOnly):
		return applicable
	case body == kinds.Subjects:
		return applicable | exact | recreate
	case body == kinds.Data:
		applicable |= exact | recreate | initialData
	case body == kinds.SecretRefs:
		applicable |= exact
	case body == kinds.Rules:
		applicable |= additiveRules
	case hasMergeFunc:
		applicable |= mergeWith | serverSideApply
	default:
		// A default that was meant for bindings must not come to delete a StatefulSet.
		applicable |= serverSideApply | s.given&recreate
	}
	if c.Holder != nil && c.Holder.InSet() && digest.Rolls(c.Kind.ID.Value()) {
		applicable |= restartOnChange
	}
	switch {
	case c.Holder == nil:
	case c.Kind.IsRole(): // a default that was meant for data must not keep a grant
		applicable |= disposable | s.given&retain
	default:
		applicable |= disposable | retain
	}
	// A crash between the delete and the create would lose what these two are there to keep.
	if (s.flags & applicable).has(initialData | retain) {
		applicable &^= recreate
	}
	return applicable
}

// activeOptions returns the options that are set and apply: those of any call, and the further ones. A default that does
// not apply is ignored, but an option that was given to this very call is an error.
func activeOptions(c *syncer.Call, s *settings, further flag) (flag, error) {
	applicable := dryRun | ownedBy | reaching | further
	if c.Holder != nil {
		applicable |= anchor | shared | whenForeign | withoutFinalizer
	}
	if misplaced := s.given &^ applicable; misplaced != 0 {
		return 0, misplaced.misplaced()
	}
	active := s.flags & applicable
	if active.has(shared) && active.has(exact) {
		// Shared on this call wins over a default Exact. The reverse is refused: an owner must never silently stop sharing.
		if !s.given.has(shared) || s.given.has(exact) {
			return 0, exact.misplaced()
		}
		active &^= exact
	}
	return active, nil
}

func ownershipOf(c *syncer.Call, s *settings, active flag) (o plan.Ownership, err error) {
	o.Shared, o.Retain, o.Disposable = active.has(shared), active.has(retain), active.has(disposable)
	o.Foreign = s.options.Foreign
	if o.Retain {
		if err := s.options.CheckRetain(); err != nil {
			return o, err
		}
	}
	hasGeneratedData := active.has(initialData) && mayBeGenerated(c, s)
	holdsOthers := c.Kind.Form != kinds.BuiltIn && c.Kind.HoldsOthers()
	if (hasGeneratedData || holdsOthers) && retainsByDefault(c, active) {
		o.Retain = true
	}
	if active.has(anchor) {
		o.Anchor, err = s.options.AnchorReference()
	}
	return o, err
}

func retainsByDefault(c *syncer.Call, active flag) bool {
	return c.Holder != nil && !active.has(disposable|shared|metadataOnly)
}

// mayBeGenerated is false if InitialData is only a default, and desired has none of its keys. A default that was meant for a
// password must not keep a copy of credentials in another namespace.
func mayBeGenerated(c *syncer.Call, s *settings) bool {
	if s.given.has(initialData) || c.Desired == nil {
		return true
	}
	desired := c.Kind.Read(c.Desired)
	return desired.HasAnyData(s.initialData)
}
