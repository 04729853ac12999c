package ensure

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/plan"
	"github.com/rbackit/rbackit/internal/writer"
)

// An owner's reach is where it may write: its own namespace, or what the policies given to Allow say. A cluster-scoped owner
// without a policy may write anywhere.

// checkReach refuses an object outside its owner's namespace that no policy will be asked about. The namespace may come from
// the owner's spec, whose author would act with the operator's permissions in all of the cluster.
func (c *call) checkReach() error {
	if c.holder.CanOwnIn(c.key.Namespace) || len(c.opts.reachPolicies) > 0 {
		return nil
	}
	return errs.Errorf(ErrInvalid, "it is outside the namespace of %s, and no policy says where that may write: "+
		"give %s with access.Namespaces, or with access.Anywhere if the operator chooses the place", c.holder.Owner, allow)
}

// errOutOfReach skips a release.
var errOutOfReach = errs.Errorf(ErrNotOwned, "nothing proves that it is the owner's, and the owner may not write there, so it is left alone")

// releaseVeto returns the writer's hook for a release in Sync or Finalize. Whoever can annotate or label an object can make it
// look like the owner's, so without proof it is changed only within the owner's reach. A claim on a role or binding is
// believed anywhere, since a restored grant must not stay for ever.
func (j *judge) releaseVeto(h *plan.Holder) writer.Veto {
	j.policies = j.opts.reachPolicies
	return func(ctx context.Context, live client.Object, d plan.Decision) error {
		if d.Op == plan.None {
			return nil
		}
		inDoubt := h.AdoptsByLabel(live) || !j.kind.Grants() && h.IsUnprovenOn(j.kind, live)
		switch {
		case !inDoubt || len(j.policies) == 0 && h.CanOwnIn(j.key.Namespace):
			return nil
		case len(j.policies) == 0:
			return errOutOfReach
		}
		err := j.ask(ctx, live)
		if isDenial(err) {
			return errOutOfReach
		}
		return err
	}
}
