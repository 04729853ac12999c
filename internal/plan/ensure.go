package plan

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/merge"
)

// Ensure creates an object, or merges the desired one into it.
type Ensure struct {
	Target    Target
	Desired   client.Object
	Ownership Ownership
	Prune     Prune

	// InitialData lists the keys of data that are written only where the stored object lacks them.
	InitialData []string
	// DigestKey is stored on a Secret that has none. It may be nil.
	DigestKey *DigestKey
	// MergeWith merges the body of a kind that is not one of the seven.
	MergeWith MergeFunc
	// Withheld is what a binding must not gain, since something that it relies on has failed. It may be nil.
	Withheld *Withheld

	AdditiveRules, Recreate, UpdateOnly bool
	// RetainIfStored retains the object if it turns out to have one of the keys of InitialData.
	RetainIfStored bool
	// StopAtNewRules makes the Request stop AtNewRules where an existing role would grant more.
	StopAtNewRules bool
}

// About implements Request.
func (r *Ensure) About() *Target { return &r.Target }

// Validate implements Request.
func (r *Ensure) Validate() error {
	desired := r.desiredFields()
	return validate(&desired)
}

func validate(desired *fields.Fields) error {
	if err := cmp.Or(desired.CheckRules(), desired.Validate()); err != nil {
		return errs.Errorf(errs.ErrInvalid, "%w", err)
	}
	return checkSize(desired)
}

// Detach implements Request.
func (r *Ensure) Detach() Request {
	detached := *r
	detached.Desired = object.Copy(r.Desired)
	return &detached
}

// Plan implements Request.
func (r *Ensure) Plan(live client.Object) Decision {
	t := &r.Target
	desired := t.Kind.Read(r.Desired) // as desiredFields, whose result would be copied
	r.Prune.narrow(&desired, r.Desired, t.Key.Namespace)
	if err := desired.CheckRules(); err != nil {
		return Decision{Err: errs.Errorf(errs.ErrInvalid, "%w", err)}
	}
	if t.isOwner() && (r.Ownership.Foreign != Contribute || live == nil) {
		return r.Ownership.refusal(ownOwner())
	}
	if len(r.InitialData) > 0 && live != nil {
		return r.planInitialData(live, &desired)
	}
	if r.Withheld != nil {
		return r.planWithheld(live, &desired)
	}
	return r.plan(live, &desired)
}

// planInitialData wants what is stored under those keys, so that no merge changes it and no pruning removes it.
func (r *Ensure) planInitialData(live client.Object, desired *fields.Fields) Decision {
	stored := r.Target.Kind.Read(live)
	lacks := desired.KeepStored(&stored, r.InitialData)
	if r.RetainIfStored && stored.HasAnyData(r.InitialData) {
		retaining := *r
		retaining.Ownership.Retain = true
		r = &retaining
	}
	d := r.plan(live, desired)
	endsRetention := r.RetainIfStored && !r.Ownership.Retain && r.Target.Holder.HasRetainOn(live)
	d.NeedsLive = d.NeedsLive || lacks || endsRetention
	return d
}

func (r *Ensure) plan(live client.Object, desired *fields.Fields) (d Decision) {
	if live == nil {
		d = r.planCreate(desired)
	} else {
		d = r.planMerge(live, desired)
		addsKey := r.DigestKey != nil && !hasDigestKey(live.GetAnnotations())
		d.NeedsLive = d.NeedsLive || addsKey // to replace one that a cache hides would roll pods
	}
	d.Opaque, d.MayBackOff, d.Generated = r.MergeWith != nil, d.Err == nil, r.InitialData
	return d
}

func (r *Ensure) planMerge(live client.Object, desired *fields.Fields) (d Decision) {
	t := &r.Target
	c, refusal := t.checkOwnership(live, r.Ownership, byMerge)
	if refusal != nil {
		return *refusal
	}
	live = t.withoutCopiedRecord(live, &c)
	if live.GetDeletionTimestamp() != nil {
		return r.pruning(live, &c).despite(terminating(live), desired)
	}

	after := t.Kind.Read(live)
	changed, err := r.merge(live, &after, desired, &c)
	if err != nil {
		return Decision{Err: err}
	}
	if changed {
		d = r.planUpdate(live, &after, desired, &c)
	}
	if r.MergeWith != nil && d.Err == nil {
		return r.planMergeWith(live, d, &c)
	}
	return d
}

func ownOwner() error {
	return errs.Errorf(errs.ErrInvalid, "it is its own owner, and would be deleted once it is not wanted: %w",
		errs.Errorf(errs.ErrNotOwned, "leave it out, or use ensure.MetadataOnly"))
}

func terminating(live client.Object) Decision {
	if len(live.GetFinalizers()) == 0 { // as a Pod in its grace period
		return Decision{Err: errs.Errorf(errs.ErrTerminating, "it is being deleted: wait until it has gone")}
	}
	return Decision{Err: errs.Errorf(errs.ErrTerminating, "it is being deleted: wait for its finalizers %q to finish", live.GetFinalizers())}
}

func missing() Decision {
	return Decision{Err: errs.Errorf(errs.ErrMissing, "it does not exist, and this call only updates: create it first"), Skip: true}
}

func (r *Ensure) desiredFields() fields.Fields {
	desired := r.Target.Kind.Read(r.Desired)
	r.Prune.narrow(&desired, r.Desired, r.Target.Key.Namespace)
	return desired
}

