package ensure

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rbackit/rbackit/internal/claim"
	"github.com/rbackit/rbackit/internal/fields"
)

// FinalizerName returns the finalizer that Sync puts on owners: "rbackit/" and a hash of the manager's name.
func (e *Ensurer) FinalizerName() string {
	if e == nil || e.cluster == nil {
		return ""
	}
	return finalizerOf(e.cluster.manager)
}

func finalizerOf(manager string) string { return "rbackit/" + claim.Hash(manager) }

// Finalize releases all that owner holds under this manager, in every scope, and then removes the finalizer. It lists
// from the API server, does not wait for dependents to vanish, and works for an owner that is already gone, of which it
// needs only the type and the name. If a release fails, the finalizer stays and the error names the object.
//
// Call it first in Reconcile, when the owner is being deleted, so that no early return can block the deletion.
func (e *Ensurer) Finalize(ctx context.Context, owner client.Object) ([]Result, error) {
	s := e.For(owner).opts
	h, kinds, err := e.prepareOwner(s)
	if err != nil {
		return nil, err
	}
	return e.cluster.finalize(ctx, s, h, kinds)
}

// prepareOwner checks the settings of a Set.
func (e *Ensurer) prepareOwner(s *settings) (*holder, managedKinds, error) {
	kinds, err := e.managedKinds(s)
	if err != nil {
		if s.owner != nil {
			err = about("owner", client.ObjectKeyFromObject(s.owner), err)
		}
		return nil, nil, err
	}
	h, err := e.cluster.holderOf(s.owner)
	if err != nil {
		return nil, nil, err
	}
	h.adopt = s.adopt
	return h, kinds, nil
}

func (cl *cluster) finalize(ctx context.Context, s *settings, h *holder, kinds managedKinds) ([]Result, error) {
	sweep := sweep{cluster: cl, opts: s}
	sweep.findHeld(ctx, h, kinds, true, nil)
	results := sweep.release(ctx, cl.run)
	if err := joinFailures(results, sweep.errs); err != nil {
		return results, err
	}
	listed := slices.Contains(s.owner.GetFinalizers(), finalizerOf(cl.manager))
	if s.flags.has(dryRun) || s.flags.has(withoutFinalizer) && !listed {
		return results, nil
	}
	// A copy that lacks the finalizer may be from before it was added.
	err := cl.changeFinalizer(ctx, s, h, removingFinalizer, listed)
	if meta.IsNoMatchError(err) || runtime.IsNotRegisteredError(err) {
		return results, nil // the owner went with its kind
	}
	return results, err
}

func (cl *cluster) addFinalizer(ctx context.Context, s *settings, h *holder) error {
	if slices.Contains(s.owner.GetFinalizers(), finalizerOf(cl.manager)) {
		return nil
	}
	return cl.changeFinalizer(ctx, s, h, addingFinalizer, true)
}

// changeFinalizer patches the owner. With fromCopy it tries the caller's version before it reads.
func (cl *cluster) changeFinalizer(ctx context.Context, s *settings, h *holder, what intent, fromCopy bool) error {
	owner := s.owner
	gvk := schema.GroupVersionKind{Group: h.ref.Group, Version: h.version, Kind: h.ref.Kind}
	c := &call{
		intent: what, opts: s, holder: h, key: client.ObjectKeyFromObject(owner),
		kind: otherKind(gvk, h.ref.Namespace != "", ownerForm, s.scheme),
	}
	if fromCopy && owner.GetResourceVersion() != "" {
		c.seen = c.kind.blank(c.key)
		c.seen.SetUID(owner.GetUID())
		c.seen.SetResourceVersion(owner.GetResourceVersion())
		c.seen.SetFinalizers(slices.Clone(owner.GetFinalizers()))
	}
	result := cl.run(ctx, c)
	if result.Changed() {
		log.FromContext(ctx).V(1).Info(result.String())
	}
	// On a stale copy, the new version would let the caller's next update overwrite what it has not seen.
	if result.Err == nil && result.writtenOn != "" && result.writtenOn == owner.GetResourceVersion() {
		owner.SetFinalizers(slices.Clone(result.stored.GetFinalizers()))
		owner.SetResourceVersion(result.stored.GetResourceVersion())
	}
	return result.failure()
}

func (c *call) planFinalizer(live client.Object) verdict {
	name, uid := finalizerOf(c.holder.manager), c.holder.ref.UID
	gone := live == nil || uid != "" && live.GetUID() != "" && live.GetUID() != uid
	if gone && c.intent == removingFinalizer {
		return verdict{}
	}
	if gone {
		return verdict{err: fail(ErrMissing, "it no longer exists: read the owner again, or use %s", withoutFinalizer)}
	}
	f := c.kind.read(live)
	changed := !slices.Contains(f.Finalizers, name)
	switch {
	case c.intent == removingFinalizer:
		f.Finalizers, changed = fields.WithoutItems(f.Finalizers, func(finalizer string) bool { return finalizer == name })
	case live.GetDeletionTimestamp() != nil:
		return verdict{err: fail(ErrTerminating, "it is being deleted: read the owner again")}
	case changed:
		f.Finalizers = append(slices.Clip(f.Finalizers), name)
	}
	return c.storing(live, &f, changed)
}
