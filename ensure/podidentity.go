package ensure

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/merge"
)

// PodIdentity says which ServiceAccount a pod runs as, where users may supply their own in place of the managed one. Pass the
// result to merge.Pod. It never writes.
//
// With supplied empty it names managed, and no pull secrets: pods get those through the ServiceAccount. Otherwise it
// names the supplied one, in managed's namespace, with managed's pull secrets. If there are any, its own
// are added, since a pod that lists some no longer inherits its ServiceAccount's.
//
// If the supplied ServiceAccount does not exist, the Identity is still usable and the error is [ErrMissing].
func (e *Ensurer) PodIdentity(ctx context.Context, managed *corev1.ServiceAccount, supplied string) (merge.Identity, error) {
	c := &call{intent: releasing, opts: e.settings(nil)} // like a removal, it needs only the object's name
	if err := e.identifyWithOwner(c, managed); err != nil {
		return merge.Identity{}, c.failed(err).Err
	}
	if supplied == "" {
		return merge.Identity{ServiceAccountName: managed.Name}, nil
	}
	c.key.Name = supplied
	if err := c.kind.CheckKey(c.key); err != nil {
		return merge.Identity{}, c.failed(err).Err
	}

	found, err := e.core.get(ctx, c)
	if err != nil {
		return merge.Identity{}, c.failed(err).Err
	}
	secrets := managed.ImagePullSecrets
	if found == nil {
		err = c.failed(errs.Errorf(ErrMissing, "it does not exist: create it, or leave the account's name unset")).Err
	} else if len(secrets) > 0 {
		secrets = slices.Concat(secrets, found.(*corev1.ServiceAccount).ImagePullSecrets)
	}
	identity := merge.Identity{ServiceAccountName: supplied}
	identity.ImagePullSecrets, _ = merge.PullSecrets(nil, secrets)
	return identity, err
}
