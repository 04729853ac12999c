package plan

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/applied"
	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
)

// Apply writes an object of any kind by server-side apply. It takes up to three steps, each of which is planned on the reply
// to the last, and locked to it:
//
//  1. MigrateManagedFields changes who owns which fields, so that the apply removes what it should, and nothing else.
//  2. Send applies the body, with the claim. If the server refuses it, the object's content is as it was.
//  3. Write patches out what no apply can be relied on to remove, since others may own it too: a former holder's claim,
//     an ownerReference, a stale entry of a record.
//
// If the server refuses the body, RemoveConflictingFields patches out the fields of others that conflict with it, or
// Recreate replaces the object.
type Apply struct {
	Target    Target
	Desired   client.Object
	Ownership Ownership
	Prune     Prune
	// Manager is the field manager. FormerManagers wrote the object before it was first applied.
	Manager        string
	FormerManagers []string

	Recreate, UpdateOnly bool

	// Progress is the writer's to set.
	Progress Progress
}

// Progress is what earlier steps and calls have found out about an applied object.
type Progress struct {
	// Known is the last version that had its body. Refused is one to which the server would not apply it.
	Known, Refused *applied.State
	// Refusal is the server's answer then, and TriedRemoval says that RemoveConflictingFields has been tried for it.
	Refusal      error
	TriedRemoval bool
	// Repeated says that the body has been applied a second time, for an empty map that the first had lost.
	Repeated bool
	// MigratedVersion is the version that MigrateManagedFields left. That is not migrated again, even if admission
	// has altered the first migration.
	MigratedVersion string
	// DryRun says that no step is stored, so that none can build on another.
	DryRun bool
}

// About implements Request.
func (r *Apply) About() *Target { return &r.Target }

// Validate implements Request.
func (r *Apply) Validate() error {
	desired := r.desiredFields()
	return validate(&desired)
}

// Detach implements Request.
func (r *Apply) Detach() Request {
	detached := *r
	detached.Desired = object.Copy(r.Desired)
	return &detached
}

func (r *Apply) desiredFields() fields.Fields {
	desired := r.Target.Kind.Read(r.Desired)
	r.Prune.narrow(&desired, r.Desired, r.Target.Key.Namespace)
	return desired
}

// Plan implements Request.
func (r *Apply) Plan(live client.Object) Decision {
	t := &r.Target
	if t.isOwner() {
		return r.Ownership.refusal(ownOwner())
	}
	desired := r.desiredFields()
	if live == nil {
		return r.planCreate(&desired)
	}
	c, refusal := t.checkOwnership(live, r.Ownership, byApply)
	if refusal != nil {
		return *refusal
	}
	if live.GetDeletionTimestamp() != nil {
		return terminating(live)
	}
	known, a, err := r.compare(live, &desired)
	switch {
	case err != nil:
		return Decision{Err: err}
	case known == nil && r.isRefused(live, a) && a.isUntouched(live):
		// Admission has changed an immutable field on creation, and would do so again to a new object.
		known = a.StateOf(live)
	case known == nil:
		return r.planChange(live, a, &desired, &c)
	}
	f := t.Kind.Read(live)
	d := t.write(live, &f, r.tidy(live, &f, &desired, &c))
	d.Known, d.MayBackOff = known, true
	return d
}

// tidy brings the metadata in f, which start as those of live, to what goes with the claim c.
func (r *Apply) tidy(live client.Object, f, desired *fields.Fields, c *desiredClaim) (changed bool) {
	t := &r.Target
	prune := pruning{target: t, options: &r.Prune, live: live, mode: c.mode, covers: anyEntry}
	if f.Annotations[t.RecordKey] == "" {
		changed = r.Prune.dropKeys(f)
	} else { // from before the object was applied; it only shrinks
		changed = prune.apply(f, desired, false)
	}
	if t.Holder == nil {
		return changed
	}
	changed = t.setReferences(f, c, r.Ownership.Anchor) || changed
	return t.setClaim(f, c) || changed
}

func (r *Apply) planCreate(desired *fields.Fields) Decision {
	t := &r.Target
	if r.UpdateOnly {
		return missing()
	}
	var c desiredClaim
	if t.Holder != nil {
		c = t.nextClaim(nil, claim.Exclusive, r.Ownership)
	}
	return r.planNew(nil, desired, &c)
}

