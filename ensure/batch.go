package ensure

import (
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/fields"
)

// batch is the calls that one write answers.
type batch struct {
	step       step
	base, next client.Object
	patch      client.Patch // for a store on an existing object
	custom     bool         // a MergeWith function changed something
	turns      []turn
}

// turn is one call's part in a batch.
type turn struct {
	*ticket
	verdict
	before client.Object
}

// planBatch lets each ticket build on what those before it want. It stops at one that must run alone.
func planBatch(base client.Object, tickets []*ticket) batch {
	b := batch{base: base, next: base}
	for _, t := range tickets {
		v := t.planOn(b.next)
		alone := v.step == remove || v.step == replace
		if alone && len(b.turns) > 0 {
			break
		}
		b.turns = append(b.turns, turn{t, v, b.next})
		if v.step != stay {
			b.step, b.next, b.custom = v.step, v.next, b.custom || len(v.custom) > 0
		}
		if alone {
			return b
		}
	}
	if b.step == store && base != nil {
		if b.patch = patchBetween(tickets[0].kind, base, b.next, b.custom); b.patch == nil {
			b.step = stay // the calls cancel out
		}
	}
	return b
}

// patchBetween returns a patch that is locked to before's version, or nil if there is nothing to send.
func patchBetween(k *kind, before, after client.Object, custom bool) client.Patch {
	if custom {
		if equality.Semantic.DeepEqual(before, after) {
			return nil
		}
		return mergePatch{client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), after}
	}
	from, to := k.read(before), k.read(after)
	if text := fields.Patch(&from, &to, before.GetResourceVersion()); text != nil {
		return client.RawPatch(types.JSONPatchType, text)
	}
	return nil
}

// mergePatch takes its content from target, so that the reply can be decoded into a blank object.
type mergePatch struct {
	client.Patch
	target client.Object
}

func (p mergePatch) Data(client.Object) ([]byte, error) { return p.Patch.Data(p.target) }

// result is the Result of one call of a batch that went through and left stored.
func (b *batch) result(t turn, stored client.Object) Result {
	r := t.result(t.verdict, stored)
	r.Stats = t.stats
	if b.step != stay {
		r.Stats.BatchSize, r.writtenOn = len(b.turns), versionOf(b.base)
	}
	// A MergeWith function may undo a default that the server then puts back.
	serverIgnored := b.custom && b.step == store && !r.DryRun && b.base != nil && versionOf(stored) == versionOf(b.base)
	if t.step == stay || serverIgnored {
		return r
	}
	operation := Patched
	switch {
	case t.step == remove:
		r.Operation = Deleted
		return r
	case t.step == replace:
		operation = Recreated
	case t.before == nil:
		operation = Created
	}
	if r.Err == nil {
		r.Operation = operation
	}
	r.Changes = changesBetween(t.kind, t.before, t.next)
	for _, field := range t.custom {
		if field != "metadata" || len(r.Changes) == 0 {
			r.Changes = append(r.Changes, Change{Field: field, Action: Updated})
		}
	}
	return r
}
