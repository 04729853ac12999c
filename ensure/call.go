package ensure

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/fields"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// intent is what a user's call is after.
type intent uint8

const (
	ensuring intent = iota
	releasing
	removingSubjects
)

// call is a user's call on one object, on its way from the arguments to the writer, and back to a Result.
type call struct {
	intent intent
	opts   *settings
	// kind is nil and key is empty until the object has been identified.
	kind    *kinds.Kind
	key     client.ObjectKey
	holder  *plan.Holder // nil without an owner
	request plan.Request
	// listed is the object as a list showed it, which saves the first read.
	listed client.Object
	// live keeps the call from the cache, which may not show what a live list has.
	live bool
	// denied marks the release of a member that a policy refuses. Nothing is to take its place, so it waits for nothing.
	denied bool

	// retained says that a release will leave the object whole.
	retained bool
	// refusal is why a single call may add nothing, although its request is sound.
	refusal error

	// desired is the user's object in the form of its kind, if it could be read.
	desired client.Object
	// guard watches for a stale copy of the owner. It is nil outside Sync and Finalize.
	guard *ownerGuard
	// revokedAhead is the write that removed a binding's stale subjects before its role gained rules. It may be nil.
	revokedAhead *writer.Outcome
	// look is set once a Sync has had a first look at the cache for this call.
	look *writer.Look
	// roles is set for the members of a Set in which one has policies.
	roles *roleSource
	// took is the time spent on the call so far, if it has an observer.
	took time.Duration
}

// do is the way of every public call on one object. newRequest is given the call once that is identified.
func (e *Ensurer) do(ctx context.Context, c *call, obj client.Object, newRequest func() (plan.Request, error)) (result Result, _ error) {
	start := c.opts.now()
	err := e.identifyWithOwner(c, obj)
	if err == nil {
		c.request, err = newRequest()
	}
	if err == nil {
		outcome := writer.Outcome{Err: c.refusal}
		if c.refusal == nil {
			outcome = e.core.write(ctx, c, c.request)
		}
		e.core.afterFailure(ctx, c, &outcome)
		result = c.result(&outcome)
		e.core.recycle(c.request)
	} else {
		result = c.failed(err)
	}
	c.took = since(start)
	c.report(ctx, &result)
	return result, result.failure()
}

func (e *Ensurer) identifyWithOwner(c *call, obj client.Object) (err error) {
	if c.opts.err != nil {
		c.nameAfter(obj)
		return c.opts.err
	}
	if err := e.core.identify(c, obj); err != nil {
		return err
	}
	if c.opts.owner != nil {
		c.holder, err = e.core.holderOf(c.opts.owner)
	}
	if c.holder != nil && len(c.opts.formers) > 0 {
		c.holder.Formers = e.core.formersOf(c.holder, withoutScoped(c.opts.formers))
	}
	return err
}

// identify finds out which object the call is about. Unless the error is ErrInvalid, only the scope of its kind is in doubt.
func (co *core) identify(c *call, obj client.Object) (err error) {
	c.kind, err = co.client.KindOf(obj, c.intent == ensuring && c.opts.flags.has(metadataOnly))
	if err != nil && errors.Is(err, ErrInvalid) {
		c.nameAfter(obj)
		return err
	}
	c.key.Name = obj.GetName()
	if c.kind.Namespaced {
		c.key.Namespace = obj.GetNamespace()
	}
	switch {
	case obj.GetGenerateName() != "" && (c.key.Name == "" || !object.IsLiveCopy(obj)):
		return errs.Errorf(ErrInvalid, "it has generateName, so no later call could find it again: set metadata.name instead")
	case c.key.Name == "":
		return errs.Errorf(ErrInvalid, "it has no name: set metadata.name")
	case c.kind.Namespaced && c.key.Namespace == "":
		return errs.Errorf(ErrInvalid, "it has no namespace: set metadata.namespace")
	}
	return err
}

// nameAfter notes as much of obj as can be said without a client, for the error of a call that gets no further.
func (c *call) nameAfter(obj client.Object) {
	k, isNil := kinds.BuiltInOf(obj)
	c.kind = k
	if !isNil {
		c.key = client.ObjectKeyFromObject(obj)
	}
}

func (c *call) objectKey() kinds.Key { return c.kind.KeyOf(c.key) }

// run carries out the call's request, or as much of it as takes access away.
func (co *core) run(ctx context.Context, c *call) Result {
	outcome := co.write(ctx, c, c.request)
	co.afterFailure(ctx, c, &outcome)
	return c.result(&outcome)
}

