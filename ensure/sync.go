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
	"github.com/rbackit/rbackit/internal/object"
	"github.com/rbackit/rbackit/internal/ownwrites"
	"github.com/rbackit/rbackit/internal/subject"
)

// Sync ensures the Set's members, and releases what this manager, owner and scope hold and no longer want. It returns a
// Result for each added member, in the order of adding, and then one for each release. If the owner is being deleted,
// Sync is [Ensurer.Finalize], whatever was added.
//
// A member that cannot be identified (nil, unnamed, added twice, of a kind outside [Manages]) fails the Sync before any
// write. Any other failure is that member's alone: it is Failed and not pruned, and the errors are joined. One that is
// terminating, or whose namespace is, is Skipped. A passing failure (conflict, timeout, 429, 5xx) postpones pruning in
// its namespace.
//
// Accounts and roles come before bindings. A binding whose role or account is in the Set, and failed or was skipped as
// foreign, is not created and gains no subject; its stale subjects still go.
//
// Before the first member that native garbage collection might not cover, [Ensurer.FinalizerName] goes on the owner. If
// the owner that was given to For was current, it gets the new finalizers and resourceVersion, so that a status update
// can follow.
func (s *Set) Sync(ctx context.Context) ([]Result, error) {
	h, kinds, err := s.ensurer.prepareOwner(s.settings())
	if err != nil {
		return nil, err
	}
	cl := s.ensurer.cluster
	if s.opts.owner.GetDeletionTimestamp() != nil {
		return cl.finalize(ctx, s.opts, h, kinds)
	}
	h.inSet, h.scope, h.scopeHash = true, s.scopeName(), claim.Hash(s.scopeName())
	members, wanted, err := s.prepare(h, kinds)
	if err != nil {
		return nil, err
	}
	run := syncRun{cluster: cl, guardOwner: sync.OnceValue(func() error { return cl.addFinalizer(ctx, s.opts, h) })}
	results := run.ensureAll(ctx, slices.DeleteFunc(members, func(m member) bool { return m.keep }))

	sweep := sweep{cluster: cl, opts: s.opts, postponed: run.postponed}
	sweep.findHeld(ctx, h, kinds, false, wanted)
	results = append(results, sweep.release(ctx, cl.run)...)
	return results, joinFailures(results, sweep.errs)
}

// syncRun ensures the members of one Sync.
type syncRun struct {
	*cluster
	guardOwner func() error
	// unsafe holds the members that no binding may rely on.
	unsafe    map[ownwrites.Key]Result
	postponed sets.Set[string] // namespaces
}

func (r *syncRun) ensureAll(ctx context.Context, members []member) []Result {
	results := make([]Result, len(members))
	for _, bindings := range [...]bool{false, true} {
		for i := range members {
			if members[i].kind.binds == bindings {
				results[i] = r.ensure(ctx, &members[i])
			}
		}
	}
	return results
}

func (r *syncRun) ensure(ctx context.Context, m *member) (result Result) {
	start := m.opts.now()
	if m.err == nil && m.needsFinalizer() {
		if err := r.guardOwner(); err != nil {
			m.err = fail(nil, "it would outlive its owner, which did not get its finalizer: %w", err)
		}
	}
	if m.err != nil {
		result = m.result(verdict{err: m.err}, nil)
	} else {
		m.withheld = r.unsafeDependency(&m.call)
		result = r.run(ctx, &m.call)
	}
	m.report(ctx, &result, start)

	if result.Operation == Failed || errors.Is(result.Err, ErrNotOwned) {
		if r.unsafe == nil {
			r.unsafe, r.postponed = map[ownwrites.Key]Result{}, sets.New[string]()
		}
		r.unsafe[m.memoryKey()] = result
		// What the member replaces should stay until it is there. A binding that was only held back has not failed itself.
		if isPassing(result.Err) && (m.withheld == nil || !errors.Is(result.Err, m.withheld.err)) {
			r.postponed.Insert(m.key.Namespace)
		}
	}
	return result
}

// needsFinalizer is decided before the object is seen, so a member that may turn out a contribution counts.
func (c *call) needsFinalizer() bool {
	return !c.on.has(withoutFinalizer|dryRun) && (!c.canRefer() || c.on.has(shared|metadataOnly) || c.opts.foreign == Contribute)
}

// unsafeDependency says why binding c would grant a stranger's rules, or grant to a stranger.
func (r *syncRun) unsafeDependency(c *call) *verdict {
	if len(r.unsafe) == 0 || !c.kind.binds || c.on.has(metadataOnly) {
		return nil
	}
	desired := c.kind.read(c.desired)
	needs := []ownwrites.Key{roleKey(desired.RoleRef, c.key.Namespace)}
	for _, s := range desired.Subjects {
		if id := subject.In(c.key.Namespace).ID(s); id.Kind == rbacv1.ServiceAccountKind {
			needs = append(needs, serviceAccounts.keyOf(client.ObjectKey{Namespace: id.Namespace, Name: id.Name}))
		}
	}
	for _, key := range needs {
		if cause, ok := r.unsafe[key]; ok {
			err := fail(nil, "it gains nothing until %s is in order: %w", object.Name(cause.Kind, cause.Key), cause.Err)
			return &verdict{err: err, skip: cause.Operation == Skipped}
		}
	}
	return nil
}

// roleKey names the role of a binding in namespace.
func roleKey(ref *rbacv1.RoleRef, namespace string) ownwrites.Key {
	if ref.Kind == clusterRoles.gvk.Kind {
		return clusterRoles.keyOf(client.ObjectKey{Name: ref.Name})
	}
	return roles.keyOf(client.ObjectKey{Namespace: namespace, Name: ref.Name})
}

func joinFailures(results []Result, errs []error) error {
	for _, result := range results {
		if err := result.failure(); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
