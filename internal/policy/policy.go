// Package policy asks the policies given to Allow about one object. What follows from a denial in a Set is package syncer's.
package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/access"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/kube"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/record"
	"github.com/rbackit/rbackit/ownership"
)

// Verdict is the answer of all policies together.
type Verdict uint8

const (
	// Allowed says that all agree, or that none was asked.
	Allowed Verdict = iota
	// Denied says that one refuses. That outweighs those that could not tell, since it revokes.
	Denied
	// Unknown says that one could not tell.
	Unknown
)

// Roles tells policies about the role of a binding.
type Roles interface {
	// IsDenied reports whether policies have denied the role, so that its bindings go with it.
	IsDenied(role kinds.Key) bool
	// Get returns a copy of the role as the caller will leave it. It is an error if there is none.
	Get(ctx context.Context, role kinds.Key) (client.Object, error)
}

// Question is all that policies need to know besides the object.
type Question struct {
	Policies []access.Policy
	// Owner is nil, and RecordKey is empty, for a call without an owner.
	Owner     client.Object
	RecordKey string

	Kind *kinds.Kind
	Key  client.ObjectKey
	// Desired is nil if the object is judged as stored. With MetadataOnly, the caller asks only for its labels and annotations.
	Desired      client.Object
	MetadataOnly bool

	Roles Roles
	// Client and Reads fetch the rest of an object of which the caller has only the metadata.
	Client *kube.Client
	Reads  *kube.Reads
}

// Evaluate asks the policies about obj. The error says why the Verdict is not Allowed.
func Evaluate(ctx context.Context, q *Question, obj client.Object) (Verdict, error) {
	obj, err := q.copyOf(ctx, obj)
	if err != nil {
		return Unknown, CannotTell(err)
	}
	request := access.Request{Owner: q.Owner, Object: obj, Role: func(context.Context) (client.Object, error) { return nil, nil }}
	if whole := q.Kind.Whole(); whole.IsBinding() {
		role := kinds.RoleOf(whole.Read(obj).RoleRef, q.Key.Namespace)
		if q.Roles.IsDenied(role) {
			return Denied, errs.Errorf(access.ErrDenied, "it is not allowed, since %s is not", object.Name(kinds.KindOfRole(role).GVK.Kind, role.Object))
		}
		request.Role = func(ctx context.Context) (client.Object, error) { return q.Roles.Get(ctx, role) }
	}
	if q.Kind.ID == kinds.ClusterRole.ID {
		request.Foreign = q.foreignParts(obj)
	}

	var firstFailure error
	for _, policy := range q.Policies {
		err := ask(ctx, policy, request)
		if errors.Is(err, access.ErrDenied) {
			return Denied, errs.Errorf(nil, "it is not allowed: %w", err)
		}
		if firstFailure == nil {
			firstFailure = err
		}
	}
	if firstFailure != nil {
		return Unknown, CannotTell(firstFailure)
	}
	return Allowed, nil
}

// CannotTell is the error that goes with Unknown.
func CannotTell(cause error) error {
	return errs.Errorf(nil, "it cannot be told whether it is allowed: %w", cause)
}

func ask(ctx context.Context, policy access.Policy, request access.Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a policy given to ensure.Allow panicked: %v", cause)
		}
	}()
	return policy(ctx, request)
}

// copyOf returns obj as a policy gets it. Of the seven kinds that is the whole object, also if the call has only metadata.
func (q *Question) copyOf(ctx context.Context, obj client.Object) (client.Object, error) {
	if whole := q.Kind.Whole(); whole.Form != q.Kind.Form {
		stored, err := q.Client.GetLive(ctx, q.Reads, whole, q.Key)
		if err != nil {
			return nil, whole.Explain(err)
		}
		if stored == nil {
			return nil, errs.Errorf(errs.ErrMissing, "it has just been deleted: call again")
		}
		kinds.SetMetadata(stored, q.Kind.Read(obj).Metadata)
		obj = stored
	}
	obj = object.Copy(obj)
	obj.SetNamespace(q.Key.Namespace)
	obj.GetObjectKind().SetGroupVersionKind(q.Kind.GVK)
	return obj, nil
}

// foreignParts returns what of obj this call does not ask for, and no earlier one of this holder has recorded.
func (q *Question) foreignParts(obj client.Object) access.Foreign {
	var recorded []ownership.Entry
	holds := false
	for _, holder := range ownership.Inspect(obj) {
		if record.Prefix+holder.ID == q.RecordKey {
			onlyContributes := holder.Claim.Mode == ownership.Contributor && !holder.Created
			recorded, holds = holder.Entries, holder.ClaimState == ownership.Valid && !onlyContributes
		}
	}
	asksForRules := q.Desired != nil && !q.MetadataOnly
	foreign := access.Foreign{AggregationRule: !holds && !asksForRules}
	for label := range obj.GetLabels() {
		isOwn := slices.Contains(recorded, ownership.Entry{Field: "label", Key: label})
		if q.Desired != nil && !isOwn {
			_, isOwn = q.Desired.GetLabels()[label]
		}
		if !isOwn {
			foreign.Labels = append(foreign.Labels, label)
		}
	}
	return foreign
}