// write has the writer carry out request on the call's object.
func (co *core) write(ctx context.Context, c *call, request plan.Request) writer.Outcome {
	outcome := co.submit(ctx, c, request)
	if outcome.Err == nil {
		return outcome
	}
	var other *kube.OtherVersion
	switch {
	case outcome.Stop == plan.AtLostReference:
		if outcome.Err = co.checkNotOrphaned(ctx, c); outcome.Err != nil {
			return outcome
		}
		request.About().OwnerLives = true
	case c.intent == releasing && errors.As(outcome.Err, &other): // a removal needs only metadata, so any version will do
		c.kind, c.listed, c.live = other.Served, nil, true
		request.About().Kind = other.Served
	case c.intent == releasing && c.guard != nil && outcome.Stored == nil && !outcome.Absent && apierrors.IsForbidden(outcome.Err):
		// A claim may be forged on an object that the operator can list, but not get. Only the object can show that.
		listed, _ := co.client.ListOne(ctx, &c.opts.reads, c.kind, c.key) // with an error, the first one stands
		if !kube.IsWhole(c.kind, listed) {
			return outcome
		}
		c.listed, c.live = listed, true
	default:
		return outcome
	}
	return co.submit(ctx, c, request)
}

func (co *core) submit(ctx context.Context, c *call, request plan.Request) writer.Outcome {
	job := c.job(request)
	if c.isPoliced() && c.intent == ensuring {
		switch request.(type) {
		case *plan.Ensure, *plan.Apply, *plan.Metadata:
			job.Veto = co.judgeOf(c).veto(request)
		}
	}
	if c.holder == nil {
		return co.writer.Do(ctx, job)
	}
	switch request.(type) {
	case *plan.Ensure, *plan.Apply, *plan.Metadata, *plan.Takeover, *plan.Retain:
		job.Tag = tagOf(c.holder)
	case *plan.Release:
		job.Tag, job.Untag = tagOf(c.holder), true
		if c.guard != nil {
			job.Veto = co.judgeOf(c).releaseVeto(c.holder)
		}
	}
	request.About().OwnerFinalized = co.finalized.Has(c.holder.Owner.UID)
	if co.blocked.watched.Load() {
		return co.writeWatched(ctx, c, job)
	}
	return co.writeOwned(ctx, c, job)
}

func (co *core) writeOwned(ctx context.Context, c *call, job *writer.Job) writer.Outcome {
	if c.guard != nil {
		return c.guard.do(ctx, job)
	}
	return co.writer.Do(ctx, job)
}

// get returns the call's object, or nil if there is none.
func (co *core) get(ctx context.Context, c *call) (client.Object, error) {
	job := c.job(nil)
	return co.writer.Get(ctx, job)
}

func (c *call) job(request plan.Request) *writer.Job {
	return &writer.Job{
		Kind: c.kind, Key: c.key, Request: request, Listed: c.listed, Live: c.live, Look: c.look,
		Reads: &c.opts.reads, Retry: c.opts.retry, DryRun: c.opts.flags.has(dryRun),
	}
}

// tagOf stands for the holder's Set among the writer's recent writes; outside a Set, for all that the holder has.
func tagOf(h *plan.Holder) writer.Tag {
	if !h.InSet() {
		return writer.Tag{Group: h.ClaimKey}
	}
	return writer.Tag{Group: h.ClaimKey, Member: h.ScopeHash}
}

// failed is the Result of a call that did not get to the writer.
func (c *call) failed(err error) Result { return c.result(&writer.Outcome{Err: err}) }

func (c *call) result(outcome *writer.Outcome) (r Result) {
	if ahead := c.revokedAhead; ahead != nil {
		outcome.Changes = fields.Combine(ahead.Changes, outcome.Changes)
		outcome.Effect = cmp.Or(outcome.Effect, writer.Patched)
		outcome.BatchSize = max(outcome.BatchSize, ahead.BatchSize)
	}
	r.Operation, r.Key, r.stored = operationOf(outcome.Effect), c.key, outcome.Stored
	r.DryRun = c.opts.flags.has(dryRun)
	r.Stats.Conflicts, r.Stats.BatchSize = outcome.Conflicts, outcome.BatchSize
	if c.kind != nil {
		r.Kind = c.kind.GVK.Kind
	}
	for _, change := range outcome.Changes {
		r.Changes = append(r.Changes, Change{Field: change.Field, Key: change.Key, Action: Action(change.Action)})
	}
	err := outcome.Err
	if err == nil {
		return r
	}
	if c.kind != nil {
		err = c.kind.Explain(err)
	}
	r.Operation, r.Err = Failed, errs.About(r.Kind, r.Key, err)
	isMember := c.intent == ensuring && c.holder != nil && c.holder.InSet()
	if outcome.Skip || errors.Is(err, errOutOfReach) || isMember && errors.Is(err, ErrTerminating) && !isObjection(outcome.Err) {
		r.Operation = Skipped
	}
	return r
}

func operationOf(effect writer.Effect) Operation {
	switch effect {
	case writer.Created:
		return Created
	case writer.Patched:
		return Patched
	case writer.Recreated:
		return Recreated
	case writer.Deleted:
		return Deleted
	}
	return Unchanged
}
