package syncer

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/digest"
	"github.com/rbackit/rbackit/internal/errs"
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

// addRestarts finds the inputs of each such workload, once it is known what the holder has. It draws a key for each Secret among
// them, which is stored only if that has none.
func (s *State) addRestarts() {
	for _, m := range s.members {
		restarts := m.Options.RestartOnChange && m.Intent == Ensure && m.Refusal == nil && !m.Options.MetadataOnly
		if !restarts || !digest.Rolls(m.Kind.ID.Value()) {
			continue
		}
		if s.inputs == nil {
			s.inputs, s.digestKeys = map[*Call][]*Call{}, map[*Call]string{}
		}
		s.inputs[m] = nil
		for _, key := range uses.DataOf(m.Kind, m.Key.Namespace, m.Desired) {
			input := s.byKey[key]
			if input == nil {
				input = s.unwanted[key]
			}
			if input == nil || slices.Contains(s.inputs[m], input) {
				continue
			}
			s.inputs[m] = append(s.inputs[m], input)
			if _, writesData := input.Request.(*plan.Ensure); writesData && key.Kind == kinds.Secret.ID {
				s.digestKeys[input] = rand.Text()
			}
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
		for _, input := range s.inputs[m] {
			mayBeHeld := input.found != notFound || len(s.gaps.Errs) > 0
			isKnown := input.hasDesiredData() || input.Outcome.Absent || s.hasTaken(input, readInput)
			if mayBeHeld && !isKnown && !seen.Has(input) && s.canReach(input) {
				seen.Insert(input)
				steps = append(steps, Step{Call: input, Action: readInput})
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
	for i, input := range inputs {
		// A guess would roll the pods, and again once the input can be read.
		if read, _ := s.outcome(input, readInput); read.Err != nil {
			step.Err = errs.Errorf(nil, "it is not written until %s can be read, to tell whether its pods must restart: %w", input.name(), input.Kind.Explain(read.Err))
			return
		}
		counted[i] = s.digestInputOf(input)
	}
	step.Request = withDigest(c, digest.Of(counted))
}

func (s *State) digestInputOf(c *Call) digest.Input {
	input := digest.Input{Kind: c.Kind.GVK.Kind, Name: c.Key.Name}
	var stored fields.Fields
	if read, _ := s.outcome(c, readInput); read.Stored != nil {
		stored = c.Kind.Whole().Read(read.Stored)
		input.Data, _ = c.recordedData(read.Stored)
	} else if c.hasDesiredData() {
		if c.Outcome.Stored != nil {
			stored = c.Kind.Read(c.Outcome.Stored)
		}
		desired := c.Kind.Read(c.Desired)
		desired.KeepStored(&stored, c.Request.(*plan.Ensure).InitialData)
		input.Data = desired.AllData()
	}
	if c.Kind.ID != kinds.Secret.ID {
		return input
	}

	input.Key = stored.Annotations[claim.DigestKeyAnnotation]
	if input.Key == "" && c.Options.DryRun && c.hasDesiredData() {
		input.Key = s.digestKeys[c]
	}
	if input.Key == "" { // it has only been kept since the option was turned on, and counts from its next write
		input.Data = nil
	}
	return input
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