// planNew returns the Decision that makes a new object, in the place of old unless that is nil.
func (r *Apply) planNew(old client.Object, desired *fields.Fields, c *desiredClaim) Decision {
	t := &r.Target
	if t.OwnerFinalized {
		return Decision{Err: t.ownerFinalized()}
	}
	a, err := r.application(desired, r.source())
	if err != nil {
		return Decision{Err: err}
	}
	own := fields.Fields{Metadata: fields.Metadata{OwnerReferences: desired.OwnerReferences, Finalizers: desired.Finalizers}}
	own.Annotations = map[string]string{a.applier.HashKey: a.Body.Hash}
	if t.Holder != nil {
		t.setReferences(&own, c, r.Ownership.Anchor)
		t.setClaim(&own, c)
	}
	next := a.Body.Object(&own.Metadata)
	f := t.Kind.Read(next)
	if err := checkSize(&f); err != nil {
		return Decision{Err: err}
	}
	if t.Holder != nil && t.Trust != nil {
		dependent, err := t.Kind.FromUnstructured(next) // the policy gets the form that it always does
		if err == nil && !t.trustsHolder(dependent) {
			return r.Ownership.refusal(t.distrusted())
		}
	}
	a.Metadata = f.Metadata
	if old == nil {
		return Decision{Op: Send, Next: next, Application: a, MayBackOff: true}
	}
	a.Body.KeepReplicas(next, old)
	return Decision{Op: Recreate, Next: next, Application: a, MayBackOff: true}
}

// planChange returns the next step for an object that may lack the body.
func (r *Apply) planChange(live client.Object, a *Application, desired *fields.Fields, c *desiredClaim) Decision {
	t := &r.Target
	if r.isRefused(live, a) {
		return r.planRefused(live, a, desired, c)
	}
	after := t.Kind.Read(live)
	after.MergeMetadata(&desired.Metadata)
	r.tidy(live, &after, desired, c)
	t.setClaim(&after, c)
	if err := checkSize(&after); err != nil {
		return Decision{Err: err}
	}
	a.Metadata = after.Metadata

	entry := applied.EntryOf(live, r.Manager)
	if !r.Progress.DryRun && r.Progress.MigratedVersion != live.GetResourceVersion() {
		if managed := a.Body.MigrateManagedFields(live, r.migration(live)); managed != nil {
			next := object.Copy(live)
			next.SetManagedFields(managed)
			return Decision{Op: MigrateManagedFields, Next: next, NeedsLive: true}
		}
	}
	own := r.ownMetadata(live, entry, a, desired)
	next := a.Body.Object(&own)
	if r.Progress.DryRun {
		a.Body.KeepReplicas(next, live)
	}
	// If a cache has stripped the entry, neither the need for a migration nor what the body must carry can be seen. And
	// a write whose cause is unknown cannot be told from the last.
	return Decision{Op: Send, Next: next, Application: a, NeedsLive: !entry.Exists(), MayBackOff: a.IsNew(live) || len(a.Drift) > 0}
}

// isRefused reports whether the server has refused to apply the body to live.
func (r *Apply) isRefused(live client.Object, a *Application) bool {
	return r.Progress.Refused.IsAbout(a.Body) && r.Progress.Refused.Holds(live)
}

// planRefused returns the next step for an object to which the server would not apply the body.
func (r *Apply) planRefused(live client.Object, a *Application, desired *fields.Fields, c *desiredClaim) Decision {
	refusal := r.Progress.Refusal
	if !r.Progress.TriedRemoval {
		if patch := a.Body.RemoveConflictingFields(live, r.Manager, errs.Causes(refusal)); len(patch) > 0 {
			removal := &Removal{Patch: patch, Refusal: refusal}
			if a.IsNew(live) {
				removal.Untried = a.Body.Object(&fields.Metadata{})
			}
			return Decision{Op: RemoveConflictingFields, Next: live, Removal: removal, Custom: applied.PatchedFields(patch)}
		}
	}
	if !r.Recreate {
		return Decision{Err: errs.ExplainApply(refusal)}
	}
	reason := "the server refuses to change it (" + refusal.Error() + ")"
	if a.Body.DeletesVolumes(live) {
		return Decision{Err: errs.Errorf(errs.ErrImmutable, "%s, and its volumes would be deleted with it: set whenDeleted to Retain first", reason)}
	}
	if err := r.Target.checkRecreate(live, c, reason); err != nil {
		return Decision{Err: err}
	}
	return r.planNew(live, desired, c)
}
