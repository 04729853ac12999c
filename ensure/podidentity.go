package ensure

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/merge"
)

// PodIdentity says which account a pod runs as, where users may supply their own in place of the managed one. Pass the
// result to merge.Pod. It never writes.
//
// With supplied empty it names managed, and no pull secrets: pods get those through the account. Otherwise it names
// the supplied account, in managed's namespace, with managed's pull secrets. If there are any, the supplied account's own
// are added, since a pod that lists some no longer inherits its account's.
//
// If the supplied account does not exist, the Identity is still usable and the error is [ErrMissing].
func (e *Ensurer) PodIdentity(ctx context.Context, managed *corev1.ServiceAccount, supplied string) (merge.Identity, error) {
	// A call that only reads needs what a removal does: a name, and the settings.
	c := &call{intent: releasing, opts: e.settings(nil)}
	if err := e.prepare(c, managed); err != nil {
		return merge.Identity{}, c.result(verdict{err: err}, nil).Err
	}
	if supplied == "" {
		return merge.Identity{ServiceAccountName: managed.Name}, nil
	}
	c.key.Name = supplied
	if err := c.validate(); err != nil {
		return merge.Identity{}, c.result(verdict{err: err}, nil).Err
	}

	account, err := e.cluster.current(ctx, c)
	if err != nil {
		return merge.Identity{}, c.result(verdict{err: err}, nil).Err
	}
	secrets := managed.ImagePullSecrets
	if account == nil {
		err = c.result(verdict{err: fail(ErrMissing, "it does not exist: create it, or leave the account's name unset")}, nil).Err
	} else if len(secrets) > 0 {
		secrets = slices.Concat(secrets, account.(*corev1.ServiceAccount).ImagePullSecrets)
	}
	identity := merge.Identity{ServiceAccountName: supplied}
	identity.ImagePullSecrets, _ = merge.PullSecrets(nil, secrets)
	return identity, err
}

// current returns the call's object, or nil: from the cache if that has it and can be trusted, and otherwise live.
func (cl *cluster) current(ctx context.Context, c *call) (client.Object, error) {
	seen, trusted, err := cl.look(ctx, c)
	if err != nil || trusted && seen != nil {
		return seen, err
	}
	return cl.getLive(ctx, c.opts, c.kind, c.key)
}
