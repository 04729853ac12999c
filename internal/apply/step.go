package apply

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/writer"
)

// action is what a step does; see the package comment.
type action uint8

const (
	tidy action = iota
	migrate
	send
	recreate
)

// step is the next write. Its Op is None if there is none.
type step struct {
	writer.Write
	action action
	// live is the object that lacks the body, or nil if there is none.
	live *stored
	// final is the object's metadata once all steps are done.
	final fields.Metadata
}

func noStep(d plan.Decision) step { return step{Write: writer.Write{Decision: d}} }

// plan returns the next step for obj, which may be nil.
func (c *call) plan(obj client.Object, p *progress) (s step) {
	defer plan.Recover(&s.Decision)
	r := c.request
	d := plan.Decide(r, obj)
	if d.Err != nil {
		return noStep(d)
	}
	if obj == nil {
		if err := c.makeBody(); err != nil {
			return noStep(plan.Decision{Err: err})
		}
		return c.sending(send, nil, c.body.content, r.EnvelopeForCreate(c.body.hash))
	}

	var live *stored
	var err error
	if seen := cmp.Or(d.Inherited, obj); p.lostEmpty { // managedFields do not show that
		live = c.stored(seen)
	} else {
		live, err = c.compare(seen)
	}
	switch {
	case err != nil:
		return noStep(plan.Decision{Err: err})
	case live == nil:
		return step{Write: writer.Write{Decision: d}, action: tidy}
	case p.immutable != nil:
		return c.planImmutable(live, p.immutable)
	}

	envelope := r.EnvelopeForChange(live.Object, c.body.hash, live.own)
	if envelope.Refusal == nil && !c.dryRun && p.migrated != obj.GetResourceVersion() {
		if entries := c.body.migrateManagedFields(live, migrationOf(r, live.Object)); entries != nil {
			patch := kube.ManagedFieldsPatch(r.Target.Kind, obj, entries)
			return step{Write: writer.Write{Decision: plan.Decision{Op: plan.Write, Next: obj, Opaque: true}, Patch: patch}, action: migrate}
		}
	}
	content := c.body.contentFor(live)
	p.admitted.adopt(content, live)
	if immutable := cmp.Or(c.body.rederive(content, live), c.body.checkHeadless(live)); immutable != nil {
		return c.planImmutable(live, immutable)
	}
	if c.dryRun {
		keepReplicas(content, live)
	}
	s = c.sending(send, live, content, envelope)
	// If a cache has stripped our entry, neither the need for a migration nor what the body must carry can be seen. And a
	// write whose cause is unknown cannot be told from the last.
	s.NeedsLive, s.MayBackOff = !live.own.Exists(), c.isNewTo(live.Object) || len(live.drift) > 0
	return s
}

// planImmutable is for an object to which the body can never be applied.
func (c *call) planImmutable(live *stored, cause error) step {
	r := c.request
	switch {
	case r.Target.Kind.HoldsOthers():
		return noStep(plan.Decision{Err: errs.Errorf(errs.ErrImmutable, "%w: keep what is stored, or use another name", cause)})
	case !r.Recreate:
		return noStep(plan.Decision{Err: errs.Errorf(errs.ErrImmutable, "%w: keep what is stored, or delete the object, as ensure.Recreate does", cause)})
	}
	reason := "it cannot be changed (" + cause.Error() + ")"
	if c.body.deletesVolumes(live) {
		return noStep(plan.Decision{Err: errs.Errorf(errs.ErrImmutable, "%s, and its volumes would be deleted with it: set whenDeleted to Retain first", reason)})
	}
	content := copyOf(c.body.content)
	keepReplicas(content, live)
	return c.sending(recreate, live, content, r.EnvelopeForRecreate(live.Object, c.body.hash, reason))
}

// sending returns the step that applies content: to live, in its place, or with nil to no object.
func (c *call) sending(action action, live *stored, content map[string]any, envelope plan.Envelope) step {
	if envelope.Refusal != nil {
		return noStep(*envelope.Refusal)
	}
	s := &step{action: action, live: live, final: envelope.Final}
	s.Decision = plan.Decision{Op: plan.Write, Next: c.body.object(content, &envelope.Sent), MayBackOff: true}
	if action == recreate {
		s.Op = plan.Recreate
	}
	s.Send, s.Cause = c.send, causeOf(live)
	s.Changes = func(reply client.Object) []fields.Change { return c.changesOf(s, reply) }
	return *s
}

func (c *call) send(ctx context.Context, next, base client.Object, opts kube.WriteOptions) (client.Object, error) {
	reply, err := c.client.Apply(ctx, c.request.Target.Kind, next.(*unstructured.Unstructured), base, opts)
	if err == nil && !isFromServer(reply) {
		return next, nil
	}
	return reply, err
}

// compare returns nil if obj has the body, and otherwise what is needed to bring it there.
func (c *call) compare(obj client.Object) (lacking *stored, err error) {
	if c.known.isFrom(c.source) && c.known.holds(obj) {
		return nil, nil
	}
	if err := c.makeBody(); err != nil {
		return nil, err
	}
	if c.known.isAbout(c.body) && c.known.holds(obj) {
		c.remember(c.stateOf(obj))
		return nil, nil
	}
	// An entry without the hash was made by a migration, and has fields that the apply has yet to remove.
	live := c.stored(obj)
	ownsHash := live.own.HasKey(record.Entry{Field: record.Annotation, Key: c.request.Target.HashKey()})
	if c.isNewTo(obj) || !ownsHash {
		return live, nil
	}
	if live.drift = c.body.drift(live); len(live.drift) > 0 {
		return live, nil
	}
	c.remember(c.stateOf(obj))
	return nil, nil
}

// isNewTo reports whether another body than this one was last applied to obj.
func (c *call) isNewTo(obj client.Object) bool {
	return obj.GetAnnotations()[c.request.Target.HashKey()] != c.body.hash
}

func (c *call) makeBody() (err error) {
	if c.body != nil {
		return nil
	}
	t, desired := &c.request.Target, c.request.DesiredFields()
	if c.body, err = newBody(t.Kind, t.Key, c.request.Desired, &desired.Metadata); err != nil {
		return errs.Errorf(errs.ErrInvalid, "it cannot be sent as JSON (%w): correct the object", err)
	}
	return nil
}
