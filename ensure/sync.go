package ensure

import (
	"context"
	"errors"
	"slices"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/subject"
)

// Sync ensures the Set's members, and releases what this manager, owner and scope hold and no longer want. It returns a
// Result for each added member, in the order of adding, and then one for each release. If the owner is being deleted,
// Sync is [Ensurer.Finalize], whatever was added.
//
// A member that cannot be identified (nil, unnamed, added twice, of a kind outside [Manages]) fails the Sync before any
// write. Any other failure is that member's alone: it is Failed and not pruned, and the errors are joined. One that is
// terminating, or whose namespace is, is Skipped. A transient error (conflict, timeout, 429, 5xx) postpones pruning in
// its namespace.
//
// ServiceAccounts and roles come before bindings. A binding whose role or ServiceAccount is in the Set, and failed or
// was skipped as foreign, is not created and gains no subject; its stale subjects still go.
//
// Before the first member that garbage collection might not cover, [Ensurer.FinalizerName] goes on the owner. If
// the owner that was given to For was current, it gets the new finalizers and resourceVersion, so that a status update
// can follow.
func (s *Set) Sync(ctx context.Context) ([]Result, error) {
	h, managed, err := s.ensurer.prepareOwner(s.settings())
	if err != nil {
		return nil, err
	}
	co := s.ensurer.core
	if s.opts.owner.GetDeletionTimestamp() != nil {
		return co.finalize(ctx, s.opts, h, managed)
	}
	h.Scope, h.ScopeHash = s.scopeName(), claim.Hash(s.scopeName())
	members, wanted, err := s.prepare(h, managed)
	if err != nil {
		return nil, err
	}
	run := syncRun{core: co, addFinalizer: sync.OnceValue(func() error { return co.addFinalizer(ctx, s.opts, h) })}
	results := run.ensureAll(ctx, slices.DeleteFunc(members, func(m member) bool { return m.keep }))

	cleanup := cleanup{core: co, opts: s.opts, postponed: run.postponed}
	cleanup.findHeld(ctx, h, managed, false, wanted)
	results = append(results, cleanup.release(ctx, co.run)...)
	return results, joinFailures(results, cleanup.errs)
}

// syncRun ensures the members of one Sync.
type syncRun struct {
	core         *core
	addFinalizer func() error
	// unusable holds the members that no binding may rely on.
	unusable  map[kinds.Key]Result
	postponed sets.Set[string] // namespaces
}

func (r *syncRun) ensureAll(ctx context.Context, members []member) []Result {
	results := make([]Result, len(members))
	for _, bindings := range [...]bool{false, true} {
		for i := range members {
			if members[i].call.kind.IsBinding() == bindings {
				results[i] = r.ensure(ctx, &members[i])
			}
		}
	}
	return results
}

func (r *syncRun) ensure(ctx context.Context, m *member) (result Result) {
	c := &m.call
	start := c.opts.now()
	if m.err == nil && needsFinalizer(c) {
		if err := r.addFinalizer(); err != nil {
			m.err = errs.Errorf(nil, "it would outlive its owner, which did not get its finalizer: %w", err)
		}
	}
	var blockedBy *plan.Decision
	if m.err != nil {
		result = c.failed(m.err)
	} else {
		if request, ok := c.request.(*plan.Ensure); ok {
			blockedBy = r.unusableDependency(request)
			request.BlockedBy = blockedBy
		}
		result = r.core.run(ctx, c)
	}
	c.report(ctx, &result, start)

	if result.Operation == Failed || errors.Is(result.Err, ErrNotOwned) {
		if r.unusable == nil {
			r.unusable, r.postponed = map[kinds.Key]Result{}, sets.New[string]()
		}
		r.unusable[c.objectKey()] = result
		// The member may be the new name of an object that is about to be pruned, which should stay until the member is
		// there. A binding that was only blocked has not failed itself.
		onlyBlocked := blockedBy != nil && errors.Is(result.Err, blockedBy.Err)
		if errs.IsTransient(result.Err) && !onlyBlocked {
			r.postponed.Insert(c.key.Namespace)
		}
	}
	return result
}

// needsFinalizer is decided before the object is seen, so a member that may turn out a contribution counts.
func needsFinalizer(c *call) bool {
	if c.opts.flags.has(withoutFinalizer | dryRun) {
		return false
	}
	return !c.holder.CanOwnIn(c.key.Namespace) || c.opts.flags.has(shared|metadataOnly) || c.opts.foreign == Contribute
}

// unusableDependency says why a binding would grant a stranger's rules, or grant to a stranger.
func (r *syncRun) unusableDependency(request *plan.Ensure) *plan.Decision {
	k, namespace := request.Target.Kind, request.Target.Key.Namespace
	if len(r.unusable) == 0 || !k.IsBinding() {
		return nil
	}
	desired := k.Read(request.Desired)
	needs := []kinds.Key{kinds.RoleOf(desired.RoleRef, namespace)}
	for _, s := range desired.Subjects {
		if id := subject.In(namespace).ID(s); id.Kind == rbacv1.ServiceAccountKind {
			needs = append(needs, kinds.ServiceAccount.KeyOf(client.ObjectKey{Namespace: id.Namespace, Name: id.Name}))
		}
	}
	for _, key := range needs {
		if cause, ok := r.unusable[key]; ok {
			err := errs.Errorf(nil, "it is not created, and gets no new subjects, until %s can be ensured: %w", object.Name(cause.Kind, cause.Key), cause.Err)
			return &plan.Decision{Err: err, Skip: cause.Operation == Skipped}
		}
	}
	return nil
}

func joinFailures(results []Result, failures []error) error {
	for _, result := range results {
		if err := result.failure(); err != nil {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
