package ensure

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/authorship"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// This file asks the policies given to Allow about one object. denied.go has what follows in a Set.

// objection is the answer of policies that do not allow an object: they deny it, or could not tell. It is never wrapped
// in an Outcome, so that it can be told from an error that only cites another member's.
type objection struct{ error }

func (o objection) Unwrap() error { return o.error }

func isObjection(err error) bool {
	_, ok := err.(objection) //nolint:errorlint // see objection
	return ok
}

func isDenial(err error) bool { return isObjection(err) && errors.Is(err, access.ErrDenied) }

// judge has its own copy of what it needs of a call: the writer keeps it, and a call should not have to be on the heap.
type judge struct {
	core     *core
	opts     *settings
	policies []access.Policy
	kind     *kinds.Kind
	key      client.ObjectKey
	// desired is nil if the object is judged as stored.
	desired   client.Object
	recordKey string
	roles     *roleSource
}

func (co *core) judgeOf(c *call) *judge {
	j := &judge{core: co, opts: c.opts, policies: c.opts.policies, kind: c.kind, key: c.key, desired: c.desired, roles: c.roles}
	if j.roles == nil {
		j.roles = &roleSource{core: co, opts: c.opts}
	}
	if c.holder != nil {
		j.recordKey = c.holder.RecordKey
	}
	return j
}

// isPoliced reports whether the call, or another member of its Set, has policies.
func (c *call) isPoliced() bool { return len(c.opts.policies) > 0 || c.roles != nil }

// veto returns the writer's hook for request. Judging each plan, and not once before the call, leaves no gap in which the
// object could change.
func (j *judge) veto(request plan.Request) writer.Veto {
	_, applies := request.(*plan.Apply)
	_, metadataOnly := request.(*plan.Metadata)
	var allowed bool
	var allowedOn client.Object
	return func(ctx context.Context, live client.Object, d plan.Decision) error {
		next := live
		switch otherUID := d.Stop == plan.AtOtherUID; {
		case allowed && (applies || live == allowedOn): // the worker plans again on what the cache had
			return nil
		case d.Op == plan.None && d.Err != nil && (otherUID || metadataOnly):
			return nil // nothing is written, and there is no object to speak of
		case applies || d.Op == plan.None && d.Err != nil:
			next = j.desired
		case d.Op != plan.None:
			next = d.Next
		}
		err := j.ask(ctx, next)
		allowed, allowedOn = err == nil, live
		return err
	}
}

// ask returns nil, or an objection. One denial outweighs policies that could not tell, since it revokes.
func (j *judge) ask(ctx context.Context, obj client.Object) error {
	obj, err := j.copyOf(ctx, obj)
	if err != nil {
		return objection{couldNotTell(err)}
	}
	request := access.Request{Owner: j.opts.owner, Object: obj, Role: func(context.Context) (client.Object, error) { return nil, nil }}
	if whole := j.kind.Whole(); whole.IsBinding() {
		role := kinds.RoleOf(whole.Read(obj).RoleRef, j.key.Namespace)
		if j.roles.isDenied(role) {
			return objection{errs.Errorf(access.ErrDenied, "it is not allowed, since %s is not", object.Name(kinds.KindOfRole(role).GVK.Kind, role.Object))}
		}
		request.Role = func(ctx context.Context) (client.Object, error) { return j.roles.get(ctx, role) }
	}
	if j.kind.ID == kinds.ClusterRole.ID {
		ctx = authorship.With(ctx, j.foreignParts(obj))
	}
	var doubt error
	for _, policy := range j.policies {
		switch err := consult(ctx, policy, request); {
		case errors.Is(err, access.ErrDenied):
			return objection{errs.Errorf(nil, "it is not allowed: %w", err)}
		case err != nil && doubt == nil:
			doubt = objection{couldNotTell(err)}
		}
	}
	return doubt
}

func couldNotTell(err error) error {
	return errs.Errorf(nil, "it cannot be told whether it is allowed: %w", err)
}

func consult(ctx context.Context, policy access.Policy, request access.Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a policy given to %s panicked: %v", allow, cause)
		}
	}()
	return policy(ctx, request)
}

// copyOf returns obj as a policy gets it. Of the seven kinds that is the whole object, also if the call has only metadata.
func (j *judge) copyOf(ctx context.Context, obj client.Object) (client.Object, error) {
	if whole := j.kind.Whole(); whole.Form != j.kind.Form {
		stored, err := j.core.client.GetLive(ctx, &j.opts.reads, whole, j.key)
		if err != nil {
			return nil, whole.Explain(err)
		}
		if stored == nil {
			return nil, errs.Errorf(ErrMissing, "it has just been deleted: call again")
		}
		kinds.SetMetadata(stored, j.kind.Read(obj).Metadata)
		obj = stored
	}
	obj = object.Copy(obj)
	obj.SetNamespace(j.key.Namespace)
	obj.GetObjectKind().SetGroupVersionKind(j.kind.GVK)
	return obj, nil
}

// foreignParts returns what of obj this call does not ask for, and no earlier one of this holder has recorded.
func (j *judge) foreignParts(obj client.Object) authorship.Foreign {
	var recorded []ownership.Entry
	holds := false
	for _, holder := range ownership.Inspect(obj) {
		if record.Prefix+holder.ID == j.recordKey {
			recorded, holds = holder.Entries, holder.ClaimState == ownership.Valid && (holder.Claim.Mode != ownership.Contributor || holder.Created)
		}
	}
	foreign := authorship.Foreign{AggregationRule: !holds && (j.desired == nil || j.opts.flags.has(metadataOnly))}
	for label := range obj.GetLabels() {
		isOwn := slices.Contains(recorded, ownership.Entry{Field: "label", Key: label})
		if j.desired != nil && !isOwn {
			_, isOwn = j.desired.GetLabels()[label]
		}
		if !isOwn {
			foreign.Labels = append(foreign.Labels, label)
		}
	}
	return foreign
}
