package ensure

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
)

// This file turns the options of an identified call into a plan.Request. Nothing below package ensure knows an option.

// ensureRequest returns a plan.Ensure, a plan.Apply or, with MetadataOnly, a plan.Metadata.
func (co *core) ensureRequest(c *call, obj client.Object) (plan.Request, error) {
	desired, err := c.kind.Normalise(obj)
	if err != nil {
		return nil, err
	}
	c.desired = desired
	if c.opts.err != nil {
		return nil, c.opts.err
	}
	merge := c.opts.mergeFuncFor(desired)
	active, err := activeOptions(c, ensureOptions(c, merge != nil))
	if err != nil {
		return nil, err
	}
	owning, err := ownershipOf(c, active)
	if err != nil {
		return nil, err
	}
	c.retained = isRetained(owning)
	inSet := c.holder != nil && c.holder.InSet()
	prune := plan.Prune{
		Stale: inSet || active.has(pruneStale|shared), Exact: active.has(exact),
		Labels: c.opts.withoutLabels, Annotations: c.opts.withoutAnnotations,
	}
	switch {
	case active.has(metadataOnly):
		return &plan.Metadata{Target: co.target(c), Desired: desired, Ownership: owning, Prune: prune}, nil
	case c.kind.Form == kinds.BuiltIn:
		merge = nil
	case merge == nil && active.has(serverSideApply):
		return co.applyRequest(c, active, owning, prune)
	case merge == nil:
		return nil, errs.Errorf(ErrInvalid, "there are no rules to merge a %T of this kind: use %s, %s or EnsureMetadata", desired, serverSideApply, mergeWith)
	}
	// It is blank, and is filled in place: a literal would be built on the stack and copied, on every call at rest.
	request := co.requests.Get().(*plan.Ensure)
	request.Target, request.Desired, request.MergeWith = co.target(c), desired, merge
	request.Ownership, request.Prune = owning, prune
	request.AdditiveRules, request.Recreate, request.UpdateOnly = active.has(additiveRules), active.has(recreate), active.has(updateOnly)
	if active.has(initialData) {
		request.InitialData, request.RetainIfStored = c.opts.initialData, !owning.Retain && retainsByDefault(c, active)
	}
	return request, nil
}

func (co *core) applyRequest(c *call, active flag, owning plan.Ownership, prune plan.Prune) (plan.Request, error) {
	if owning.Shared || c.holder != nil && c.opts.foreign == Contribute {
		return nil, errs.Errorf(ErrInvalid, "%s removes what another owner has applied, so it excludes %s and Contribute: use %s or EnsureMetadata for this object",
			serverSideApply, shared, mergeWith)
	}
	if active.has(recreate) && c.kind.HoldsOthers() {
		return nil, errs.Errorf(ErrInvalid, "%s would delete all that a %s holds: drop the option, and replace the object by hand", recreate, c.kind.GVK.Kind)
	}
	request := &plan.Apply{
		Target: co.target(c), Desired: c.desired, Ownership: owning, Prune: prune,
		Manager: co.manager, FormerManagers: c.opts.formerFieldManagers,
		Recreate: active.has(recreate), UpdateOnly: active.has(updateOnly),
	}
	for _, former := range c.opts.formers {
		if former.Manager != "" {
			request.FormerManagers = append(slices.Clip(request.FormerManagers), former.Manager)
		}
	}
	return request, nil
}

// checkNamespace refuses to make a claim where no clean-up would look for it.
func (co *core) checkNamespace(c *call) error {
	if c.holder == nil || co.client.ListsIn(c.key.Namespace) {
		return nil
	}
	return errs.Errorf(ErrInvalid, "its namespace is not among those given to %s, so it could never be cleaned up: add it there, or drop the object", inNamespaces)
}

// recycle takes back the request of a call that has ended. The writer keeps only copies.
func (co *core) recycle(request plan.Request) {
	if spare, ok := request.(*plan.Ensure); ok {
		*spare = plan.Ensure{}
		co.requests.Put(spare)
	}
}

func (co *core) releaseRequest(c *call) (plan.Request, error) {
	if err := checkRemovalOptions(c); err != nil {
		return nil, err
	}
	return co.newRelease(c), nil
}

