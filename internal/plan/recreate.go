package plan

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rbackit/rbackit/internal/errs"
)

// checkRecreate says why live must not be deleted and made anew, although it has to be for the given reason.
func (t *Target) checkRecreate(live client.Object, c *desiredClaim, reason string) error {
	if c.retain || t.wasRetainedForItsData(live) {
		return t.wouldLoseInRecreate(reason)
	}
	if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
		return errs.Errorf(errs.ErrImmutable, "%s, and its finalizers %q keep it from being recreated: have them removed", reason, finalizers)
	}
	claims := t.existingClaims(live)
	if other := claims.anyOtherClaim(); other != "" {
		cause := errs.Errorf(errs.ErrNotOwned, "%s: have that released, or use another name", other)
		return errs.Errorf(errs.ErrImmutable, "%s, and it cannot be recreated: %w", reason, cause)
	}
	return nil
}

func (t *Target) wouldLoseInRecreate(reason string) error {
	return errs.Errorf(errs.ErrImmutable,
		"%s, and a crash in recreating it would lose what ensure.Retain or ensure.InitialData keeps: use another name, or delete the %s",
		reason, t.Kind.GVK.Kind)
}
