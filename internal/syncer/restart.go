package syncer

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/digest"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/uses"
)

// A workload with RestartOnChange gets a digest of its inputs: the holder's ConfigMaps and Secrets that its pods read. The digest
// must change with their data alone. So an input that is not written this time, because it is kept, has failed or has left the Set,
// counts with the keys that its record lists, as they are stored.

// input is a ConfigMap or a Secret of the holder's, of which pods read these keys, or all if there are none.
type input struct {
	*Call
	keys []string
}

// addRestarts finds the inputs of each such workload, once it is known what the holder has. It draws a key for each Secret among
// them, which is stored only if that has none.
func (s *State) addRestarts(formerKeys *expiring.Map[kinds.Key, plan.FormerKey]) {
	for _, m := range s.members {
		restarts := m.Options.RestartOnChange && m.Intent == Ensure && m.Refusal == nil && !m.Options.MetadataOnly
		if !restarts || !digest.Rolls(m.Kind.ID.Value()) {
			continue
		}
		if s.inputs == nil {
			s.inputs, s.digestKeys = map[*Call][]input{}, map[*Call]*plan.DigestKey{}
		}
		s.inputs[m] = nil
		for _, data := range uses.DataOf(m.Kind, m.Key.Namespace, m.Desired) {
			c := cmp.Or(s.byKey[data.Object], s.unwanted[data.Object])
			if c == nil {
				continue
			}
			s.inputs[m] = append(s.inputs[m], input{c, data.Keys})
			if _, writesData := c.Request.(*plan.Ensure); writesData && c.Kind.ID == kinds.Secret.ID {
				former, _ := formerKeys.Get(data.Object)
				s.digestKeys[c] = &plan.DigestKey{New: rand.Text(), Former: former}
			}
		}
	}
}

// rememberKeys notes those that the Secrets have now.
func (s *State) rememberKeys(formerKeys *expiring.Map[kinds.Key, plan.FormerKey]) {
	const lifetime = 24 * time.Hour // longer than a resync period
	for c := range s.digestKeys {
		if stored := c.Outcome.Stored; stored != nil && stored.GetAnnotations()[claim.DigestKeyAnnotation] != "" {
			formerKeys.Set(c.objectKey(), plan.FormerKey{UID: stored.GetUID(), Key: stored.GetAnnotations()[claim.DigestKeyAnnotation]}, lifetime)
		}
	}
}

// readInputs is the phase that reads those that have not been written, unless the holder can have no data in them.
func readInputs(s *State) (steps []Step) {
	if len(s.inputs) == 0 {
		return nil
	}
	seen := sets.New[*Call]()
	for _, m := range s.members {
		for _, in := range s.inputs[m] {
			mayBeHeld := in.found != notFound || len(s.gaps.Errs) > 0
			isKnown := in.hasDesiredData() || in.Outcome.Absent || s.hasTaken(in.Call, readInput)
			if mayBeHeld && !isKnown && !seen.Has(in.Call) && s.canReach(in.Call) {
				seen.Insert(in.Call)
				steps = append(steps, Step{Call: in.Call, Action: readInput})
			}
		}
	}
	return steps
}

// hasDesiredData reports whether the member's data has been ensured.
func (c *Call) hasDesiredData() bool {
	_, writesData := c.Request.(*plan.Ensure)
	return writesData && c.Intent == Ensure && c.Outcome.Err == nil
}

// readInput asks the API server if a cache's transform may have trimmed what counts.
func (r *runner) readInput(ctx context.Context, c *Call) Outcome {
	cached := r.read(ctx, c, false)
	if cached.Stored == nil {
		return cached
	}
	if _, isComplete := c.recordedData(cached.Stored); isComplete {
		return cached
	}
	return r.read(ctx, c, true)
}

// recordedData returns the data of stored that the holder's record lists, and whether it has all of that.
func (c *Call) recordedData(stored client.Object) (data map[string][]byte, isComplete bool) {
	f := c.Kind.Whole().Read(stored)
	recorded := record.Records{Object: c.Key, Annotations: f.Annotations, Key: c.Holder.RecordKey}.Own()
	maps.DeleteFunc(recorded, func(entry record.Entry, _ sets.Empty) bool { return entry.Field != record.Data })
	data = f.AllData()
	maps.DeleteFunc(data, func(name string, _ []byte) bool { return !recorded.Has(record.Entry{Field: record.Data, Key: name}) })
	return data, len(data) == len(recorded)
}

// addDigest changes the step that writes a workload with RestartOnChange, or a Secret that one reads.
func (s *State) addDigest(step *Step) {
	c := step.Call
	if key, ok := s.digestKeys[c]; ok {
		request := c.request(&plan.Ensure{}).(*plan.Ensure)
		request.DigestKey, step.Request = key, request
	}
	inputs, restarts := s.inputs[c]
	if !restarts {
		return
	}
	counted := make([]digest.Input, len(inputs))
	for i, in := range inputs {
		// A guess would roll the pods, and again once the input can be read.
		if read, _ := s.outcome(in.Call, readInput); read.Err != nil {
			step.Err = errs.Errorf(nil, "it is not written until %s can be read, to tell whether its pods must restart: %w", in.name(), in.Kind.Explain(read.Err))
			return
		}
		counted[i] = s.digestInputOf(in.Call)
		if len(in.keys) > 0 {
			maps.DeleteFunc(counted[i].Data, func(key string, _ []byte) bool { return !slices.Contains(in.keys, key) })
		}
	}
	step.Request = withDigest(c, digest.Of(counted))
}

func (s *State) digestInputOf(c *Call) digest.Input {
	counted := digest.Input{Kind: c.Kind.GVK.Kind, Name: c.Key.Name}
	var stored fields.Fields
	if read, _ := s.outcome(c, readInput); read.Stored != nil {
		stored = c.Kind.Whole().Read(read.Stored)
		counted.Data, _ = c.recordedData(read.Stored)
	} else if c.hasDesiredData() {
		if c.Outcome.Stored != nil {
			stored = c.Kind.Read(c.Outcome.Stored)
		}
		desired := c.Kind.Read(c.Desired)
		desired.KeepStored(&stored, c.Request.(*plan.Ensure).InitialData)
		counted.Data = desired.AllData()
	}
	if c.Kind.ID != kinds.Secret.ID {
		return counted
	}

	counted.Key = stored.Annotations[claim.DigestKeyAnnotation]
	if counted.Key == "" && c.Options.DryRun && c.hasDesiredData() {
		counted.Key = s.digestKeys[c].For(c.Outcome.Stored)
	}
	if counted.Key == "" { // it has only been kept since the option was turned on, and counts from its next write
		counted.Data = nil
	}
	return counted
}

// withDigest returns a copy of the workload's Request that has the annotation. The Set's own object stays as it was added.
func withDigest(c *Call, sum string) plan.Request {
	desired := object.Copy(c.Desired)
	digest.Annotate(desired, sum)
	if applying, ok := c.Request.(*plan.Apply); ok {
		request := *applying
		request.Desired = desired
		return &request
	}
	request := c.request(&plan.Ensure{}).(*plan.Ensure)
	merge := request.MergeWith
	request.Desired = desired
	request.MergeWith = func(live, desired client.Object) error { // the user's function need not copy annotations
		err := merge(live, desired)
		digest.Annotate(live, sum)
		return err
	}
	return request
}
