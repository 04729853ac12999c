package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/managed"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
)

// Apply asks for an object of any kind to be written by server-side apply. Its body is for package apply to compare and to
// send. Here it is decided whether the caller may write the object, and what metadata goes with that.
type Apply struct {
	Target    Target
	Desired   client.Object
	Ownership Ownership
	Prune     Prune
	// Manager is the field manager. FormerManagers wrote the object before it was first applied.
	Manager        string
	FormerManagers []string

	Recreate, UpdateOnly bool
}

// About implements Request.
func (r *Apply) About() *Target { return &r.Target }

// Validate implements Request.
func (r *Apply) Validate() error {
	desired := r.DesiredFields()
	return validate(&desired)
}

// Detach implements Request.
func (r *Apply) Detach() Request {
	detached := *r
	detached.Desired = object.Copy(r.Desired)
	return &detached
}

// DesiredFields returns the metadata of Desired that is to be written.
func (r *Apply) DesiredFields() fields.Fields {
	desired := r.Target.Kind.Read(r.Desired)
	r.Prune.narrow(&desired, r.Desired, r.Target.Key.Namespace)
	return desired
}

// Source is a hash of all that the body and its annotation are made from, which is much cheaper than making the body.
func (r *Apply) Source() string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(struct { // an object that cannot be marshalled has no body to be taken for
		RecordKey, Version string
		Desired            client.Object
		Prune              *Prune
	}{r.Target.RecordKey, r.Target.Kind.GVK.Version, r.Desired, &r.Prune})
	return string(hash.Sum(nil)[:16])
}

// Plan implements Request, for an object that has its body. It patches what no apply can be relied on to remove, since others
// may own it too: a former holder's claim, an ownerReference, a stale entry of a record. For no object, Next is Desired.
func (r *Apply) Plan(live client.Object) Decision {
	t := &r.Target
	switch {
	case t.isOwner():
		return r.Ownership.refusal(ownOwner())
	case live == nil && r.UpdateOnly:
		return missing()
	case live == nil:
		return Decision{Op: Write, Next: r.Desired}
	}
	c, refusal := t.checkOwnership(live, r.Ownership, byApply)
	if refusal != nil {
		return *refusal
	}
	if live.GetDeletionTimestamp() != nil {
		return terminating(live)
	}
	live = t.withoutCopiedRecord(live, &c)
	f, desired := t.Kind.Read(live), r.DesiredFields()
	d := t.write(live, &f, r.tidy(live, &f, &desired, &c))
	d.MayBackOff = true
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

// HashKey is the annotation that says which body the caller has applied.
func (t *Target) HashKey() string { return hashKeyOf(t.RecordKey) }

func hashKeyOf(recordKey string) string {
	return claim.AppliedPrefix + strings.TrimPrefix(recordKey, record.Prefix)
}

// inheritHash returns annotations in which the hash that a former holder had in before is the caller's, unless that has one.
func (t *Target) inheritHash(annotations, before map[string]string, formerRecordKey string) (_ map[string]string, changed bool) {
	formerKey := hashKeyOf(formerRecordKey)
	hash, ok := before[formerKey]
	if !ok {
		return annotations, false
	}
	annotations = maps.Clone(annotations)
	delete(annotations, formerKey)
	annotations[t.HashKey()] = cmp.Or(annotations[t.HashKey()], hash)
	return annotations, true
}

// appliedBy returns the fields that the holder of the claim under key has applied. They count as its record.
func appliedBy(live client.Object, key string, holder *claim.Claim) managed.Applied {
	if live.GetAnnotations()[claim.AppliedKey(key)] == "" {
		return managed.Applied{}
	}
	return managed.AppliedBy(live, holder.Manager)
}

// appliedByHolder returns the fields that another holder of live has applied.
func (t *Target) appliedByHolder(live client.Object) managed.Applied {
	if t.Kind.Form == kinds.BuiltIn {
		return managed.Applied{}
	}
	holder := t.existingClaims(live).exclusive
	if holder == nil {
		return managed.Applied{}
	}
	return appliedBy(live, claim.Prefix+claim.ID(holder.Manager, holder.Owner), holder)
}
