package ensure

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/writer"
)

// move is a binding that is to leave a role that gains rules. It is written before that role, since none of its subjects is
// wanted there, and after its new one, whose old rules they must not get.
type move struct {
	binding  *member
	from, to kinds.Key
}

// startMove writes the binding, or has it wait for its new role.
func (w *widening) startMove(ctx context.Context, mv move) {
	m, c := mv.binding, &mv.binding.call
	if w.roles.Has(mv.to) && c.opts.flags.has(recreate) { // without the option the write fails, and grants nothing
		w.moves = append(w.moves, mv)
		return
	}
	w.ensure(ctx, m, false, func(outcome *writer.Outcome) {
		w.finish(ctx, m, outcome)
		now := outcome.Stored
		revoked := outcome.Absent || now != nil && (roleOf(c, now) != mv.from || len(c.kind.Read(now).Subjects) == 0)
		if !revoked {
			w.holdUp(mv.from, m.result.Err)
		}
	})
}

func (w *widening) rolesBeingLeft() sets.Set[kinds.Key] {
	left := sets.New[kinds.Key]()
	for _, mv := range w.moves {
		left.Insert(mv.from)
	}
	return left
}

// advanceMoves makes the moves whose new role has had its turn. If there is none, as when two bindings swap their roles,
// the bindings lose their subjects for now, and are written in their usual turn.
func (w *widening) advanceMoves(ctx context.Context) {
	waiting := w.moves
	w.moves = nil
	for _, mv := range waiting {
		w.startMove(ctx, mv)
	}
	if len(w.moves) == len(waiting) {
		for _, mv := range waiting {
			request := w.core.revokeRequest(&mv.binding.call)
			request.Wanted = nil
			w.writeAhead(ctx, &mv.binding.call, mv.from, request)
		}
		w.moves = nil
	}
	w.cleanup.pool.wait()
}