func (co *core) newRelease(c *call) *plan.Release {
	request := &plan.Release{Target: co.target(c)}
	// Only for a Set's own pruning: Finalize also releases what other Sets and Ensurers made without that default.
	request.Retain = c.opts.flags.has(retain) && c.holder != nil && c.holder.InSet() && !c.kind.Grants()
	request.Disposable = c.opts.flags.has(disposable)
	if c.opts.flags.has(anchor) {
		request.Anchor, _ = anchorReference(c.opts) // a bad anchor was never set, and must not hold up a clean-up
	}
	return request
}

// revokeRequest returns what is left of a call that cannot go through, or nil if it is all-or-nothing. Calls that are
// bound to converge go on revoking: those of a Set or a clean-up, and those with Shared. So does one that is
// refused only for where its object is.
func (co *core) revokeRequest(c *call) *plan.Revoke {
	if c.holder == nil || !c.kind.IsBinding() {
		return nil
	}
	flags := c.opts.flags
	goesOn := c.holder.InSet() || flags.has(shared) || c.refusal != nil && flags.has(pruneStale|exact)
	switch {
	case c.intent == releasing && (c.guard != nil || c.live || flags.has(shared)):
		return &plan.Revoke{Target: co.target(c), ForRelease: true}
	case c.intent == ensuring && goesOn && c.desired != nil && !flags.has(metadataOnly):
		return &plan.Revoke{Target: co.target(c), Wanted: c.kind.Read(c.desired).Subjects, Exact: flags.has(exact) && !flags.has(shared)}
	}
	return nil
}

// retainRequest returns what protects the object of a call that is kept or has failed, or nil if it is not to be retained.
func (co *core) retainRequest(c *call) *plan.Retain {
	if c.holder == nil || c.intent != ensuring || !co.canReach(c) {
		return nil
	}
	owning, err := standingOwnership(c)
	if err != nil || !owning.Retain {
		return nil
	}
	return &plan.Retain{Target: co.target(c), Ownership: owning}
}

// removeSubjectsRequest checks the subjects up front: a misspelt one matches nothing, so it would pass for revoked.
func (co *core) removeSubjectsRequest(c *call, subjects []rbacv1.Subject) (*plan.RemoveSubjects, error) {
	if err := checkRemovalOptions(c); err != nil {
		return nil, err
	}
	if !c.kind.IsBinding() {
		return nil, errs.Errorf(ErrInvalid, "it has no subjects: pass a RoleBinding or a ClusterRoleBinding")
	}
	if err := fields.CheckSubjects(subjects, c.key.Namespace); err != nil {
		return nil, errs.Errorf(ErrInvalid, "%w", err)
	}
	return &plan.RemoveSubjects{Target: co.target(c), Subjects: subjects}, nil
}

func (co *core) target(c *call) plan.Target {
	t := plan.Target{Kind: c.kind, Key: c.key, Holder: c.holder, RecordKey: co.ownerlessRecordKey, Trust: c.opts.trust}
	if c.holder != nil {
		t.RecordKey = c.holder.RecordKey
	} else {
		t.FormerRecordKeys = c.opts.formerRecordKeys
	}
	return t
}

func checkRemovalOptions(c *call) error {
	active, err := activeOptions(c, 0)
	if err == nil {
		_, err = ownershipOf(c, active)
	}
	return err
}

// ensureOptions returns the options that apply only to ensuring the call's object.
func ensureOptions(c *call, hasMergeFunc bool) flag {
	applicable := pruneStale | withoutLabels | withoutAnnotations | updateOnly | metadataOnly | allow
	switch {
	case c.opts.flags.has(metadataOnly):
		return applicable
	case c.kind.Body == kinds.Subjects:
		return applicable | exact | recreate
	case c.kind.Body == kinds.Data:
		applicable |= exact | recreate | initialData
	case c.kind.Body == kinds.SecretRefs:
		applicable |= exact
	case c.kind.Body == kinds.Rules:
		applicable |= additiveRules
	case c.kind.Body == kinds.UnknownBody && hasMergeFunc:
		applicable |= mergeWith | serverSideApply
	case c.kind.Body == kinds.UnknownBody && c.opts.flags.has(serverSideApply):
		// A default that was meant for bindings must not come to delete a StatefulSet.
		applicable |= serverSideApply | c.opts.given&recreate
	}
	switch {
	case c.holder == nil:
	case c.kind.IsRole(): // a default that was meant for data must not keep a grant
		applicable |= disposable | c.opts.given&retain
	default:
		applicable |= disposable | retain
	}
	// A crash between the delete and the create would lose what these two are there to keep.
	if (c.opts.flags & applicable).has(initialData | retain) {
		applicable &^= recreate
	}
	return applicable
}