// desiredCopy returns a deep copy of the desired object, without what only the server or rbackit may set.
func (r *Ensure) desiredCopy() client.Object {
	obj := object.CopyForCreate(r.Target.Kind.With(r.Desired, r.desiredFields()))
	hideReserved(obj)
	obj.SetNamespace(r.Target.Key.Namespace)
	return obj
}

func (r *Ensure) pruning(live client.Object, c *desiredClaim) *pruning {
	return &pruning{target: &r.Target, options: &r.Prune, live: live, mode: c.mode, onlyAdds: c.onlyAdds(), covers: anyEntry}
}

// merge brings f, which starts as the fields of live, to what the caller wants.
func (r *Ensure) merge(live client.Object, f, desired *fields.Fields, c *desiredClaim) (changed bool, err error) {
	t := &r.Target
	changed = f.MergeMetadata(&desired.Metadata)
	changed = f.MergeBody(desired, r.AdditiveRules) || changed
	if c.onlyAdds() && changed {
		if err := t.checkContribution(live, f); err != nil {
			return false, err
		}
	}
	changed = r.pruning(live, c).afterMerge(f, desired) || changed
	if t.Holder == nil {
		return changed, nil
	}
	if c.onlyAdds() && changed {
		if err := t.checkHoldersEntries(live, f); err != nil {
			return false, err
		}
	}
	if r.DigestKey != nil && !hasDigestKey(f.Annotations) {
		f.Annotations, changed = merge.Annotations(f.Annotations, map[string]string{claim.DigestKeyAnnotation: r.DigestKey.For(live)})
	}
	changed = t.setReferences(f, c, r.Ownership.Anchor) || changed
	return t.setClaim(f, c) || changed, nil
}

// planCreate merges into a blank object, so that what is created is what a later call will find unchanged.
func (r *Ensure) planCreate(desired *fields.Fields) Decision {
	t := &r.Target
	if r.UpdateOnly {
		return missing()
	}
	if t.OwnerFinalized {
		return Decision{Err: t.ownerFinalized()}
	}
	blank := t.Kind.Blank(t.Key)
	if t.Kind.Form != kinds.BuiltIn {
		blank = r.desiredCopy()
		kinds.SetMetadata(blank, fields.Metadata{})
	}
	f := t.Kind.Read(blank)
	f.OwnerReferences, f.Finalizers, f.SecretType = desired.OwnerReferences, desired.Finalizers, desired.SecretType
	var c desiredClaim
	if t.Holder != nil {
		c = t.firstClaim(r.Ownership)
	}
	if _, err := r.merge(blank, &f, desired, &c); err != nil {
		return Decision{Err: err}
	}
	if err := checkSize(&f); err != nil {
		return Decision{Err: err}
	}
	d := t.write(blank, &f, true)
	if t.Holder != nil && !t.trustsHolder(d.Next) {
		return r.Ownership.refusal(t.distrusted())
	}
	return d
}

// planUpdate decides how live gets the fields after, which differ from its own.
func (r *Ensure) planUpdate(live client.Object, after, desired *fields.Fields, c *desiredClaim) Decision {
	t := &r.Target
	before := t.Kind.Read(live)
	if err := t.checkOthersParts(live, after, c); err != nil {
		return r.Ownership.refusal(err)
	}
	if immutable := fields.ImmutableDiff(&before, after); immutable != "" {
		return r.planRecreate(live, desired, c, immutable)
	}
	if r.StopAtNewRules && fields.GainsRules(&before, after) {
		return Decision{Stop: AtNewRules, Err: errs.Errorf(nil, "it would gain rules")}
	}
	if err := checkSize(after); err != nil {
		return Decision{Err: err}
	}
	return t.write(live, after, true)
}

// planRecreate deals with a difference in an immutable field, which immutable describes.
func (r *Ensure) planRecreate(live client.Object, desired *fields.Fields, c *desiredClaim, immutable string) Decision {
	t := &r.Target
	if c.retain || t.wasRetainedForItsData(live) || len(r.InitialData) > 0 {
		return Decision{Err: t.wouldLoseInRecreate(immutable)}
	}
	if !r.Recreate || c.onlyAdds() {
		return Decision{Err: errs.Errorf(errs.ErrImmutable, "%s: delete the %s or use ensure.Recreate", immutable, t.Kind.GVK.Kind)}
	}
	if t.OwnerFinalized {
		return Decision{Err: t.ownerFinalized()}
	}
	if err := t.checkRecreate(live, c, immutable); err != nil {
		return Decision{Err: err}
	}

	f := t.Kind.Read(live)
	f.Subjects = nil // those that others added were given the old role, and nobody gave them the new one
	f.Finalizers = desired.Finalizers
	for _, ref := range desired.OwnerReferences {
		if !slices.ContainsFunc(f.OwnerReferences, func(kept metav1.OwnerReference) bool { return kept.UID == ref.UID }) {
			f.OwnerReferences = append(slices.Clip(f.OwnerReferences), ref)
		}
	}
	if _, err := r.merge(t.Kind.With(live, f), &f, desired, c); err != nil {
		return Decision{Err: err}
	}
	if err := checkSize(&f); err != nil {
		return Decision{Err: err}
	}
	return Decision{Op: Recreate, Next: t.Kind.With(t.Kind.Blank(t.Key), f)}
}
