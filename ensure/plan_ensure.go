package ensure

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/merge"
)

func (c *call) planEnsure(live client.Object) verdict {
	desired := c.kind.read(c.desired) // desiredFields, less a copy
	c.narrow(&desired)
	if err := desired.CheckRules(); err != nil {
		return verdict{err: fail(ErrInvalid, "%w", err)}
	}
	if live == nil {
		return c.planCreation(&desired)
	}
	var h hold
	if c.holder != nil {
		var err error
		if h, err = c.admit(live); err != nil {
			return verdict{err: err, skip: c.opts.foreign == Skip}
		}
	}
	if live.GetDeletionTimestamp() != nil {
		return c.planRevocations(live, &desired, h, verdict{
			err: fail(ErrTerminating, "it is being deleted: wait for its finalizers %q to finish", live.GetFinalizers()),
		})
	}

	after := c.kind.read(live)
	changed, err := c.merge(live, &after, &desired, h)
	if err != nil {
		return verdict{err: err}
	}
	if changed {
		before := c.kind.read(live)
		frozen := fields.Frozen(&before, &after)
		if c.withheld != nil {
			if _, gains := merge.Subjects(before.Subjects, desired.Subjects, c.key.Namespace); gains || frozen != "" {
				return c.planRevocations(live, &desired, h, *c.withheld)
			}
		}
		if frozen != "" {
			return c.planReplacement(live, &desired, h, frozen)
		}
		if err := checkSize(&after); err != nil {
			return verdict{err: err}
		}
	}
	v := c.storing(live, &after, changed)
	if c.on.has(mergeWith) {
		return c.planCustom(live, v, h)
	}
	return v
}

// desiredFields returns what the call wants of the object, less what its options and a live copy's past rule out.
func (c *call) desiredFields() fields.Fields {
	desired := c.kind.read(c.desired)
	c.narrow(&desired)
	return desired
}

func (c *call) narrow(desired *fields.Fields) {
	if c.on.has(metadataOnly) {
		*desired = fields.Fields{Metadata: desired.Metadata}
	}
	desired.Namespace = c.key.Namespace
	if isLiveCopy(c.desired) {
		desired.OwnerReferences, desired.Finalizers = nil, nil
		desired.DropKeys(nil, []string{corev1.LastAppliedConfigAnnotation})
	}
	if c.on.has(withoutLabels | withoutAnnotations) {
		desired.DropKeys(c.opts.withoutLabels, c.opts.withoutAnnotations)
	}
}

// desiredForCreation returns a copy of the desired object without what only the server may set.
func (c *call) desiredForCreation() client.Object {
	obj := object.Copy(c.kind.with(c.desired, c.desiredFields()))
	obj.SetNamespace(c.key.Namespace)
	obj.SetGenerateName("")
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	obj.SetManagedFields(nil)
	return obj
}

// merge brings f, which starts as the fields of live, to what the call wants.
func (c *call) merge(live client.Object, f, desired *fields.Fields, h hold) (changed bool, err error) {
	changed = f.MergeMetadata(&desired.Metadata)
	if !c.on.has(metadataOnly) {
		changed = f.MergeBody(desired, c.on.has(additiveRules)) || changed
	}
	if h.mode == claim.Contributor && changed {
		if err := c.checkContribution(live, f); err != nil {
			return false, err
		}
	}
	changed = c.prune(live, f, desired, h, true) || changed
	return c.holder != nil && c.stamp(f, h) || changed, nil
}

// planCreation merges into a blank object, so that what is created is what a later call will find unchanged.
func (c *call) planCreation(desired *fields.Fields) verdict {
	switch {
	case c.on.has(updateOnly | metadataOnly):
		return verdict{err: fail(ErrMissing, "it does not exist, and this call only updates: create it first"), skip: true}
	case c.withheld != nil:
		return *c.withheld
	}
	blank := c.kind.blank(c.key)
	if c.kind.form != builtIn {
		blank = c.desiredForCreation()
		setMetadata(blank, fields.Metadata{})
	}
	f := c.kind.read(blank)
	f.OwnerReferences, f.Finalizers, f.SecretType = desired.OwnerReferences, desired.Finalizers, desired.SecretType
	var h hold
	if c.holder != nil {
		h = c.hold(c.wantedMode(), c.holder.scope)
	}
	if _, err := c.merge(blank, &f, desired, h); err != nil {
		return verdict{err: err}
	}
	if err := checkSize(&f); err != nil {
		return verdict{err: err}
	}
	v := c.storing(blank, &f, true)
	if c.holder != nil && !c.believes(c.holder.ref, v.next) {
		return verdict{err: c.disbelieved(), skip: c.opts.foreign == Skip}
	}
	return v
}

// planReplacement deals with an immutable difference.
func (c *call) planReplacement(live client.Object, desired *fields.Fields, h hold, frozen string) verdict {
	if !c.on.has(recreate) || h.mode == claim.Contributor {
		return verdict{err: fail(ErrImmutable, "%s: delete the %s or use %s", frozen, c.kind.gvk.Kind, recreate)}
	}
	if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
		return verdict{err: fail(ErrImmutable, "%s, and its finalizers %q keep it from being recreated: have them removed", frozen, finalizers)}
	}
	if other := c.survey(live).anyOther(); other != "" {
		return verdict{err: fail(ErrImmutable, "%s, and it cannot be recreated: %w", frozen,
			fail(ErrNotOwned, "%s: have that released, or use another name", other))}
	}

	// Nobody gave the new role to the old subjects.
	f := c.kind.read(live)
	f.Subjects, f.Finalizers = nil, desired.Finalizers
	for _, ref := range desired.OwnerReferences {
		if !slices.ContainsFunc(f.OwnerReferences, func(kept metav1.OwnerReference) bool { return kept.UID == ref.UID }) {
			f.OwnerReferences = append(slices.Clip(f.OwnerReferences), ref)
		}
	}
	if _, err := c.merge(c.kind.with(live, f), &f, desired, h); err != nil {
		return verdict{err: err}
	}
	if err := checkSize(&f); err != nil {
		return verdict{err: err}
	}
	return verdict{step: replace, next: c.kind.with(c.kind.blank(c.key), f)}
}

// planRevocations is for a call that cannot go through, for the reason in refusal: it still takes away what it should.
func (c *call) planRevocations(live client.Object, desired *fields.Fields, h hold, refusal verdict) verdict {
	before := c.kind.read(live)
	if c.holder != nil && before.Annotations[c.holder.claimKey] == "" {
		return refusal
	}
	after := before
	v := c.storing(live, &after, c.prune(live, &after, desired, h, false) && fields.Frozen(&before, &after) == "")
	v.err, v.skip = refusal.err, refusal.skip
	return v
}

// planCustom adds the work of a MergeWith function to v.
func (c *call) planCustom(live client.Object, v verdict, h hold) verdict {
	if v.step == store {
		live = v.next
	}
	merged, changed, err := c.mergeCustom(live)
	switch {
	case err != nil:
		return verdict{err: err}
	case len(changed) == 0:
		return v
	case h.mode == claim.Contributor:
		return verdict{err: cannotContribute(changed[0])}
	}
	return verdict{step: store, next: merged, custom: changed}
}
