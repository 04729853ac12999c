package plan

import (
	"cmp"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
)

// Metadata sets the labels and annotations of an existing object of any kind. It never creates, and sets no
// ownerReference but in place of a former owner's.
type Metadata struct {
	Target    Target
	Desired   client.Object
	Ownership Ownership
	Prune     Prune
}

// About implements Request.
func (r *Metadata) About() *Target { return &r.Target }

// Validate implements Request.
func (r *Metadata) Validate() error {
	desired := r.desiredFields()
	return validate(&desired)
}

// Detach implements Request.
func (r *Metadata) Detach() Request {
	detached := *r
	detached.Desired = object.Copy(r.Desired)
	return &detached
}

// Plan implements Request.
func (r *Metadata) Plan(live client.Object) Decision {
	if live == nil {
		return missing()
	}
	t := &r.Target
	c, refusal := t.checkOwnership(live, r.Ownership, metadataOnly)
	if refusal != nil {
		return *refusal
	}
	live = t.withoutCopiedRecord(live, &c)
	desired := r.desiredFields()
	prune := pruning{target: t, options: &r.Prune, live: live, mode: c.mode, onlyAdds: c.onlyAdds(), covers: isMetadata}
	if live.GetDeletionTimestamp() != nil {
		return prune.despite(terminating(live), &desired)
	}

	f := t.Kind.Read(live)
	changed := f.MergeMetadata(&desired.Metadata)
	if c.onlyAdds() && changed {
		if err := t.checkContribution(live, &f); err != nil {
			return Decision{Err: err}
		}
	}
	changed = prune.afterMerge(&f, &desired) || changed
	changed = t.setClaim(&f, &c) || changed
	if !changed {
		return Decision{}
	}
	var err error
	if c.onlyAdds() {
		err = t.checkHoldersEntries(live, &f)
	}
	if err := cmp.Or(err, t.checkOthersParts(live, &f, &c), checkSize(&f)); err != nil {
		return Decision{Err: err}
	}
	return Decision{Op: Write, Next: t.Kind.With(live, f), MayBackOff: true}
}

func (r *Metadata) desiredFields() fields.Fields {
	desired := fields.Fields{Metadata: r.Target.Kind.Read(r.Desired).Metadata}
	r.Prune.narrow(&desired, r.Desired, r.Target.Key.Namespace)
	return desired
}
