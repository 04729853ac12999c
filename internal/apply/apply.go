package apply

import (
	"cmp"
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/expiring"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// Applier is the writer.Procedure of every plan.Apply. It is safe for concurrent use.
type Applier struct {
	client *kube.Client
	// states holds the last version of each object that had its body.
	states expiring.Map[kinds.Key, *state]
}

// New returns an Applier that sends its bodies through c.
func New(c *kube.Client) *Applier { return &Applier{client: c} }

// Forget drops what is known of an object that has been deleted.
func (a *Applier) Forget(key kinds.Key) { a.states.Delete(key) }

// Decide implements writer.Procedure.
func (a *Applier) Decide(request plan.Request, live client.Object) (d plan.Decision) {
	defer plan.Recover(&d)
	if d = plan.Decide(request, live); d.Err != nil || live == nil {
		return d
	}
	c := a.newCall(request)
	lacking, err := c.compare(cmp.Or(d.Inherited, live))
	switch {
	case err != nil:
		return plan.Decision{Err: err}
	case lacking != nil:
		return plan.Decision{Op: plan.Write, Next: c.request.Desired, NeedsLive: !lacking.own.Exists()}
	}
	return d
}

// progress is what one round of Run leaves for the next.
type progress struct {
	// migrated is the version that a migration left. It is not migrated again, even if admission has altered that.
	migrated string
	// lostEmpty says that the last apply has lost an empty value, so that one more is due.
	lostEmpty bool
	// refused is the last answer to the body, and immutable is set once that is known to be for an immutable field.
	refused, immutable error
	// admitted is what admission makes of the body, once askedAdmission.
	admitted       admitted
	askedAdmission bool
	done           bool
}

// Run implements writer.Procedure.
func (a *Applier) Run(ctx context.Context, turn *writer.Turn) error {
	const mostRounds = 16 // twice as many as there are if every step is needed
	c := a.newCall(turn.Job().Request)
	c.turn, c.dryRun = turn, turn.Job().DryRun
	var p progress
	for range mostRounds {
		var s step
		writes, err := turn.Plan(ctx, func(live client.Object) writer.Write {
			s = c.plan(live, &p)
			return s.Write
		})
		if err != nil || !writes {
			return err
		}

		reply, err := turn.Store(ctx)
		switch {
		case err != nil && s.action == send && s.live != nil:
			err = c.answer(ctx, &s, err, &p)
		case err != nil || c.dryRun: // no write of a dry run is stored, so none can build on another
			p.done = true
		case s.action == migrate:
			p.migrated = reply.GetResourceVersion()
		case s.action == send && !p.lostEmpty && c.body.lostEmpty(s.live, reply):
			p.lostEmpty = true
		case s.action == tidy:
			c.remember(c.known.at(reply))
			p.done = true
		default: // it has its body
			c.remember(c.stateOf(reply))
			p.immutable, p.lostEmpty = nil, false
		}
		if err != nil || p.done {
			return err
		}
	}
	return errs.Errorf(errs.ErrContested, "it needs another write after each one: exempt it from the cluster's webhooks and policies")
}

// call is one look at an object, or one attempt to write it.
type call struct {
	*Applier
	request *plan.Apply
	source  string
	// body is nil until it is needed, which for an object at rest is only after a restart or another's change.
	body  *body
	known *state

	// turn is nil for a look.
	turn   *writer.Turn
	dryRun bool
}

func (a *Applier) newCall(request plan.Request) *call {
	c := &call{Applier: a, request: request.(*plan.Apply)}
	c.source = c.request.Source()
	c.known, _ = a.states.Get(c.key())
	return c
}

func (c *call) key() kinds.Key { return c.request.Target.Kind.KeyOf(c.request.Target.Key) }

// remember notes a version that has the body.
func (c *call) remember(known *state) {
	const lifetime = 24 * time.Hour // longer than a resync period; forgetting costs a comparison or, in doubt, a request
	c.known = known
	c.states.Set(c.key(), known, lifetime)
}
