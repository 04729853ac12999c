package ensure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/kinds"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
	"github.com/rbackit/rbackit/ownership"
)

// cleanup finds claims and releases them in a safe order, for Sync, Finalize and the Collector alike.
type cleanup struct {
	core *core
	opts *settings
	// postponed lists the namespaces in which nothing is released this time.
	postponed sets.Set[string]

	calls []*call
	errs  []error // of lists
	// Without the verb "bind", the operator cannot change a binding whose role is gone. So if a binding could not be
	// released, its role stays too; and all roles do if it is not known which that is.
	neededRoles    sets.Set[kinds.Key]
	allRolesNeeded bool
}

// findHeld adds what h holds, but for the wanted objects.
func (cl *cleanup) findHeld(ctx context.Context, h *plan.Holder, managed managedKinds, live bool, wanted sets.Set[kinds.Key]) {
	found := sets.New[kinds.Key]()
	add := func(k *kinds.Kind, key client.ObjectKey, listed client.Object) {
		if id := k.KeyOf(key); !wanted.Has(id) && !found.Has(id) {
			found.Insert(id)
			cl.add(h, k, key, listed)
		}
	}
	for _, k := range managed {
		live := live || cl.opts.reads.IsUncached(k)
		matches := []client.ListOption{cl.heldBy(h, k, live)}
		if h.Adopt != nil {
			matches = append(matches, client.MatchingLabelsSelector{Selector: h.Adopt})
		}
		for _, match := range matches {
			for _, obj := range cl.list(ctx, k, live, match) {
				add(k, client.ObjectKeyFromObject(obj), obj)
			}
		}
	}
	// No list shows a write that is in flight, and a cache may not show one that has landed.
	for _, recent := range cl.core.writer.Tagged(tagOf(h)) {
		if k := managed.find(recent.Kind); k != nil {
			add(k, recent.Object, nil)
		}
	}
}

func (cl *cleanup) heldBy(h *plan.Holder, k *kinds.Kind, live bool) client.ListOption {
	switch {
	case !h.InSet():
		return client.MatchingLabelsSelector{Selector: ownership.Selector(h.Manager, h.Owner)}
	case live:
		return client.MatchingLabels{h.ClaimKey: h.ScopeHash}
	}
	return cl.core.client.MatchingClaim(k, h.ClaimKey, h.ScopeHash)
}

// list notes a failure and goes on: one kind must not keep the others from being released.
func (cl *cleanup) list(ctx context.Context, k *kinds.Kind, live bool, match client.ListOption) (objects []client.Object) {
	var err error
	if live {
		objects, err = cl.core.client.ListLive(ctx, &cl.opts.reads, k, match)
	} else {
		objects, err = cl.core.client.ListCached(ctx, k, match)
	}
	if err != nil {
		cl.errs = append(cl.errs, errs.About(k.GVK.Kind, client.ObjectKey{}, fmt.Errorf("cannot list them for clean-up: %w", k.Explain(err))))
		cl.allRolesNeeded = cl.allRolesNeeded || k.IsBinding()
	}
	return objects
}

func (cl *cleanup) add(h *plan.Holder, k *kinds.Kind, key client.ObjectKey, listed client.Object) {
	c := &call{intent: releasing, opts: cl.opts, kind: k, key: key, holder: h, listed: listed}
	c.request = &plan.Release{Target: cl.core.target(c)}
	cl.calls = append(cl.calls, c)
}

// release runs the calls, bindings first. It returns the results of those that had something to do.
func (cl *cleanup) release(ctx context.Context, run func(context.Context, *call) Result) (results []Result) {
	slices.SortStableFunc(cl.calls, func(a, b *call) int {
		if a.kind.IsBinding() != b.kind.IsBinding() {
			if a.kind.IsBinding() {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(a.kind.GVK.Kind, b.kind.GVK.Kind), cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
	})
	for _, c := range cl.calls {
		start := c.opts.now()
		var result Result
		if reason := cl.reasonToWait(c); reason != "" {
			err := errs.Errorf(nil, "its release is postponed, since %s: try again", reason)
			result = c.result(&writer.Outcome{Stored: c.listed, Err: err, Skip: true})
		} else {
			result = run(ctx, c)
		}
		if result.Operation == Unchanged || result.Operation == Skipped && errors.Is(result.Err, ErrNotOwned) {
			continue
		}
		if c.kind.IsBinding() && result.Err != nil {
			cl.keepRoleOf(c, cmp.Or(result.stored, c.listed))
		}
		c.report(ctx, &result, start)
		results = append(results, result)
	}
	return results
}

func (cl *cleanup) reasonToWait(c *call) string {
	switch {
	case cl.postponed.Has(c.key.Namespace):
		return "a member of the Set failed there with a transient error"
	case cl.neededRoles.Has(c.objectKey()) || cl.allRolesNeeded && c.kind.IsRole():
		return "a binding that may refer to it has not been released"
	}
	return ""
}

func (cl *cleanup) keepRoleOf(c *call, binding client.Object) {
	if binding == nil {
		cl.allRolesNeeded = true
		return
	}
	if cl.neededRoles == nil {
		cl.neededRoles = sets.New[kinds.Key]()
	}
	cl.neededRoles.Insert(kinds.RoleOf(c.kind.Read(binding).RoleRef, c.key.Namespace))
}
