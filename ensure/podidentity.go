package ensure

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/rbackit/rbackit/internal/errs"
	"github.com/rbackit/rbackit/internal/syncer"
	"github.com/rbackit/rbackit/merge"
)

// PodIdentity says which ServiceAccount a pod runs as, where users may supply their own in place of the managed one. Pass the
// result to merge.Pod. It never writes.
//
// With supplied empty it names managed, whose pull secrets the pod inherits. Otherwise it names the supplied one, in
// managed's namespace, and the pod must list managed's pull secrets. A pod that lists any no longer inherits its
// ServiceAccount's, so it is then given those too: managed's as passed here, or the supplied one's as stored.
//
// If the supplied ServiceAccount does not exist, the Identity is still usable and the error is [ErrMissing].
func (e *Ensurer) PodIdentity(ctx context.Context, managed *corev1.ServiceAccount, supplied string) (merge.Identity, error) {
	s := e.settings(nil)
	c := &syncer.Call{Intent: syncer.Remove, Options: &s.options} // like a removal, it needs only the object's name
	explain := func(err error) error {
		c.Fail(err)
		return c.Outcome.Err
	}
	if err := e.identifySingle(c, s, managed); err != nil {
		return merge.Identity{}, explain(err)
	}
	if supplied == "" {
		inherited, _ := merge.PullSecrets(nil, managed.ImagePullSecrets)
		return merge.Identity{ServiceAccountName: managed.Name, InheritedPullSecrets: inherited}, nil
	}
	c.Key.Name = supplied
	if err := c.Kind.CheckKey(c.Key); err != nil {
		return merge.Identity{}, explain(err)
	}

	found, err := e.syncer.Get(ctx, c)
	if err != nil {
		return merge.Identity{}, explain(err)
	}
	identity := merge.Identity{ServiceAccountName: supplied}
	identity.ImagePullSecrets, _ = merge.PullSecrets(nil, managed.ImagePullSecrets)
	if found == nil {
		return identity, explain(errs.Errorf(ErrMissing, "it does not exist: create it, or leave the account's name unset"))
	}
	own := found.(*corev1.ServiceAccount).ImagePullSecrets
	if len(identity.ImagePullSecrets) > 0 {
		identity.ImagePullSecrets, _ = merge.PullSecrets(identity.ImagePullSecrets, own)
	} else {
		identity.InheritedPullSecrets, _ = merge.PullSecrets(nil, own)
	}
	return identity, nil
}
