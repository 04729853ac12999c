package ensure

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/ownership"
)

// Sync ensures the Set's members, and releases what this manager, owner and scope hold and no longer want. It returns a
// Result for each added member, in the order of adding; then one for each change to a kept member, or
// failure of one; and then one for each release. If the owner is being deleted, Sync is [Ensurer.Finalize], whatever was added.
//
// A member fails alone: it is Failed and not pruned, and the errors are joined. A binding that fails still loses its stale
// subjects. A member that is terminating, or whose namespace is, is Skipped. Members that name one object count as one if
// they are alike, and otherwise fail.
//
// A member that has failed may be the new name of an unwanted object. So while one cannot be identified (nil, unnamed), only
// roles and bindings are pruned. A transient error (conflict, timeout, 429, 5xx) postpones pruning in its namespace, but that
// of a binding only if a binding there is affected, and that of a role only if a role or binding is.
//
// Sync writes Namespaces and CRDs; then ServiceAccounts and roles; then bindings; then ConfigMaps, Secrets and volume claims; then
// the rest. A custom resource waits up to ten seconds for its CRD. Before a role gains rules, its stale subjects and bindings go.
//
// A member is withheld if one that it uses has failed, or is a foreign role or ServiceAccount: a binding then gains no subject,
// and a Deployment is left as it is. Nothing is pruned while a member other than a binding, as stored, uses it.
// docs/ownership.md says what uses what.
//
// [Ensurer.FinalizerName] goes on the owner if garbage collection might not cover a member. That member fails if the finalizer
// cannot be added, or could never be removed, unless it is retained. If the owner that was given to For was current, it gets
// the new finalizers and resourceVersion, so that a status update can follow.
func (s *Set) Sync(ctx context.Context) ([]Result, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	e, o, scope := s.ensurer, &s.opts.options, cmp.Or(s.scope, ownership.DefaultScope)
	if o.Owner.GetDeletionTimestamp() != nil {
		return withSummary(nil, e.syncer.Finalize(ctx, o, scope, e.coverage))
	}
	set, err := e.syncer.NewSet(o, scope, len(s.members))
	if err != nil {
		return nil, err
	}
	members := newMembers(s, set)
	summary := e.syncer.Sync(ctx, set, e.coverage)
	results := members.results(ctx, &summary)
	return withSummary(results, summary)
}

// Finalize releases all that owner holds under this manager, in every scope, and then removes the finalizer. It lists
// from the API server, does not wait for dependents to vanish, and works for an owner that is already gone, of which it
// needs only the type and the name. If a release fails, the finalizer stays and the error names the object.
//
// It covers the kinds and former managers of every Ensurer that was derived from the same [New]. With a copy of an owner
// that has been replaced by another of that name, it does nothing. For five minutes after it has run for an owner that is
// being deleted, nothing is created for that owner. A call that follows one which has left nothing makes no request.
//
// If owner is being deleted with --cascade=orphan, what the garbage collector leaves is retained (see [Retain]). Roles and
// bindings stay only in a namespaced owner's own namespace.
//
// Call it first in Reconcile, when the owner is being deleted, so that no early return can block the deletion.
func (e *Ensurer) Finalize(ctx context.Context, owner client.Object) ([]Result, error) {
	s := e.For(owner)
	if err := s.check(); err != nil {
		return nil, err
	}
	return withSummary(nil, e.syncer.Finalize(ctx, &s.opts.options, ownership.DefaultScope, e.coverage))
}

// check returns the error in the Set's options, if there is one.
func (s *Set) check() error {
	opts := s.settings()
	if opts.err == nil || opts.options.Owner == nil {
		return opts.err
	}
	return errs.About("owner", client.ObjectKeyFromObject(opts.options.Owner), opts.err)
}