// activeOptions returns the options that are set and apply: those of any call, and the further ones. A default that does
// not apply is ignored, but an option that was given to this very call is an error.
func activeOptions(c *call, further flag) (flag, error) {
	applicable := dryRun | ownedBy | reaching | further
	if c.holder != nil {
		applicable |= anchor | shared | whenForeign | withoutFinalizer
	}
	given := c.opts.given
	if misplaced := given &^ applicable; misplaced != 0 {
		return 0, misplaced.misplaced()
	}
	active := c.opts.flags & applicable
	if active.has(shared) && active.has(exact) {
		// Shared on this call wins over a default Exact. The reverse is refused: an owner must never silently stop sharing.
		if !given.has(shared) || given.has(exact) {
			return 0, exact.misplaced()
		}
		active &^= exact
	}
	return active, nil
}

// standingOwnership is ownershipOf for a call that has no desired object to go by.
func standingOwnership(c *call) (plan.Ownership, error) {
	return ownershipOf(c, c.opts.flags&(ensureOptions(c, false)|anchor|shared))
}

func ownershipOf(c *call, active flag) (o plan.Ownership, err error) {
	s := c.opts
	o.Shared, o.Retain, o.Disposable = active.has(shared), active.has(retain), active.has(disposable)
	o.Foreign = foreignPolicyOf(s)
	// Neither gives way to the other as a default: the object would be deleted by surprise, or silently be one owner's.
	if o.Retain && (o.Shared || s.foreign == Contribute) {
		return o, errs.Errorf(ErrInvalid, "%s needs an object that the owner holds alone, so it excludes %s and Contribute: give each to its own objects only", retain, shared)
	}
	irreplaceable := active.has(initialData) && mayBeGenerated(c) || c.kind.Form != kinds.BuiltIn && c.kind.HoldsOthers()
	if irreplaceable && retainsByDefault(c, active) {
		o.Retain = true
	}
	if active.has(anchor) {
		o.Anchor, err = anchorReference(s)
	}
	return o, err
}

func retainsByDefault(c *call, active flag) bool {
	return c.holder != nil && !active.has(disposable|shared|metadataOnly)
}

// mayBeGenerated is false if InitialData is only a default, and desired has none of its keys. A default that was meant for a
// password must not keep a copy of credentials in another namespace.
func mayBeGenerated(c *call) bool {
	if c.opts.given.has(initialData) || c.desired == nil {
		return true
	}
	desired := c.kind.Read(c.desired)
	return desired.HasAnyData(c.opts.initialData)
}

// isRetained is false for an object that may turn out to be a contribution.
func isRetained(o plan.Ownership) bool { return o.Retain && o.Foreign != plan.Contribute }

func foreignPolicyOf(s *settings) plan.ForeignPolicy {
	return [...]plan.ForeignPolicy{Refuse: plan.Refuse, Skip: plan.Skip, Contribute: plan.Contribute, Adopt: plan.Adopt}[s.foreign]
}

func anchorReference(s *settings) (*metav1.OwnerReference, error) {
	gvk, err := object.Kind(s.anchor, s.scheme)
	if err != nil {
		return nil, errs.Errorf(ErrInvalid, "%s: %w", anchor, err)
	}
	if s.anchor.GetName() == "" {
		return nil, errs.Errorf(ErrInvalid, "%s: the %s has no name: pass it as it was read from the cluster", anchor, gvk.Kind)
	}
	return &metav1.OwnerReference{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: s.anchor.GetName(), UID: s.anchor.GetUID()}, nil
}
