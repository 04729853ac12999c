package apply

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// changesOf returns what the step has changed, by the server's reply: no plan can foresee defaults and removals. For a nil
// reply, or one that is not the server's, it guesses.
func (c *call) changesOf(s *step, reply client.Object) (changes []fields.Change) {
	k, hasReply := c.request.Target.Kind, reply != nil && isFromServer(reply)
	var before fields.Fields
	if s.live != nil {
		before = k.Read(s.live.Object)
	}
	if hasReply {
		after := k.Read(reply)
		changes = fields.Diff(&before, &after)
	}
	if c.dryRun { // it ends after this step
		changes = fields.Combine(changes, fields.Diff(&before, &fields.Fields{Metadata: s.final}))
	}
	switch {
	case s.live == nil:
		return changes
	case hasReply:
		changes = append(changes, changedFields(s.live.content, contentOf(reply))...)
	default:
		changes = append(changes, differingFields(s.live.content, c.body.expected(s.live), func(stored, sent any) bool {
			return sent == nil || contains(stored, sent)
		})...)
	}
	gotNewHash := c.isNewTo(s.live.Object) && (!hasReply || !c.isNewTo(reply))
	if len(changes) == 0 && (gotNewHash || s.action == recreate) {
		return []fields.Change{{Field: "metadata", Action: fields.Updated}} // the hash alone
	}
	return changes
}

// isFromServer is false for the reply to a dry run on the fake client, and to that of a recreate.
func isFromServer(reply client.Object) bool {
	return reply.GetResourceVersion() != "" || reply.GetUID() != ""
}

func changedFields(before, after map[string]any) []fields.Change {
	return differingFields(before, after, equality.Semantic.DeepEqual)
}

// differingFields names the second level, such as spec and template, so that a roll can be told from a scale. A top-level field
// that is no map has only its own name.
func differingFields(before, after map[string]any, same func(before, after any) bool) (changes []fields.Change) {
	for _, name := range namesIn(before, after) {
		if !isBody(name) || same(before[name], after[name]) {
			continue
		}
		from, to := asMap(before[name]), asMap(after[name])
		keys := slices.DeleteFunc(namesIn(from, to), func(key string) bool { return same(from[key], to[key]) })
		if len(keys) == 0 {
			keys = []string{""}
		}
		for _, key := range keys {
			changes = append(changes, fields.Change{Field: name, Key: key, Action: fields.Updated})
		}
	}
	return changes
}

func namesIn(a, b map[string]any) []string {
	return sets.List(sets.KeySet(a).Insert(slices.Collect(maps.Keys(b))...))
}

// causeOf says why the body is applied to live, which may be nil, for the error about an apply that keeps being undone.
func causeOf(live *stored) (cause []fields.Change) {
	if live == nil || len(live.drift) == 0 {
		return []fields.Change{{Field: "applied fields", Action: fields.Updated}}
	}
	for _, path := range live.drift {
		cause = append(cause, fields.Change{Field: "field", Key: path, Action: fields.Updated})
	}
	return cause
}
