package plan

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/tracking"
)

// Prune says what a Request removes from the stored object.
type Prune struct {
	// Stale removes the recorded entries that are no longer desired.
	Stale bool
	// Exact removes the subjects, secrets and data that are not desired, whoever added them.
	Exact bool
	// Labels and Annotations are removed, whoever set them.
	Labels, Annotations []string
}

// narrow takes out of f, the fields of a user's desired object, what must not be written.
func (p *Prune) narrow(f *fields.Fields, desired client.Object, namespace string) {
	f.Namespace = namespace
	if len(f.Annotations) > 0 {
		f.Annotations, _ = fields.WithoutKeys(f.Annotations, tracking.IsSnapshot)
	}
	if object.IsLiveCopy(desired) {
		f.OwnerReferences, f.Finalizers = nil, nil
		f.Labels, f.Annotations = withoutTracking(f.Labels), withoutTracking(f.Annotations)
	}
	p.dropKeys(f)
}

func withoutTracking(m map[string]string) map[string]string {
	kept, _ := fields.WithoutKeys(m, func(key string) bool { return tracking.IsMark(key, m[key]) })
	return kept
}

func (p *Prune) dropKeys(f *fields.Fields) (changed bool) {
	return len(p.Labels)+len(p.Annotations) > 0 && f.DropKeys(p.Labels, p.Annotations)
}

// pruning is one Request's removals from one object, and the upkeep of its record.
type pruning struct {
	target  *Target
	options *Prune
	live    client.Object
	mode    claim.Mode
	// onlyAdds is that of the desired claim.
	onlyAdds bool
	// covers reports whether the Request has a say about an entry.
	covers func(record.Entry) bool
}

func anyEntry(record.Entry) bool { return true }

func isMetadata(entry record.Entry) bool {
	return entry.Field == record.Label || entry.Field == record.Annotation
}

// afterMerge prunes f, into which the desired fields have been merged, and records what the caller has added.
func (p *pruning) afterMerge(f, desired *fields.Fields) (changed bool) {
	return p.apply(f, desired, true)
}

// despite is the Decision of a Request that cannot add anything, for the reason in refusal: it still removes what it should.
func (p *pruning) despite(refusal Decision, desired *fields.Fields) Decision {
	t := p.target
	before := t.Kind.Read(p.live)
	if t.Holder != nil && before.Annotations[t.Holder.ClaimKey] == "" {
		return refusal
	}
	after := before
	changed := p.apply(&after, desired, false) && fields.ImmutableDiff(&before, &after) == ""
	d := t.write(p.live, &after, changed)
	d.Err, d.Skip, d.Stop = refusal.Err, refusal.Skip, refusal.Stop
	return d
}

func (p *pruning) apply(f, desired *fields.Fields, merged bool) (changed bool) {
	changed = p.options.dropKeys(f)
	if p.options.Exact && !p.onlyAdds {
		changed = f.Trim(desired) || changed
	}
	// A contribution is recorded even if nothing is pruned, or a release could not undo it.
	if !p.options.Stale && p.mode != claim.Contributor {
		return changed
	}
	if desired.IsRecordedIn(p.target.records(f)) {
		return changed
	}
	stale, covers := p.options.Stale, p.covers
	revision := record.Revision{Wanted: desired.Entries(), ShouldDrop: func(entry record.Entry) bool { return stale && covers(entry) }}
	if merged {
		revision.ShouldRecord = p.shouldRecord(f)
	}
	return p.target.revise(p.live, f, revision, anyEntry) || changed
}

// shouldRecord returns which desired entries are the caller's: all on an object that it holds, and otherwise only those
// that it writes, since the rest were there before it came and must stay when it goes.
func (p *pruning) shouldRecord(merged *fields.Fields) func(record.Entry) bool {
	if p.target.Holder != nil && !p.onlyAdds {
		return anyEntry
	}
	before, written := p.target.Kind.Read(p.live), sets.New[record.Entry]()
	for _, change := range fields.Diff(&before, merged) {
		written.Insert(change.Entry)
	}
	return written.Has
}

// revise rewrites the caller's record in f, and removes the removable entries that no record lists any more.
func (t *Target) revise(live client.Object, f *fields.Fields, revision record.Revision, removable func(record.Entry) bool) (changed bool) {
	records := t.records(f)
	if t.Trust != nil {
		records.Distrusted = t.existingClaims(live).distrusted
	}
	text, stale := records.Revise(revision)
	dropped := false
	if len(stale) > 0 {
		sent := t.appliedByHolder(live)
		dropped = f.Drop(func(entry record.Entry) bool { return stale.Has(entry) && removable(entry) && !sent.HasKey(entry) })
	}
	f.Annotations, changed = records.Store(f.Annotations, text)
	return changed || dropped
}

func (t *Target) records(f *fields.Fields) record.Records {
	return record.Records{Object: t.Key, Annotations: f.Annotations, Key: t.RecordKey}
}
